//! The pod that takes the place of one that is deleted.

use std::sync::Arc;

use super::branch::{Branch, Origin};
use super::controllers::stateful_set::{self, Revision};
use super::outcome::{Doubt, Loss};
use crate::admit::{self, Replica};
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::well_known::COMPLETION_INDEX;
use crate::model::{Owner, Pod, Problem, Workload, WorkloadKind};

pub enum Successor {
    Made(Arc<Pod>, Vec<Doubt>),
    /// The API server would refuse it.
    Refused(Problem),
    None(Loss),
}

/// The pod that a restart would bring; where it would bring none, the old one.
#[derive(Clone)]
pub struct Next {
    pub pod: Arc<Pod>,
    /// Why the API server would refuse the new one.
    pub refusal: Option<Problem>,
}

impl Next {
    pub fn after(branch: &Branch<'_>, old: &Arc<Pod>) -> Self {
        match of(branch, old) {
            Successor::Made(pod, _) => Self { pod, refusal: None },
            Successor::None(_) => Self { pod: Arc::clone(old), refusal: None },
            Successor::Refused(problem) => Self { pod: Arc::clone(old), refusal: Some(problem) },
        }
    }
}

pub fn of(branch: &Branch<'_>, pod: &Pod) -> Successor {
    let cluster = branch.cluster();
    let Some(owner) = &pod.owner else { return Successor::None(Loss::NoController) };
    let copy = || Arc::new(Pod { node: None, demand: Arc::new(pod.spec.demand()), ..pod.clone() });
    let Some(kind) = Kind::named(&owner.kind).filter(|kind| WorkloadKind::built_in("", kind.as_str()).is_some()) else {
        return Successor::Made(copy(), vec![Doubt::ForeignController(owner.clone())]);
    };
    let Some(workload) = workload_of(cluster, pod) else {
        return match cluster.why_unknown(kind) {
            Some(_) => Successor::Made(copy(), vec![Doubt::ControllersUnknown(kind)]),
            None => Successor::None(Loss::ControllerIsGone),
        };
    };
    let replica =
        Replica { index: index_of(workload, pod), revision: pod.revision().unwrap_or(Replica::FIRST.revision) };
    match (stateful_set::revision_for(workload, pod), branch.create_pod(workload, replica, Origin::Cluster)) {
        (Revision::Latest, Err(mut refused)) => Successor::Refused(refused.refusals.remove(0).problem),
        (Revision::Latest, Ok(mut new)) => {
            Arc::make_mut(&mut new.pod).owner.clone_from(&pod.owner);
            Successor::Made(new.pod, new.not_checked.into_iter().map(Doubt::NotChecked).collect())
        }
        // The old revision's template is not known, but the pod was made from it. The namespace is the same.
        (Revision::SameAsPod, new) => {
            let not_checked = new.map(|new| new.not_checked).unwrap_or_default();
            Successor::Made(copy(), not_checked.into_iter().map(Doubt::NotChecked).collect())
        }
        (Revision::Unknown, _) => Successor::Made(copy(), vec![Doubt::StatefulSetRevision(workload.name.clone())]),
    }
}

/// The controller of `pod`, or where that is not known, the one above it.
fn workload_of<'a>(cluster: &'a Cluster, pod: &Pod) -> Option<&'a Workload> {
    let known = |owner: &Owner| cluster.catalog().workload(&pod.namespace, owner).map(|workload| &**workload);
    known(pod.owner.as_ref()?).or_else(|| known(&cluster.top_owner(pod)))
}

fn index_of(workload: &Workload, pod: &Pod) -> u32 {
    if workload.job.is_some() {
        return pod.labels.get(COMPLETION_INDEX).and_then(|index| index.parse().ok()).unwrap_or(0);
    }
    stateful_set::ordinal(pod).saturating_sub(workload.first_ordinal)
}

/// Whether two pods of one controller share their labels and spec, so that either can stand for both.
pub fn are_twins(a: &Pod, b: &Pod) -> bool {
    Arc::ptr_eq(&a.spec, &b.spec)
        && Arc::ptr_eq(&a.labels, &b.labels)
        && (&a.namespace, &a.owner) == (&b.namespace, &b.owner)
        && a.owner.is_some()
        && !a.is_owned_by(Kind::StatefulSet.as_str())
}

/// Whether two pods of one namespace have the same successor.
pub fn are_alike(cluster: &Cluster, a: &Pod, b: &Pod) -> bool {
    if are_twins(a, b) {
        return true;
    }
    let Some(owner) = a.owner.as_ref().filter(|_| a.owner == b.owner && a.namespace == b.namespace) else {
        return false;
    };
    match cluster.catalog().workload(&a.namespace, owner) {
        Some(workload) => {
            workload.claim_templates.is_empty()
                && !admit::has_own_placement(cluster, workload)
                && [a, b].into_iter().all(|pod| stateful_set::revision_for(workload, pod) == Revision::Latest)
        }
        None => a.spec == b.spec && a.labels == b.labels,
    }
}
