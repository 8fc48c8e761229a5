//! The pod that takes the place of one that is deleted.

use std::sync::Arc;

use super::stateful_set;
use crate::admit::{self, Injected, Replica, quota};
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::well_known::COMPLETION_INDEX;
use crate::model::{Name, Origin, Pod, Problem, Workload, WorkloadKind};
use crate::simulate::batch::PodRequest;
use crate::simulate::branch::Branch;
use crate::simulate::outcome::{Doubt, Loss};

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
    match source_for(workload, pod) {
        Source::Latest => {
            let injected = Injected::of(cluster, pod);
            let revision = workload.revision.as_deref().or(pod.revision()).unwrap_or(Replica::FIRST.revision);
            let index = index_of(workload, pod);
            let replica = Replica { index, revision, injected: injected.as_ref(), predecessor: Some(pod) };
            let mut new = branch.create_pod(workload, replica);
            if !new.refusals.is_empty() {
                return Successor::Refused(new.refusals.remove(0).problem);
            }
            Arc::make_mut(&mut new.pod).owner.clone_from(&pod.owner);
            // A dry run has shown what admission adds now.
            let injected =
                injected.filter(|_| workload.dry_run.as_ref().is_none_or(|dry_run| dry_run.mutation.is_none()));
            Successor::Made(new.pod, new.not_checked.into_iter().map(Doubt::NotChecked).collect(), injected)
        }
        Source::SameAsPod => like(cluster, pod, None),
        Source::Unknown => like(cluster, pod, Some(Doubt::StatefulSetRevision(workload.name.clone()))),
    }
}

/// What a pod is made again from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// The workload's template.
    Latest,
    SameAsPod,
    Unknown,
}

/// As upstream's newVersionedStatefulSetPod chooses. Any other workload uses its template.
fn source_for(workload: &Workload, pod: &Pod) -> Source {
    let Some(update) = &workload.rolling_update else { return Source::Latest };
    let is_at = |revision: &Option<Name>| revision.as_deref() == pod.revision();
    if update.current_revision.is_some() && update.current_revision == workload.revision {
        return Source::Latest;
    }
    match update.partition {
        Some(partition) if index_of(workload, pod) >= partition => Source::Latest,
        Some(_) if update.current_revision.is_none() || is_at(&update.current_revision) => Source::SameAsPod,
        Some(_) => Source::Unknown,
        // With no `rollingUpdate`, the line is `status.currentReplicas`, which drops as old pods are deleted.
        None if update.current_revision.is_some() && !is_at(&workload.revision) => Source::Unknown,
        None => Source::Latest,
    }
}

/// A successor whose template is not known, so that `pod` stands for it.
fn like(cluster: &Cluster, pod: &Pod, doubt: Option<Doubt>) -> Successor {
    let (refusals, not_checked) = admit::admit_again(cluster, pod);
    let mut doubts = Vec::from_iter(doubt);
    // No more than a doubt: the refused value may have been a default, which admission would now fill in anew.
    doubts.extend(refusals.into_iter().next().map(|refusal| Doubt::MayBeRefused(refusal.problem)));
    doubts.extend(not_checked.into_iter().map(Doubt::NotChecked));
    let (demand, origin) = (Arc::new(pod.spec.demand()), Origin::Template(cluster.top_owner(pod).name.into()));
    let origin = if pod.is_simulated() { pod.origin.clone() } else { origin };
    Successor::Made(Arc::new(Pod { node: None, start_time: None, demand, origin, ..pod.clone() }), doubts, None)
}

fn index_of(workload: &Workload, pod: &Pod) -> u32 {
    if workload.job.is_some() {
        return pod.labels.get(COMPLETION_INDEX).and_then(|index| index.parse().ok()).unwrap_or(0);
    }
    stateful_set::ordinal(&pod.name).saturating_sub(workload.first_ordinal)
}

/// Whether two pods of one controller share their labels and spec, so that either can stand for both.
pub fn are_twins(a: &Pod, b: &Pod) -> bool {
    let is_same = Arc::ptr_eq(&a.spec, &b.spec) && Arc::ptr_eq(&a.labels, &b.labels);
    is_same && (&a.namespace, &a.owner) == (&b.namespace, &b.owner) && a.owner.is_some() && !a.is_stateful()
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
                && [a, b].into_iter().all(|pod| source_for(workload, pod) == Source::Latest)
        }
        None => a.spec == b.spec && a.labels == b.labels,
    }
}

/// The pod that replaces `old`, by name. Only a StatefulSet uses the same again; `web-0#2` follows `web-0`.
pub fn named_after(old: &Pod) -> PodRequest {
    let number = if let Origin::Replacement(line) = &old.origin { line.1 + 1 } else { 2 };
    let first = old.first_name().clone();
    let keeps_name = old.is_stateful();
    let name = if keeps_name { first.clone() } else { smol_str::format_smolstr!("{first}#{number}") };
    PodRequest { name: Some(name), origin: Some(Origin::Replacement(Arc::new((first, number)))), node: None }
}
