//! Seeded clusters that are full of pods of several priorities, and pods that need their room.

use serde_json::{Value, json};

use super::generate::{APPS, Generator};
use super::merged;
use super::objects::{HOSTNAME, REQUIRED, ZONE, all, apart, budget, container, cpu, pod};

const PRIORITIES: [i32; 5] = [-5, 0, 10, 100, 1000];

pub fn priority_classes() -> Vec<Value> {
    let class = |name: &str, value: i32, policy: &str| json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value, "preemptionPolicy": policy});
    let ordinary = PRIORITIES.map(|value| class(&format!("p{value}"), value, "PreemptLowerPriority"));
    [&ordinary[..], &[class("polite", 1000, "Never")]].concat()
}

impl Generator {
    /// Running pods, each with a start time of its own, since upstream leaves ties in no order.
    pub fn residents(&mut self) -> Vec<Value> {
        let count = self.random.usize(3 * self.size..=5 * self.size);
        let (mut pods, mut seconds) = (self.tenants(count), Vec::from_iter(0..count));
        self.random.shuffle(&mut seconds);
        for (pod, second) in pods.iter_mut().zip(seconds) {
            let mut spec = json!({
                "nodeName": format!("n{}", self.random.usize(..self.size)),
                "priorityClassName": format!("p{}", self.pick(&[-5, -5, 0, 0, 0, 10, 10, 100, 1000])),
            });
            if self.chance(70) {
                spec = all(&[spec, cpu(self.pick(&["500m", "1", "1500m"]))]);
            }
            let started = format!("2026-01-01T00:{:02}:{:02}Z", second / 60, second % 60);
            *pod = merged(pod.take(), &json!({"spec": spec, "status": {"phase": "Running", "startTime": started}}));
            if self.chance(5) {
                pod["metadata"]["labels"] = json!({});
            }
        }
        pods
    }

    /// Pods that wait for a node that they were nominated to. Their gate keeps the scheduler from trying them.
    /// A preemption takes the nomination from lower ones, so those are lower than every preemptor, and never count.
    pub fn nominees(&mut self) -> Vec<Value> {
        let nominee = |index: usize| {
            let spec = all(&[
                cpu(self.pick(&["100m", "1"])),
                self.maybe(25, |this| apart(this.pick(&APPS), HOSTNAME)),
                json!({"priorityClassName": format!("p{}", self.pick(&[-5, 1000, 1000])), "schedulingGates": [{"name": "wait"}]}),
            ]);
            let status = json!({"nominatedNodeName": format!("n{}", self.random.usize(..self.size))});
            merged(
                pod(&format!("nominee-{index}"), spec),
                &json!({"metadata": {"labels": {"app": self.pick(&APPS)}}, "status": status}),
            )
        };
        (0..2).map(nominee).collect()
    }

    pub fn budgets(&mut self) -> Vec<Value> {
        let mut budgets = Vec::new();
        for app in APPS {
            let selector = match self.random.u8(..10) {
                0..=2 => continue,
                3 => json!({"matchLabels": null}),
                4 => json!({"matchLabels": {"app": null, "version": "1"}}),
                _ => json!({}),
            };
            let disrupted = self.maybe(
                30,
                |this| json!({format!("running-{}", this.random.usize(..3 * this.size)): "2026-01-01T00:00:00Z"}),
            );
            let status = json!({"disruptionsAllowed": self.pick(&[0, 0, 1, 2]), "disruptedPods": disrupted});
            budgets.push(merged(
                budget(app, json!({"minAvailable": 1, "selector": selector})),
                &json!({"status": status}),
            ));
        }
        budgets
    }

    pub fn preemptor(&mut self, name: &str, nodes: &[Value]) -> Value {
        let mut pod = self.pod_for(name, nodes);
        let class = self.pick(&["p0", "p10", "p100", "p100", "p1000", "p1000", "p1000", "p1000", "polite"]);
        let large = |this: &mut Self| {
            let requests = json!({"cpu": this.pick(&["1500m", "2", "3"]), "memory": this.pick(&["0", "1Gi", "3Gi"])});
            json!({"resources": null, "containers": [container(json!({"resources": {"requests": requests}}))]})
        };
        let lenient =
            json!({"nodeSelector": null, "tolerations": [{"operator": "Exists"}], "affinity": {"nodeAffinity": null}});
        for change in [
            json!({"priorityClassName": class}),
            self.maybe(80, large),
            self.maybe(85, |_| lenient),
            self.maybe(20, |this| json!({"affinity": {"podAntiAffinity": {REQUIRED: [this.pod_term(&[HOSTNAME, HOSTNAME, ZONE])]}}})),
        ] {
            pod["spec"] = merged(pod["spec"].take(), &change);
        }
        pod
    }
}
