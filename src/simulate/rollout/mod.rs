//! A workload on its way to its spec. Every question that changes a workload ends in `Rollout::settle`.

mod afresh;
mod revisions;
mod settle;
mod state;
mod update;

pub use afresh::{DaemonPlacement, Placed, place};
pub use revisions::Renewal;
pub use settle::Settled;
pub use state::Rollout;
pub use update::{Update, UpdateEnd};
