//! What Kubernetes means by a taint, a selector, a pod or a workload, reduced to what placement needs.

mod gap;
mod job;
mod label_selector;
pub mod names;
mod node;
mod node_selector;
mod object;
mod pod;
mod problem;
mod quantity;
mod resources;
mod steering;
mod taint;
pub mod validate;
pub mod well_known;
mod workload;

pub use gap::{Gap, Rule};
pub use job::{FailureAction, FailureTrigger, Job};
pub use label_selector::{LabelSelector, Labels};
pub use node::Node;
pub use node_selector::{NAME_FIELD, NodeTerm, Operator, PreferredTerm, Requirement};
pub use object::{
    Budget, Claim, Key, Kind, LimitRange, Object, PersistentVolume, PriorityClass, RuntimeClass, Unreadable,
};
pub use pod::{AffinityTerm, Owner, Pod, PodSpec, SpreadConstraint, Volume};
pub use problem::{Problem, ProblemKind};
pub use quantity::Quantity;
pub use resources::{
    CPU, Container, Demand, HostPort, MEMORY, PODS, Port, ResourceList, Resources, fill, format_amount, is_extended,
    to_units,
};
pub use steering::Steering;
pub use taint::{Effect, Taint, Toleration, TolerationEffect, TolerationOperator};
pub use workload::{Amount, Strategy, Template, Workload, WorkloadKind};

/// A short, cheaply cloned name: of a node, a pod or a namespace.
pub type Name = smol_str::SmolStr;
