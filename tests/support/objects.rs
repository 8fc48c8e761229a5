//! Short ways to write Kubernetes objects.

use serde_json::{Value, json};

use super::merged;

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn list(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

/// A node with 4 CPUs, and taints written as kubectl writes them.
pub fn node(name: &str, labels: Value, taints: &[&str]) -> Value {
    let room = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": merged(json!({HOSTNAME: name}), &labels)},
        "spec": {"taints": taints.iter().map(|spec| taint(spec)).collect::<Vec<_>>()},
        "status": {"allocatable": room},
    })
}

pub fn taint(spec: &str) -> Value {
    let (pair, effect) = spec.split_once(':').unwrap();
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    json!({"key": key, "value": value, "effect": effect})
}

pub fn container(fields: Value) -> Value {
    merged(json!({"name": "app", "image": "example.invalid/app:1"}), &fields)
}

/// A pod spec with one container that requests this much cpu.
pub fn cpu(amount: &str) -> Value {
    json!({"containers": [container(json!({"resources": {"requests": {"cpu": amount}}}))]})
}

fn pod_spec(spec: &Value) -> Value {
    merged(json!({"containers": [container(json!({}))]}), spec)
}

pub fn pod(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default", "labels": {"app": name}}, "spec": pod_spec(&spec)})
}

/// A workload whose pods have the label `app=name`.
pub fn workload(kind: &str, name: &str, replicas: u32, spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec(&spec)});
    let selector = json!({"matchLabels": {"app": name}});
    let job = || json!({"parallelism": replicas, "template": merged(template.clone(), &json!({"spec": {"restartPolicy": "Never"}}))});
    let (api_version, spec) = match kind {
        "Job" => ("batch/v1", job()),
        "CronJob" => ("batch/v1", json!({"schedule": "* * * * *", "jobTemplate": {"spec": job()}})),
        "ReplicationController" => ("v1", json!({"replicas": replicas, "template": template})),
        "DaemonSet" => ("apps/v1", json!({"selector": selector, "template": template})),
        _ => ("apps/v1", json!({"replicas": replicas, "selector": selector, "template": template})),
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default"}, "spec": spec})
}

pub fn deployment(name: &str, replicas: u32, spec: Value) -> Value {
    workload("Deployment", name, replicas, spec)
}

pub fn budget(app: &str, spec: Value) -> Value {
    let spec = merged(json!({"selector": {"matchLabels": {"app": app}}}), &spec);
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app, "namespace": "default"}, "spec": spec})
}

pub fn expression(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

/// Required node affinity with one term for each list of expressions.
pub fn requiring(terms: &[&[Value]]) -> Value {
    let terms: Vec<Value> = terms.iter().map(|expressions| json!({"matchExpressions": expressions})).collect();
    json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}})
}

pub fn preferring(terms: &[(u32, Value)]) -> Value {
    let terms: Vec<Value> = terms
        .iter()
        .map(|(weight, expression)| json!({"weight": weight, "preference": {"matchExpressions": [expression]}}))
        .collect();
    json!({"affinity": {"nodeAffinity": {PREFERRED: terms}}})
}

pub fn pod_term(side: &str, app: &str, topology_key: &str) -> Value {
    json!({"affinity": {side: {REQUIRED: [{"topologyKey": topology_key, "labelSelector": {"matchLabels": {"app": app}}}]}}})
}

pub fn apart(app: &str, topology_key: &str) -> Value {
    pod_term("podAntiAffinity", app, topology_key)
}

/// As `apart`, but only preferred.
pub fn rather_apart(app: &str, topology_key: &str, weight: u32) -> Value {
    let term = json!({"topologyKey": topology_key, "labelSelector": {"matchLabels": {"app": app}}});
    json!({"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": weight, "podAffinityTerm": term}]}}})
}

