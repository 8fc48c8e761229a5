use super::{Slot, SlotSet};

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

    pub fn is_zero(&self) -> bool {
        self.planes.iter().all(SlotSet::is_empty)
    }

    pub fn add(&mut self, slots: &SlotSet, amount: u32) {
        let mut carry = slots.cleared();
        let mut bit = 0;
        while amount.checked_shr(bit).is_some_and(|rest| rest != 0) || !carry.is_empty() {
            if self.planes.len() == bit as usize {
                self.planes.push(SlotSet::default());
            }
            let plane = &mut self.planes[bit as usize].words;
            plane.resize(plane.len().max(slots.words.len()), 0);
            let mask = if amount.checked_shr(bit).unwrap_or(0) & 1 == 1 { u64::MAX } else { 0 };
            for ((sum, carry), slots) in plane.iter_mut().zip(&mut carry.words).zip(&slots.words) {
                let (old, added) = (*sum, slots & mask);
                *sum = old ^ added ^ *carry;
                *carry = (old & added) | (*carry & (old ^ added));
            }
            bit += 1;
        }
    }

    /// Takes one from each of `slots`, none of which is at zero.
    pub fn decrement(&mut self, mut slots: SlotSet) {
        for plane in &mut self.planes {
            for (count, borrow) in plane.words.iter_mut().zip(&mut slots.words) {
                *count ^= *borrow;
                *borrow &= *count;
            }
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
