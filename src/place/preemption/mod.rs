//! DefaultPreemption: where evicting pods of lower priority would make room, and whom the scheduler would evict.

mod search;
mod victims;

pub use search::{Extent, Search, may_preempt};
pub use victims::{Allowed, Candidate, budgets_of};
