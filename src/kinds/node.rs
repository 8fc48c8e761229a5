//! Nodes. Their type is `model::Node`, since the model's own rules are about it.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::Tree;
use crate::manifest::field::{Field, read_strictly};
use crate::model::{Effect, ImageId, Key, Node, Problem, Taint, to_units, validate};

pub(super) static INFO: Info = Info {
    kind: "Node",
    plural: "nodes",
    api_versions: &["v1"],
    is_namespaced: false,
    supports_workloads: false,
    // 2: the kubelet's version. 3: its images.
    field_revision: 3,
    snapshot_fields: LazyLock::new(|| {
        let metadata = Keep::name_and_labels().with("annotations", Keep::presence_of(&AUTOSCALER_ANNOTATIONS));
        let spec = Keep::fields(&["unschedulable"]).with("taints", Keep::fields(&["key", "value", "effect"]));
        let images =
            Keep::fields(&["sizeBytes", NAME_DIGESTS]).with("names", Keep::ImageIds(NAME_DIGESTS, ImageId::of_name));
        Keep::object(metadata, spec).with(
            "status",
            Keep::fields(&["allocatable", "capacity"])
                .with("nodeInfo", Keep::fields(&["kubeletVersion"]))
                .with("images", images),
        )
    }),
};

/// What a snapshot has in place of the names of an image.
const NAME_DIGESTS: &str = "nameDigests";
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
        images: images(status.get("images")).into(),
        kubelet_version: status.at(&["nodeInfo", "kubeletVersion"]).text().into(),
        autoscaler_annotated: metadata.get("annotations").entries().any(|(key, _)| is_autoscalers(key)),
    }
}

/// Sorted, since the kubelet may report the same images in another order.
fn images(list: Field<'_>) -> Vec<(ImageId, i64)> {
    let mut images = Vec::new();
    for image in list.items() {
        let size = image.get("sizeBytes").integer().unwrap_or(0);
        images.extend(image.get("names").items().map(|name| (ImageId::of_name(name.text()), size)));
        images
            .extend(image.get(NAME_DIGESTS).items().filter_map(|digest| Some((ImageId::parse(digest.text())?, size))));
    }
    images.sort_by_key(|(id, _)| *id);
    images.dedup_by_key(|(id, _)| *id);
    images
}
