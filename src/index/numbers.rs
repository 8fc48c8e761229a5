//! Labels whose values are integers.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::{Posting, Slot, SlotSet};

/// A range is one stored set plus the values up to the next of this many steps.
const STEPS: usize = 64;

/// The integer values of one label, for `Gt` and `Lt`.
#[derive(Debug, Default)]
pub struct Numbers {
    by_value: BTreeMap<i64, Posting>,
    /// For some values, highest first, the slots at or above each. The last is the lowest value.
    /// Most numeric labels are never compared, so this waits for the first query.
    steps: OnceLock<Vec<(i64, SlotSet)>>,
}

/// A clone is made only to be changed.
impl Clone for Numbers {
    fn clone(&self) -> Self {
        Self { by_value: self.by_value.clone(), steps: OnceLock::new() }
    }
}

impl Numbers {
    pub fn insert(&mut self, number: i64, slot: Slot) {
        self.steps.take();
        self.by_value.entry(number).or_default().insert(slot);
    }

    /// Returns whether no value is left.
    pub fn remove(&mut self, number: i64, slot: Slot) -> bool {
        self.steps.take();
        let posting = self.by_value.entry(number).or_default();
        posting.remove(slot);
        if posting.is_empty() {
            self.by_value.remove(&number);
        }
        self.by_value.is_empty()
    }

    pub fn keep_above(&self, bound: i64, slots: &mut SlotSet) {
        slots.intersect_with(&bound.checked_add(1).map(|least| self.at_least(least)).unwrap_or_default());
    }

    pub fn keep_below(&self, bound: i64, slots: &mut SlotSet) {
        slots.intersect_with(&self.at_least(i64::MIN));
        slots.subtract(&self.at_least(bound));
    }

    fn at_least(&self, least: i64) -> SlotSet {
        let steps = self.steps.get_or_init(|| self.make_steps());
        let step = steps[..steps.partition_point(|(value, _)| *value >= least)].last();
        let mut slots = step.map(|(_, slots)| slots.clone()).unwrap_or_default();
        let rest =
            self.by_value.range(least..).take_while(|(value, _)| step.is_none_or(|(covered, _)| *value < covered));
        rest.for_each(|(_, posting)| posting.add_to(&mut slots));
        slots
    }

    fn make_steps(&self) -> Vec<(i64, SlotSet)> {
        let stride = self.by_value.len().div_ceil(STEPS);
        let (mut steps, mut slots) = (Vec::new(), SlotSet::default());
        for (position, (value, posting)) in self.by_value.iter().enumerate().rev() {
            posting.add_to(&mut slots);
            if position % stride == 0 {
                steps.push((*value, slots.clone()));
            }
        }
        steps
    }
}
