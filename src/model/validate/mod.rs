//! What the API server refuses in the fields that decide placement.
//!
//! Paths are relative to the pod spec, and are built only for a fault, so valid input allocates nothing.

mod containers;
mod fields;
mod pod_rules;
mod steering;

pub use containers::pod_level;
pub use fields::{key_fault, labels, value_fault};
pub use pod_rules::{affinity_term, label_selector, merged_label_keys};
pub use steering::{MAX_TERMS, MAX_VALUES, by_release, node_term, preferred_terms, steering, tolerations};

use self::fields::name_fault;
use super::{PodSpec, Problem};

pub const OVERHEAD_WITHOUT_CLASS: &str =
    "only a RuntimeClass may set this; remove it, or name the class in runtimeClassName";

pub fn pod_spec(spec: &PodSpec) -> Vec<Problem> {
    let mut problems = steering(&spec.steering);
    containers::check(spec, &mut problems);
    pod_rules::check(spec, &mut problems);
    for (field, name) in [("priorityClassName", &spec.priority_class), ("runtimeClassName", &spec.runtime_class)] {
        problems.extend(name.as_ref().and_then(|name| name_fault(name)).map(|fault| Problem::invalid(field, fault)));
    }
    if spec.has_scheduling_gates && spec.steering.node_name.is_some() {
        problems.push(Problem::invalid("nodeName", "cannot be set until all schedulingGates have been cleared"));
    }
    problems
}
