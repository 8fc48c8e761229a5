//! Workloads that kubectl or the API server refuses, or whose pods it does, each beside its nearest kin that it takes.
//! The offline suite holds Berth to them, and the live suite holds them to kubectl and the API server.

use serde_json::{Value, json};

use super::objects::{pod, workload};
use super::{merged, yaml};

const TAKEN: &str = "";

/// A kind, a merge patch for a plain workload of it, and the field that is refused.
const OBJECTS: &[(&str, &str, &str)] = &[
    ("Deployment", "{}", TAKEN),
    ("Deployment", "{apiVersion: extensions/v1beta1}", "apiVersion"),
    ("Deployment", "{apiVersion: apps/v1beta2}", "apiVersion"),
    ("Deployment", "{apiVersion: v1}", "apiVersion"),
    ("Deployment", "{apiVersion: app/v1}", "apiVersion"),
    ("Deployment", "{apiVersion: null}", "apiVersion"),
    ("StatefulSet", "{apiVersion: apps/v1beta1}", "apiVersion"),
    ("DaemonSet", "{apiVersion: extensions/v1beta1}", "apiVersion"),
    ("ReplicationController", "{apiVersion: apps/v1}", "apiVersion"),
    ("Job", "{apiVersion: apps/v1}", "apiVersion"),
    ("CronJob", "{}", TAKEN),
    ("CronJob", "{apiVersion: batch/v1beta1}", "apiVersion"),
    ("Pod", "{apiVersion: core/v1}", "apiVersion"),
    ("Pod", "{apiVersion: apps/v1}", "apiVersion"),
    ("Deployment", "{kind: Deploy}", "kind"),
    ("Deployment", "{kind: deployment}", "kind"),
    ("StatefulSet", "{kind: Statefulset}", "kind"),
    ("CronJob", "{kind: ScheduledJob}", "kind"),
    ("Pod", "{kind: Pods}", "kind"),
    ("Pod", "{kind: null}", "kind"),
    ("Deployment", "{spec: {selector: null}}", "selector"),
    ("Deployment", "{spec: {selector: {matchLabels: null}}}", "selector"),
    ("Deployment", "{spec: {selector: {matchLabels: {app: other}}}}", "selector"),
    ("Deployment", "{spec: {selector: {matchLabels: {tier: web}}}}", "selector"),
    ("Deployment", "{spec: {selector: {matchLabels: null, app: w}}}", "selector"),
    ("Deployment", "{spec: {selector: {matchExpressions: [{key: app, operator: Exists}]}}}", TAKEN),
    ("Deployment", "{spec: {selector: {matchExpressions: [{key: app, operator: In}]}}}", "selector"),
    ("Deployment", "{spec: {selector: {matchExpressions: [{key: app, operator: DoesNotExist}]}}}", "selector"),
    ("Deployment", "{spec: {template: {metadata: {labels: {more: x}}}}}", TAKEN),
    ("Deployment", "{spec: {template: {metadata: null}}}", "selector"),
    ("StatefulSet", "{spec: {selector: null}}", "selector"),
    ("DaemonSet", "{spec: {selector: null}}", "selector"),
    ("ReplicaSet", "{spec: {selector: {matchLabels: {app: other}}}}", "selector"),
    ("ReplicationController", "{}", TAKEN),
    ("ReplicationController", "{spec: {selector: {app: w}}}", TAKEN),
    ("ReplicationController", "{spec: {selector: {app: other}}}", "selector"),
    ("ReplicationController", "{spec: {template: {metadata: null}}}", "selector"),
    ("Job", "{}", TAKEN),
    ("Job", "{spec: {selector: {matchLabels: {app: w}}}}", "selector"),
    ("Job", "{spec: {manualSelector: true, selector: {matchLabels: {app: w}}}}", TAKEN),
    ("Job", "{spec: {manualSelector: true, selector: {matchLabels: {app: other}}}}", "selector"),
    ("Job", "{spec: {manualSelector: true}}", "selector"),
    ("Job", "{spec: {template: {metadata: {labels: {job-name: w}}}}}", TAKEN),
    ("Job", "{spec: {template: {metadata: {labels: {job-name: other}}}}}", "job-name"),
    ("CronJob", "{spec: {jobTemplate: {spec: {selector: {matchLabels: {app: w}}}}}}", "selector"),
    ("CronJob", "{spec: {jobTemplate: {spec: {manualSelector: true}}}}", "manualSelector"),
];

/// A pod spec, and the field that is refused.
const POD_SPECS: &[(&str, &str)] = &[
    ("{priority: 0}", TAKEN),
    ("{priority: 1000}", "priority"),
    ("{priorityClassName: high}", TAKEN),
    ("{priorityClassName: high, priority: 1000}", TAKEN),
    ("{priorityClassName: high, priority: 5}", "priority"),
    ("{priorityClassName: absent}", "priorityClassName"),
    ("{preemptionPolicy: PreemptLowerPriority}", TAKEN),
    ("{preemptionPolicy: Never}", "preemptionPolicy"),
    ("{priorityClassName: high, preemptionPolicy: Never}", "preemptionPolicy"),
    ("{overhead: {cpu: 100m}}", "overhead"),
    ("{runtimeClassName: sandbox, overhead: {cpu: 750m, memory: 1024Mi}}", TAKEN),
    ("{runtimeClassName: sandbox, overhead: {cpu: 100m}}", "overhead"),
    ("{runtimeClassName: bare, overhead: {cpu: 100m}}", "overhead"),
    ("{runtimeClassName: ''}", "runtimeClassName"),
    ("{runtimeClassName: absent}", "runtimeClassName"),
];

pub struct RefusalCase {
    pub name: String,
    pub object: Value,
    /// What a controller would try to create, where the workload itself is taken.
    pub pod: Option<Value>,
    pub refused_field: Option<&'static str>,
}

/// What the cases need besides `generate::fixtures`.
pub fn classes() -> Vec<Value> {
    vec![
        yaml("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}"),
        yaml("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: bare}, handler: bare}"),
    ]
}

pub fn refusal_cases() -> Vec<RefusalCase> {
    let plain = |kind: &str, spec: Value| if kind == "Pod" { pod("w", spec) } else { workload(kind, "w", 1, spec) };
    let refused = |field: &'static str| (field != TAKEN).then_some(field);
    let mut cases = Vec::new();
    for &(kind, patch, field) in OBJECTS {
        let object = merged(plain(kind, json!({})), &yaml(patch));
        cases.push(RefusalCase { name: format!("{kind} {patch}"), object, pod: None, refused_field: refused(field) });
    }
    for &(spec, field) in POD_SPECS {
        for kind in ["Pod", "Deployment", "CronJob"] {
            let (object, pod) = (plain(kind, yaml(spec)), Some(plain("Pod", yaml(spec))));
            cases.push(RefusalCase { name: format!("{kind} {spec}"), object, pod, refused_field: refused(field) });
        }
    }
    cases
}
