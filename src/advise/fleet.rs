//! The workloads that a cluster runs, and the pod that each would make next.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::admit::{self, Replica};
use crate::index::{Cluster, Coverage, Resident, SlotSet};
use crate::model::{Gap, Kind, Name, Owner, Pod, Workload, WorkloadKind};

/// A workload as people name it, with its pods that are not on their way out.
pub(super) struct Group<'a> {
    pub namespace: Name,
    pub owner: Owner,
    /// Sorted by name.
    pub pods: Vec<&'a Resident>,
}

impl<'a> Group<'a> {
    pub fn id(&self) -> String {
        format!("{}/{}/{}", self.owner.kind, self.namespace, self.owner.name)
    }

    pub fn is_daemon_set(&self) -> bool {
        self.owner.kind == Kind::DaemonSet.as_str()
    }

    pub fn bound(&self) -> impl Iterator<Item = &'a Resident> {
        self.pods.iter().copied().filter(|pod| pod.node.is_some())
    }

    pub fn hosts(&self, cluster: &Cluster) -> SlotSet {
        cluster.nodes().set_of(self.pods.iter().filter_map(|pod| pod.slot))
    }

    /// What it would make next: from its template where that is known, else like one of its pods.
    pub fn next_pod(&self, cluster: &Cluster) -> Option<Next> {
        let Some(pod) = self.bound().next().or(self.pods.first().copied()) else {
            let workload = cluster.catalog().workload(&self.namespace, &self.owner)?;
            return Some(Next { pod: Arc::new(admit::admit(cluster, workload, Replica::FIRST).pod), refusal: None });
        };
        Some(Next::after(cluster, &pod.pod))
    }
}

/// The pod that a restart would bring; where it would bring none, the old one.
#[derive(Clone)]
pub(super) struct Next {
    pub pod: Arc<Pod>,
    /// Why the API server would refuse the new one.
    pub refusal: Option<String>,
}

impl Next {
    pub fn after(cluster: &Cluster, old: &Arc<Pod>) -> Self {
        match successor(cluster, old) {
            Successor::Made(pod, _) | Successor::Perhaps(pod) => Self { pod, refusal: None },
            Successor::None(_) => Self { pod: Arc::clone(old), refusal: None },
            Successor::Refused(cause) => Self { pod: Arc::clone(old), refusal: Some(cause) },
        }
    }
}

/// Every workload, sorted by namespace, kind and name. Static pods are the kubelet's, and are left out.
/// A workload's pods are first read as it is yielded, so they are still in the cache when the caller reads them.
pub(super) fn groups(cluster: &Cluster) -> impl Iterator<Item = Group<'_>> {
    let counts = |pod: &Pod| !pod.is_terminating && !pod.is_mirror;
    let mut by_owner: BTreeMap<(Name, Owner), Vec<&Resident>> = BTreeMap::new();
    for ((namespace, controller), pods) in cluster.pods().by_controller() {
        let pods: Vec<&Resident> = pods.collect();
        for siblings in pods.chunks(if controller.is_some() { pods.len() } else { 1 }) {
            if let Some(first) = siblings.iter().find(|pod| counts(pod)) {
                by_owner.entry((namespace.clone(), cluster.top_owner(first))).or_default().extend(siblings);
            }
        }
    }
    for workload in [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet]
        .into_iter()
        .flat_map(|kind| cluster.catalog().workloads(kind))
    {
        by_owner.entry((workload.namespace.clone(), workload.as_owner())).or_default();
    }
    by_owner.into_iter().map(move |((namespace, owner), mut pods)| {
        pods.retain(|pod| counts(pod));
        pods.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Group { namespace, owner, pods }
    })
}

/// The pods on `slots`, sorted by namespace, controller and name.
pub(super) fn pods_on<'a>(cluster: &'a Cluster, slots: &SlotSet) -> impl Iterator<Item = &'a Resident> + use<'a> {
    let mut by_controller = Vec::new();
    for (controller, pods) in cluster.pods().by_controller() {
        let pods: Vec<&Resident> = pods.filter(|pod| pod.slot.is_some_and(|slot| slots.contains(slot))).collect();
        by_controller.extend((!pods.is_empty()).then_some((controller, pods)));
    }
    by_controller.sort_unstable_by_key(|(controller, _)| *controller);
    by_controller.into_iter().flat_map(|(_, mut pods)| {
        pods.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        pods
    })
}

