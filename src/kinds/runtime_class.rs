//! RuntimeClasses, which add overhead and steering to their pods.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use super::pod_spec::tolerations;
use crate::manifest::field::Field;
use crate::model::{Key, Labels, ResourceList, Toleration};

pub(super) static INFO: Info = Info {
    kind: "RuntimeClass",
    plural: "runtimeclasses",
    api_versions: &["node.k8s.io/v1", "node.k8s.io/v1beta1"],
    is_namespaced: false,
    supports_workloads: true,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| Keep::fields(&["scheduling", "overhead"]).with("metadata", Keep::name())),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuntimeClass {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub overhead: ResourceList,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<RuntimeClass> {
    Some(RuntimeClass {
        node_selector: object.at(&["scheduling", "nodeSelector"]).labels(),
        tolerations: tolerations(object.at(&["scheduling", "tolerations"])),
        overhead: object.at(&["overhead", "podFixed"]).quantities(),
    })
}
