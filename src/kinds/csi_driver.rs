//! CSIDrivers.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::Key;

pub(super) static INFO: Info = Info {
    kind: "CSIDriver",
    plural: "csidrivers",
    api_versions: &["storage.k8s.io/v1"],
    is_namespaced: false,
    supports_workloads: true,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| Keep::object(Keep::name(), Keep::fields(&["attachRequired", "storageCapacity"]))),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CsiDriver {
    pub attaches: bool,
    /// The scheduler provisions only where a CSIStorageCapacity shows room.
    pub reports_capacity: bool,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<CsiDriver> {
    let spec = object.get("spec");
    Some(CsiDriver {
        attaches: spec.get("attachRequired").set().is_none_or(Field::flag),
        reports_capacity: spec.get("storageCapacity").flag(),
    })
}
