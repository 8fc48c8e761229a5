//! Reading what the user submitted, and finding the mistakes in it.

pub mod added_nodes;
mod against_cluster;
pub mod applying;
mod custom;
mod deletion;
pub mod deployer;
mod entry;
mod faults;
mod given;
mod helm_values;
mod hook;
mod inheritance;
pub mod kept;
mod objects;
pub mod order;
mod pod_sets;
pub mod pruning;
pub mod releases;
mod submission;
mod terms;
mod tolerations;
pub mod unasked;
pub mod updates;
mod workload;

pub use against_cluster::{against_cluster, near_miss_scheduler};
pub use custom::unknown_own_label;
pub use deletion::{Deletion, Pruning};
pub use entry::Entry;
pub use faults::read_workload;
pub use given::{Given, ServerSide};
pub use helm_values::Values;
pub use hook::{Hook, Phase};
pub use submission::{NO_WORKLOADS_FLAGS, Submission, for_each_object, inputs};
pub use workload::{on_its_own, without_cluster};
