//! Simulated pods that need no name.

use std::sync::Arc;

use super::Slot;
use super::cow_vec::CowVec;
use crate::model::Pod;

/// Simulated pods that are only ever looked for by node. They form a chain for each slot, in one log, so adding
/// one allocates nothing of its own.
#[derive(Clone, Debug, Default)]
pub struct Unnamed {
    /// Each with the position of the one before it on the same node.
    log: CowVec<Option<(Arc<Pod>, Option<u32>)>>,
    len: u32,
    newest: CowVec<Option<u32>>,
}

impl Unnamed {
    pub fn on_node(&self, slot: Slot) -> impl Iterator<Item = &Arc<Pod>> {
        let at = |position: Option<u32>| self.log.get(position?)?.as_ref();
        let newest = at(self.newest.get(slot).copied().flatten());
        std::iter::successors(newest, move |(_, previous)| at(*previous)).map(|(pod, _)| pod)
    }

    pub fn push(&mut self, pod: Arc<Pod>, slot: Slot) {
        let previous = self.newest.get_mut(slot).replace(self.len);
        *self.log.get_mut(self.len) = Some((pod, previous));
        self.len += 1;
    }

    /// Returns whether `pod` was there. The rest of its chain is written again.
    pub fn remove(&mut self, pod: &Arc<Pod>, slot: Slot) -> bool {
        let mut pods: Vec<Arc<Pod>> = self.on_node(slot).cloned().collect();
        let Some(position) = pods.iter().position(|other| Arc::ptr_eq(other, pod)) else { return false };
        pods.remove(position);
        self.clear_node(slot);
        for pod in pods.into_iter().rev() {
            self.push(pod, slot);
        }
        true
    }

    pub fn clear_node(&mut self, slot: Slot) {
        if self.on_node(slot).next().is_some() {
            *self.newest.get_mut(slot) = None;
        }
    }
}
