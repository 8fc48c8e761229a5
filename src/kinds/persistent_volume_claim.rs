//! PersistentVolumeClaims.

use std::sync::LazyLock;

use super::claim_spec::{self, CLASS_ANNOTATION, claim_spec};
use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::{ClaimSpec, Key, Name};

pub(super) static INFO: Info = Info {
    kind: "PersistentVolumeClaim",
    plural: "persistentvolumeclaims",
    api_versions: &["v1"],
    is_namespaced: true,
    supports_workloads: true,
    // 2: what it asks for, and how far its binding has come.
    field_revision: 2,
    snapshot_fields: LazyLock::new(|| {
        let annotations = Keep::fields(&[CLASS_ANNOTATION, SELECTED_NODE]).with(BIND_COMPLETED, Keep::Presence);
        let metadata =
            Keep::fields(&["name", "namespace", "uid", "deletionTimestamp"]).with("annotations", annotations);
        Keep::object(metadata, claim_spec::spec_fields()).with("status", Keep::fields(&["phase"]))
    }),
};

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PersistentVolumeClaim {
    pub spec: ClaimSpec,
    pub uid: Option<Name>,
    /// Binding to `spec.volume_name` is complete.
    pub is_bound: bool,
    /// The node that the scheduler has chosen to provision its volume for.
    pub selected_node: Option<Name>,
    pub is_terminating: bool,
    pub is_lost: bool,
    /// No controller has seen it yet: it comes with an input, or was written by hand.
    pub is_new: bool,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<PersistentVolumeClaim> {
    let (metadata, phase, spec) = (object.get("metadata"), object.at(&["status", "phase"]).text(), claim_spec(object));
    let (uid, is_marked) = (metadata.get("uid").name(), metadata.at(&["annotations", BIND_COMPLETED]).is_set());
    Some(PersistentVolumeClaim {
        // The controller sets the phase last, so a file that has it and lacks the annotation was shortened.
        is_bound: spec.volume_name.is_some() && (is_marked || phase == "Bound"),
        selected_node: metadata.at(&["annotations", SELECTED_NODE]).name(),
        is_terminating: metadata.get("deletionTimestamp").is_set(),
        is_lost: phase == "Lost",
        is_new: uid.is_none() && phase.is_empty() && !is_marked,
        uid,
        spec,
    })
}
