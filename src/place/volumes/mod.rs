//! From a pod's volumes to where they can be, for the filters that look at storage and for the simulator.

mod binding;
mod claims;
mod matching;
mod provisioning;
mod reach;
mod sharing;

pub use binding::{Binding, Unbound, bindings, bound_volumes, why_nowhere};
pub use claims::{Claim, claims, missing_claims};
pub use matching::{Candidate, candidates, unmatched};
pub use provisioning::{Provisioner, provisioned_volume};
pub use reach::{Landing, in_affinity, is_in_affinity, only_node, outside_zone, reach_of, ties};
pub use sharing::{SharedDisk, shared_disk};
