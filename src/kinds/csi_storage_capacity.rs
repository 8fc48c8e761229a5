//! CSIStorageCapacities, by which a driver says how large a volume it can make for which nodes.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use super::selector::label_selector;
use crate::manifest::field::Field;
use crate::model::{Key, LabelSelector, Name, Quantity};

pub(super) static INFO: Info = Info {
    kind: "CSIStorageCapacity",
    plural: "csistoragecapacities",
    api_versions: &["storage.k8s.io/v1"],
    is_namespaced: true,
    supports_workloads: false,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| {
        Keep::fields(&["storageClassName", "nodeTopology", "capacity", "maximumVolumeSize"])
            .with("metadata", Keep::name())
    }),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CsiStorageCapacity {
    pub class: Name,
    /// `None` is for no node.
    pub nodes: Option<LabelSelector>,
    pub largest_volume: Option<Quantity>,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<CsiStorageCapacity> {
    Some(CsiStorageCapacity {
        class: object.get("storageClassName").text().into(),
        nodes: label_selector(object.get("nodeTopology")),
        largest_volume: object.get("maximumVolumeSize").set().or(object.get("capacity").set()).map(Field::quantity),
    })
}
