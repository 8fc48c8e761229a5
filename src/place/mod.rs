//! The scheduler's filters and scores as set algebra, and the placing of replicas one after another.

mod cause;
pub mod certainty;
mod fit;
mod headcount;
mod message;
pub mod node_rules;
pub mod not_checked;
mod pod_affinity;
mod policy;
pub mod preemption;
mod ranking;
pub mod reference;
mod replicas;
mod sample;
mod spread;
mod steered;
mod topology;
mod volumes;

pub use cause::Cause;
pub use fit::{Fit, node_causes};
pub use message::reasons;
pub use policy::{Policy, Preference, TaintWeight};
pub use ranking::{Ranking, Scores};
pub use replicas::{Order, Placer};
pub use spread::Spread;
pub use steered::Fitter;
pub use volumes::{Volumes, missing_claims};

/// Which filters to apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rules {
    /// Cordons, taints, `nodeName`, `nodeSelector` and node affinity.
    Node,
    All,
}
