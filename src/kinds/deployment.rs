//! Deployments.

use std::sync::LazyLock;

use super::digest::DIGEST_FIELD;
use super::info::Info;
use super::last_applied::APPLIED_FIELD;
use super::workload;
use crate::manifest::field::Field;
use crate::model::{Amount, Key, Workload, WorkloadKind};

pub(super) static INFO: Info = Info {
    kind: "Deployment",
    plural: "deployments",
    api_versions: &["apps/v1"],
    is_namespaced: true,
    supports_workloads: false,
    field_revision: super::pod_spec::FIELD_REVISION,
    snapshot_fields: LazyLock::new(|| {
        workload::snapshot_fields(&["replicas", "selector", "paused", "strategy"])
            .with(DIGEST_FIELD, workload::DIGEST)
            .with(APPLIED_FIELD, workload::LAST_APPLIED)
    }),
};

pub(super) fn read(object: Field<'_>, key: &Key) -> Option<Workload> {
    Some(workload::as_stored(object, deployment(object, &key.namespace)))
}

pub(super) fn deployment(object: Field<'_>, namespace: &str) -> Workload {
    let spec = object.get("spec");
    let common = workload::common(object, WorkloadKind::Deployment, namespace, &[]);
    Workload {
        replicas: spec.get("replicas").integer(),
        digest: workload::digest(object),
        strategy: workload::strategy(spec.get("strategy"), "Recreate", Amount::Percent(25), Amount::Percent(25)),
        is_suspended: spec.get("paused").flag(),
        ..common
    }
}
