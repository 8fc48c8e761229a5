//! Seeded clusters and pods on which every score plugin has something to say, and profiles to score them under.

use serde_json::{Value, json};

use super::generate::{APPS, Generator};
use super::items_if_any;
use super::merged;
use super::objects::{HOSTNAME, PREFERRED, REQUIRED, ZONE, all, expression, workload};

/// With their sizes in MiB. The last is in no node's list as written.
const IMAGES: [(&str, u64); 5] = [
    ("example.invalid/app:1", 900),
    ("example.invalid/small:2", 40),
    ("example.invalid:5000/huge:latest", 5000),
    ("example.invalid/pinned@sha256:0123456789abcdef", 300),
    ("example.invalid:5000/huge", 0),
];

pub fn configuration(profiles: &[Value]) -> Value {
    json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": profiles})
}

pub fn profiles() -> Vec<Value> {
    let args = |plugin: &str, args: Value| json!({"name": plugin, "args": args});
    let weights = |pairs: &[(&str, u32)]| {
        Value::from_iter(pairs.iter().map(|(name, weight)| json!({"name": name, "weight": weight})))
    };
    let shape =
        json!([{"utilization": 10, "score": 0}, {"utilization": 70, "score": 10}, {"utilization": 100, "score": 3}]);
    let added = json!({
        REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [expression("pool", "NotIn", &["gpu"])]}]},
        PREFERRED: [{"weight": 30, "preference": {"matchExpressions": [expression("disk", "In", &["ssd"])]}}],
    });
    let defaults = json!([
        {"maxSkew": 2, "topologyKey": "pool", "whenUnsatisfiable": "ScheduleAnyway"},
        {"maxSkew": 3, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"},
    ]);
    vec![
        json!({"schedulerName": "default-scheduler"}),
        json!({"schedulerName": "packing", "pluginConfig": [
            args("NodeResourcesFit", json!({"ignoredResourceGroups": ["nvidia.com"], "scoringStrategy": {"type": "MostAllocated", "resources": weights(&[("cpu", 3), ("memory", 1), ("nvidia.com/gpu", 5)])}})),
            args("NodeResourcesBalancedAllocation", json!({"resources": weights(&[("cpu", 1), ("memory", 1), ("ephemeral-storage", 1)])})),
            args("InterPodAffinity", json!({"hardPodAffinityWeight": 40})),
        ]}),
        json!({"schedulerName": "shaped", "plugins": {"score": {"enabled": weights(&[("NodeResourcesFit", 7)])}}, "pluginConfig": [
            args("NodeResourcesFit", json!({"scoringStrategy": {"type": "RequestedToCapacityRatio", "resources": weights(&[("cpu", 1), ("memory", 2), ("ephemeral-storage", 1)]), "requestedToCapacityRatio": {"shape": shape}}})),
            args("PodTopologySpread", json!({"defaultingType": "List", "defaultConstraints": defaults})),
            args("InterPodAffinity", json!({"ignorePreferredTermsOfExistingPods": true})),
        ]}),
        json!({"schedulerName": "reordered", "pluginConfig": [args("NodeAffinity", json!({"addedAffinity": added}))], "plugins": {
            "multiPoint": {"enabled": [{"name": "TaintToleration"}, {"name": "ImageLocality", "weight": 4}], "disabled": [{"name": "NodePorts"}]},
            "filter": {"enabled": [{"name": "NodeResourcesFit"}]},
            "score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]},
        }}),
    ]
}

/// The Services and controllers that the default spread takes its selectors from.
pub fn owners() -> Vec<Value> {
    let service = |name: &str, selector: Value| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": "default"}, "spec": {"selector": selector, "ports": [{"port": 80}]}});
    vec![
        service("cache", json!({"app": "cache"})),
        service("second", json!({"version": "2"})),
        service("manual", json!({})),
        workload("ReplicaSet", "web", 0, json!({})),
        workload("StatefulSet", "db", 0, json!({})),
    ]
}

impl Generator {
    pub fn give_images(&mut self, node: &mut Value) {
        let held = IMAGES.iter().filter(|(_, size)| *size > 0 && self.chance(40));
        node["status"]["images"] = held.map(|(name, size)| json!({"names": [name], "sizeBytes": size << 20})).collect();
    }

    /// Gives a running or new pod images, an owner and terms that only scores read.
    pub fn give_leanings(&mut self, pod: &mut Value) {
        for list in ["containers", "initContainers"] {
            for container in pod["spec"].get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                container["image"] = self.pick(&IMAGES).0.into();
            }
        }
        if pod["metadata"]["labels"]["app"] == pod["metadata"]["name"] {
            pod["metadata"]["labels"]["app"] = self.pick(&APPS).into();
        }
        let app = pod["metadata"]["labels"]["app"].clone();
        if (app == "web" || app == "db") && pod["metadata"]["namespace"] == "default" && self.chance(70) {
            let kind = if app == "web" { "ReplicaSet" } else { "StatefulSet" };
            pod["metadata"]["ownerReferences"] =
                json!([{"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": "any", "controller": true}]);
        }
        let keys = [HOSTNAME, ZONE, "rack", "disk"];
        let weighted =
            |this: &mut Self| json!({"weight": this.random.u32(1..=100), "podAffinityTerm": this.pod_term(&keys)});
        let is_bound = pod["spec"].get("nodeName").is_some();
        pod["spec"] = all(&[
            pod["spec"].take(),
            self.maybe(25, |this| json!({"affinity": {"podAffinity": {PREFERRED: this.some(1..=2, weighted)}}})),
            self.maybe(25, |this| json!({"affinity": {"podAntiAffinity": {PREFERRED: this.some(1..=2, weighted)}}})),
            self.maybe(
                if is_bound { 10 } else { 0 },
                |this| json!({"affinity": {"podAffinity": {REQUIRED: [this.pod_term(&keys)]}}}),
            ),
        ]);
    }

    /// A pod that several of `nodes` are likely to take.
    pub fn scored_pod(&mut self, name: &str, nodes: &[Value], profiles: &[Value]) -> Value {
        let mut pod = self.pod_for(name, nodes);
        self.give_leanings(&mut pod);
        let soft = json!({"whenUnsatisfiable": "ScheduleAnyway", "minDomains": null});
        let lenient = json!({
            "nodeSelector": null, "volumes": null,
            "affinity": {"nodeAffinity": {REQUIRED: null}, "podAffinity": {REQUIRED: null}},
        });
        if self.chance(75) {
            pod["spec"] = merged(pod["spec"].take(), &lenient);
            let constraints = self.maybe(35, Self::spread);
            let constraints = items_if_any(&constraints["topologySpreadConstraints"]).iter();
            pod["spec"]["topologySpreadConstraints"] = constraints.map(|own| merged(own.clone(), &soft)).collect();
        }
        if self.chance(50) {
            pod["spec"]["tolerations"] =
                ["NoSchedule", "NoExecute"].map(|effect| json!({"operator": "Exists", "effect": effect})).into();
        }
        pod["spec"]["schedulerName"] = self.pick(profiles)["schedulerName"].clone();
        pod
    }
}
