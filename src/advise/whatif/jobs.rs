//! The Job controller, for which a pod that is deleted has failed.

use std::collections::BTreeMap;

use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::{FailureAction, Job, Name, NotChecked, Owner, Pod, Rule};

/// The revision of a snapshot's Jobs from which they hold their limits and their status.
const WITH_LIMITS: u8 = 2;

/// How a pod leaves its node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    /// By the eviction API or for a taint, which both mark it as a `DisruptionTarget`.
    Evicted,
    Deleted,
    /// Evicted from a node whose kubelet never reports that it has stopped.
    Abandoned,
}

/// What a Job does about one pod.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Fate {
    Replaced,
    /// Not replaced while it is Terminating.
    Awaited,
    Lost(String),
    /// The Job fails, and loses all its pods.
    JobFails(String),
    Unknown(NotChecked),
}

/// The pods that each Job has lost in one what-if.
#[derive(Default)]
pub(super) struct FailedPods {
    /// Those that may count against its `backoffLimit`.
    counts: BTreeMap<(Name, Owner), u32>,
    /// The Jobs that have failed, and why.
    pub failed_jobs: BTreeMap<(Name, Owner), String>,
}

impl FailedPods {
    /// Counts `pod` against its Job, if it has one.
    pub fn record(&mut self, cluster: &Cluster, pod: &Pod, exit: Exit) -> Fate {
        let Some(owner) = pod.owner.as_ref().filter(|owner| owner.kind == Kind::Job.as_str()) else {
            return Fate::Replaced;
        };
        let workload = cluster.catalog().workload(&pod.namespace, owner);
        let why = if workload.is_some() {
            cluster.why_fields_unknown(Kind::Job, WITH_LIMITS)
        } else {
            cluster.why_unknown(Kind::Job)
        };
        if let Some(why) = why {
            return Fate::Unknown(NotChecked::new(
                Rule::Job,
                format!("a Job may fail for good when it loses a pod: {why}"),
            ));
        }
        let Some(job) = workload.and_then(|workload| workload.job.as_ref()) else { return Fate::Replaced };
        if job.waits_for_termination && exit == Exit::Abandoned {
            return Fate::Awaited;
        }
        let key = (pod.namespace.clone(), owner.clone());
        if let Some(cause) = self.failed_jobs.get(&key) {
            return Fate::JobFails(cause.clone());
        }
        let actions = job.possible_actions(exit != Exit::Deleted);
        let count = self.counts.entry(key.clone()).or_default();
        *count += u32::from(actions.iter().any(|action| *action != FailureAction::Ignore));
        let fates: Vec<Fate> = actions.iter().map(|&action| fate(job, &owner.name, action, *count)).collect();
        if fates.iter().any(|other| std::mem::discriminant(other) != std::mem::discriminant(&fates[0])) {
            let message = format!("whether Job {} replaces a pod depends on the pod's exit code", owner.name);
            return Fate::Unknown(NotChecked::new(Rule::Job, message));
        }
        let fate = fates[fates.len() - 1].clone();
        if let Fate::JobFails(cause) = &fate {
            self.failed_jobs.insert(key, cause.clone());
        }
        fate
    }
}

/// `lost` is how many pods count against the Job in this what-if, this one included.
fn fate(job: &Job, name: &str, action: FailureAction, lost: u32) -> Fate {
    let failed = job.failed.saturating_add(lost);
    let index_fails = || Fate::Lost("its index fails for good, and its Job will end as failed".to_owned());
    match (action, job.backoff_limit_per_index) {
        (FailureAction::FailJob, _) => {
            Fate::JobFails("its Job fails for good, as its podFailurePolicy says".to_owned())
        }
        (FailureAction::Count | FailureAction::FailIndex, _) if failed > job.backoff_limit => Fate::JobFails(format!(
            "its Job fails for good: a deleted pod counts as failed, which passes its backoffLimit of {}",
            job.backoff_limit
        )),
        _ if job.is_winding_down => Fate::Lost("its Job starts no more pods, since one has succeeded".to_owned()),
        (FailureAction::FailIndex, _) | (FailureAction::Count, Some(0)) => index_fails(),
        // Each index has one pod, and has failed no more often than the whole Job.
        (FailureAction::Count, Some(limit)) if job.failed >= limit => Fate::Unknown(NotChecked::new(
            Rule::Job,
            format!("an index of Job {name} may have used up its backoffLimitPerIndex"),
        )),
        (FailureAction::Count | FailureAction::Ignore, _) => Fate::Replaced,
    }
}
