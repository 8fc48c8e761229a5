//! What a workload of the input already has in the cluster, and the pods that its controller would make next.

use std::sync::Arc;

use crate::admit::{Injected, Replica};
use crate::index::Cluster;
use crate::model::{Pod, Volume, Workload, WorkloadKind};
use crate::simulate::branch::{Branch, NewPod, Origin};

#[derive(Clone, Debug, Default)]
pub struct Deployed {
    /// Its pods that hold a node and are not on their way out.
    pub running: Vec<Arc<Pod>>,
    /// The cluster has another template for it.
    pub is_changed: bool,
    /// The running pods come from this very template, so they stay.
    pub is_current: bool,
    /// The hash that its pods carry or would carry.
    pub revision: String,
    /// The input suspends it, so that its controller makes no pod.
    pub is_idle: bool,
    /// What webhooks have added to its pods, and are taken to add to the next.
    pub injected: Option<Injected>,
    /// The cluster has the workload, or pods of it.
    pub exists: bool,
    /// How many pods it would run, unless it is a DaemonSet.
    pub replicas: u32,
}

impl Deployed {
    pub fn of(cluster: &Cluster, workload: &Workload) -> Self {
        let owner = workload.as_owner();
        let mut pods = cluster.pods_of_workload(workload);
        pods.retain(|pod| !pod.is_terminating);
        let existing = cluster.catalog().workload(&workload.namespace, &owner);
        let is_same =
            existing.filter(|_| !workload.digest.is_empty()).map(|existing| existing.digest == workload.digest);
        let has_pods = !pods.is_empty();
        let is_rolling = pods.windows(2).any(|pair| pair[0].revision() != pair[1].revision());
        let is_current = is_same == Some(true) && !is_rolling;
        // A Deployment that is paused still scales the ReplicaSets that it has.
        let is_idle = workload.is_suspended && (workload.job.is_some() || (existing.is_none() && !has_pods));
        let asked = workload.replicas.or(existing.and_then(|existing| existing.replicas)).unwrap_or(1);
        let autoscaler = cluster.catalog().scale_bounds(&workload.namespace, &owner).filter(|_| workload.job.is_none());
        Self {
            injected: pods
                .first()
                .and_then(|pod| Injected::of(cluster, pod)?.unless_declined(&workload.declined_injections)),
            revision: pods
                .first()
                .and_then(|pod| pod.revision())
                .filter(|_| is_current)
                .unwrap_or(Replica::FIRST.revision)
                .to_owned(),
            running: pods.into_iter().filter(|pod| cluster.slot_under(pod).is_some()).collect(),
            is_changed: is_same == Some(false),
            is_current,
            is_idle,
            exists: existing.is_some() || has_pods,
            replicas: if is_idle { 0 } else { autoscaler.map_or(asked, |(_, bounds)| bounds.apply(asked)) },
        }
    }

    pub fn create_pod(&self, branch: &Branch<'_>, workload: &Workload, index: u32) -> NewPod {
        self.create_revision(branch, workload, index, &self.revision)
    }

    pub fn create_revision(&self, branch: &Branch<'_>, workload: &Workload, index: u32, revision: &str) -> NewPod {
        let mut new = branch.create_pod(
            workload,
            Replica { index, revision, injected: self.injected.as_ref(), predecessor: None },
            Origin::Input,
        );
        if let Some(old) = self.bequeather(workload, index) {
            let volumes = &mut Arc::make_mut(&mut Arc::make_mut(&mut new.pod).spec).volumes;
            volumes.retain(|volume| !matches!(volume, Volume::FutureClaim(_)));
            volumes.extend(old.spec.claim_names().cloned().map(Volume::Claim));
        }
        new
    }

    /// The running pod whose claims replica `index` takes over. Each operator names its claims in a way of its own.
    pub fn bequeather(&self, workload: &Workload, index: u32) -> Option<&Pod> {
        let has_own_names = matches!(workload.kind, WorkloadKind::Custom(_)) && !workload.claim_templates.is_empty();
        self.running
            .get(index as usize)
            .map(|pod| &**pod)
            .filter(|pod| has_own_names && pod.spec.claim_names().next().is_some())
    }

    /// Whether applying the input starts a rollout.
    pub fn is_updated(&self) -> bool {
        self.is_changed && !self.running.is_empty()
    }
}
