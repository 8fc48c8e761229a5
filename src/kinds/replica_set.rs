//! ReplicaSets.

use std::sync::LazyLock;

use super::info::Info;
use super::workload;
use crate::manifest::field::Field;
use crate::model::{Key, Workload, WorkloadKind};

pub(super) static INFO: Info = Info {
    kind: "ReplicaSet",
    plural: "replicasets",
    api_versions: &["apps/v1"],
    is_namespaced: true,
    supports_workloads: false,
    field_revision: super::pod_spec::FIELD_REVISION,
    snapshot_fields: LazyLock::new(|| workload::snapshot_fields(&["replicas", "selector"])),
};

/// A Deployment keeps ten old revisions, none of which makes pods.
pub(super) fn read(object: Field<'_>, key: &Key) -> Option<Workload> {
    let workload = workload::replicated(object, WorkloadKind::ReplicaSet, &key.namespace);
    let is_retired = workload.owner.is_some() && workload.replicas == Some(0);
    (!is_retired).then_some(workload)
}
