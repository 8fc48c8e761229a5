//! When the replacements that found no node are tried again. Retrying all of them at every step of a long drain
//! would take quadratic time, so retries are rationed, and those that were put off are made up for at the end.

use super::allowance::Allowance;

/// Enough that a change to a few nodes puts off no retry.
pub(super) const FIRST_RETRIES: usize = 1000;

pub(super) fn note_put_off(allowance: &Allowance) {
    allowance.reach_limit(format!("past Berth's limit of about {FIRST_RETRIES} retries, pods that had found no node were not tried again at every chance, so a later pod may have taken their room"));
}

/// Departures, by their positions.
#[derive(Default)]
pub(super) struct Queue {
    /// How many have had their first try.
    tried: usize,
    /// The tried departures that found no node.
    stuck: Vec<usize>,
    /// How many times one of `stuck` has been tried along the way. Each departure earns one more such try.
    retries: usize,
    is_retry_due: bool,
}

impl Queue {
    /// Takes out those to try now that there are this many `departures`.
    pub fn take_turn(&mut self, departures: usize) -> Vec<usize> {
        let latest = std::mem::replace(&mut self.tried, departures)..departures;
        self.is_retry_due = self.retries + self.stuck.len() > FIRST_RETRIES + departures;
        let older = if self.is_retry_due { Vec::new() } else { std::mem::take(&mut self.stuck) };
        self.retries += older.len();
        older.into_iter().chain(latest).collect()
    }

    pub fn has_put_off(&self) -> bool {
        self.is_retry_due
    }

    pub fn put_back(&mut self, stuck: impl Iterator<Item = usize>) {
        self.stuck.extend(stuck);
    }

    /// Takes out those whose last retry was put off.
    pub fn take_overdue(&mut self) -> Vec<usize> {
        if self.is_retry_due { std::mem::take(&mut self.stuck) } else { Vec::new() }
    }
}
