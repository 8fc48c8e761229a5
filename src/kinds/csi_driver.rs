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
    // 2: preventPodSchedulingIfMissing.
    field_revision: 2,
    snapshot_fields: LazyLock::new(|| {
        Keep::object(
            Keep::name(),
            Keep::fields(&["attachRequired", "storageCapacity", "preventPodSchedulingIfMissing"]),
        )
    }),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CsiDriver {
    pub attaches: bool,
    /// The scheduler provisions only where a CSIStorageCapacity shows room.
    pub reports_capacity: bool,
    /// From 1.35 the scheduler may refuse the nodes where the driver is not installed.
    pub must_be_installed: bool,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<CsiDriver> {
    let spec = object.get("spec");
    Some(CsiDriver {
        attaches: spec.get("attachRequired").set().is_none_or(Field::flag),
        reports_capacity: spec.get("storageCapacity").flag(),
        must_be_installed: spec.get("preventPodSchedulingIfMissing").flag(),
    })
}
