//! One resource, across all nodes.

use std::sync::Arc;

use super::cow_vec::CowVec;
use super::slot_set::locate;
use super::{Slot, SlotSet, kernels};

/// How much of one resource each node has, and has free.
#[derive(Clone, Debug, Default)]
pub struct Room {
    allocatable: CowVec<i64>,
    /// Allocatable less requested. The sums wrap, as the scheduler's do, so they can be undone exactly.
    free: CowVec<i64>,
    /// `free` in thousandths of `allocatable`.
    shares: CowVec<u16>,
    /// The slots with something free.
    open: Arc<SlotSet>,
    /// For each chunk of `free`, the least that an open slot has, or 0 if none is open. A request that all of them
    /// could take reads none of them.
    least: CowVec<i64>,
}

impl Room {
    pub fn free(&self, slot: Slot) -> i64 {
        self.free.get(slot).copied().unwrap_or(0)
    }

    pub fn allocatable(&self, slot: Slot) -> i64 {
        self.allocatable.get(slot).copied().unwrap_or(0)
    }

    /// The free share, in thousandths.
    pub fn free_share(&self, slot: Slot) -> u16 {
        self.shares.get(slot).copied().unwrap_or(0)
    }

    /// Those of `slots` with less than `amount` free, where `amount` is positive.
    pub(super) fn short_of(&self, amount: i64, slots: &SlotSet) -> SlotSet {
        let mut short = slots.without(&self.open);
        let doubtful =
            SlotSet { words: self.least.chunks().iter().map(|least| kernels::positive_below(least, amount)).collect() };
        for index in doubtful.iter().map(|index| index as usize) {
            if let Some(word) = short.words.get_mut(index) {
                *word |= slots.words[index] & kernels::positive_below(&self.free.chunks()[index], amount);
            }
        }
        short
    }

    /// The slots that could hold `amount` if they were empty, where `amount` is positive.
    pub fn large_enough_for(&self, amount: i64) -> SlotSet {
        SlotSet { words: self.allocatable.chunks().iter().map(|chunk| kernels::at_least(chunk, amount)).collect() }
    }

    pub(super) fn set_allocatable(&mut self, slot: Slot, amount: i64) {
        let old = std::mem::replace(self.allocatable.get_mut(slot), amount);
        self.give(slot, amount.wrapping_sub(old));
    }

    pub(super) fn give(&mut self, slot: Slot, amount: i64) {
        let free = self.free.get_mut(slot);
        let (old, new) = (*free, free.wrapping_add(amount));
        *free = new;
        let share = new.max(0).saturating_mul(1000) / self.allocatable.get(slot).copied().unwrap_or(0).max(1);
        *self.shares.get_mut(slot) = share.try_into().unwrap_or(u16::MAX);

        match (old > 0, new > 0) {
            (false, true) => Arc::make_mut(&mut self.open).insert(slot),
            (true, false) => Arc::make_mut(&mut self.open).remove(slot),
            _ => {}
        }
        let (index, _) = locate(slot);
        let least = self.least.get(index as Slot).copied().unwrap_or(0);
        if new > 0 && (new < least || least == 0) {
            *self.least.get_mut(index as Slot) = new;
        } else if old == least {
            *self.least.get_mut(index as Slot) = kernels::least_positive(&self.free.chunks()[index]);
        }
    }
}
