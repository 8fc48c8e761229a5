//! A file for each of Kubernetes' controllers.

pub mod daemon_set;
pub(super) mod disruption;
pub(super) mod job;
pub(super) mod node_lifecycle;
pub mod replicas;
pub mod rollout;
pub(super) mod stateful_set;
pub(super) mod taint_eviction;
