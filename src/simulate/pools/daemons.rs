//! The DaemonSets' pods that a new node gets.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::admit::{self, Admitted, Injected, Refusal, Replica};
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::{Key, Name, Node, Origin, Pod, PodSpec, Workload};

/// The next pod of a DaemonSet, tied to no node.
pub struct Daemon {
    pub pod: Arc<Pod>,
    /// The autoscalers keep room for it even if the API server refuses it.
    pub refusals: Vec<Refusal>,
}

/// A pod for each DaemonSet, the most important first. `applied` replace those of their names.
pub fn daemon_pods(cluster: &Cluster, applied: &[Workload]) -> Vec<Daemon> {
    let mut running: BTreeMap<Key, &Arc<Pod>> = BTreeMap::new();
    for (namespace, controller, owned) in cluster.pods().by_controller().iter() {
        if let Some(owner) = controller.filter(|owner| owner.kind == Kind::DaemonSet.as_str())
            && let Some(indexed) = cluster.pods().of_controller(owned).find(|pod| !pod.is_terminating)
        {
            running.insert(Key::new(namespace, &owner.name), &indexed.pod);
        }
    }
    let mut pods: BTreeMap<Key, Daemon> = BTreeMap::new();
    if cluster.why_unknown(Kind::DaemonSet).is_some() {
        pods.extend(
            running
                .iter()
                .map(|(key, pod)| (key.clone(), Daemon { pod: unpinned(&key.name, pod).into(), refusals: Vec::new() })),
        );
    }
    for workload in cluster.catalog().workloads(Kind::DaemonSet).map(|(.., workload)| workload).chain(applied) {
        let key = Key::new(&workload.namespace, &workload.name);
        let known =
            workload.revision.as_deref().or_else(|| running.get(&key)?.revision().filter(|_| !workload.is_submitted));
        let revision = known.unwrap_or(Replica::FIRST.revision);
        let injected = running.get(&key).and_then(|pod| Injected::of(cluster, pod));
        let Admitted { pod, refusals, .. } =
            admit::admit(cluster, workload, Replica { injected: injected.as_ref(), revision, ..Replica::FIRST });
        pods.insert(key, Daemon { pod: Pod { owner: Some(workload.as_owner()), ..pod }.into(), refusals });
    }
    let mut daemons = Vec::from_iter(pods.into_values());
    daemons.sort_by_key(|daemon| Reverse(daemon.pod.priority()));
    daemons
}

/// The controller has replaced the template's required terms, so the pod is taken to run on any node that its
/// `nodeSelector` and tolerations allow.
fn unpinned(daemon_set: &Name, pod: &Pod) -> Pod {
    let mut spec = PodSpec::clone(&pod.spec);
    (spec.steering.required, spec.steering.node_name) = (None, None);
    let origin = Origin::Template(daemon_set.clone().into());
    Pod { spec: Arc::new(spec), origin, node: None, written: None, ..pod.clone() }
}

/// Whether the controller makes a pod for `node`.
pub fn runs_on(daemon: &Pod, node: &Node) -> bool {
    let steering = daemon.steering();
    steering.node_name.is_none() && steering.blocking_taints(node).next().is_none() && steering.selects(node)
}
