//! What the scheduler, the controllers and kubectl would do, played out on a private `Branch` of the cluster.
//!
//! Outcomes are types. Putting them in words, or in messages of the API, is for the modules that follow.

mod allowance;
pub mod autoscaler;
mod branch;
mod change;
pub mod controllers;
mod drain;
mod kubelet;
mod order;
mod outcome;
mod plan;
pub mod pools;
mod preempted;
pub mod preemption;
mod queue;
mod record;
mod replay;
mod scaled;
mod scheduler;
pub mod successor;
pub mod unmade;
pub mod workloads;

pub use allowance::{Allowance, Cancelled, Held, Memory};
pub use branch::{Branch, NewPod, Origin};
pub use change::{Change, Scene, follow_victims};
pub use drain::DrainOptions;
pub use order::Order;
pub use outcome::{
    AfterDeletion, Arrival, Blocker, DaemonSetChange, Departure, Diagnose, Diagnosis, Doubt, Event, Fate, Loss,
    Outcome, Pace, Reason, Stay, Stranded, TaintEviction, Unasked,
};
pub use plan::Backlog;
pub use preempted::{Choice, Preempted, Preemptions};
pub use scaled::{Answer, Launch, ScaleUps, Scaling};
pub use scheduler::{Attachment, Scheduler};
