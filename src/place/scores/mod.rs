//! Every score of a pod's profile. They differ from node to node, so unlike a `Ranking` this visits each.

mod image_locality;
mod inter_pod_affinity;
mod node_resources;
mod pod_topology_spread;
mod scoring;

pub use scoring::{Outvoted, Scoring};
