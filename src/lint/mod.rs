//! Reading what the user submitted, and finding the mistakes in it.

mod against_cluster;
mod helm_values;
mod submission;
mod terms;
mod tolerations;
pub mod updates;
mod workload;

pub use against_cluster::against_cluster;
pub use helm_values::Values;
pub use submission::{Entry, Submission, for_each_object, inputs, read_workload};
pub use workload::{on_its_own, without_cluster};
