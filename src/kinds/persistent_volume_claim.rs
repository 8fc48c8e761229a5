//! PersistentVolumeClaims.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::{Key, Name};

pub(super) static INFO: Info = Info {
    kind: "PersistentVolumeClaim",
    plural: "persistentvolumeclaims",
    api_versions: &["v1"],
    is_namespaced: true,
    supports_workloads: true,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| {
        let metadata =
            Keep::name().with("deletionTimestamp", Keep::All).with("annotations", Keep::presence_of(&[BIND_COMPLETED]));
        Keep::object(metadata, Keep::fields(&["volumeName", "accessModes"]))
    }),
};

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PersistentVolumeClaim {
    /// Set once binding is complete.
    pub volume: Option<Name>,
    pub is_read_write_once_pod: bool,
    pub is_terminating: bool,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<PersistentVolumeClaim> {
    let spec = object.get("spec");
    let is_bound = object.at(&["metadata", "annotations", BIND_COMPLETED]).is_set();
    Some(PersistentVolumeClaim {
        volume: spec.get("volumeName").name().filter(|_| is_bound),
        is_read_write_once_pod: spec.get("accessModes").items().any(|mode| mode.text() == "ReadWriteOncePod"),
        is_terminating: object.at(&["metadata", "deletionTimestamp"]).is_set(),
    })
}
