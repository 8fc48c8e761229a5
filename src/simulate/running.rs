//! The workloads that a cluster runs, and their pods.

use super::branch::Branch;
use super::workloads::successor::Next;
use crate::admit::Replica;
use crate::index::{Cluster, ControllerPods, IndexedPod, SlotSet};
use crate::kinds::Kind;
use crate::model::{Name, Owner};

/// A workload as people name it, with its pods that are not on their way out.
pub struct RunningWorkload<'a> {
    pub namespace: Name,
    pub owner: Owner,
    /// Sorted by name.
    pub pods: Vec<&'a IndexedPod>,
}

impl<'a> RunningWorkload<'a> {
    pub fn id(&self) -> String {
        self.owner.id(&self.namespace)
    }

    pub fn is_daemon_set(&self) -> bool {
        self.owner.kind == Kind::DaemonSet.as_str()
    }

    pub fn bound(&self) -> impl Iterator<Item = &'a IndexedPod> {
        self.pods.iter().copied().filter(|pod| pod.node.is_some())
    }

    pub fn hosts(&self, cluster: &Cluster) -> SlotSet {
        cluster.nodes().set_of(self.pods.iter().filter_map(|pod| pod.slot))
    }

    /// What it would make next: from its template where that is known, else like one of its pods.
    pub fn next_pod(&self, branch: &Branch<'_>) -> Option<Next> {
        if let Some(indexed) = self.bound().next().or(self.pods.first().copied()) {
            return Some(Next::after(branch, &indexed.pod));
        }
        let workload = branch.cluster().catalog().workload(&self.namespace, &self.owner)?;
        let new = branch.create_pod(workload, Replica::FIRST);
        Some(Next { pod: new.pod, refusal: new.refusals.into_iter().next().map(|refusal| refusal.problem) })
    }
}

/// Every workload, sorted by namespace, kind and name. Static pods are the kubelet's, and are left out.
/// A workload's pods are first read as it is yielded, so they are still in the processor's cache when the caller reads them.
pub fn running(cluster: &Cluster) -> impl Iterator<Item = RunningWorkload<'_>> {
    let mut parts = parts(cluster).peekable();
    std::iter::from_fn(move || {
        loop {
            let (namespace, owner, _) = parts.peek()?.clone();
            let (mut pods, mut is_declared) = (Vec::new(), false);
            while let Some((.., part)) = parts.next_if(|other| (other.0, &other.1) == (namespace, &owner)) {
                match part {
                    Part::Owned(owned) => pods.extend(cluster.pods().of_controller(owned)),
                    Part::Bare(pod) => pods.push(pod),
                    Part::Declared => is_declared = true,
                }
            }
            pods.retain(|pod| !pod.is_terminating && !pod.is_mirror);
            if is_declared || !pods.is_empty() {
                return Some(RunningWorkload { namespace: namespace.clone(), owner, pods: by_name(pods) });
            }
        }
    })
}

/// One of the places where a workload shows.
#[derive(Clone, Copy)]
enum Part<'a> {
    Owned(&'a ControllerPods),
    /// A pod with no controller.
    Bare(&'a IndexedPod),
    /// Its object, which makes it a workload even with no pod.
    Declared,
}

/// Each part with the namespace and name of its workload, and sorted by them.
fn parts(cluster: &Cluster) -> impl Iterator<Item = (&Name, Owner, Part<'_>)> {
    let mut parts = Vec::new();
    for (namespace, controller, owned) in cluster.pods().by_controller().iter() {
        if let Some(controller) = controller {
            parts.push((namespace, cluster.top_owner_of_controller(namespace, controller, owned), Part::Owned(owned)));
        } else {
            let pods = cluster.pods().of_controller(owned);
            parts.extend(pods.map(|pod| (namespace, cluster.top_owner(pod), Part::Bare(pod))));
        }
    }
    for kind in [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet] {
        for (namespace, name, _) in cluster.catalog().workloads(kind) {
            let owner = Owner { kind: Name::new_static(kind.as_str()), name: name.clone() };
            parts.push((namespace, owner, Part::Declared));
        }
    }
    parts.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
    parts.into_iter()
}

/// The pods on `slots`, sorted by namespace, controller and name.
pub fn pods_on<'a>(cluster: &'a Cluster, slots: &SlotSet) -> Vec<&'a IndexedPod> {
    // Going by controller reads every pod of the cluster, and spares comparing their owners.
    if slots.len() * 16 < cluster.nodes().len() {
        let mut pods = Vec::from_iter(slots.iter().flat_map(|slot| cluster.pods().indexed_on_node(slot)));
        pods.sort_unstable_by_key(|&pod| (&pod.namespace, &pod.owner, &pod.name));
        return pods;
    }
    let controllers = cluster.pods().by_controller().iter().filter_map(|(namespace, controller, owned)| {
        let on_slots = |pod: &&IndexedPod| pod.slot.is_some_and(|slot| slots.contains(slot));
        let pods: Vec<&IndexedPod> = cluster.pods().of_controller(owned).filter(on_slots).collect();
        (!pods.is_empty()).then_some((namespace, controller, pods))
    });
    let mut sorted = Vec::from_iter(controllers);
    sorted.sort_by_key(|&(namespace, controller, _)| (namespace, controller));
    sorted.into_iter().flat_map(|(.., pods)| by_name(pods)).collect()
}

fn by_name(mut pods: Vec<&IndexedPod>) -> Vec<&IndexedPod> {
    pods.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    pods
}
