//! Controllers in the cluster that have fewer pods than they want. No Pending pod shows that.

use std::sync::Arc;

use super::branch::Branch;
use super::workloads::daemon_set::DaemonNodes;
use crate::admit::{self, Injected, Replica, quota};
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::{Name, Owner, Pod, Problem, Workload, WorkloadKind};

pub struct Unmade {
    pub namespace: Name,
    /// As people name it: the Deployment of a ReplicaSet, or the CronJob of a Job.
    pub workload: Owner,
    pub controller: Owner,
    pub missing: u32,
    /// The next one that it would make.
    pub pod: Arc<Pod>,
    pub cause: Option<Cause>,
}

pub enum Cause {
    Refused(Problem),
    /// Berth finds none, and the controller reports `ReplicaFailure`. The message may be empty.
    Reported(Box<str>),
}

/// Sorted by namespace and workload.
pub fn find(branch: &Branch<'_>, is_in_scope: impl Fn(&str) -> bool) -> Vec<Unmade> {
    let cluster = branch.cluster();
    if cluster.why_unknown(Kind::Pod).is_some() && !cluster.has_only_own_pods() {
        return Vec::new();
    }
    let kinds = [
        Kind::Deployment,
        Kind::ReplicaSet,
        Kind::StatefulSet,
        Kind::DaemonSet,
        Kind::Job,
        Kind::ReplicationController,
    ];
    let controllers = kinds.into_iter().flat_map(|kind| cluster.catalog().workloads(kind));
    let controllers = controllers.filter(|(namespace, ..)| is_in_scope(namespace));
    let mut found: Vec<Unmade> = controllers.filter_map(|(.., controller)| of(branch, controller)).collect();
    found.sort_by(|a, b| (&a.namespace, &a.workload, &a.pod.name).cmp(&(&b.namespace, &b.workload, &b.pod.name)));
    found
}

fn of(branch: &Branch<'_>, controller: &Workload) -> Option<Unmade> {
    let (cluster, owner) = (branch.cluster(), controller.as_owner());
    let wanted = wanted(cluster, controller);
    if wanted == 0 || cluster.running_pods_of(&controller.namespace, &owner) >= wanted {
        return None;
    }
    let pods = cluster.pods_of(&controller.namespace, &owner);
    // These two wait for an old pod to be gone, whose name or node the new one needs.
    let waits = matches!(controller.kind, WorkloadKind::StatefulSet | WorkloadKind::DaemonSet);
    let present = pods.iter().filter(|pod| waits || !pod.is_terminating).count() as u32;
    let missing = wanted.checked_sub(present).filter(|missing| *missing > 0)?;
    let is_absent =
        |index: &u32| pods.binary_search_by(|pod| pod.name.cmp(&admit::stateful_name(controller, *index))).is_err();
    let is_made_for_another = matches!(controller.kind, WorkloadKind::ReplicaSet | WorkloadKind::Job);
    let workload = controller.owner.clone().filter(|_| is_made_for_another).unwrap_or_else(|| owner.clone());
    let injected = cluster.pods_of(&controller.namespace, &workload).first().and_then(|pod| Injected::of(cluster, pod));
    let replica =
        Replica { index: (0..wanted).find(is_absent).unwrap_or(0), injected: injected.as_ref(), ..Replica::FIRST };
    let new = branch.create_pod(controller, replica);
    let refusal = new.refusals.into_iter().next().or_else(|| quota::refusal(cluster, &new.pod));
    let cause = refusal
        .map(|refusal| Cause::Refused(refusal.problem))
        .or_else(|| Some(Cause::Reported(controller.replica_failure.clone()?.message)));
    Some(Unmade { namespace: controller.namespace.clone(), workload, controller: owner, missing, pod: new.pod, cause })
}

fn wanted(cluster: &Cluster, controller: &Workload) -> u32 {
    let is_left_to_replica_sets =
        || !cluster.catalog().children(&controller.namespace, &controller.as_owner()).is_empty();
    match controller.kind {
        _ if controller.is_suspended || controller.job.as_ref().is_some_and(|job| job.has_ended_pods) => 0,
        // The first snapshots do not say whether a Job has ended.
        WorkloadKind::Job if cluster.field_revision(Kind::Job) < 2 => 0,
        WorkloadKind::Deployment if is_left_to_replica_sets() => 0,
        WorkloadKind::DaemonSet => DaemonNodes::new(cluster.nodes(), &controller.template.spec).should_run.len() as u32,
        _ => controller.replicas.unwrap_or(1),
    }
}
