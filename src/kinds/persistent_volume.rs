//! PersistentVolumes: where each can be reached from, and what attaches it.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use super::pod_spec::node_selector;
use crate::manifest::field::Field;
use crate::model::well_known::{BETA_REGION, BETA_ZONE, INLINE_DISKS, REGION, ZONE};
use crate::model::{Key, Labels, Name, NodeTerm};

pub(super) static INFO: Info = Info {
    kind: "PersistentVolume",
    plural: "persistentvolumes",
    api_versions: &["v1"],
    is_namespaced: false,
    supports_workloads: true,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| {
        let spec =
            Keep::presence_of(&INLINE_DISKS).with("nodeAffinity", Keep::All).with("csi", Keep::fields(&["driver"]));
        Keep::object(Keep::name_and_labels(), spec)
    }),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PersistentVolume {
    /// Only the zone and region labels.
    pub topology_labels: Labels,
    pub node_affinity: Option<Vec<NodeTerm>>,
    /// The CSI driver or in-tree plugin that attaches it, where attachments may be limited.
    pub driver: Option<Name>,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<PersistentVolume> {
    let spec = object.get("spec");
    let mut topology_labels = object.at(&["metadata", "labels"]).labels();
    topology_labels.retain(|key, _| matches!(key.as_str(), ZONE | REGION | BETA_ZONE | BETA_REGION));
    let in_tree = || INLINE_DISKS.into_iter().find(|source| spec.get(source).is_set()).map(Into::into);
    Some(PersistentVolume {
        topology_labels,
        node_affinity: node_selector(spec.at(&["nodeAffinity", "required"])),
        driver: spec.at(&["csi", "driver"]).name().or_else(in_tree),
    })
}
