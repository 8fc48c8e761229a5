//! PodDisruptionBudgets. Their status is worked out afresh, so it is not read.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use super::selector::label_selector;
use super::workload::amount;
use crate::manifest::field::Field;
use crate::model::{Amount, Key, LabelSelector};

pub(super) static INFO: Info = Info {
    kind: "PodDisruptionBudget",
    plural: "poddisruptionbudgets",
    api_versions: &["policy/v1"],
    is_namespaced: true,
    supports_workloads: false,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| Keep::object(Keep::name(), Keep::All)),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodDisruptionBudget {
    /// `None` selects no pod.
    pub selector: Option<LabelSelector>,
    pub min_available: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    pub always_allows_unhealthy: bool,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<PodDisruptionBudget> {
    let spec = object.get("spec");
    Some(PodDisruptionBudget {
        selector: label_selector(spec.get("selector")),
        min_available: amount(spec.get("minAvailable")),
        max_unavailable: amount(spec.get("maxUnavailable")),
        always_allows_unhealthy: spec.get("unhealthyPodEvictionPolicy").text() == "AlwaysAllow",
    })
}
