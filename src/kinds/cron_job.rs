//! CronJobs. No verdict rests on one: it is the object to fix where its Job does not run.

use std::sync::{Arc, LazyLock};

use super::info::Info;
use super::keep::Keep;
use super::{job, workload, workload_status};
use crate::manifest::field::Field;
use crate::model::{Key, Workload, WorkloadKind};

pub(super) static INFO: Info = Info {
    kind: "CronJob",
    plural: "cronjobs",
    api_versions: &["batch/v1"],
    is_namespaced: true,
    supports_workloads: false,
    field_revision: super::pod_spec::FIELD_REVISION,
    snapshot_fields: LazyLock::new(|| {
        let job = workload::spec_fields(&["parallelism", "completions", "completionMode", "suspend"]);
        workload::with_spec(Keep::fields(&["suspend"]).with("jobTemplate", Keep::fields(&[]).with("spec", job)))
    }),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CronJob(pub Arc<Workload>);

pub(super) fn read(object: Field<'_>, key: &Key) -> Option<CronJob> {
    let workload = job::job_or_cron_job(object, WorkloadKind::CronJob, &key.namespace);
    Some(CronJob(Arc::new(workload_status::with_status(object, workload))))
}
