//! What all workload controllers have in common.

use std::sync::Arc;

use super::pods::{Age, Pods};
use crate::model::{Name, Owner, Workload};

pub trait Controller {
    /// What it does next, given these pods. It is asked again for as long as its actions change anything.
    fn sync(&mut self, pods: &Pods) -> Vec<Action>;

    fn status(&self, pods: &Pods) -> Status;
}

/// `Pods` says what a group is.
pub enum Action {
    /// One pod for each entry of `groups`.
    Create { revision: Revision, age: Age, groups: Vec<u32> },
    /// The pods of the group that are least worth keeping.
    Delete { age: Age, group: u32, count: u32 },
}

impl Action {
    pub fn delete_one(age: Age, group: u32) -> Self {
        Self::Delete { age, group, count: 1 }
    }
}

/// One version of a workload's template.
#[derive(Clone)]
pub struct Revision {
    pub workload: Arc<Workload>,
    /// What its pods carry as a label, if their kind has one for it.
    pub hash: Name,
    pub owner: Owner,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// For a DaemonSet, the nodes that should have a pod.
    pub replicas: u32,
    /// How many of them have no pod that runs.
    pub missing: u32,
    /// The pods that the controller has yet to replace or remove.
    pub outdated: u32,
}

impl Status {
    pub fn is_met(self) -> bool {
        self.missing == 0 && self.outdated == 0
    }
}
