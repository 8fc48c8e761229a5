//! The tables in tests/rules: a file for each upstream plugin, and a case for each sentence of its specification.
//! The offline suite holds Berth to them, and the live suite holds them to the real scheduler.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::objects::{HOSTNAME, PREFERRED, REQUIRED, all, bound_claim, constraint, container, node, pod};
use super::storage::{DISK, claim, csi_node, storage_class, tied_to, volume};
use super::{merged, project_file};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    nodes: BTreeMap<String, NodeRow>,
    #[serde(default)]
    running: Vec<PodRow>,
    /// Each is bound to a claim of the same name.
    #[serde(default)]
    volumes: BTreeMap<String, VolumeRow>,
    /// By name: fields for a class of the driver `DISK` that waits for the first consumer.
    #[serde(default)]
    classes: BTreeMap<String, Map<String, Value>>,
    /// Volumes that no claim has, and claims that have no volume.
    #[serde(default)]
    free: BTreeMap<String, StorageRow>,
    #[serde(default)]
    unbound: BTreeMap<String, StorageRow>,
    /// Any others, in full.
    #[serde(default)]
    objects: Vec<Value>,
    #[serde(default)]
    pod: PodRow,
    fits: Vec<String>,
    /// The scheduler's reasons, where no node fits.
    message: Option<String>,
    /// By node, its weighted scores from TaintToleration and NodeAffinity.
    scores: Option<BTreeMap<String, [u32; 2]>>,
}

/// A node with 4 CPUs, 16Gi and its hostname label.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NodeRow {
    labels: Map<String, Value>,
    taints: Vec<String>,
    cordoned: bool,
    allocatable: Map<String, Value>,
    /// How many volumes of the driver `DISK` it attaches.
    attaches: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct VolumeRow {
    access_mode: Option<String>,
    labels: Map<String, Value>,
    required: Option<Value>,
    missing: bool,
    /// Of the driver `DISK`.
    disk: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StorageRow {
    class: String,
    size: String,
    /// The only node that reaches a volume.
    node: Option<String>,
    #[serde(default)]
    more: Map<String, Value>,
}

/// A pod with the label `app=web`. `spec` takes any field that has no short form here.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct PodRow {
    node_name: Option<String>,
    namespace: Option<String>,
    labels: Map<String, Value>,
    terminating: bool,
    phase: Option<String>,
    requests: Option<Value>,
    ports: Option<Value>,
    tolerations: Option<Value>,
    node_selector: Option<Value>,
    required: Option<Value>,
    preferred: Option<Value>,
    pod_affinity: Option<Value>,
    pod_anti_affinity: Option<Value>,
    /// Each is merged into a hard constraint on `app=web` over `zone`, with a maxSkew of 1.
    spread: Vec<Map<String, Value>>,
    claims: Vec<String>,
    spec: Map<String, Value>,
}

impl PodRow {
    fn object(&self, name: &str) -> Value {
        let mut affinity = json!({});
        if let Some(terms) = &self.required {
            affinity["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": terms});
        }
        if let Some(terms) = &self.preferred {
            affinity["nodeAffinity"][PREFERRED] = terms.clone();
        }
        for (side, terms) in [("podAffinity", &self.pod_affinity), ("podAntiAffinity", &self.pod_anti_affinity)] {
            if let Some(terms) = terms {
                affinity[side][REQUIRED] = terms.clone();
            }
        }
        let spread: Vec<Value> = self.spread.iter().map(|own| constraint("web", "zone", json!(own))).collect();
        let mount = |claim: &String| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
        let spec = json!({
            "nodeName": self.node_name, "tolerations": self.tolerations, "nodeSelector": self.node_selector,
            "affinity": affinity, "topologySpreadConstraints": spread,
            "volumes": self.claims.iter().map(mount).collect::<Vec<_>>(),
            "containers": [container(json!({"ports": self.ports, "resources": {"requests": self.requests}}))],
        });
        let deleted = self.terminating.then_some("2026-01-01T00:00:00Z");
        let metadata =
            json!({"namespace": self.namespace.as_deref().unwrap_or("default"), "deletionTimestamp": deleted});
        all(&[
            pod(name, merged(spec, &json!(self.spec))),
            json!({"metadata": {"labels": {"app": "web"}}}),
            json!({"metadata": {"labels": self.labels}}),
            json!({"metadata": metadata, "status": {"phase": self.phase}}),
        ])
    }
}

