//! The workloads that a cluster runs, and the pod that each would make next.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::admit::{self, Replica};
use crate::index::{Cluster, Coverage, SlotSet};
use crate::model::well_known::{REVISION_HASH, TEMPLATE_HASH};
use crate::model::{Gap, Kind, Name, Owner, Pod, Workload, WorkloadKind};

/// A workload as people name it, with its pods that are not on their way out.
pub(super) struct Group {
    pub namespace: Name,
    pub owner: Owner,
    /// Sorted by name.
    pub pods: Vec<Arc<Pod>>,
}

impl Group {
    pub fn id(&self) -> String {
        format!("{}/{}/{}", self.owner.kind, self.namespace, self.owner.name)
    }

    pub fn is_daemon_set(&self) -> bool {
        self.owner.kind == Kind::DaemonSet.as_str()
    }

    pub fn bound(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(|pod| pod.node.is_some())
    }

    pub fn hosts(&self, cluster: &Cluster) -> SlotSet {
        cluster.nodes().set_of(self.pods.iter().filter_map(|pod| cluster.slot_under(pod)))
    }

    /// What it would make next: from its template where that is known, else like one of its pods.
    pub fn next_pod(&self, cluster: &Cluster) -> Option<Arc<Pod>> {
        let Some(pod) = self.bound().next().or(self.pods.first()) else {
            let workload = cluster.catalog().workload(&self.namespace, &self.owner)?;
            return Some(Arc::new(admit::admit(cluster, workload, Replica::FIRST).pod));
        };
        Some(match successor(cluster, pod) {
            Successor::Made(next, _) | Successor::Perhaps(next) => next,
            Successor::None(_) | Successor::Refused(_) => Arc::clone(pod),
        })
    }
}

/// Every workload, sorted by namespace, kind and name. Static pods are the kubelet's, and are left out.
pub(super) fn groups(cluster: &Cluster) -> Vec<Group> {
    let mut by_controller: foldhash::HashMap<(&Name, Option<&Owner>), Vec<&Arc<Pod>>> = foldhash::HashMap::default();
    for pod in cluster.pods().iter().filter(|pod| !pod.is_terminating && !pod.is_mirror) {
        by_controller.entry((&pod.namespace, pod.owner.as_ref())).or_default().push(pod);
    }
    let mut by_owner: BTreeMap<(Name, Owner), Vec<Arc<Pod>>> = BTreeMap::new();
    for ((namespace, controller), pods) in by_controller {
        for siblings in pods.chunks(if controller.is_some() { pods.len() } else { 1 }) {
            by_owner
                .entry((namespace.clone(), cluster.top_owner(siblings[0])))
                .or_default()
                .extend(siblings.iter().copied().cloned());
        }
    }
    for workload in [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet]
        .into_iter()
        .flat_map(|kind| cluster.catalog().workloads(kind))
    {
        by_owner.entry((workload.namespace.clone(), workload.as_owner())).or_default();
    }
    let group = |((namespace, owner), mut pods): ((Name, Owner), Vec<Arc<Pod>>)| {
        pods.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Group { namespace, owner, pods }
    };
    by_owner.into_iter().map(group).collect()
}

/// What takes the place of a pod that is deleted.
#[derive(Clone)]
pub(super) enum Successor {
    Made(Arc<Pod>, Vec<Gap>),
    /// Its controller is not one of Kubernetes' own; this is the pod itself, unbound.
    Perhaps(Arc<Pod>),
    /// The API server would refuse it, for this reason.
    Refused(String),
    /// Nothing, for this reason.
    None(&'static str),
}

pub(super) fn successor(cluster: &Cluster, pod: &Pod) -> Successor {
    let Some(owner) = &pod.owner else { return Successor::None("it has no controller") };
    let copy = || Arc::new(Pod { node: None, demand: Arc::new(pod.spec.demand()), ..pod.clone() });
    let Some(kind) = Kind::named(&owner.kind).filter(|kind| WorkloadKind::built_in("", kind.as_str()).is_some()) else {
        return Successor::Perhaps(copy());
    };
    let catalog = cluster.catalog();
    let controller = catalog.workload(&pod.namespace, owner);
    let Some(workload) = controller.or_else(|| catalog.workload(&pod.namespace, &cluster.top_owner(pod))) else {
        return match cluster.lack(kind) {
            Some(lack) => Successor::Made(
                copy(),
                vec![Gap::new(
                    "Controller",
                    format!("replacements were taken to be like the pods they replace: {lack}"),
                )],
            ),
            None => Successor::None("its controller no longer exists"),
        };
    };
    let revision = [TEMPLATE_HASH, REVISION_HASH]
        .iter()
        .find_map(|key| pod.labels.get(*key))
        .map_or(Replica::FIRST.revision, String::as_str);
    let admitted = admit::admit(cluster, workload, Replica { index: ordinal_index(workload, pod), revision });
    match admitted.refusals.into_iter().next() {
        Some(refusal) => Successor::Refused(refusal.problem.to_string()),
        None => Successor::Made(Arc::new(Pod { owner: pod.owner.clone(), ..admitted.pod }), admitted.gaps),
    }
}

fn ordinal_index(workload: &Workload, pod: &Pod) -> u32 {
    let ordinal = pod.name.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse::<u32>().ok());
    ordinal.unwrap_or(0).saturating_sub(workload.first_ordinal)
}

/// Whether two pods of one namespace have the same successor.
pub(super) fn are_alike(cluster: &Cluster, a: &Pod, b: &Pod) -> bool {
    let Some(owner) = a.owner.as_ref().filter(|_| a.owner == b.owner && a.namespace == b.namespace) else {
        return false;
    };
    match cluster.catalog().workload(&a.namespace, owner) {
        Some(workload) if workload.kind == WorkloadKind::StatefulSet => {
            workload.claim_templates.is_empty() && !admit::has_own_placement(workload)
        }
        Some(_) => true,
        None => a.spec == b.spec && a.labels == b.labels,
    }
}

/// A report on running pods needs them; without them it would be an empty all-clear.
pub(super) fn require_pods(cluster: &Cluster) -> Option<Gap> {
    let lack = cluster.lack(Kind::Pod)?;
    let advice = match cluster.coverage(Kind::Pod) {
        Coverage::Absent => "; `berth snapshot` writes a file that has them",
        _ => "",
    };
    Some(Gap::new("Pods", format!("no pod was looked at: {lack}{advice}")))
}
