//! Clusters whose nodes are alike, or nearly so. A varied cluster fills every set of the index, and so hides what goes
//! wrong when one is empty, full or narrow.

use serde_json::{Value, json};

use super::generate::{EFFECTS, Generator, TAINTS};
use super::objects::{HOSTNAME, all, pod};
use super::{items_if_any, merged};

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// Every node has labels and taints of its own.
    Varied,
    /// Every node is the same.
    Uniform,
    /// Two or three runs of like nodes, of which at least the first has no taint.
    Pools,
    /// Like nodes with no taint, and one at an end with several.
    Lopsided,
}

impl Shape {
    pub const ALL: [Self; 4] = [Self::Varied, Self::Uniform, Self::Pools, Self::Lopsided];
}

impl Generator {
    pub fn shaped_nodes(&mut self, shape: Shape) -> Vec<Value> {
        let size = self.size;
        // Each with the number of the node before which it ends.
        let runs = match shape {
            Shape::Varied => return self.nodes(),
            Shape::Uniform => vec![(self.template(0..=4), size)],
            Shape::Pools => {
                let first_end = self.random.usize(..size);
                let second_end = self.random.usize(first_end..=size);
                vec![
                    (self.template(0..=0), first_end),
                    (self.template(1..=4), second_end),
                    (self.template(0..=2), size),
                ]
            }
            Shape::Lopsided if self.chance(30) => vec![(self.template(2..=5), 1), (self.template(0..=0), size)],
            Shape::Lopsided => vec![(self.template(0..=0), size - 1), (self.template(2..=5), size)],
        };
        let mut nodes = Vec::new();
        for (template, end) in runs {
            for index in nodes.len()..end {
                let mut node = template.clone();
                node["metadata"]["name"] = format!("n{index}").into();
                node["metadata"]["labels"][HOSTNAME] = format!("n{index}").into();
                nodes.push(node);
            }
        }
        nodes
    }

    /// A node whose taints mostly share an effect.
    fn template(&mut self, taint_counts: std::ops::RangeInclusive<usize>) -> Value {
        let (mut choices, usual_effect) = (TAINTS, self.pick(&EFFECTS));
        self.random.shuffle(&mut choices);
        let mut taints = Vec::new();
        for (key, values) in &choices[..self.random.usize(taint_counts)] {
            let effect = if self.chance(85) { usual_effect } else { self.pick(&EFFECTS) };
            taints.push(json!({"key": key, "value": self.pick(values), "effect": effect}));
        }
        merged(self.node("template"), &json!({"spec": {"taints": taints}}))
    }

    /// Running pods, some of which hold volumes that others may not share.
    pub fn tenants(&mut self, count: usize) -> Vec<Value> {
        let mut pods = self.some_running_pods(count);
        for pod in &mut pods {
            self.maybe_hold_a_volume(pod);
        }
        pods
    }

    fn maybe_hold_a_volume(&mut self, pod: &mut Value) {
        if !self.chance(20) || pod["spec"].get("volumes").is_some() {
            return;
        }
        let read_only = self.chance(50);
        let source = match self.random.u8(..4) {
            0 | 1 => json!({"persistentVolumeClaim": {"claimName": "once"}}),
            2 => json!({"gcePersistentDisk": {"pdName": "disk", "readOnly": read_only}}),
            _ => json!({"rbd": {"image": "disk", "monitors": [self.pick(&["m1", "m1", "m2"])], "readOnly": read_only}}),
        };
        pod["spec"]["volumes"] = json!([merged(source, &json!({"name": "held"}))]);
    }

    /// A pod that tolerates all or some of the taints of one of `nodes`. By chance alone, few would fit a small cluster.
    pub fn pod_for(&mut self, name: &str, nodes: &[Value]) -> Value {
        let mut pod = if self.chance(60) { self.demanding_pod(name) } else { pod(name, self.steering(20)) };
        self.maybe_hold_a_volume(&mut pod);
        let Some(last) = nodes.last() else { return pod };
        let aim = if self.chance(50) { last } else { &nodes[self.random.usize(..nodes.len())] };
        let share = self.pick(&[100, 100, 60]);
        let mut tolerations =
            if self.chance(30) { items_if_any(&pod["spec"]["tolerations"]).to_vec() } else { Vec::new() };
        for taint in items_if_any(&aim["spec"]["taints"]) {
            if self.chance(share) {
                let any_value = self.maybe(40, |_| json!({"operator": "Exists", "value": null}));
                let any_effect = self.maybe(30, |_| json!({"effect": null}));
                tolerations.push(merged(merged(taint.clone(), &any_value), &any_effect));
            }
        }
        pod["spec"] = all(&[pod["spec"].take(), json!({"tolerations": tolerations})]);
        pod
    }
}
