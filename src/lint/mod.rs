//! Reading what the user submitted, and finding the mistakes in it.

pub mod added_nodes;
mod against_cluster;
mod custom;
mod entry;
mod faults;
mod helm_values;
mod hook;
mod inheritance;
pub mod releases;
mod submission;
mod terms;
mod tolerations;
pub mod updates;
mod workload;

pub use against_cluster::against_cluster;
pub use entry::Entry;
pub use faults::read_workload;
pub use helm_values::Values;
pub use hook::{Hook, Phase};
pub use submission::{Submission, Supporting, for_each_object, inputs};
pub use workload::{on_its_own, without_cluster};
