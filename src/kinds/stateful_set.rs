//! StatefulSets.

use std::sync::{Arc, LazyLock};

use super::claim_spec::{self, claim_spec};
use super::digest::DIGEST_FIELD;
use super::info::Info;
use super::last_applied::APPLIED_FIELD;
use super::workload;
use crate::manifest::field::Field;
use crate::model::{ClaimTemplate, Key, Name, RollingUpdate, Workload, WorkloadKind};

pub(super) static INFO: Info = Info {
    kind: "StatefulSet",
    plural: "statefulsets",
    api_versions: &["apps/v1"],
    is_namespaced: true,
    supports_workloads: false,
    field_revision: super::pod_spec::FIELD_REVISION,
    snapshot_fields: LazyLock::new(|| {
        let spec = workload::spec_fields(&[
            "replicas",
            "selector",
            "updateStrategy",
            "ordinals",
            "podManagementPolicy",
            "serviceName",
        ]);
        workload::with_spec(spec.with("volumeClaimTemplates", claim_spec::template_fields()))
            .with("status", workload::status_fields(&["currentRevision", "updateRevision"]))
            .with(DIGEST_FIELD, workload::DIGEST)
            .with(APPLIED_FIELD, workload::LAST_APPLIED)
    }),
};

pub(super) fn read(object: Field<'_>, key: &Key) -> Option<Workload> {
    Some(workload::as_stored(object, stateful_set(object, &key.namespace)))
}

pub(super) fn stateful_set(object: Field<'_>, namespace: &str) -> Workload {
    let spec = object.get("spec");
    let claim_templates = claim_templates(spec);
    let names: Vec<Name> = claim_templates.iter().map(|template| template.name.clone()).collect();
    let common = workload::common(object, WorkloadKind::StatefulSet, namespace, &names);
    Workload {
        replicas: spec.get("replicas").integer(),
        digest: workload::digest(object),
        revision: object.at(&["status", "updateRevision"]).name(),
        claim_templates,
        service_name: spec.get("serviceName").name(),
        first_ordinal: spec.at(&["ordinals", "start"]).integer().unwrap_or(0),
        starts_in_order: spec.get("podManagementPolicy").text() != "Parallel",
        rolling_update: rolling_update(spec.get("updateStrategy"), object.get("status")),
        ..common
    }
}

pub(super) fn claim_templates(spec: Field<'_>) -> Vec<Arc<ClaimTemplate>> {
    let template = |claim: Field<'_>| ClaimTemplate {
        name: claim.at(&["metadata", "name"]).text().into(),
        spec: claim_spec(claim),
    };
    spec.get("volumeClaimTemplates").items().map(template).map(Arc::new).collect()
}

/// With the defaults of upstream's SetDefaults_StatefulSet.
fn rolling_update(strategy: Field<'_>, status: Field<'_>) -> Option<RollingUpdate> {
    let (kind, rolling) = (strategy.get("type").text(), strategy.get("rollingUpdate"));
    let has_partition = kind.is_empty() || rolling.is_set();
    (kind != "OnDelete").then(|| RollingUpdate {
        partition: has_partition.then(|| rolling.get("partition").integer().unwrap_or(0)),
        max_unavailable: workload::amount(rolling.get("maxUnavailable")),
        current_revision: status.get("currentRevision").name(),
    })
}
