//! The Job controller, for which a pod that is deleted has failed.

use std::collections::BTreeMap;

use crate::index::{Cluster, Coverage};
use crate::kinds::Kind;
use crate::model::{FailureAction, Job, Name, Owner, Pod};
use crate::simulate::outcome::{Doubt, Loss};

/// The revision of a snapshot's Jobs from which they hold their limits and their status.
const WITH_LIMITS: u8 = 2;

/// How a pod leaves its node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// By the eviction API or for a taint, which both mark it as a `DisruptionTarget`.
    Evicted,
    Deleted,
    /// Evicted from a node whose kubelet never reports that it has stopped.
    Abandoned,
}

/// What a Job does about one pod.
#[derive(Clone, PartialEq, Eq)]
pub enum Response {
    Replaces,
    /// It does not replace the pod while that is Terminating.
    Waits,
    GivesUp(Loss),
    /// The Job fails, and loses all its pods.
    Fails(Loss),
    Unknown(Doubt),
}

/// The pods that each Job has lost in one what-if.
#[derive(Clone, Default)]
pub struct FailedPods {
    /// The lost pods that may count against its `backoffLimit`.
    counts: BTreeMap<(Name, Owner), u32>,
    failed_indexes: BTreeMap<(Name, Owner), u32>,
    /// By namespace and name, with why each has failed.
    pub failed_jobs: BTreeMap<(Name, Owner), Loss>,
}

impl FailedPods {
    /// Counts `pod` against its Job, if it has one.
    pub fn record(&mut self, cluster: &Cluster, pod: &Pod, exit: Exit) -> Response {
        let Some(owner) = pod.owner.as_ref().filter(|owner| owner.kind == Kind::Job.as_str()) else {
            return Response::Replaces;
        };
        let Some(job) = cluster.catalog().workload(&pod.namespace, owner).and_then(|workload| workload.job.as_ref())
        else {
            let is_known = cluster.coverage(Kind::Job) == Coverage::Listed;
            return if is_known { Response::Replaces } else { Response::Unknown(Doubt::JobsUnknown) };
        };
        if cluster.field_revision(Kind::Job) < WITH_LIMITS {
            return Response::Unknown(Doubt::JobFieldsUnknown(WITH_LIMITS));
        }
        if job.waits_for_termination && exit == Exit::Abandoned {
            return Response::Waits;
        }
        let key = (pod.namespace.clone(), owner.clone());
        if let Some(&loss) = self.failed_jobs.get(&key) {
            return Response::Fails(loss);
        }
        let actions = job.possible_actions(exit != Exit::Deleted);
        let count = self.counts.entry(key.clone()).or_default();
        *count += u32::from(actions.iter().any(|action| *action != FailureAction::Ignore));
        let responses: Vec<Response> =
            actions.iter().map(|&action| respond(job, &owner.name, action, *count)).collect();
        if responses.iter().any(|other| std::mem::discriminant(other) != std::mem::discriminant(&responses[0])) {
            return Response::Unknown(Doubt::JobExitCodeDecides(owner.name.clone()));
        }
        let mut response = responses[responses.len() - 1].clone();
        if response == Response::GivesUp(Loss::JobIndexFails) {
            let failed_indexes = self.failed_indexes.entry(key.clone()).or_default();
            *failed_indexes += 1;
            if job.spare_indexes.is_some_and(|spare| *failed_indexes > spare) {
                response = Response::Fails(Loss::JobPassesMaxFailedIndexes);
            }
        }
        if let Response::Fails(loss) = response {
            self.failed_jobs.insert(key, loss);
        }
        response
    }
}

/// `lost` is how many pods count against the Job in this what-if, this one included.
fn respond(job: &Job, name: &Name, action: FailureAction, lost: u32) -> Response {
    match (action, job.backoff_limit_per_index) {
        (FailureAction::FailJob, _) => Response::Fails(Loss::JobFailsByPolicy),
        (FailureAction::Count | FailureAction::FailIndex, _) if job.failed.saturating_add(lost) > job.backoff_limit => {
            Response::Fails(Loss::JobPassesBackoffLimit(job.backoff_limit))
        }
        _ if job.is_winding_down => Response::GivesUp(Loss::JobIsWindingDown),
        (FailureAction::FailIndex, _) | (FailureAction::Count, Some(0)) => Response::GivesUp(Loss::JobIndexFails),
        // Each index has one pod, and has failed no more often than the whole Job.
        (FailureAction::Count, Some(limit)) if job.failed >= limit => {
            Response::Unknown(Doubt::JobIndexMayFail(name.clone()))
        }
        (FailureAction::Count | FailureAction::Ignore, _) => Response::Replaces,
    }
}
