//! The Priority and RuntimeClass admission plugins.

use super::review::{Ground, Refusal, Review};
use super::{node_selectors, tolerations};
use crate::index::{Cluster, Coverage};
use crate::kinds::{Kind, PriorityClass, RuntimeClass};
use crate::model::{Name, NotChecked, PodSpec, Problem, Rule, validate};

pub(super) fn apply_priority(cluster: &Cluster, spec: &mut PodSpec, review: &mut Review) {
    if spec.priority_class.is_none() {
        spec.priority_class = default_priority_class(cluster);
    }
    if let Some(class) = spec.priority_class.as_deref().and_then(|name| cluster.priority_class(name)) {
        for problem in conflicts(spec, class) {
            review.refuse(problem.field, problem.message);
        }
        spec.priority = Some(class.value);
        spec.never_preempts = Some(class.never_preempts);
    } else if let Some(name) = &spec.priority_class {
        missing(cluster, Kind::PriorityClass, name, "priorityClassName", Rule::Priority, review);
    } else {
        check_without_class(cluster, spec, review);
    }
}

/// Of several defaults, admission takes the lowest.
fn default_priority_class(cluster: &Cluster) -> Option<Name> {
    let defaults = cluster.catalog().list::<PriorityClass>("").into_iter().filter(|(_, class)| class.is_default);
    defaults.min_by_key(|(_, class)| class.value).map(|(name, _)| name.clone())
}

/// With no class and no default one, a pod has priority 0 and may preempt.
fn check_without_class(cluster: &Cluster, spec: &PodSpec, review: &mut Review) {
    for problem in conflicts(spec, PriorityClass { value: 0, is_default: true, never_preempts: false }) {
        match (cluster.coverage(Kind::PriorityClass), cluster.why_unknown(Kind::PriorityClass)) {
            (Coverage::Absent, _) => review.refusals.push(Refusal { problem, ground: Ground::NoClassInFiles }),
            (_, None) => review.refuse(problem.field, problem.message),
            (_, Some(why)) => {
                let message =
                    format!("its {} is refused unless the default PriorityClass has the same: {why}", problem.field);
                review.not_checked.push(NotChecked::new(Rule::Priority, message));
            }
        }
    }
}

/// A pod may only repeat what admission would fill in (`admitPod`).
fn conflicts(spec: &PodSpec, class: PriorityClass) -> Vec<Problem> {
    let advice = "remove it, and choose a class with priorityClassName";
    let mut problems = Vec::new();
    if spec.priority.is_some_and(|given| given != class.value) {
        problems.push(Problem::invalid(
            "priority",
            format!("must be {}, which admission gives this pod; {advice}", class.value),
        ));
    }
    if spec.never_preempts.is_some_and(|given| given != class.never_preempts) {
        let policy = if class.never_preempts { "Never" } else { "PreemptLowerPriority" };
        problems.push(Problem::invalid(
            "preemptionPolicy",
            format!("must be {policy}, which admission gives this pod; {advice}"),
        ));
    }
    problems
}

pub(super) fn apply_runtime_class(cluster: &Cluster, spec: &mut PodSpec, review: &mut Review) {
    let Some(name) = spec.runtime_class.clone() else {
        if !spec.overhead.is_empty() {
            review.refuse("overhead", validate::OVERHEAD_WITHOUT_CLASS.to_owned());
        }
        return;
    };
    let Some(class) = cluster.catalog().get::<RuntimeClass>("", &name) else {
        return missing(cluster, Kind::RuntimeClass, &name, "runtimeClassName", Rule::RuntimeClass, review);
    };
    if !spec.overhead.is_empty() && spec.overhead != class.overhead {
        review.refuse("overhead", format!("differs from the overhead of RuntimeClass {name}"));
    }
    spec.overhead.clone_from(&class.overhead);
    node_selectors::merge(&mut spec.steering, &class.node_selector, || format!("RuntimeClass {name}"), review);
    if !class.tolerations.is_empty() || !class.node_selector.is_empty() {
        tolerations::merge(&mut spec.steering, &class.tolerations);
    }
}

fn missing(cluster: &Cluster, kind: Kind, name: &str, field: &str, rule: Rule, review: &mut Review) {
    match cluster.why_unknown(kind) {
        Some(why) => {
            let message = format!("{} {name} was not looked up: {why}", kind.as_str());
            review.not_checked.push(NotChecked::new(rule, message));
        }
        None => {
            let message = format!("{} {name:?} does not exist, so no pod would be created", kind.as_str());
            review.refusals.push(Refusal { problem: Problem::invalid(field, message), ground: Ground::MissingClass });
        }
    }
}
