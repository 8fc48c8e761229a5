//! What a controller has been asked for, and has yet to bring about.

use std::sync::Arc;

use foldhash::HashSet;

use super::deployed::Deployed;
use super::deployment::ReplicaSets;
use super::horizontal_pod_autoscaler::Limit;
use super::stateful_set::ordinal;
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::{Name, Pod, Strategy, Workload, WorkloadKind};

/// Why a workload's pods are to be replaced, with a name for the revision.
pub enum Renewal {
    Template(String),
    Restart(String),
}

#[derive(Clone)]
pub struct Target {
    pub workload: Arc<Workload>,
    /// For a DaemonSet, the nodes that should have a pod.
    pub replicas: u32,
    pub(super) deployed: Deployed,
    pub(super) is_new: bool,
    /// The pods of an old template, each by its `identity`.
    pub(super) outdated: HashSet<Name>,
    /// A Deployment's.
    pub(super) replica_sets: ReplicaSets,
    /// The index of a StatefulSet's pod that is Pending, and the workload as it was when the pod was made. A StatefulSet
    /// that starts its pods in order waits for that pod to run before it replaces any.
    pub(super) pending: Option<(u32, Arc<Workload>)>,
    /// From the latest try: how many pods it lacks, what stops the next, and a node that would do for that but is full.
    pub missing: u32,
    pub limit: Option<Limit>,
    pub full_node: Option<Name>,
    /// The fewest pods that were Ready during that try, if it replaced any.
    pub fewest_ready: Option<u32>,
}

impl Target {
    /// `cluster` has yet to store `workload`. `earlier` is the target that an earlier step gave it.
    pub fn new(cluster: &Cluster, workload: &Workload, renewal: Option<Renewal>, earlier: Option<Self>) -> Self {
        let deployed = Deployed::of(cluster, workload);
        let mut target = Self {
            workload: Arc::new(Workload { replicas: Some(deployed.replicas), ..workload.clone() }),
            replicas: deployed.replicas,
            deployed,
            is_new: true,
            outdated: HashSet::default(),
            replica_sets: ReplicaSets::default(),
            pending: None,
            missing: 0,
            limit: None,
            full_node: None,
            fewest_ready: None,
        };
        // Scaling a workload does not end the update that it is in the middle of.
        if let Some(earlier) = earlier {
            (target.outdated, target.deployed.revision) = (earlier.outdated, earlier.deployed.revision);
            (target.replica_sets, target.pending) = (earlier.replica_sets, earlier.pending);
        } else if workload.kind == WorkloadKind::Deployment {
            target.replica_sets = ReplicaSets::of(cluster, workload);
        }
        if let Some(renewal) = renewal {
            target.renew(cluster, renewal);
        }
        target
    }

    fn renew(&mut self, cluster: &Cluster, renewal: Renewal) {
        let (workload, is_restart) = (&self.workload, matches!(renewal, Renewal::Restart(_)));
        let (Renewal::Template(revision) | Renewal::Restart(revision)) = renewal;
        let rolls = match workload.kind {
            WorkloadKind::StatefulSet => workload.rolling_update.is_some(),
            WorkloadKind::DaemonSet => workload.strategy != Strategy::Replace,
            WorkloadKind::Custom(_) => true,
            _ => false,
        };
        let index_of = |pod: &Pod| ordinal(pod).saturating_sub(workload.first_ordinal);
        let partition = workload.rolling_update.as_ref().and_then(|update| update.partition).unwrap_or(0);
        let rolled = self.deployed.running.iter().filter(|pod| rolls && index_of(pod) >= partition);
        self.outdated = rolled.map(|pod| identity(pod)).collect();
        if workload.kind == WorkloadKind::Deployment && workload.is_suspended {
            self.replica_sets.doubt = Some("it is paused, and the update that it would resume is not followed");
        } else if workload.kind == WorkloadKind::Deployment {
            self.replica_sets.renew(workload, &revision, is_restart);
        } else if workload.kind == WorkloadKind::StatefulSet && workload.starts_in_order && self.pending.is_none() {
            let running: HashSet<u32> = self.deployed.running.iter().map(|pod| index_of(pod)).collect();
            self.pending = cluster.catalog().workload(&workload.namespace, &workload.as_owner()).and_then(|stored| {
                let index = (0..stored.replicas.unwrap_or(1)).find(|index| !running.contains(index))?;
                Some((index, Arc::clone(stored)))
            });
        }
        self.deployed.revision = revision;
    }

    /// Whether its controller has yet to look at it.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    pub fn is_met(&self) -> bool {
        self.missing == 0 && self.outdated.is_empty()
    }

    pub fn outdated(&self) -> usize {
        self.outdated.len()
    }
}

/// What a pod has in common with those that replace it when it is evicted.
pub fn identity(pod: &Pod) -> Name {
    match &pod.node {
        Some(node) if pod.is_owned_by(Kind::DaemonSet.as_str()) => node.clone(),
        _ => pod.name.split('#').next().unwrap_or_default().into(),
    }
}
