//! Berth's model and index, with no binary in between.

use std::sync::LazyLock;

use berth::index::Cluster;
use berth::kinds;
use berth::kinds::Kind;
use berth::manifest::Tree;
use berth::model::{Node, Pod};
use berth::place::{Fit, Policy, Rules};
use berth::simulate::{Allowance, Branch, Memory};
use serde_json::Value;

use super::generate::Generator;

pub fn as_pod(json: &Value) -> Pod {
    kinds::read_pod(&Tree::from_json(json)).unwrap()
}

pub fn as_node(json: &Value) -> Node {
    kinds::read_node(&Tree::from_json(json)).unwrap()
}

pub fn feasible_names(cluster: &Cluster, fit: &Fit) -> Vec<String> {
    let nodes = cluster.nodes();
    nodes.first_by_name(&fit.feasible(), usize::MAX).into_iter().map(|slot| nodes.node(slot).name.to_string()).collect()
}

pub fn unlimited() -> Allowance {
    Allowance::new(Memory::new(usize::MAX).into(), None)
}

/// Under all rules, with no policy.
pub fn branch_of(cluster: &Cluster) -> Branch<'static> {
    static DEFAULTS: LazyLock<(Policy, Allowance)> = LazyLock::new(|| (Policy::default(), unlimited()));
    Branch::new(cluster, Rules::All, &DEFAULTS.0, &DEFAULTS.1)
}

pub fn with_pods_known() -> Cluster {
    let mut cluster = Cluster::default();
    cluster.edit().cover(Kind::Pod, berth::index::Coverage::Listed);
    cluster
}

pub fn with_empty_nodes(generator: &mut Generator) -> Cluster {
    let mut cluster = with_pods_known();
    generator.nodes().iter().for_each(|node| cluster.edit().put_node(as_node(node)));
    cluster
}
