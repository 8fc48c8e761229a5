//! Short ways to write what autoscalers are told, and to read what Berth says of them.

use serde_json::{Value, json};

use super::objects::*;
use super::text_if_any;
use super::{items, merged, text, yaml};

pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const ARCH: &str = "kubernetes.io/arch";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";

/// A NodePool on AWS. Each of `fragments` is merged into it.
pub fn node_pool(name: &str, requirements: &[Value], fragments: &[Value]) -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let spec = json!({"template": {"spec": {"nodeClassRef": class, "requirements": requirements}}});
    merged(
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec}),
        &all(fragments),
    )
}

pub fn of_types(names: &[&str]) -> Value {
    expression(INSTANCE_TYPE, "In", names)
}

pub fn in_zones(names: &[&str]) -> Value {
    expression(ZONE, "In", names)
}

pub fn pool_labels(labels: Value) -> Value {
    json!({"spec": {"template": {"metadata": {"labels": labels}}}})
}

pub fn pool_taints(taints: &[&str]) -> Value {
    json!({"spec": {"template": {"spec": {"taints": Vec::from_iter(taints.iter().map(|own| taint(own)))}}}})
}

pub fn pool_spec(spec: Value) -> Value {
    json!({"spec": spec})
}

pub fn selecting(labels: Value) -> Value {
    json!({"nodeSelector": labels})
}

pub fn tolerating(key: &str) -> Value {
    json!({"tolerations": [{"key": key, "operator": "Exists"}]})
}

/// A node in zone a whose one pod takes all its cpu.
pub fn full_cluster(more: &[Value]) -> Vec<Value> {
    [&[node("a", json!({ZONE: "a"}), &[]), running("filler", "a", cpu("4"))], more].concat()
}

/// cluster-autoscaler's status, with a name, a target, a maximum and a scale-up state for each group.
pub fn scaler_status(groups: &[(&str, u32, u32, &str)]) -> Value {
    let group = |&(name, target, max, state): &(&str, u32, u32, &str)| {
        let counts = json!({"registered": {"total": target, "ready": target}});
        let health = json!({"status": "Healthy", "cloudProviderTarget": target, "minSize": 0, "maxSize": max, "nodeCounts": counts});
        json!({"name": name, "health": health, "scaleUp": {"status": state}})
    };
    status_map(
        &json!({"autoscalerStatus": "Running", "nodeGroups": Vec::from_iter(groups.iter().map(group))}).to_string(),
    )
}

pub fn status_map(status: &str) -> Value {
    let metadata = json!({"namespace": "kube-system", "name": "cluster-autoscaler-status"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"status": status}})
}

/// A definition that takes any fields.
pub fn definition(group: &str, kind: &str, plural: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {plural}.{group}}}, spec: {{group: {group}, \
         scope: Cluster, names: {{plural: {plural}, kind: {kind}}}, versions: [{{name: v1, served: true, storage: true, \
         schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}]}}}}"
    ))
}

/// `yes 10 general+2`: the outcome, what is placeable, and the first pool with its new nodes.
#[track_caller]
pub fn summary(scale_up: &Value) -> String {
    assert!(scale_up.is_object(), "no scaleUp");
    let pool = &scale_up["pools"][0];
    format!("{} {} {}+{}", text(&scale_up["outcome"]), scale_up["placeable"], text(&pool["name"]), pool["newNodes"])
}

/// The nearest pool's reason, and its hint.
pub fn refusal_of(scale_up: &Value) -> String {
    let reason = &scale_up["pools"][0]["reasons"][0];
    format!("{} {}", text_if_any(&reason["message"]), text_if_any(&reason["hint"]))
}

/// The Nodes that a `scaleUp` predicts, named `STEM-0` and so on.
pub fn predicted_nodes(scale_up: &Value, stem: &str) -> Vec<Value> {
    let alike = items(&scale_up["pools"]).iter().flat_map(|pool| items(&pool["nodes"]));
    let each = alike.flat_map(|nodes| std::iter::repeat_n(nodes, nodes["count"].as_u64().unwrap() as usize));
    let make = |(index, like): (usize, &Value)| {
        let taints = Vec::from_iter(items(&like["taints"]).iter().map(text));
        let mut node = node(&format!("{stem}-{index}"), like["labels"].clone(), &taints);
        node["status"]["allocatable"] = like["allocatable"].clone();
        node
    };
    each.enumerate().map(make).collect()
}

/// The values that the predicted nodes have for a label, sorted.
pub fn predicted_labels(scale_up: &Value, key: &str) -> Vec<String> {
    let mut values = Vec::from_iter(
        predicted_nodes(scale_up, "n").iter().map(|node| text(&node["metadata"]["labels"][key]).to_owned()),
    );
    values.sort();
    values
}
