//! The StatefulSet controller, after upstream's updateStatefulSet.

use std::collections::BTreeSet;

use super::controller::{Action, Controller, Revision, Status};
use super::pods::{Age, Pods, State};
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::{Amount, Feature, Pod, Workload};

pub fn ordinal(name: &str) -> u32 {
    name.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse().ok()).unwrap_or(0)
}

/// The group of the pod of this name. One below `ordinals.start` gets a high one, and so is removed.
pub fn index(workload: &Workload, name: &str) -> u32 {
    ordinal(name).wrapping_sub(workload.first_ordinal)
}

/// Whether `pod` is a StatefulSet's, which would make it again.
pub fn is_wanted(cluster: &Cluster, pod: &Pod) -> bool {
    let Some(owner) = pod.owner.as_ref().filter(|owner| owner.kind == Kind::StatefulSet.as_str()) else { return false };
    let set = cluster.catalog().workload(&pod.namespace, owner);
    set.is_some_and(|set| index(set, &pod.name) < set.replicas.unwrap_or(1))
}

/// Whether the cluster has the gate MaxUnavailableStatefulSet on. An API server that has it off drops the field.
pub fn heeds_max_unavailable(cluster: &Cluster, workload: &Workload) -> bool {
    let stored = cluster.stored(workload);
    let update = stored.and_then(|stored| stored.rolling_update.as_ref());
    cluster.release().has(Feature::MaxUnavailableStatefulSet)
        || update.is_some_and(|update| update.max_unavailable.is_some() && update.current_revision.is_some())
}

pub struct StatefulSet {
    latest: Revision,
    /// What upstream calls the current revision: the one that an update started from.
    previous: Option<Revision>,
    replicas: u32,
    /// `None` where the gate is off.
    max_unavailable: Option<u32>,
    replaces_broken_pods_first: bool,
    /// Every index that it wants and that has no pod is among these.
    vacant: BTreeSet<u32>,
}

impl StatefulSet {
    pub fn new(cluster: &Cluster, latest: Revision, previous: Option<Revision>, heeds_max_unavailable: bool) -> Self {
        let workload = &latest.workload;
        let replicas = workload.replicas.unwrap_or(1);
        let given = workload.rolling_update.as_ref().and_then(|update| update.max_unavailable);
        let max_unavailable =
            heeds_max_unavailable.then(|| given.unwrap_or(Amount::Count(1)).rounded_down(replicas).max(1));
        let replaces_broken_pods_first =
            !workload.starts_in_order && cluster.release().has(Feature::MaxUnavailableStatefulSet);
        let vacant = (0..replicas).collect();
        Self { replicas, max_unavailable, replaces_broken_pods_first, vacant, latest, previous }
    }

    /// The lowest index that an update reaches. `None` for `OnDelete`.
    fn partition(&self) -> Option<u32> {
        Some(self.latest.workload.rolling_update.as_ref()?.partition.unwrap_or(0))
    }

    /// Upstream's newVersionedStatefulSetPod makes the pods below a line from the previous revision. With no
    /// `rollingUpdate`, the line is `status.currentReplicas`.
    fn create(&self, pods: &Pods, mut indexes: Vec<u32>) -> Vec<Action> {
        let update = self.latest.workload.rolling_update.as_ref();
        let line = update.map_or(0, |update| update.partition.unwrap_or(pods.total_of(Age::Outdated, State::ACTIVE)));
        match &self.previous {
            Some(previous) if indexes[0] < line => {
                indexes.retain(|&index| index < line);
                vec![Action::Create { revision: previous.clone(), age: Age::Outdated, groups: indexes }]
            }
            _ => vec![Action::Create { revision: self.latest.clone(), age: Age::Latest, groups: indexes }],
        }
    }