/// What takes the place of a pod that is deleted.
#[derive(Clone)]
pub(super) enum Successor {
    Made(Arc<Pod>, Vec<Gap>),
    /// Its controller is not one of Kubernetes' own; this is the pod itself, unbound.
    Perhaps(Arc<Pod>),
    /// The API server would refuse it, for this reason.
    Refused(String),
    /// Nothing, for this reason.
    None(&'static str),
}

pub(super) fn successor(cluster: &Cluster, pod: &Pod) -> Successor {
    let Some(owner) = &pod.owner else { return Successor::None("it has no controller") };
    let copy = || Arc::new(Pod { node: None, demand: Arc::new(pod.spec.demand()), ..pod.clone() });
    let Some(kind) = Kind::named(&owner.kind).filter(|kind| WorkloadKind::built_in("", kind.as_str()).is_some()) else {
        return Successor::Perhaps(copy());
    };
    let catalog = cluster.catalog();
    let controller = catalog.workload(&pod.namespace, owner);
    let Some(workload) = controller.or_else(|| catalog.workload(&pod.namespace, &cluster.top_owner(pod))) else {
        return match cluster.lack(kind) {
            Some(lack) => Successor::Made(
                copy(),
                vec![Gap::new(
                    "Controller",
                    format!("replacements were taken to be like the pods they replace: {lack}"),
                )],
            ),
            None => Successor::None("its controller no longer exists"),
        };
    };
    let revision = pod.revision().unwrap_or(Replica::FIRST.revision);
    let admitted = admit::admit(cluster, workload, Replica { index: ordinal_index(workload, pod), revision });
    match admitted.refusals.into_iter().next() {
        Some(refusal) => Successor::Refused(refusal.problem.to_string()),
        None => Successor::Made(Arc::new(Pod { owner: pod.owner.clone(), ..admitted.pod }), admitted.gaps),
    }
}

fn ordinal_index(workload: &Workload, pod: &Pod) -> u32 {
    let ordinal = pod.name.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse::<u32>().ok());
    ordinal.unwrap_or(0).saturating_sub(workload.first_ordinal)
}

/// Whether two pods of one controller share their labels and spec, so that either can stand for both.
pub(super) fn are_twins(a: &Pod, b: &Pod) -> bool {
    Arc::ptr_eq(&a.spec, &b.spec)
        && Arc::ptr_eq(&a.labels, &b.labels)
        && (&a.namespace, &a.owner) == (&b.namespace, &b.owner)
        && a.owner.is_some()
        && !a.is_owned_by(Kind::StatefulSet.as_str())
}

/// Whether two pods of one namespace have the same successor.
pub(super) fn are_alike(cluster: &Cluster, a: &Pod, b: &Pod) -> bool {
    if are_twins(a, b) {
        return true;
    }
    let Some(owner) = a.owner.as_ref().filter(|_| a.owner == b.owner && a.namespace == b.namespace) else {
        return false;
    };
    match cluster.catalog().workload(&a.namespace, owner) {
        Some(workload) if workload.kind == WorkloadKind::StatefulSet => {
            workload.claim_templates.is_empty() && !admit::has_own_placement(workload)
        }
        Some(_) => true,
        None => a.spec == b.spec && a.labels == b.labels,
    }
}

/// A report on running pods needs them; without them it would be an empty all-clear.
pub(super) fn require_pods(cluster: &Cluster) -> Option<Gap> {
    let lack = cluster.lack(Kind::Pod)?;
    let advice = match cluster.coverage(Kind::Pod) {
        Coverage::Absent => "; `berth snapshot` writes a file that has them",
        _ => "",
    };
    Some(Gap::new("Pods", format!("no pod was looked at: {lack}{advice}")))
}
