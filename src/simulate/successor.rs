//! The pod that takes the place of one that is deleted.

use std::sync::Arc;

use super::branch::{Branch, Origin};
use super::controllers::stateful_set::{self, Revision};
use super::outcome::{Doubt, Loss};
use crate::admit::{self, Injected, Replica, quota};
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::well_known::COMPLETION_INDEX;
use crate::model::{Name, Pod, Problem, Workload, WorkloadKind};

pub enum Successor {
    Made(Arc<Pod>, Vec<Doubt>, Option<Injected>),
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
            Successor::Made(pod, ..) => {
                let refusal = quota::refusal_in_place_of(branch.cluster(), &pod, Some(old));
                Self { pod, refusal: refusal.map(|refusal| refusal.problem) }
            }
            Successor::None(_) => Self { pod: Arc::clone(old), refusal: None },
            Successor::Refused(problem) => Self { pod: Arc::clone(old), refusal: Some(problem) },
        }
    }
}

pub fn of(branch: &Branch<'_>, pod: &Pod) -> Successor {
    let cluster = branch.cluster();
    // A victim that an earlier workload of a check has placed.
    if pod.owner.is_none() && pod.is_simulated() {
        return like(cluster, pod, None);
    }
    let Some(owner) = &pod.owner else { return Successor::None(Loss::NoController) };
    let Some(kind) = Kind::named(&owner.kind).filter(|kind| WorkloadKind::built_in("", kind.as_str()).is_some()) else {
        return like(cluster, pod, Some(Doubt::ForeignController(owner.clone())));
    };
    let Some(workload) = admit::controller_of(cluster, pod) else {
        return match cluster.why_unknown(kind) {
            Some(_) => like(cluster, pod, Some(Doubt::ControllersUnknown(kind))),
            None => Successor::None(Loss::ControllerIsGone),
        };
    };
    match stateful_set::revision_for(workload, pod) {
        Revision::Latest => {
            let (injected, revision) = (Injected::of(cluster, pod), pod.revision().unwrap_or(Replica::FIRST.revision));
            let replica = Replica {
                index: index_of(workload, pod),
                revision,
                injected: injected.as_ref(),
                predecessor: Some(pod),
            };
            let mut new = branch.create_pod(workload, replica, Origin::Cluster);
            if !new.refusals.is_empty() {
                return Successor::Refused(new.refusals.remove(0).problem);
            }
            Arc::make_mut(&mut new.pod).owner.clone_from(&pod.owner);
            // A dry run has shown what admission adds now.
            let injected =
                injected.filter(|_| workload.dry_run.as_ref().is_none_or(|dry_run| dry_run.mutation.is_none()));
            Successor::Made(new.pod, new.not_checked.into_iter().map(Doubt::NotChecked).collect(), injected)
        }
        Revision::SameAsPod => like(cluster, pod, None),
        Revision::Unknown => like(cluster, pod, Some(Doubt::StatefulSetRevision(workload.name.clone()))),
    }
}

/// A successor whose template is not known, so that `pod` stands for it.
fn like(cluster: &Cluster, pod: &Pod, doubt: Option<Doubt>) -> Successor {
    let (refusals, not_checked) = admit::admit_again(cluster, pod);
    let mut doubts = Vec::from_iter(doubt);
    // No more than a doubt: the refused value may have been a default, which admission would now fill in anew.
    doubts.extend(refusals.into_iter().next().map(|refusal| Doubt::MayBeRefused(refusal.problem)));
    doubts.extend(not_checked.into_iter().map(Doubt::NotChecked));
    Successor::Made(
        Arc::new(Pod { node: None, start_time: None, demand: Arc::new(pod.spec.demand()), ..pod.clone() }),
        doubts,
        None,
    )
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

/// A name for the pod that replaces `old`. Only a StatefulSet uses the same again; `web-0#2` follows `web-0`.
pub fn name_after(old: &Pod) -> Name {
    if old.is_owned_by(Kind::StatefulSet.as_str()) {
        return old.name.clone();
    }
    let numbered = old.name.rsplit_once('#').and_then(|(stem, number)| Some((stem, number.parse::<u32>().ok()?)));
    let (stem, number) = numbered.unwrap_or((&old.name, 1));
    smol_str::format_smolstr!("{stem}#{}", number + 1)
}
