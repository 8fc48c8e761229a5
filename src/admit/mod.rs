//! From a template to a pod: what the controllers, the API server's defaults and its admission plugins add.

mod classes;
mod controllers;
mod resources;
mod review;

pub use controllers::{Replica, daemon_steering, has_own_placement, pin_to_node, stateful_claims, stateful_name};
pub use review::{Ground, Refusal};

use self::review::Review;
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::well_known::{NOT_READY, UNREACHABLE};
use crate::model::{
    Effect, Labels, NotChecked, Operator, Pod, PodSpec, Steering, Toleration, Workload, WorkloadKind, validate,
};

const DEFAULT_TOLERATION_SECONDS: i64 = 300;

/// A pod as the scheduler would receive it.
#[derive(Clone, Debug)]
pub struct Admitted {
    pub pod: Pod,
    /// Why the API server would refuse to create it, with paths from the pod spec.
    pub refusals: Vec<Refusal>,
    pub not_checked: Vec<NotChecked>,
}

pub fn admit(cluster: &Cluster, workload: &Workload, replica: Replica<'_>) -> Admitted {
    let (name, labels, mut spec) = controllers::instantiate(workload, replica);
    let mut review = Review::default();
    spec.apply_defaults();
    resources::apply_limit_ranges(cluster, &workload.namespace, &mut spec, &mut review);
    // A pod that is there already keeps what admission gave it, though its classes may have changed since.
    let stored = cluster.pods().get(&workload.key()).filter(|_| workload.kind == WorkloadKind::Pod);
    if !stored.is_some_and(|pod| spec.priority.is_some() && spec.priority == pod.spec.priority) {
        classes::apply_priority(cluster, &mut spec, &mut review);
    }
    add_default_tolerations(&mut spec.steering);
    if !stored.is_some_and(|pod| !spec.overhead.is_empty() && spec.overhead == pod.spec.overhead) {
        classes::apply_runtime_class(cluster, &mut spec, &mut review);
    }
    resources::note_quotas(cluster, &workload.namespace, &mut review);
    // The API server takes a template with these faults, and refuses each pod made from it.
    let repeats =
        if workload.kind == WorkloadKind::Pod { Vec::new() } else { validate::merged_label_keys(&spec, &labels) };
    repeats
        .into_iter()
        .chain(validate::pod_level(&spec))
        .for_each(|problem| review.refuse(problem.field, problem.message));
    merge_label_keys(&mut spec, &labels);
    let pod = Pod::new(workload.namespace.clone(), name, labels, spec);
    Admitted { pod, refusals: review.refusals, not_checked: review.not_checked }
}

/// What admission would say today of another pod like `pod`, whose template is not known.
pub fn admit_again(cluster: &Cluster, pod: &Pod) -> (Vec<Refusal>, Vec<NotChecked>) {
    let (mut spec, mut review) = (PodSpec::clone(&pod.spec), Review::default());
    resources::apply_limit_ranges(cluster, &pod.namespace, &mut spec, &mut review);
    // Where the classes are not known, the pod shows what they gave it.
    if cluster.why_unknown(Kind::PriorityClass).is_none() {
        (spec.priority, spec.never_preempts) = (None, None);
        classes::apply_priority(cluster, &mut spec, &mut review);
    }
    if cluster.why_unknown(Kind::RuntimeClass).is_none() {
        spec.overhead.clear();
        classes::apply_runtime_class(cluster, &mut spec, &mut review);
    }
    resources::note_quotas(cluster, &pod.namespace, &mut review);
    (review.refusals, review.not_checked)
}

/// The admission plugin looks at key and effect alone, so a toleration that does not really match still
/// suppresses the default.
pub fn add_default_tolerations(steering: &mut Steering) {
    for key in [NOT_READY, UNREACHABLE] {
        let stands_in =
            |own: &Toleration| (own.key == key || own.key.is_empty()) && own.effect.covers(Effect::NoExecute);
        if !steering.tolerations.iter().any(stands_in) {
            let seconds = Some(DEFAULT_TOLERATION_SECONDS);
            steering.tolerations.push(Toleration { seconds, ..Toleration::exists(key, Effect::NoExecute) });
        }
    }
}

fn merge_label_keys(spec: &mut PodSpec, labels: &Labels) {
    for term in spec.affinity.iter_mut().chain(&mut spec.anti_affinity) {
        if let Some(selector) = &mut term.selector {
            selector.require_own(&term.match_label_keys, &Operator::In, labels);
            selector.require_own(&term.mismatch_label_keys, &Operator::NotIn, labels);
        }
    }
}
