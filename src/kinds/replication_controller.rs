//! ReplicationControllers.

use std::sync::LazyLock;

use super::info::Info;
use super::workload;
use crate::manifest::field::Field;
use crate::model::{Key, Workload, WorkloadKind};

pub(super) static INFO: Info = Info {
    kind: "ReplicationController",
    plural: "replicationcontrollers",
    api_versions: &["v1"],
    is_namespaced: true,
    supports_workloads: false,
    // 2: which inline disks it names.
    // 3: claim templates, and what quotas and reports read.
    field_revision: 3,
    snapshot_fields: LazyLock::new(|| workload::snapshot_fields(&["replicas"])),
};

pub(super) fn read(object: Field<'_>, key: &Key) -> Option<Workload> {
    Some(workload::replicated(object, WorkloadKind::ReplicationController, &key.namespace))
}
