//! Nodes. Their type is `model::Node`, since the model's own rules are about it.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::Tree;
use crate::manifest::field::{Field, read_strictly};
use crate::model::{Effect, Key, Node, Problem, Taint, to_units, validate};

pub(super) static INFO: Info = Info {
    kind: "Node",
    plural: "nodes",
    api_versions: &["v1"],
    is_namespaced: false,
    supports_workloads: false,
    // 2: the kubelet's version.
    field_revision: 2,
    snapshot_fields: LazyLock::new(|| {
        let metadata = Keep::name_and_labels().with("annotations", Keep::presence_of(&AUTOSCALER_ANNOTATIONS));
        let spec = Keep::fields(&["unschedulable"]).with("taints", Keep::fields(&["key", "value", "effect"]));
        Keep::object(metadata, spec).with(
            "status",
            Keep::fields(&["allocatable", "capacity"]).with("nodeInfo", Keep::fields(&["kubeletVersion"])),
        )
    }),
};

const AUTOSCALER_ANNOTATIONS: [&str; 2] = ["cluster-autoscaler.kubernetes.io/", "karpenter.sh/"];

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<Node> {
    Some(node(object))
}

/// A node from outside a cluster's own list: one that the scheduler sends, or that a user adds.
pub fn read_node(tree: &Tree) -> Result<Node, Problem> {
    read_strictly(tree, node)
}

fn node(object: Field<'_>) -> Node {
    let metadata = object.get("metadata");
    let status = object.get("status");
    let mut taints: Vec<Taint> = Vec::new();
    for entry in object.at(&["spec", "taints"]).items() {
        let effect = entry.get("effect").text();
        let Some(effect) = Effect::parse(effect) else {
            entry.refuse("effect", format!("unknown effect {effect:?}; use {}", Effect::CHOICES));
            continue;
        };
        let taint = Taint::new(entry.get("key").text(), entry.get("value").text(), effect);
        if let Some(fault) = validate::key_fault(&taint.key) {
            entry.refuse("key", fault);
        } else if taints.iter().any(|other| other.collides_with(&taint)) {
            entry.refuse("", "taints must be unique by key and effect");
        }
        taints.push(taint);
    }
    let allocatable = status.get("allocatable").set().unwrap_or(status.get("capacity")).quantities();
    let is_autoscalers = |key: &str| AUTOSCALER_ANNOTATIONS.iter().any(|prefix| key.starts_with(prefix));
    Node {
        name: metadata.get("name").text().into(),
        labels: metadata.get("labels").labels(),
        taints,
        unschedulable: object.at(&["spec", "unschedulable"]).flag(),
        allocatable: allocatable
            .into_iter()
            .map(|(name, quantity)| (name.clone(), to_units(&name, quantity)))
            .collect(),
        kubelet_version: status.at(&["nodeInfo", "kubeletVersion"]).text().into(),
        autoscaler_annotated: metadata.get("annotations").entries().any(|(key, _)| is_autoscalers(key)),
    }
}
