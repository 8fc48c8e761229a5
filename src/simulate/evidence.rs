//! A cluster's events and failed pods, by the object that they are about.

use foldhash::HashMap;

use crate::index::Cluster;
use crate::kinds::{Kind, Tracked};
use crate::model::{Event, EventReason, FinishedPod, Name, Owner, Pod, Workload};

#[derive(Default)]
pub struct Evidence<'a> {
    /// The latest of each reason.
    events: HashMap<(&'a str, &'a Owner, EventReason), &'a Event>,
    /// By controller, the pods that a kubelet has evicted or rejected.
    failed: HashMap<(&'a str, &'a Owner), Vec<&'a FinishedPod>>,
    /// By controller, the latest pod whose container has failed.
    exits: HashMap<(&'a str, &'a Owner), &'a FinishedPod>,
}

impl<'a> Evidence<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let mut evidence = Self::default();
        for (namespace, event) in all::<Event>(cluster) {
            let latest = evidence.events.entry((namespace, &event.object, event.reason)).or_insert(event);
            if (event.last_seen, &event.message) > (latest.last_seen, &latest.message) {
                *latest = event;
            }
        }
        for (namespace, finished) in all::<FinishedPod>(cluster) {
            if let Some(controller) = finished.pod.owner.as_ref().filter(|_| finished.reason.is_some()) {
                evidence.failed.entry((namespace, controller)).or_default().push(finished);
            } else if let Some(controller) = finished.pod.owner.as_ref().filter(|_| finished.exit.is_some()) {
                let latest = evidence.exits.entry((namespace, controller)).or_insert(finished);
                if (finished.pod.created, &finished.pod.name) > (latest.pod.created, &latest.pod.name) {
                    *latest = finished;
                }
            }
        }
        evidence
    }

    /// An event outlives its object, so one from before `created` is about an earlier one of that name.
    fn event(&self, namespace: &str, object: &Owner, reason: EventReason, created: Option<u32>) -> Option<Event> {
        let event = *self.events.get(&(namespace, object, reason))?;
        event.last_seen.zip(created).is_none_or(|(seen, created)| seen >= created.into()).then(|| event.clone())
    }

    pub(super) fn failed_create(&self, controller: &Workload) -> Option<Event> {
        let created = controller.status.as_ref()?.created;
        self.event(&controller.namespace, &controller.as_owner(), EventReason::FailedCreate, created)
    }

    /// Why the scheduler says that it has not bound `pod`.
    pub fn scheduler_message(&self, pod: &Pod) -> Option<String> {
        if let Some(message) = &pod.scheduler_message {
            return Some(message.to_string());
        }
        let object = Owner { kind: Name::new_static(Kind::Pod.as_str()), name: pod.name.clone() };
        Some(self.event(&pod.namespace, &object, EventReason::FailedScheduling, pod.created)?.message.into())
    }

    /// The latest pod of `controller` that has failed in any way.
    pub(super) fn latest_failure(&self, namespace: &str, controller: &Owner) -> Option<Box<FinishedPod>> {
        let ended = self.failed_pods(namespace, controller).map(|(latest, _)| latest);
        let exited = self.exits.get(&(namespace, controller)).map(|latest| FinishedPod::clone(latest));
        ended.into_iter().chain(exited).max_by_key(|finished| finished.pod.created).map(Box::new)
    }

    /// The latest pod of `controller` that a kubelet has ended, and how many there are.
    pub(super) fn failed_pods(&self, namespace: &str, controller: &Owner) -> Option<(FinishedPod, usize)> {
        let failed = self.failed.get(&(namespace, controller))?;
        let latest = failed.iter().max_by_key(|finished| (finished.pod.created, &finished.pod.name))?;
        Some((FinishedPod::clone(latest), failed.len()))
    }
}

pub(super) fn all<T: Tracked>(cluster: &Cluster) -> impl Iterator<Item = (&str, &T)> {
    cluster.catalog().of_kind(T::KIND).filter_map(|(namespace, _, object)| Some((namespace.as_str(), T::of(object)?)))
}
