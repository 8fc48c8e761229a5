//! The scheduler's PostFilter on a branch: it picks a node and evicts the victims there.

use std::sync::Arc;

use super::branch::Branch;
use super::disruption::Budgets;
use super::preempted::{Choice, Preempted, PreemptionState};
use crate::index::{Cluster, Slot, SlotSet};
use crate::kinds::PodDisruptionBudget;
use crate::model::well_known::UNREACHABLE;
use crate::model::{Effect, Key, NotChecked, Rule};
use crate::place::Fit;
use crate::place::preemption::{Extent, Search, budgets_of, may_preempt};

/// Once the searches on a branch have looked at this many pods, each is content with a few candidates. Thousands of
/// replicas would otherwise cost a pass over the cluster each.
const FULL_EFFORT: usize = 200_000;
const FEW_CANDIDATES: usize = 4;
const FEW_NODES: usize = 8;
/// Only a whole pass shows that no node will do. Once such passes have looked at this many pods, a search may give up.
const MAX_FUTILE_EFFORT: usize = 50_000_000;

/// Every node of `among` where victims would make room.
pub fn candidates<'c>(branch: &'c Branch<'_>, fit: &Fit, among: &SlotSet) -> Search<'c> {
    let (cluster, mut state) = (branch.cluster(), PreemptionState::default());
    let extent = Extent { among, candidates: Some(usize::MAX), nodes: usize::MAX, gives_up: false, start: 0 };
    Search::new(cluster, fit, extent, &mut |key, budget| allowed(&mut state, &branch.origin, key, budget))
}

/// What the scheduler would do for a pod that has no node, or that is pinned to `only`. Nobody is evicted yet.
pub fn choose(branch: &mut Branch<'_>, fit: &Fit, only: Option<Slot>) -> Option<Preempted> {
    let (cluster, origin, state) = branch.preemption_parts();
    if !may_preempt(cluster, fit.pod()) {
        return None;
    }
    let nodes = cluster.nodes();
    let mut among = only.map_or_else(|| nodes.all().clone(), |slot| nodes.set_of([slot]));
    // No kubelet there would ever stop a victim.
    if let Some(lost) = nodes.taint(UNREACHABLE, Effect::NoExecute) {
        lost.all().remove_from(&mut among);
    }
    let extent = if state.effort < FULL_EFFORT {
        Extent { among: &among, candidates: None, nodes: usize::MAX, gives_up: false, start: 0 }
    } else {
        let gives_up = state.futile_effort >= MAX_FUTILE_EFFORT;
        Extent { among: &among, candidates: Some(FEW_CANDIDATES), nodes: FEW_NODES, gives_up, start: state.next_start }
    };
    let search = Search::new(cluster, fit, extent, &mut |key, budget| allowed(state, origin, key, budget));
    state.effort += search.visited;
    state.futile_effort += if search.candidates.is_empty() { search.visited } else { 0 };
    // The nodes before the first candidate had none, and the next search would find the same.
    state.next_start =
        search.candidates.first().map_or(state.next_start + FEW_NODES, |first| nodes.rank(first.slot) as usize + 1);
    let mut doubt = |message: String| state.log.doubt = Some(NotChecked::new(Rule::DefaultPreemption, message));
    let Some((candidate, is_tied)) = search.pick() else {
        if search.is_sample {
            doubt(format!(
                "searches for victims have passed Berth's limit of {MAX_FUTILE_EFFORT} pods looked at in vain, so preemption may make more room"
            ));
        }
        return None;
    };
    if let Some(victim) = candidate.victims.iter().find(|victim| victim.is_mirror) {
        doubt(format!(
            "the scheduler would evict {}, a static pod that its kubelet keeps running",
            cluster.sight().mention_pod(victim)
        ));
        return None;
    }
    for victim in candidate.victims.iter().filter(|victim| victim.spec.priority.is_none()) {
        if let Some(class) = &victim.spec.priority_class {
            doubt(format!(
                "the priority of {} is not known, since there is no PriorityClass {class}",
                cluster.sight().mention_pod(victim)
            ));
            return None;
        }
    }
    let mut broken = Vec::new();
    for victim in candidate.victims.iter().filter(|victim| victim.is_ready && !victim.is_terminating) {
        for (key, budget) in budgets_of(cluster, victim) {
            if allowed(state, origin, key, budget) <= 0 {
                broken.push((key.clone(), Arc::clone(victim)));
            }
            *state.disrupted.entry(key.clone()).or_default() += 1;
        }
    }

    let choice = if search.is_sample {
        Choice::Sampled
    } else if is_tied {
        Choice::Tied
    } else {
        Choice::Only
    };
    let victims = candidate.victims.iter().map(|victim| Arc::clone(victim)).collect();
    Some(Preempted { pod: Arc::clone(fit.pod()), slot: candidate.slot, victims, broken, choice })
}

/// The scheduler reads a budget's status. Where a file has none, it is worked out from `origin`.
fn allowed(state: &mut PreemptionState, origin: &Cluster, key: &Key, budget: &PodDisruptionBudget) -> i32 {
    if budget.disruptions_allowed.is_none() && !state.computed.contains_key(key) {
        state.computed.insert(key.clone(), 0);
        let statuses = Budgets::new(origin).of_namespace(&key.namespace);
        state.computed.extend(
            statuses.into_iter().map(|status| (status.key.clone(), status.allowed().try_into().unwrap_or(i32::MAX))),
        );
    }
    let at_first = budget.disruptions_allowed.unwrap_or_else(|| state.computed[key]);
    at_first.saturating_sub(state.disrupted.get(key).copied().unwrap_or(0))
}
