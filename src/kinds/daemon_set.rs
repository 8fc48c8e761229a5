//! DaemonSets.

use std::sync::LazyLock;

use super::digest::DIGEST_FIELD;
use super::info::Info;
use super::last_applied::APPLIED_FIELD;
use super::workload;
use crate::manifest::field::Field;
use crate::model::{Amount, Key, Workload, WorkloadKind};

const STATUS: [&str; 3] = ["observedGeneration", "currentNumberScheduled", "updatedNumberScheduled"];

pub(super) static INFO: Info = Info {
    kind: "DaemonSet",
    plural: "daemonsets",
    api_versions: &["apps/v1"],
    is_namespaced: true,
    supports_workloads: false,
    field_revision: super::pod_spec::FIELD_REVISION,
    snapshot_fields: LazyLock::new(|| {
        workload::snapshot_fields(&["selector", "updateStrategy"])
            .with("status", workload::status_fields(&STATUS))
            .with(DIGEST_FIELD, workload::DIGEST)
            .with(APPLIED_FIELD, workload::LAST_APPLIED)
    }),
};

pub(super) fn read(object: Field<'_>, key: &Key) -> Option<Workload> {
    let [observed, scheduled, updated] = STATUS.map(|name| object.at(&["status", name]).integer::<u64>().unwrap_or(0));
    // The status gives no hash. While no pod is up to date, any that the pods lack will do.
    let revision = (observed > 0 && scheduled > 0 && updated == 0).then(|| "updated".into());
    Some(Workload { revision, ..workload::as_stored(object, daemon_set(object, &key.namespace)) })
}

pub(super) fn daemon_set(object: Field<'_>, namespace: &str) -> Workload {
    let common = workload::common(object, WorkloadKind::DaemonSet, namespace, &[]);
    let strategy =
        workload::strategy(object.at(&["spec", "updateStrategy"]), "OnDelete", Amount::Count(0), Amount::Count(1));
    Workload { digest: workload::digest(object), strategy, ..common }
}
