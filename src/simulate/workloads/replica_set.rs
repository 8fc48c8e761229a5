//! The ReplicaSet controller, which keeps a number of equal pods. It stands for every kind that does only that.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::controller::{Action, Controller, Revision, Status};
use super::pods::{Age, Pods, State};
use crate::index::Slot;
use crate::simulate::batch::Member;
use crate::simulate::order::Order;

#[derive(Clone)]
pub struct ReplicaSet {
    pub revision: Revision,
    pub replicas: u32,
}

impl ReplicaSet {
    /// Upstream's manageReplicas, for the pods of `group`.
    pub(super) fn manage(&self, pods: &Pods, group: u32) -> Option<Action> {
        let active = pods.count(Age::Latest, State::ACTIVE, group);
        if active > self.replicas {
            return Some(Action::Delete { age: Age::Latest, group, count: active - self.replicas });
        }
        let groups = vec![group; (self.replicas - active) as usize];
        (active < self.replicas).then(|| Action::Create { revision: self.revision.clone(), age: Age::Latest, groups })
    }

    /// Pods that are deleted first come last, as in upstream's ActivePodsWithRanks. Chance decides among equals.
    pub fn sort_for_deletion(members: &mut [Member], order: Order) {
        let mut on_node: HashMap<Option<Slot>, u32> = HashMap::default();
        for member in members.iter() {
            *on_node.entry(member.slot).or_default() += 1;
        }
        members.sort_by_cached_key(|member| {
            let start_time = member.pod.start_time.unwrap_or(i64::MAX);
            (Reverse(member.slot.is_some()), on_node[&member.slot], start_time, order.rank_of(member.name()))
        });
    }
}

impl Controller for ReplicaSet {
    fn sync(&mut self, pods: &Pods) -> Vec<Action> {
        match pods.total_of(Age::Outdated, State::ACTIVE) {
            0 => Vec::from_iter(self.manage(pods, 0)),
            count => vec![Action::Delete { age: Age::Outdated, group: 0, count }],
        }
    }

    fn status(&self, pods: &Pods) -> Status {
        let missing = self.replicas.saturating_sub(pods.total(State::RUNNING));
        Status { replicas: self.replicas, missing, outdated: 0 }
    }
}
