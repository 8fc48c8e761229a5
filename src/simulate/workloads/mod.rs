//! Kubernetes' workload controllers, one for each kind. They only decide: a `Rollout` carries out their actions.

mod controller;
pub mod daemon_set;
mod deployed;
mod deployment;
pub(super) mod job;
mod pods;
mod replica_set;
pub(super) mod stateful_set;
pub mod successor;

pub use controller::Status;
pub(super) use controller::{Action, Controller, Revision};
pub use deployed::Deployed;
pub(super) use deployment::Deployment;
pub(super) use pods::{Age, Pods, State};
pub(super) use replica_set::ReplicaSet;
