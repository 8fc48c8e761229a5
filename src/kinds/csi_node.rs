//! CSINodes, which say how many volumes a node attaches.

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
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| {
        Keep::object(Keep::name(), Keep::fields(&[]).with("drivers", Keep::fields(&["name", "allocatable"])))
    }),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CsiNode {
    /// The drivers that have a limit here.
    pub limited_drivers: Vec<Name>,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<CsiNode> {
    let limited =
        object.at(&["spec", "drivers"]).items().filter(|driver| driver.at(&["allocatable", "count"]).is_set());
    Some(CsiNode { limited_drivers: limited.filter_map(|driver| driver.get("name").name()).collect() })
}
