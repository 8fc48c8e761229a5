//! PriorityClasses.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::Key;

pub(super) static INFO: Info = Info {
    kind: "PriorityClass",
    plural: "priorityclasses",
    api_versions: &["scheduling.k8s.io/v1", "scheduling.k8s.io/v1beta1"],
    is_namespaced: false,
    supports_workloads: true,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| {
        Keep::fields(&["value", "globalDefault", "preemptionPolicy"]).with("metadata", Keep::name())
    }),
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PriorityClass {
    pub value: i32,
    pub is_default: bool,
    pub never_preempts: bool,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<PriorityClass> {
    Some(PriorityClass {
        value: object.get("value").integer().unwrap_or(0),
        is_default: object.get("globalDefault").flag(),
        never_preempts: object.get("preemptionPolicy").text() == "Never",
    })
}
