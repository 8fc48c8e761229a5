//! ReplicationControllers.

use std::sync::LazyLock;

use super::info::Info;
use super::workload;
use crate::manifest::field::Field;
use crate::model::{Key, LabelSelector, Workload, WorkloadKind};

pub(super) static INFO: Info = Info {
    kind: "ReplicationController",
    plural: "replicationcontrollers",
    api_versions: &["v1"],
    is_namespaced: true,
    supports_workloads: false,
    field_revision: super::pod_spec::FIELD_REVISION,
    snapshot_fields: LazyLock::new(|| workload::snapshot_fields(&["replicas", "selector"])),
};

pub(super) fn read(object: Field<'_>, key: &Key) -> Option<Workload> {
    Some(replication_controller(object, &key.namespace))
}

/// Its selector is a plain map, and defaults to the template's labels.
pub(super) fn replication_controller(object: Field<'_>, namespace: &str) -> Workload {
    let mut workload = workload::replicated(object, WorkloadKind::ReplicationController, namespace);
    let written = object.at(&["spec", "selector"]).labels();
    workload.selector =
        Some(LabelSelector::of_labels(if written.is_empty() { &workload.template.labels } else { &written }));
    workload
}
