//! What the cluster shows of a template having been admitted before.

use std::sync::Arc;

use super::webhooks::is_made_from;
use crate::index::Cluster;
use crate::model::Job;
use crate::model::{Pod, Workload, WorkloadKind};

/// The cluster's own copy of `workload`, and whether that has the same template.
pub fn stored<'a>(cluster: &'a Cluster, workload: &'a Workload) -> Option<(&'a Workload, bool)> {
    // Only a ReplicaSet that Berth has made for a Deployment has a digest, and it has no pods yet.
    let is_simulated = workload.kind == WorkloadKind::ReplicaSet && !workload.digest.is_empty();
    if !workload.is_submitted && !is_simulated {
        return Some((workload, true));
    }
    let name = workload.owner.clone().filter(|_| is_simulated).unwrap_or_else(|| workload.as_owner());
    let stored = cluster.catalog().workload(&workload.namespace, &name).filter(|stored| !stored.is_submitted)?;
    let is_same = if workload.digest.is_empty() {
        stored.template == workload.template
    } else {
        stored.digest == workload.digest
    };
    Some((stored, is_same))
}

/// The latest pod of the cluster that was made from the template of `workload`.
pub(super) fn admitted_pod(cluster: &Cluster, workload: &Workload, predecessor: Option<&Pod>) -> Option<Arc<Pod>> {
    if workload.kind == WorkloadKind::Pod {
        return cluster.pods().get(&workload.key()).cloned().or_else(|| predecessor.cloned().map(Arc::new));
    }
    let (stored, _) = stored(cluster, workload).filter(|(_, is_same)| *is_same)?;
    let mut pods = cluster.pods_of(&stored.namespace, &stored.as_owner());
    pods.retain(|pod| pod.owner.is_some() && !pod.is_simulated());
    if pods.is_empty() {
        pods.extend(predecessor.cloned().map(Arc::new));
    }
    let is_current = |pod: &&Arc<Pod>| match stored.kind {
        // Unless it is paused, a Deployment whose new pods are refused says so in its status.
        WorkloadKind::Deployment => !stored.is_suspended || has_images_of(pod, stored),
        WorkloadKind::DaemonSet => has_images_of(pod, stored),
        _ => is_made_from(stored, pod, &pods).is_some(),
    };
    pods.iter().filter(is_current).max_by_key(|pod| pod.created).cloned()
}

fn has_images_of(pod: &Pod, workload: &Workload) -> bool {
    workload.template.spec.containers.iter().all(|wanted| {
        pod.spec.containers.iter().any(|container| container.name == wanted.name && container.image == wanted.image)
    })
}

/// A Job's finished pods are not in the index, and its status counts them.
pub(super) fn has_ended_pods(cluster: &Cluster, workload: &Workload) -> bool {
    stored(cluster, workload)
        .is_some_and(|(stored, is_same)| is_same && stored.job.as_ref().is_some_and(Job::has_ended_pods))
}
