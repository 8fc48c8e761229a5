//! ResourceQuotas. They are named in `notChecked`, and not yet evaluated.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::Key;

pub(super) static INFO: Info = Info {
    kind: "ResourceQuota",
    plural: "resourcequotas",
    api_versions: &["v1"],
    is_namespaced: true,
    supports_workloads: true,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| Keep::object(Keep::name(), Keep::All)),
};

/// A quota that limits pods or what they request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceQuota;

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<ResourceQuota> {
    object.at(&["spec", "hard"]).entries().any(|(name, _)| limits_pods(name)).then_some(ResourceQuota)
}

fn limits_pods(quota: &str) -> bool {
    let is_compute = ["requests.", "limits.", "hugepages-"].iter().any(|prefix| quota.starts_with(prefix));
    (is_compute && quota != "requests.storage")
        || matches!(quota, "pods" | "count/pods" | "cpu" | "memory" | "ephemeral-storage")
}
