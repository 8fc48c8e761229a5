//! VolumeAttachments. One that no pod needs any more still counts against its node's limit.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::{Key, Name};

pub(super) static INFO: Info = Info {
    kind: "VolumeAttachment",
    plural: "volumeattachments",
    api_versions: &["storage.k8s.io/v1"],
    is_namespaced: false,
    supports_workloads: false,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| {
        Keep::object(
            Keep::name(),
            Keep::fields(&["attacher", "nodeName"]).with("source", Keep::fields(&["persistentVolumeName"])),
        )
    }),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VolumeAttachment {
    pub driver: Name,
    pub node: Name,
    pub volume: Name,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<VolumeAttachment> {
    let spec = object.get("spec");
    Some(VolumeAttachment {
        driver: spec.get("attacher").name()?,
        node: spec.get("nodeName").name()?,
        volume: spec.at(&["source", "persistentVolumeName"]).name()?,
    })
}
