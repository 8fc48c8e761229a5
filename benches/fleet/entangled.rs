//! Thirty pods to a node again, in workloads whose terms look beyond their own pods: at a list of values, at other
//! namespaces, at a label that thousands share, and at a StatefulSet with a pod on every node.

use serde_json::{Value, json};

use super::RACK;
use super::applications::owned_by;
use crate::support::objects::*;
use crate::support::{merged, name};

const REPLICAS: usize = 29;
const SHARED: &str = "shared";

pub fn objects(nodes: &[Value]) -> Vec<Value> {
    (0..nodes.len()).flat_map(|app| application(app, nodes)).chain(cache(nodes)).collect()
}

fn cache(nodes: &[Value]) -> impl Iterator<Item = Value> {
    let spec = spread("cache", ZONE, json!({"maxSkew": nodes.len()}));
    let controller = workload("StatefulSet", "cache", nodes.len() as u32, spec.clone());
    let controller = merged(
        controller,
        &json!({"metadata": {"namespace": SHARED}, "spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}}),
    );
    let pods = nodes.iter().enumerate().map(move |(ordinal, node)| {
        let pod_name = format!("cache-{ordinal}");
        let labels = json!({"app": "cache", "statefulset.kubernetes.io/pod-name": pod_name});
        let spec = merged(json!({"nodeName": name(node)}), &spec);
        merged(pod(&pod_name, spec), &owned_by("StatefulSet", "cache", SHARED, labels))
    });
    pods.chain([controller])
}

fn application(app: usize, nodes: &[Value]) -> Vec<Value> {
    let (app_name, own_namespace) = (format!("app-{app}"), format!("team-{}", app / 6));
    let apart_by = |fields: Value| {
        let term = merged(json!({"topologyKey": HOSTNAME}), &fields);
        json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}})
    };
    let with_canary =
        json!({"matchExpressions": [expression("app", "In", &[&app_name, &format!("{app_name}-canary")])]});
    let whole_tier = json!({"matchLabels": {"tier": "web"}});
    let (namespace, terms) = match app % 6 {
        0 => (SHARED, apart_by(json!({"labelSelector": with_canary}))),
        1 => (SHARED, spread(&app_name, ZONE, json!({"labelSelector": whole_tier, "maxSkew": REPLICAS * nodes.len()}))),
        2 => (SHARED, pod_term("podAffinity", "cache", ZONE)),
        3 => (SHARED, spread(&app_name, RACK, json!({"maxSkew": 3}))),
        4 => (
            &*own_namespace,
            apart_by(json!({"labelSelector": {"matchLabels": {"app": app_name}}, "namespaceSelector": {}})),
        ),
        _ => (
            &*own_namespace,
            apart_by(json!({"labelSelector": {"matchLabels": {"tier": "web"}}, "namespaces": [own_namespace]})),
        ),
    };
    let spec = merged(cpu("100m"), &terms);
    let labels = json!({"app": app_name, "tier": "web"});
    let controller = merged(
        deployment(&app_name, REPLICAS as u32, spec.clone()),
        &json!({"metadata": {"namespace": namespace}, "spec": {"template": {"metadata": {"labels": labels}}}}),
    );
    let labels = merged(labels, &json!({"pod-template-hash": "7d4f"}));
    let metadata = owned_by("ReplicaSet", &format!("{app_name}-7d4f"), namespace, labels);
    let pods = (0..REPLICAS).map(|replica| {
        let host = json!({"nodeName": name(&nodes[(app * REPLICAS + replica) % nodes.len()])});
        merged(pod(&format!("{app_name}-7d4f-{replica}"), merged(host, &spec)), &metadata)
    });
    pods.chain([controller]).collect()
}
