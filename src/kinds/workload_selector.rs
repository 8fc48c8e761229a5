//! What the API server demands of the selector by which a controller finds its pods.

use super::job;
use super::selector::label_selector;
use crate::manifest::field::Field;
use crate::model::well_known::{JOB_NAME_LABELS, JOB_UID_LABELS};
use crate::model::{LabelSelector, Labels, Workload, WorkloadKind, validate};

const MISMATCH: &str = "does not match the template's labels";

pub(super) fn check(object: Field<'_>, workload: &Workload) {
    let labels = &workload.template.labels;
    let spec = job::spec_of(object, &workload.kind).unwrap_or_else(|| object.get("spec"));
    match &workload.kind {
        kind if kind.has_fixed_selector() => match written(spec) {
            Some(selector) if !selector.is_empty() => must_match(spec, &selector, labels),
            _ => require(spec, "give matchLabels with some of the template's labels"),
        },
        WorkloadKind::ReplicationController => check_flat(spec, labels),
        WorkloadKind::Job if spec.get("manualSelector").flag() => match written(spec) {
            Some(selector) => must_match(spec, &selector, labels),
            None => require(spec, "give one, or remove manualSelector"),
        },
        WorkloadKind::Job => check_generated(object, workload),
        WorkloadKind::CronJob => {
            if spec.get("selector").is_set() {
                spec.refuse("selector", "is generated for each Job of a CronJob; remove it");
            }
            if spec.get("manualSelector").flag() {
                spec.refuse("manualSelector", "cannot be true in a CronJob");
            }
        }
        _ => {}
    }
}

fn written(spec: Field<'_>) -> Option<LabelSelector> {
    let selector = label_selector(spec.get("selector").only(&["matchLabels", "matchExpressions"]))?;
    for problem in validate::label_selector("selector", Some(&selector)) {
        spec.report(problem);
    }
    Some(selector)
}

fn require(spec: Field<'_>, advice: &str) {
    let has_stray_keys =
        spec.get("selector").entries().any(|(key, _)| key != "matchLabels" && key != "matchExpressions");
    // A missing `spec` has no path to report under, and is refused for its missing containers.
    if spec.is_set() && !has_stray_keys && !spec.has_problem_near("selector") {
        spec.refuse("selector", format!("is required and cannot be empty; {advice}"));
    }
}

fn must_match(spec: Field<'_>, selector: &LabelSelector, labels: &Labels) {
    if !selector.matches(labels) && !spec.has_problem_near("selector") && !spec.has_problem_near("template.metadata") {
        spec.refuse("selector", MISMATCH);
    }
}

/// A ReplicationController's selector is a plain map, and defaults to the template's labels.
fn check_flat(spec: Field<'_>, labels: &Labels) {
    let selector = spec.get("selector").labels();
    if spec.has_problem_near("selector") || spec.has_problem_near("template.metadata") {
        return;
    }
    if selector.is_empty() && labels.is_empty() {
        require(spec, "give the template some labels");
    } else if selector.iter().any(|(key, value)| labels.get(key) != Some(value)) {
        spec.refuse("selector", MISMATCH);
    }
}

/// Without `manualSelector`, a Job may say only what the API server would generate (`validateGeneratedSelector`).
fn check_generated(object: Field<'_>, workload: &Workload) {
    let spec = object.get("spec");
    // Only a Job that was copied from a cluster can know its uid.
    let uid = object.at(&["metadata", "uid"]).name();
    let mut generated = Labels::new();
    for (keys, value) in [(JOB_NAME_LABELS, workload.name.as_str()), (JOB_UID_LABELS, uid.as_deref().unwrap_or("?"))] {
        for key in keys {
            generated.insert(key.to_owned(), value.to_owned());
            if workload.template.labels.get(key).is_some_and(|label| label != value) {
                spec.refuse(&format!("template.metadata.labels[{key}]"), "is generated for each Job; remove it");
            }
        }
    }
    if written(spec).is_some_and(|selector| !selector.matches(&generated)) && !spec.has_problem_near("selector") {
        spec.refuse("selector", "is generated for each Job; remove it, or set manualSelector: true");
    }
}
