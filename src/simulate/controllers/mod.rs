//! A file for each of Kubernetes' controllers.

pub mod applied_objects;
pub mod daemon_set;
pub mod deployed;
mod deployment;
pub mod disruption;
pub mod horizontal_pod_autoscaler;
pub(super) mod job;
pub(super) mod node_lifecycle;
pub(super) mod persistent_volume;
pub(super) mod pod_gc;
pub mod reconcile;
pub mod replicas;
pub mod rollout;
pub(super) mod stateful_set;
pub(super) mod taint_eviction;
pub mod target;