impl Case {
    /// Without the namespaces, which are those of `generate::fixtures`.
    pub fn cluster(&self) -> Vec<Value> {
        let mut objects = Vec::new();
        for (name, row) in &self.nodes {
            let taints: Vec<&str> = row.taints.iter().map(String::as_str).collect();
            let rest = json!({"spec": {"unschedulable": row.cordoned}, "status": {"allocatable": row.allocatable}});
            objects.push(merged(node(name, json!(row.labels), &taints), &rest));
            objects.extend(row.attaches.map(|limit| csi_node(name, &[(DISK, Some(limit))])));
        }
        for (name, row) in &self.volumes {
            let affinity = row.required.as_ref().map(|terms| json!({"required": {"nodeSelectorTerms": terms}}));
            let fields = json!({"metadata": {"labels": row.labels}, "spec": {"nodeAffinity": affinity}});
            let source = json!({"spec": {"nfs": null, "csi": {"driver": DISK, "volumeHandle": name}}});
            let [volume, claim] = bound_claim(name, fields);
            let pair = [if row.disk { merged(volume, &source) } else { volume }, claim];
            let modes = json!({"spec": {"accessModes": [row.access_mode.as_deref().unwrap_or("ReadWriteMany")]}});
            objects.extend(pair.into_iter().skip(row.missing.into()).map(|object| merged(object, &modes)));
        }
        objects.extend(self.classes.iter().map(|(name, fields)| merged(storage_class(name, DISK), &json!(fields))));
        for (name, row) in &self.free {
            let free = merged(volume(name, &row.class, &row.size), &json!(row.more));
            objects.push(match &row.node {
                Some(node) => tied_to(free, HOSTNAME, node),
                None => free,
            });
        }
        objects.extend(
            self.unbound.iter().map(|(name, row)| merged(claim(name, Some(&row.class), &row.size), &json!(row.more))),
        );
        objects.extend(self.objects.iter().cloned());
        for (index, row) in self.running.iter().enumerate() {
            objects.push(row.object(&format!("running-{index}")));
        }
        objects
    }

    pub fn pod(&self) -> Value {
        self.pod.object("asked")
    }

    /// The scheduler never sees a pod that names its node.
    pub fn is_for_the_kubelet(&self) -> bool {
        self.pod.node_name.is_some()
    }

    /// How `answer`, in the form that `Oracle::ask` gives, differs from the table.
    pub fn difference(&self, mut answer: Value) -> Option<String> {
        let mut expected = json!({"feasible": self.fits});
        let unasked = answer.as_object_mut().unwrap();
        match &self.message {
            Some(reasons) => {
                expected["message"] = format!("0/{} nodes are available: {reasons}.", self.nodes.len()).into();
            }
            None if self.is_for_the_kubelet() => drop(unasked.remove("message")),
            None => {}
        }
        match &self.scores {
            Some(scores) => {
                for (name, [taints, affinity]) in scores {
                    expected["scores"][name] = json!({"TaintToleration": taints, "NodeAffinity": affinity});
                }
            }
            None => drop(unasked.remove("scores")),
        }
        (answer != expected).then(|| format!("\n  the table has {expected}\n  the answer is {answer}"))
    }
}

/// Every case, under its file's name and its own.
pub fn cases() -> BTreeMap<String, Case> {
    let mut cases = BTreeMap::new();
    for entry in std::fs::read_dir(project_file("tests/rules")).unwrap() {
        let path = entry.unwrap().path();
        let table: BTreeMap<String, Case> = serde_saphyr::from_str(&std::fs::read_to_string(&path).unwrap())
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let plugin = path.file_stem().unwrap().to_str().unwrap();
        cases.extend(table.into_iter().map(|(name, case)| (format!("{plugin}: {name}"), case)));
    }
    assert!(!cases.is_empty());
    cases
}
