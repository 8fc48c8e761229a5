//! When the replacements that found no node are tried again. Retrying all of them at every step of a long drain
//! would take quadratic time, so retries are rationed, and those that were put off are made up for at the end.

/// Enough that a change to a few nodes puts off no retry.
const FIRST_RETRIES: usize = 1000;

/// Departures, by their positions.
pub(super) struct Queue {
    /// How many have had their first try.
    tried: usize,
    /// Those of them that found no node.
    stuck: Vec<usize>,
    /// How many more times one of `stuck` may be tried along the way. Each departure earns one.
    retries: usize,
    is_retry_due: bool,
}

impl Queue {
    pub fn new() -> Self {
        Self { tried: 0, stuck: Vec::new(), retries: FIRST_RETRIES, is_retry_due: false }
    }

    /// Takes out those to try now that there are this many `departures`.
    pub fn take_turn(&mut self, departures: usize) -> Vec<usize> {
        let latest = std::mem::replace(&mut self.tried, departures)..departures;
        self.retries += latest.len();
        self.is_retry_due = self.stuck.len() > self.retries;
        let older = if self.is_retry_due { Vec::new() } else { std::mem::take(&mut self.stuck) };
        self.retries -= older.len();
        older.into_iter().chain(latest).collect()
    }

    pub fn put_back(&mut self, stuck: impl Iterator<Item = usize>) {
        self.stuck.extend(stuck);
    }

    /// Takes out those whose last retry was put off.
    pub fn take_overdue(&mut self) -> Vec<usize> {
        if self.is_retry_due { std::mem::take(&mut self.stuck) } else { Vec::new() }
    }
}
