//! What a branch keeps of the preemptions on it.

use std::sync::Arc;

use foldhash::HashMap;

use crate::index::Slot;
use crate::model::{Key, NotChecked, Pod};

/// Room that was made for one pod.
#[derive(Clone, Debug)]
pub struct Preempted {
    pub pod: Arc<Pod>,
    pub slot: Slot,
    /// The most important first.
    pub victims: Vec<Arc<Pod>>,
    /// Each budget that had no disruption left for a victim, with that victim.
    pub broken: Vec<(Key, Arc<Pod>)>,
    pub choice: Choice,
}

/// Whether the scheduler could pick another node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Choice {
    Only,
    Tied,
    /// There are more candidates than it looks at.
    Sampled,
}

#[derive(Default)]
pub struct Preemptions {
    /// In order.
    pub done: Vec<Preempted>,
    /// Why one that was not made might have been.
    pub doubt: Option<NotChecked>,
}

#[derive(Default)]
pub struct PreemptionState {
    pub is_on: bool,
    pub log: Preemptions,
    /// How many victims each budget has given.
    pub disrupted: HashMap<Key, i32>,
    /// What the budgets that have no status allow.
    pub computed: HashMap<Key, i32>,
    /// How many pods the searches have looked at.
    pub effort: usize,
    /// The same for those that found no candidate.
    pub futile_effort: usize,
    /// Where in the name order the next short search starts.
    pub next_start: usize,
}
