//! The workloads that run on the fleet: as many applications as there are nodes, of thirty replicas each.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::{merged, name};

pub const REPLICAS: usize = 30;

/// The pod spec of application number `app`: a third keep apart by host, and a third spread over zones.
pub fn app_spec(app: usize) -> Value {
    let name = format!("app-{app}");
    let requests = json!({"containers": [container(json!({"resources": {"requests": {"cpu": format!("{}m", 50 + app % 4 * 50), "memory": "256Mi"}}}))]});
    let default = |key: &str| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let tolerations = json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}, {"key": "nvidia.com/gpu", "operator": "Exists"}, default("not-ready"), default("unreachable")]});
    all(&[
        requests,
        tolerations,
        [apart(&name, HOSTNAME), spread(&name, ZONE, json!({"maxSkew": 10})), json!({})][app % 3].clone(),
    ])
}

pub fn namespace_of(app: usize) -> String {
    format!("team-{}", app % 50)
}

pub fn deployments(nodes: &[Value]) -> impl Iterator<Item = Value> {
    (0..nodes.len()).map(|app| {
        let deployment = deployment(&format!("app-{app}"), REPLICAS as u32, app_spec(app));
        merged(deployment, &json!({"metadata": {"namespace": namespace_of(app)}}))
    })
}

pub fn bound_pods(nodes: &[Value]) -> impl Iterator<Item = Value> {
    (0..nodes.len()).flat_map(move |app| {
        let (app_name, spec) = (format!("app-{app}"), app_spec(app));
        let labels = json!({"app": app_name, "pod-template-hash": "7d4f"});
        let metadata = owned_by("ReplicaSet", &format!("{app_name}-7d4f"), &namespace_of(app), labels);
        (0..REPLICAS).map(move |replica| {
            let host = json!({"nodeName": name(&nodes[(app + replica * 13) % nodes.len()])});
            merged(pod(&format!("{app_name}-7d4f-{replica}"), merged(host, &spec)), &metadata)
        })
    })
}

pub fn owned_by(kind: &str, owner: &str, namespace: &str, labels: Value) -> Value {
    let owners = json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner, "controller": true}]);
    json!({"metadata": {"namespace": namespace, "labels": labels, "ownerReferences": owners}})
}
