//! Seeded namespaces with quotas, LimitRanges and annotations, and pods that come close to their bounds.

use serde_json::{Value, json};

use super::generate::Generator;
use super::merged;
use super::objects::*;
use super::storage::claim;

const CPUS: [&str; 6] = ["50m", "100m", "250m", "500m", "1", "2"];
const MEMORY: [&str; 6] = ["32Mi", "64Mi", "256Mi", "500M", "1Gi", "2Gi"];
const GPU: &str = "nvidia.com/gpu";

/// Nodes that tell apart what admission may add: each taint, label and size has one.
pub fn admission_fixtures() -> Vec<Value> {
    let mut objects = vec![
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 0}),
        json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "heavy"}, "handler": "heavy", "overhead": {"podFixed": {"cpu": "250m", "memory": "64Mi"}}}),
    ];
    let taints: [&[&str]; 5] = [
        &[],
        &["nvidia.com/gpu=true:NoSchedule"],
        &["team=a:NoSchedule"],
        &["spot:NoExecute"],
        &["node.kubernetes.io/memory-pressure:NoSchedule"],
    ];
    for (index, taints) in taints.into_iter().enumerate() {
        for team in ["a", "b"] {
            let room = json!({"status": {"allocatable": {"cpu": "900", "memory": "900Gi", "ephemeral-storage": "900Gi", "pods": "900", GPU: "900"}}});
            objects.push(merged(node(&format!("{team}{index}"), json!({"team": team}), taints), &room));
        }
    }
    for (index, (cpu, memory)) in CPUS.into_iter().zip(MEMORY.into_iter().rev()).enumerate() {
        for (name, room) in [("cpu", json!({"cpu": cpu})), ("memory", json!({"memory": memory}))] {
            objects.push(merged(
                node(&format!("{name}{index}"), json!({"team": "a"}), &[]),
                &json!({"status": {"allocatable": room}}),
            ));
        }
    }
    objects
}

impl Generator {
    /// The namespace comes first.
    pub fn governed_namespace(&mut self, name: &str) -> Vec<Value> {
        let defaults = json!([{"key": "nvidia.com/gpu", "operator": "Exists"}, {"key": "team", "operator": "Equal", "value": "a"}]);
        let allowed = json!([
            {"key": "node.kubernetes.io/not-ready", "operator": "Exists"}, {"key": "node.kubernetes.io/unreachable", "operator": "Exists"},
            {"key": "node.kubernetes.io/memory-pressure", "operator": "Exists"}, {"key": "nvidia.com/gpu", "operator": "Exists"},
            {"key": "team", "operator": "Equal", "value": "a"},
        ]);
        let annotations = json!({
            "scheduler.alpha.kubernetes.io/node-selector": self.or_null(30, |own| own.pick(&["team=a", "team=b", ""]).into()),
            "scheduler.alpha.kubernetes.io/defaultTolerations": self.or_null(25, |_| defaults.to_string().into()),
            "scheduler.alpha.kubernetes.io/tolerationsWhitelist": self.or_null(25, |_| allowed.to_string().into()),
        });
        let mut objects = Vec::new();
        if self.chance(65) {
            objects.push(self.limit_range());
        }
        for index in 0..self.random.usize(..=2) {
            objects.push(self.quota(&format!("q{index}")));
        }
        let mut objects: Vec<Value> = objects.into_iter().map(|object| in_namespace(name, object)).collect();
        objects.insert(0, namespace(name, merged(json!({}), &annotations)));
        objects
    }

    pub fn or_null(&mut self, percent: u8, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.chance(percent) { make(self) } else { Value::Null }
    }

    fn limit_range(&mut self) -> Value {
        let mut limits = Vec::new();
        let amounts = |index: usize| json!({"cpu": CPUS[index], "memory": MEMORY[index]});
        let container = json!({
            "type": "Container", "min": self.or_null(25, |_| amounts(1)), "defaultRequest": self.or_null(60, |own| amounts(own.random.usize(1..=2))),
            "default": self.or_null(70, |own| amounts(own.random.usize(3..=4))), "max": self.or_null(25, |_| amounts(4)),
            "maxLimitRequestRatio": self.or_null(15, |_| json!({"cpu": "5"})),
        });
        limits.push(merged(json!({}), &container));
        if self.chance(25) {
            limits.push(json!({"type": "Pod", self.pick(&["max", "min"]): {"cpu": self.pick(&["250m", "1500m"])}}));
        }
        if self.chance(30) {
            limits.push(json!({"type": "PersistentVolumeClaim", "min": {"storage": "2Gi"}, "max": {"storage": "6Gi"}}));
        }
        limit_range("range", limits.into())
    }

