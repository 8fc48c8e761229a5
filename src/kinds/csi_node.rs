//! CSINodes, which say which drivers a node runs, and how many volumes each attaches there.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::{Key, Name};

pub(super) static INFO: Info = Info {
    kind: "CSINode",
    plural: "csinodes",
    api_versions: &["storage.k8s.io/v1", "storage.k8s.io/v1beta1"],
    is_namespaced: false,
    supports_workloads: false,
    // 2: the topology keys.
    field_revision: 2,
    snapshot_fields: LazyLock::new(|| {
        Keep::object(
            Keep::name(),
            Keep::fields(&[]).with("drivers", Keep::fields(&["name", "allocatable", "topologyKeys"])),
        )
    }),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CsiNode {
    pub drivers: Vec<NodeDriver>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeDriver {
    pub name: Name,
    pub limit: Option<u32>,
    /// The labels by which its volumes are tied to some nodes.
    pub topology_keys: Vec<Name>,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<CsiNode> {
    let driver = |driver: Field<'_>| NodeDriver {
        name: driver.get("name").text().into(),
        limit: driver.at(&["allocatable", "count"]).integer(),
        topology_keys: driver.get("topologyKeys").items().filter_map(Field::name).collect(),
    };
    Some(CsiNode { drivers: object.at(&["spec", "drivers"]).items().map(driver).collect() })
}