pub fn constraint(app: &str, topology_key: &str, more: Value) -> Value {
    merged(
        json!({"maxSkew": 1, "topologyKey": topology_key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": app}}}),
        &more,
    )
}

pub fn spread(app: &str, topology_key: &str, more: Value) -> Value {
    json!({"topologySpreadConstraints": [constraint(app, topology_key, more)]})
}

/// Several fragments of one object, merged.
pub fn all(fragments: &[Value]) -> Value {
    fragments.iter().fold(json!({}), merged)
}

/// A claim that is bound to a volume which only `zone` reaches, and that volume.
pub fn zonal_claim(name: &str, zone: &str) -> [Value; 2] {
    let affinity =
        json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [expression(ZONE, "In", &[zone])]}]}});
    bound_claim(name, json!({"spec": {"nodeAffinity": affinity}}))
}

pub fn bound_claim(name: &str, volume: Value) -> [Value; 2] {
    let base = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteMany"], "capacity": {"storage": "1Gi"}, "nfs": {"server": "nfs.invalid", "path": "/"}},
    });
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": name},
    });
    [merged(base, &volume), claim]
}

/// A bound claim that only one pod may use, and its volume.
pub fn exclusive_claim(name: &str) -> [Value; 2] {
    bound_claim(name, json!({})).map(|object| merged(object, &json!({"spec": {"accessModes": ["ReadWriteOncePod"]}})))
}

pub fn mounting(claim: &str) -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]})
}

pub fn running(name: &str, node: &str, spec: Value) -> Value {
    pod(name, merged(spec, &json!({"nodeName": node})))
}

/// A controller and its pods on these nodes, as a cluster would hold them.
pub fn deployed(workload: &Value, nodes: &[&str]) -> Vec<Value> {
    let (name, is_deployment) = (super::name(workload), workload["kind"] == "Deployment");
    let (kind, owner) = if is_deployment {
        (json!("ReplicaSet"), format!("{name}-abc"))
    } else {
        (workload["kind"].clone(), name.to_owned())
    };
    let labels = if is_deployment { json!({"app": name, "pod-template-hash": "abc"}) } else { json!({"app": name}) };
    let metadata = json!({"metadata": {"labels": labels, "ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": owner, "controller": true}]}});
    let pods = nodes.iter().enumerate().map(|(index, node)| {
        merged(running(&format!("{name}-{index}"), node, workload["spec"]["template"]["spec"].clone()), &metadata)
    });
    pods.chain([workload.clone()]).collect()
}

/// An object of the default namespace.
fn namespaced(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default"}, "spec": spec})
}

pub fn in_namespace(namespace: &str, object: Value) -> Value {
    merged(object, &json!({"metadata": {"namespace": namespace}}))
}

pub fn namespace(name: &str, annotations: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": annotations}})
}

pub fn quota(name: &str, hard: Value) -> Value {
    namespaced("v1", "ResourceQuota", name, json!({"hard": hard}))
}

pub fn limit_range(name: &str, limits: Value) -> Value {
    namespaced("v1", "LimitRange", name, json!({"limits": limits}))
}

/// A HorizontalPodAutoscaler for the Deployment of the same name.
pub fn autoscaler(name: &str, min: u32, max: u32) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    namespaced(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        name,
        json!({"scaleTargetRef": target, "minReplicas": min, "maxReplicas": max}),
    )
}

/// The workload with another image, so that applying it starts a rollout.
pub fn upgraded(mut workload: Value) -> Value {
    let image = &mut workload["spec"]["template"]["spec"]["containers"][0]["image"];
    *image = format!("{}1", super::text(image)).into();
    workload
}

/// The objects, with each pod among them Running and Ready.
pub fn started(objects: Vec<Value>) -> Vec<Value> {
    let status = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    objects.into_iter().map(|object| if object["kind"] == "Pod" { merged(object, &status) } else { object }).collect()
}

/// A node in each of the zones a and b, named after it, and a pod, so that pods are known.
pub fn two_zones() -> Vec<Value> {
    let other = in_namespace("other", running("tiny", "a", json!({})));
    vec![node("a", json!({ZONE: "a"}), &[]), node("b", json!({ZONE: "b"}), &[]), other]
}
