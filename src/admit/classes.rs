//! The Priority and RuntimeClass admission plugins.

use super::{Refusal, Remarks};
use crate::index::Cluster;
use crate::model::{Gap, Kind, PodSpec, PriorityClass, Problem, Toleration};

pub(super) fn apply_priority(cluster: &Cluster, spec: &mut PodSpec, remarks: &mut Remarks) {
    let built_in = |value: i32| Some(PriorityClass { value, is_default: false, never_preempts: false });
    let class = match spec.priority_class.as_deref() {
        None => cluster.catalog().default_priority_class(),
        Some("system-cluster-critical") => built_in(2_000_000_000),
        Some("system-node-critical") => built_in(2_000_001_000),
        Some(name) => cluster.catalog().priority_class(name).or_else(|| {
            missing(cluster, Kind::PriorityClass, name, "priorityClassName", "Priority", remarks);
            None
        }),
    };
    if let Some(class) = class {
        spec.priority = Some(class.value);
        spec.never_preempts = class.never_preempts;
    }
}

pub(super) fn apply_runtime_class(cluster: &Cluster, spec: &mut PodSpec, remarks: &mut Remarks) {
    let Some(name) = spec.runtime_class.clone() else { return };
    let Some(class) = cluster.catalog().runtime_class(&name) else {
        return missing(cluster, Kind::RuntimeClass, &name, "runtimeClassName", "RuntimeClass", remarks);
    };
    if !spec.overhead.is_empty() && spec.overhead != class.overhead {
        remarks.refuse("overhead", format!("differs from the overhead of RuntimeClass {name}"));
    }
    spec.overhead.clone_from(&class.overhead);
    for (key, value) in &class.node_selector {
        match spec.steering.node_selector.iter().find(|(own, _)| own == key) {
            None => spec.steering.node_selector.push((key.clone(), value.clone())),
            Some((_, own)) if own == value => {}
            Some(_) => {
                remarks.refuse(format!("nodeSelector[{key}]"), format!("RuntimeClass {name} needs the value {value:?}"))
            }
        }
    }
    if !class.tolerations.is_empty() || !class.node_selector.is_empty() {
        spec.steering.tolerations.extend(class.tolerations.iter().cloned());
        spec.steering.tolerations = without_covered(&spec.steering.tolerations);
    }
}

/// Of exact duplicates, the first stays.
fn without_covered(tolerations: &[Toleration]) -> Vec<Toleration> {
    let mut kept: Vec<Toleration> = Vec::new();
    for (index, toleration) in tolerations.iter().enumerate() {
        let later = tolerations[index + 1..].iter().filter(|other| *other != toleration);
        if !kept.iter().chain(later).any(|other| other.covers(toleration)) {
            kept.push(toleration.clone());
        }
    }
    kept
}

fn missing(cluster: &Cluster, kind: Kind, name: &str, field: &str, rule: &'static str, remarks: &mut Remarks) {
    match cluster.lack(kind) {
        Some(lack) => remarks.gaps.push(Gap::new(rule, format!("{} {name} was not looked up: {lack}", kind.as_str()))),
        None => {
            let message =
                format!("no {} {name:?} is in the cluster or the input, so no pod would be created", kind.as_str());
            remarks.refusals.push(Refusal { problem: Problem::invalid(field, message), is_missing_reference: true });
        }
    }
}