    fn quota(&mut self, name: &str) -> Value {
        let scope = self.pick(&[
            "",
            "",
            "",
            "",
            "BestEffort",
            "NotBestEffort",
            "Terminating",
            "NotTerminating",
            "PriorityClass",
            "CrossNamespacePodAffinity",
        ]);
        let entries = [
            ("pods", "9"),
            ("requests.cpu", "5"),
            ("cpu", "4500m"),
            ("limits.cpu", "12"),
            ("requests.memory", "6Gi"),
            ("limits.memory", "10G"),
            ("count/pods", "12"),
            ("requests.nvidia.com/gpu", "2"),
            ("requests.ephemeral-storage", "3Gi"),
            ("persistentvolumeclaims", "3"),
            ("requests.storage", "12Gi"),
            ("fast.storageclass.storage.k8s.io/requests.storage", "6Gi"),
        ];
        // A scope allows only some resources.
        let choices = match scope {
            "" => entries.len(),
            "BestEffort" => 1,
            _ => 6,
        };
        let hard: Value = self.some(1..=3, |own| own.pick(&entries[..choices])).into_iter().collect();
        let operator = self.pick(&["In", "NotIn", "Exists", "DoesNotExist"]);
        let by_class =
            json!({"scopeName": scope, "operator": operator, "values": operator.ends_with("In").then_some(["high"])});
        let scopes = match scope {
            "" => json!({}),
            "PriorityClass" => json!({"scopeSelector": {"matchExpressions": [by_class]}}),
            _ => json!({"scopes": [scope]}),
        };
        merged(quota(name, hard), &json!({"spec": scopes}))
    }

    fn governed_container(&mut self, name: &str) -> Value {
        let request = self.random.usize(..5);
        let limit = self.random.usize(request..6);
        let mut side = |index: usize, percent: u8| json!({"cpu": self.or_null(percent, |_| CPUS[index].into()), "memory": self.or_null(percent, |_| MEMORY[index].into())});
        let mut resources = json!({"requests": side(request, 80), "limits": side(limit, 70)});
        resources["limits"][GPU] = self.or_null(15, |_| "1".into());
        resources["requests"]["ephemeral-storage"] = self.or_null(20, |_| "1Gi".into());
        container(json!({"name": name, "resources": self.or_null(88, |_| resources)}))
    }

    pub fn governed_pod(&mut self, namespace: &str, name: &str) -> Value {
        let containers: Vec<Value> =
            (0..self.pick(&[1, 1, 2])).map(|index| self.governed_container(&format!("c{index}"))).collect();
        let init = |own: &mut Self| {
            json!([merged(
                own.governed_container("init"),
                &json!({"restartPolicy": own.or_null(40, |_| "Always".into())})
            )])
        };
        let tolerations = [
            json!({"key": "team", "operator": "Equal", "value": "a"}),
            json!({"key": "team", "value": "a", "effect": "NoSchedule"}),
            json!({"key": "spot", "operator": "Exists"}),
            json!({"operator": "Exists"}),
        ];
        let across = json!({"podAntiAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "namespaces": ["elsewhere"], "labelSelector": {"matchLabels": {"app": "none"}}}]}});
        let spec = json!({
            "containers": containers, "initContainers": self.or_null(25, init),
            "resources": self.or_null(6, |_| json!({"requests": {"cpu": "2", "memory": "2Gi"}, "limits": {"cpu": "3", "memory": "3Gi"}})),
            "tolerations": self.or_null(30, |own| json!([own.pick(&tolerations)])),
            "nodeSelector": self.or_null(15, |own| json!({"team": own.pick(&["a", "b"])})),
            "priorityClassName": self.or_null(30, |_| "high".into()), "runtimeClassName": self.or_null(12, |_| "heavy".into()),
            "activeDeadlineSeconds": self.or_null(25, |_| 9000.into()), "affinity": self.or_null(15, |_| across),
        });
        in_namespace(namespace, pod(name, spec))
    }

    pub fn governed_claim(&mut self, namespace: &str, name: &str) -> Value {
        let (class, size) = (self.pick(&["fast", "slow"]), self.pick(&["1Gi", "3Gi", "5Gi", "8Gi"]));
        in_namespace(namespace, claim(name, Some(class), size))
    }
}
