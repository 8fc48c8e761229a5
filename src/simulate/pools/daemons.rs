//! The DaemonSets' pods that a new node gets.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::admit::{self, Injected, Replica};
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::{Key, Node, Pod, PodSpec, Workload};

/// One pod of each DaemonSet, tied to no node, the most important first. `applied` replace those of their names.
pub fn daemon_pods(cluster: &Cluster, applied: &[Workload]) -> Vec<Arc<Pod>> {
    let mut running: BTreeMap<Key, &Arc<Pod>> = BTreeMap::new();
    for (namespace, controller, owned) in cluster.pods().by_controller().iter() {
        if let Some(owner) = controller.filter(|owner| owner.kind == Kind::DaemonSet.as_str())
            && let Some(indexed) = cluster.pods().of_controller(owned).find(|pod| !pod.is_terminating)
        {
            running.insert(Key::new(namespace, &owner.name), &indexed.pod);
        }
    }
    let mut pods: BTreeMap<Key, Pod> = BTreeMap::new();
    if cluster.why_unknown(Kind::DaemonSet).is_some() {
        pods.extend(running.iter().map(|(key, pod)| (key.clone(), unpinned(pod))));
    }
    for workload in cluster.catalog().workloads(Kind::DaemonSet).map(|(.., workload)| workload).chain(applied) {
        let key = Key::new(&workload.namespace, &workload.name);
        let injected = running.get(&key).and_then(|pod| Injected::of(cluster, pod));
        let admitted = admit::admit(cluster, workload, Replica { injected: injected.as_ref(), ..Replica::FIRST });
        pods.insert(key, Pod { owner: Some(workload.as_owner()), ..admitted.pod });
    }
    let mut pods: Vec<Arc<Pod>> = pods.into_values().map(Arc::new).collect();
    pods.sort_by_key(|pod| Reverse(pod.priority()));
    pods
}

/// The controller has replaced the template's required terms, so the pod is taken to run on any node that its
/// `nodeSelector` and tolerations allow.
fn unpinned(pod: &Pod) -> Pod {
    let mut spec = PodSpec::clone(&pod.spec);
    (spec.steering.required, spec.steering.node_name) = (None, None);
    Pod { spec: Arc::new(spec), node: None, written: None, ..pod.clone() }
}

/// Whether the controller makes a pod for `node`.
pub fn runs_on(daemon: &Pod, node: &Node) -> bool {
    let steering = daemon.steering();
    steering.node_name.is_none() && steering.blocking_taints(node).next().is_none() && steering.selects(node)
}
