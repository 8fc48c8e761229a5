//! What a claim asks for, whether it stands alone or is a template in a StatefulSet or a pod.

use super::keep::Keep;
use super::selector::label_selector;
use crate::manifest::field::Field;
use crate::model::{AccessModes, ClaimSpec, Name};

pub(super) const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

/// `claim` has the `metadata` and the `spec`.
pub(super) fn claim_spec(claim: Field<'_>) -> ClaimSpec {
    let spec = claim.get("spec");
    ClaimSpec {
        class: class_of(claim),
        storage: spec.at(&["resources", "requests"]).quantities().remove("storage"),
        access_modes: access_modes(spec),
        is_block: spec.get("volumeMode").text() == "Block",
        attributes_class: spec.get("volumeAttributesClassName").name(),
        selector: label_selector(spec.get("selector")).map(Box::new),
        volume_name: spec.get("volumeName").name(),
    }
}

/// Reports what the API server would refuse in a claim that someone means to make.
pub(super) fn check(claim: Field<'_>) {
    let known = [
        "accessModes",
        "dataSource",
        "dataSourceRef",
        "resources",
        "selector",
        "storageClassName",
        "volumeAttributesClassName",
        "volumeMode",
        "volumeName",
    ];
    let spec = claim.get("spec").only(&known);
    if spec.get("accessModes").items().next().is_none() {
        claim.refuse("spec.accessModes", "at least one is required");
    }
    for mode in spec.get("accessModes").items() {
        mode.one_of(&AccessModes::NAMES);
    }
    if !spec.at(&["resources", "requests", "storage"]).is_set() {
        claim.refuse("spec.resources.requests.storage", "is required");
    }
}

/// Of a claim or a volume. The old annotation wins (`GetPersistentVolumeClaimClass`).
pub(super) fn class_of(object: Field<'_>) -> Option<Name> {
    let annotation = object.at(&["metadata", "annotations", CLASS_ANNOTATION]).set();
    Some(annotation.or_else(|| object.at(&["spec", "storageClassName"]).set())?.text().into())
}

pub(super) fn access_modes(spec: Field<'_>) -> AccessModes {
    AccessModes::parse(spec.get("accessModes").items().map(Field::text))
}

pub(super) fn spec_fields() -> Keep {
    Keep::fields(&[
        "storageClassName",
        "resources",
        "accessModes",
        "volumeMode",
        "volumeAttributesClassName",
        "selector",
        "volumeName",
    ])
}

pub(super) fn template_fields() -> Keep {
    Keep::object(Keep::fields(&["name"]).with("annotations", Keep::fields(&[CLASS_ANNOTATION])), spec_fields())
}
