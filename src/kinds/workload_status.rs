//! What is kept of a workload in a cluster that may not be running as it should.

use std::sync::{Arc, LazyLock};

use super::keep::Keep;
use super::{pod, pod_spec, workload};
use crate::manifest::Secrets;
use crate::manifest::field::Field;
use crate::model::{JobEnd, Workload, WorkloadKind, WorkloadStatus};

/// What a fix may change, and what it takes to read that again.
static WRITTEN: LazyLock<Keep> = LazyLock::new(|| {
    let template = || pod_spec::template_fields();
    let spec = Keep::fields(&["strategy", "updateStrategy"])
        .with("template", template())
        .with("jobTemplate", Keep::fields(&[]).with("spec", Keep::fields(&[]).with("template", template())))
        .with("volumeClaimTemplates", Keep::fields(&[]).with("metadata", Keep::name()));
    Keep::fields(&[]).with("spec", spec)
});

pub(super) fn with_status(object: Field<'_>, workload: Workload) -> Workload {
    let status = object.get("status");
    let count = |name: &str| status.get(name).integer().unwrap_or(0_u32);
    let replicas = workload.replicas.unwrap_or(1);
    let (is_well, lacks_pods) = match (&workload.kind, &workload.job) {
        (WorkloadKind::CronJob, _) => (false, false),
        (_, Some(job)) => {
            // After a failure the controller waits before it makes the next pod.
            let is_idle = status.get("startTime").is_set() && count("active") == 0 && job.failed == 0;
            (job.end == Some(JobEnd::Complete), is_idle)
        }
        (WorkloadKind::DaemonSet, _) => {
            let wanted = count("desiredNumberScheduled");
            let is_well = wanted > 0 && count("numberReady") >= wanted && count("updatedNumberScheduled") >= wanted;
            (is_well, count("currentNumberScheduled") < wanted)
        }
        _ => {
            let is_well = count("readyReplicas") >= replicas && count("replicas") == replicas;
            let has_counted = status.tree().is_some_and(|status| !status.entries().is_empty());
            // A StatefulSet makes its next pod only once the last has been Ready for `minReadySeconds`.
            let is_pacing = workload.starts_in_order
                && status.get("availableReplicas").is_set()
                && count("availableReplicas") < count("readyReplicas");
            let updates = matches!(workload.kind, WorkloadKind::Deployment | WorkloadKind::StatefulSet);
            (
                is_well && (!updates || count("updatedReplicas") >= replicas),
                has_counted && count("replicas") < replicas && !is_pacing,
            )
        }
    };
    let Some(tree) = object.tree().filter(|_| !is_well) else { return workload };
    let is_revision = workload.kind == WorkloadKind::ReplicaSet && workload.owner.is_some();
    let progress = workload::condition(status, "Progressing").map(|condition| condition.get("status").text());
    let status = WorkloadStatus {
        lacks_pods,
        is_progressing: progress.map(|word| word != "False"),
        created: pod::created(object),
        written: (!is_revision).then(|| WRITTEN.apply(tree).to_string().into()),
        secrets: Secrets::of(tree).unless_shown_in(tree).into(),
    };
    Workload { status: Some(Arc::new(status)), ..workload }
}
