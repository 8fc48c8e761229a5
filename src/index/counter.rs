//! A count for every slot.

use super::{Slot, SlotSet, kernels};

/// A small number for every slot, kept as bit planes so that whole sets are added and subtracted at once.
#[derive(Clone, Debug, Default)]
pub struct Counter {
    /// Least significant first.
    planes: Vec<SlotSet>,
}

impl Counter {
    pub(super) fn set(&mut self, slot: Slot, count: usize) {
        let bits = (usize::BITS - count.leading_zeros()) as usize;
        if self.planes.len() < bits {
            self.planes.resize_with(bits, SlotSet::default);
        }
        for (bit, plane) in self.planes.iter_mut().enumerate() {
            if count >> bit & 1 == 1 { plane.insert(slot) } else { plane.remove(slot) }
        }
        while self.planes.last().is_some_and(SlotSet::is_empty) {
            self.planes.pop();
        }
    }

    pub fn add(&mut self, slots: &SlotSet, amount: u32) {
        let (mut carry, mut is_carrying) = (slots.cleared(), false);
        for bit in amount.trailing_zeros()..u32::BITS {
            if amount >> bit == 0 && !is_carrying {
                break;
            }
            if self.planes.len() <= bit as usize {
                self.planes.resize_with(bit as usize + 1, SlotSet::default);
            }
            let plane = &mut self.planes[bit as usize].words;
            plane.resize(plane.len().max(slots.words.len()), 0);
            let mask = if amount >> bit & 1 == 1 { u64::MAX } else { 0 };
            is_carrying = kernels::add_with_carry(plane, &mut carry.words, &slots.words, mask);
        }
    }

    /// Whether every count is zero, in a counter that has only been `set`.
    pub fn is_unused(&self) -> bool {
        self.planes.is_empty()
    }

    /// Takes one from each of `slots`, none of which is at zero.
    pub fn decrement(&mut self, mut slots: SlotSet) {
        // A plane is only as wide as its last set bit needs, and a borrow has to pass through its zeros beyond that.
        let width = self.planes.iter().map(|plane| plane.words.len()).max().unwrap_or(0);
        for plane in &mut self.planes {
            plane.words.resize(width, 0);
            kernels::subtract_with_borrow(&mut plane.words, &mut slots.words);
        }
    }

    /// Leaves in `target` only the slots whose count is zero.
    pub fn keep_zeros(&self, target: &mut SlotSet) {
        self.planes.iter().for_each(|plane| target.subtract(plane));
    }

    /// Each plane with the amount that it stands for, the largest first.
    pub fn into_planes(self) -> impl Iterator<Item = (u32, SlotSet)> {
        self.planes.into_iter().enumerate().rev().map(|(bit, plane)| (1 << bit, plane))
    }
}
