//! The nodes in which to look for a pod's nearest miss. A what-if looks for thousands of workloads, so of many
//! nodes it takes only some.

use crate::index::{NodeIndex, Slot, SlotSet};

const SIZE: usize = 24;

#[derive(Clone, Debug)]
pub struct Sample {
    /// In name order.
    pub slots: Vec<Slot>,
    pub is_partial: bool,
}

impl Sample {
    /// Where the pod selects some nodes, they are the nearest.
    pub(super) fn of_selected(nodes: &NodeIndex, selected: &SlotSet) -> Self {
        let among = if selected.is_empty() { nodes.all() } else { selected };
        let count = among.len();
        if count <= 2 * SIZE {
            return Self { slots: nodes.by_name(among), is_partial: false };
        }
        let strided = nodes.in_name_order().iter().copied().step_by(count / SIZE).filter(|&slot| among.contains(slot));
        let mut slots: Vec<Slot> = nodes.first_by_name(among, 1).into_iter().chain(strided).collect();
        slots.dedup();
        Self { slots, is_partial: true }
    }

    /// Adds some of the nodes that only other pods keep it from.
    pub(super) fn with_allowed(&self, nodes: &NodeIndex, allowed: &SlotSet) -> Self {
        let mut slots = self.slots.clone();
        if self.is_partial {
            slots.extend(nodes.first_by_name(allowed, SIZE));
            slots.sort_by_key(|&slot| nodes.rank(slot));
            slots.dedup();
        }
        Self { slots, ..*self }
    }
}
