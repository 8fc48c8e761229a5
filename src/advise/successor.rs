//! The pod that takes the place of one that is deleted.

use std::sync::Arc;

use crate::admit::{self, Ground, Replica};
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::well_known::COMPLETION_INDEX;
use crate::model::{NotChecked, Owner, Pod, Rule, Workload, WorkloadKind};

/// The pod that a restart would bring; where it would bring none, the old one.
#[derive(Clone)]
pub(super) struct Next {
    pub pod: Arc<Pod>,
    /// Why the API server would refuse the new one.
    pub refusal: Option<String>,
}

impl Next {
    pub fn after(cluster: &Cluster, old: &Arc<Pod>) -> Self {
        match of(cluster, old) {
            Successor::Made(pod, _) | Successor::Perhaps(pod) => Self { pod, refusal: None },
            Successor::None(_) => Self { pod: Arc::clone(old), refusal: None },
            Successor::Refused(cause) => Self { pod: Arc::clone(old), refusal: Some(cause) },
        }
    }
}

/// What takes the place of a pod that is deleted.
pub(super) enum Successor {
    Made(Arc<Pod>, Vec<NotChecked>),
    /// Its controller is not one of Kubernetes' own; this is the pod itself, unbound.
    Perhaps(Arc<Pod>),
    /// The API server would refuse it, for this reason.
    Refused(String),
    /// Nothing, for this reason.
    None(&'static str),
}

pub(super) fn of(cluster: &Cluster, pod: &Pod) -> Successor {
    let Some(owner) = &pod.owner else { return Successor::None("it has no controller") };
    let copy = || Arc::new(Pod { node: None, demand: Arc::new(pod.spec.demand()), ..pod.clone() });
    let Some(kind) = Kind::named(&owner.kind).filter(|kind| WorkloadKind::built_in("", kind.as_str()).is_some()) else {
        return Successor::Perhaps(copy());
    };
    let Some(workload) = workload_of(cluster, pod) else {
        return match cluster.why_unknown(kind) {
            Some(why) => Successor::Made(
                copy(),
                vec![NotChecked::new(
                    Rule::Controller,
                    format!("replacements were taken to be like the pods they replace: {why}"),
                )],
            ),
            None => Successor::None("its controller no longer exists"),
        };
    };
    let revision = pod.revision().unwrap_or(Replica::FIRST.revision);
    let admitted = admit::admit(cluster, workload, Replica { index: ordinal_index(workload, pod), revision });
    // The pod was admitted, so the class that its template leans on does exist.
    match admitted.refusals.into_iter().find(|refusal| refusal.ground != Ground::NoClassInFiles) {
        Some(refusal) => Successor::Refused(refusal.problem.to_string()),
        None => Successor::Made(Arc::new(Pod { owner: pod.owner.clone(), ..admitted.pod }), admitted.gaps),
    }
}

/// The controller of `pod`, or where that is not known, the one above it.
fn workload_of<'a>(cluster: &'a Cluster, pod: &Pod) -> Option<&'a Workload> {
    let known = |owner: &Owner| cluster.catalog().workload(&pod.namespace, owner).map(|workload| &**workload);
    known(pod.owner.as_ref()?).or_else(|| known(&cluster.top_owner(pod)))
}

fn ordinal_index(workload: &Workload, pod: &Pod) -> u32 {
    if workload.job.is_some() {
        return pod.labels.get(COMPLETION_INDEX).and_then(|index| index.parse().ok()).unwrap_or(0);
    }
    let ordinal = pod.name.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse::<u32>().ok());
    ordinal.unwrap_or(0).saturating_sub(workload.first_ordinal)
}

/// Whether two pods of one controller share their labels and spec, so that either can stand for both.
pub(super) fn are_twins(a: &Pod, b: &Pod) -> bool {
    Arc::ptr_eq(&a.spec, &b.spec)
        && Arc::ptr_eq(&a.labels, &b.labels)
        && (&a.namespace, &a.owner) == (&b.namespace, &b.owner)
        && a.owner.is_some()
        && !a.is_owned_by(Kind::StatefulSet.as_str())
}

/// Whether two pods of one namespace have the same successor.
pub(super) fn are_alike(cluster: &Cluster, a: &Pod, b: &Pod) -> bool {
    if are_twins(a, b) {
        return true;
    }
    let Some(owner) = a.owner.as_ref().filter(|_| a.owner == b.owner && a.namespace == b.namespace) else {
        return false;
    };
    match cluster.catalog().workload(&a.namespace, owner) {
        Some(workload) => workload.claim_templates.is_empty() && !admit::has_own_placement(cluster, workload),
        None => a.spec == b.spec && a.labels == b.labels,
    }
}
