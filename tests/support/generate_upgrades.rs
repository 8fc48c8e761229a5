//! Seeded upgrades of one workload, from a start that has gone wrong in some way.

use serde_json::{Value, json};

use super::generate::Generator;
use super::kubelet::NEVER_READY;
use super::objects::*;
use super::{merged, text};

/// The annotation that tells the pods of one template from those of another.
pub const VERSION: &str = "version";
pub const APP: &str = "app";

/// It has a namespace and some nodes to itself, which are both named `group`.
pub struct Upgrade {
    pub group: String,
    pub nodes: Vec<Value>,
    /// What is applied, in order, before anything goes wrong with pods or nodes.
    pub history: Vec<Value>,
    /// It is made once the first version has settled, so it may be overdrawn.
    pub quota: Option<Value>,
    /// The position, by name, of a running pod that stops being Ready.
    pub unready: Option<usize>,
    /// The first node becomes unreachable, and with `Some(true)` its pods are then evicted.
    pub dead_node: Option<bool>,
    generator: Generator,
}

impl Upgrade {
    pub fn new(seed: usize) -> Self {
        let (group, mut generator) = (format!("u{seed}"), Generator::new(seed as u64));
        let kind = ["Deployment", "StatefulSet", "DaemonSet", "Deployment", "StatefulSet"][seed % 5];
        let size = generator.pick(&[1, 2, 2, 3, 3, 4]);
        let nodes = (0..size).map(|member| node(&format!("{group}-{member}"), json!({"group": group}), &[])).collect();
        let replicas = generator.pick(&[1, 2, 3, 4]);
        let rules = match generator.pick(&[0, 1, 2, 2, 2, 2]) {
            0 if kind != "DaemonSet" => apart(APP, HOSTNAME),
            1 if kind != "DaemonSet" => spread(APP, HOSTNAME, json!({})),
            _ => json!({}),
        };
        let spec = all(&[rules, json!({"nodeSelector": {"group": group}, "terminationGracePeriodSeconds": 1})]);
        let first = in_namespace(&group, workload(kind, APP, replicas, spec));
        let first = merged(first, &json!({"spec": strategy(kind, &mut generator)}));
        let mut history = vec![version(&first, "first", generator.pick(&["500m", "1", "1", "2", "2500m"]))];
        let (mut unready, mut dead_node) = (None, None);
        match seed / 5 % 8 {
            0 => unready = Some(generator.pick(&[0, 1, 2])),
            1 => history[0] = version(&first, "first", "100"),
            2 => history[0] = never_ready(history[0].clone()),
            3 => history.push(version(&first, "second", "100")),
            4 => history.push(never_ready(version(&history[0], "second", requested_cpu(&history[0])))),
            5 | 6 if size > 1 => dead_node = Some(generator.chance(60)),
            _ => {}
        }
        let most = if kind == "DaemonSet" { size } else { replicas };
        let hard = generator.pick(&[
            json!({"pods": most.to_string()}),
            json!({"pods": (most + 1).to_string()}),
            json!({"requests.cpu": "4"}),
        ]);
        let quota = generator.chance(30).then(|| in_namespace(&group, quota("team", hard)));
        Self { group, nodes, history, quota, unready, dead_node, generator }
    }

    /// What is applied next: another each time that it is asked. Its pods become Ready if they get a node.
    pub fn next_input(&mut self) -> Value {
        let (generator, latest) = (&mut self.generator, &self.history[self.history.len() - 1]);
        let is_sound = |workload: &Value| annotations(workload)[NEVER_READY].is_null();
        let mut input = match generator.pick(&[0, 1, 2, 2, 3, 3, 3, 3]) {
            0 if is_sound(latest) => latest.clone(),
            1 if is_sound(&self.history[0]) => self.history[0].clone(),
            2 if requested_cpu(latest) != "100" => version(latest, "next", requested_cpu(latest)),
            _ => version(latest, "next", generator.pick(&["250m", "500m", "1", "1", "2", "3"])),
        };
        if input["kind"] != "DaemonSet" && generator.chance(35) {
            input["spec"]["replicas"] = generator.pick(&[1, 2, 3, 4, 6]).into();
        }
        input
    }
}

fn strategy(kind: &str, generator: &mut Generator) -> Value {
    let rolling = |surge: u32, unavailable: u32| json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
    match kind {
        "Deployment" => {
            let choices =
                [json!({}), json!({}), rolling(1, 0), rolling(0, 1), rolling(1, 1), json!({"type": "Recreate"})];
            json!({"strategy": generator.pick(&choices)})
        }
        "DaemonSet" => {
            let choices =
                [json!({}), json!({}), rolling(0, 2), rolling(1, 0), rolling(2, 0), json!({"type": "OnDelete"})];
            json!({"updateStrategy": generator.pick(&choices)})
        }
        _ => {
            let choices = [
                json!({}),
                json!({}),
                json!({}),
                json!({"type": "RollingUpdate"}),
                json!({"rollingUpdate": {"partition": 1}}),
                json!({"type": "OnDelete"}),
            ];
            let policy = generator.pick(&["OrderedReady", "Parallel"]);
            json!({"updateStrategy": generator.pick(&choices), "podManagementPolicy": policy})
        }
    }
}

fn annotations(workload: &Value) -> &Value {
    &workload["spec"]["template"]["metadata"]["annotations"]
}

pub fn version_of(workload: &Value) -> &Value {
    &annotations(workload)[VERSION]
}

fn requested_cpu(workload: &Value) -> &str {
    text(&workload["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"])
}

fn version(workload: &Value, name: &str, cpu: &str) -> Value {
    let fields = json!({"image": format!("example.invalid/app:{name}"), "resources": {"requests": {"cpu": cpu}}});
    let metadata = json!({"annotations": {VERSION: name, NEVER_READY: null}});
    let template = json!({"metadata": metadata, "spec": {"containers": [container(fields)]}});
    merged(workload.clone(), &json!({"spec": {"template": template}}))
}

fn never_ready(workload: Value) -> Value {
    merged(workload, &json!({"spec": {"template": {"metadata": {"annotations": {NEVER_READY: "true"}}}}}))
}