    /// Under `OrderedReady`, each pod is made or removed only while all below it are Ready. `None` once all are.
    fn scale_in_order(&self, pods: &Pods) -> Option<Vec<Action>> {
        let first_unavailable = pods.span(&Age::BOTH, State::UNAVAILABLE, 0..=u32::MAX).map(|(lowest, _)| lowest);
        let next = Vec::from_iter(self.vacant.range(..first_unavailable.unwrap_or(u32::MAX)).copied());
        if !next.is_empty() {
            return Some(self.create(pods, next));
        } else if first_unavailable.is_some_and(|index| index < self.replicas) {
            return Some(Vec::new());
        }
        let (_, condemned) = pods.span(&Age::BOTH, State::ALL, self.replicas..=u32::MAX)?;
        let may_go = pods.has(&[State::Ready], condemned) || first_unavailable == Some(condemned);
        Some(if may_go { Age::BOTH.map(|age| Action::delete_one(age, condemned)).into() } else { Vec::new() })
    }

    /// A pod that the API server refuses ends the controller's turn, so nothing is removed or updated meanwhile.
    fn scale_at_once(&self, pods: &Pods) -> Option<Vec<Action>> {
        if !self.vacant.is_empty() {
            return Some(self.create(pods, self.vacant.iter().copied().collect()));
        }
        pods.span(&Age::BOTH, State::ACTIVE, self.replicas..=u32::MAX)?;
        let condemned = pods.iter(State::ACTIVE).filter(|(_, index, _)| *index >= self.replicas);
        Some(condemned.map(|(age, index, _)| Action::delete_one(age, index)).collect())
    }

    /// The indexes whose pods are deleted next, to be made again from the latest revision.
    fn next_updates(&self, pods: &Pods) -> Option<Vec<u32>> {
        let (partition, last) = (self.partition()?, self.replicas.checked_sub(1)?);
        let (_, highest) = pods.span(&[Age::Outdated], State::ACTIVE, partition..=last)?;
        let Some(max_unavailable) = self.max_unavailable else {
            let is_awaiting = pods.span(&Age::BOTH, State::UNAVAILABLE, highest + 1..=last).is_some();
            return (!is_awaiting).then(|| vec![highest]);
        };
        let outdated = |state: State| pods.by_group(Age::Outdated, state).range(partition..).map(|(&index, _)| index);
        let unavailable = pods.iter(State::UNAVAILABLE).filter(|(_, index, _)| *index <= last).count();
        let budget = (max_unavailable as usize).saturating_sub(unavailable);
        let mut indexes = Vec::from_iter(outdated(State::Ready).rev().take(budget));
        indexes.extend(outdated(State::Waiting).chain(outdated(State::NotReady)));
        if !self.replaces_broken_pods_first {
            indexes.sort_unstable_by_key(|&index| std::cmp::Reverse(index));
            indexes.truncate(budget);
        }
        Some(indexes)
    }
}

impl Controller for StatefulSet {
    fn sync(&mut self, pods: &Pods) -> Vec<Action> {
        self.vacant.retain(|&index| !pods.has(State::ALL, index));
        let is_ordered = self.latest.workload.starts_in_order;
        if let Some(actions) = if is_ordered { self.scale_in_order(pods) } else { self.scale_at_once(pods) } {
            return actions;
        }
        let indexes = self.next_updates(pods).unwrap_or_default();
        self.vacant.extend(&indexes);
        indexes.into_iter().map(|index| Action::delete_one(Age::Outdated, index)).collect()
    }

    fn status(&self, pods: &Pods) -> Status {
        let running = pods.iter(State::RUNNING).filter(|(_, index, _)| *index < self.replicas).count() as u32;
        let is_to_go = |age: Age, index: u32| {
            index >= self.replicas || (age == Age::Outdated && self.partition().is_some_and(|lowest| index >= lowest))
        };
        let outdated = pods.iter(State::ACTIVE).filter(|(age, index, _)| is_to_go(*age, *index)).count() as u32;
        Status { replicas: self.replicas, missing: self.replicas.saturating_sub(running), outdated }
    }
}
