//! The nodes that preemption looks at, and the one that it picks.

use super::victims::{Allowed, Candidate, Evaluation};
use crate::index::{Cluster, SlotSet};
use crate::model::{Feature, Pod};
use crate::place::fit::Fit;

/// Whether any pod is there that it could evict.
pub fn may_preempt(cluster: &Cluster, pod: &Pod) -> bool {
    cluster.occupancy().lowest_priority().is_some_and(|lowest| lowest < pod.priority())
        && pod.spec.never_preempts != Some(true)
        && pod.steering().node_name.is_none()
        && cluster.profile_of(&pod.spec).preempts
}

/// How far a search goes.
#[derive(Clone, Copy)]
pub struct Extent<'a> {
    pub among: &'a SlotSet,
    /// It stops at this many candidates, once one of them breaks no budget. `None` for as many as the scheduler wants.
    pub candidates: Option<usize>,
    /// It stops after this many nodes if it has found any candidate, or if it `gives_up`.
    pub nodes: usize,
    pub gives_up: bool,
    /// Where in the name order it starts, as the scheduler starts at random.
    pub start: usize,
}

#[derive(Default)]
pub struct Search<'c> {
    pub candidates: Vec<Candidate<'c>>,
    /// Some nodes that might be candidates were not looked at, here or by the scheduler.
    pub is_sample: bool,
    /// How many pods were looked at.
    pub visited: usize,
}

impl<'c> Search<'c> {
    /// For a pod that none of `extent.among` takes.
    pub fn new(cluster: &'c Cluster, fit: &Fit, extent: Extent<'_>, allowed: Allowed<'_>) -> Self {
        if !may_preempt(cluster, fit.pod()) {
            return Self::default();
        }
        let too_small =
            fit.filters.node_resources_fit.as_ref().map(|filter| filter.too_small(cluster)).unwrap_or_default();
        let resolvable = resolvable(cluster, fit, &too_small).intersection(extent.among);
        let mut trial = Evaluation::new(cluster, fit, allowed);
        // PodEligibleToPreemptOthers: it waits for the victims that it has already.
        let nominated = fit.pod().nominated_node.as_ref().and_then(|name| cluster.nodes().slot_of(name));
        let nominated = nominated.filter(|&slot| resolvable.contains(slot));
        if let Some(candidate) = nominated.and_then(|slot| trial.candidate(slot, |pod| pod.is_preempted)) {
            return Self { candidates: vec![candidate], is_sample: false, visited: trial.visited };
        }

        let profile = cluster.profile_of(&fit.pod().spec);
        let schedulers = profile.min_candidates.max(resolvable.len() * profile.min_candidates_percent / 100).max(1);
        let wanted = extent.candidates.unwrap_or(schedulers);
        let (mut search, mut has_harmless) = (Self::default(), false);
        let (hopeful, order) = (hopeful(cluster, fit, resolvable.without(&too_small)), cluster.nodes().in_name_order());
        let (before, after) = order.split_at(extent.start % order.len().max(1));
        for (tried, &slot) in after.iter().chain(before).filter(|slot| hopeful.contains(**slot)).enumerate() {
            let has_had_enough = tried >= extent.nodes && (extent.gives_up || !search.candidates.is_empty());
            if has_had_enough || (has_harmless && search.candidates.len() >= wanted) {
                search.is_sample = true;
                break;
            }
            if let Some(candidate) = trial.candidate(slot, |_| true) {
                has_harmless |= candidate.violations == 0;
                search.candidates.push(candidate);
            }
        }
        search.is_sample |= has_harmless && search.candidates.len() > schedulers;
        Self { visited: trial.visited, ..search }
    }

    /// The candidate that the scheduler would nominate, and whether another ties with it.
    pub fn pick(&self) -> Option<(&Candidate<'c>, bool)> {
        let best = self.candidates.iter().min_by_key(|candidate| candidate.cost())?;
        let cost = best.cost();
        Some((best, self.candidates.iter().any(|other| other.slot != best.slot && other.cost() == cost)))
    }
}

/// The nodes whose first refusal is one that evicting pods might lift.
fn resolvable(cluster: &Cluster, fit: &Fit, too_small: &SlotSet) -> SlotSet {
    let (mut undecided, mut resolvable) = (cluster.nodes().all().clone(), cluster.nodes().none());
    for filter in fit.filters.in_order(fit.attempt(cluster)) {
        if filter.plugin() == "NodeResourcesFit" && cluster.release().has(Feature::PreemptionSkipsSmallNodes) {
            undecided.subtract(too_small);
        }
        for (is_resolvable, refused) in filter.statuses() {
            let before = undecided.clone();
            refused.remove_from(&mut undecided);
            if is_resolvable {
                resolvable.union_with(&before.without(&undecided));
            }
        }
    }
    resolvable
}

/// Victims come from one node, so a refusal can be lifted only there if some of the pods behind it are on that node.
fn hopeful(cluster: &Cluster, fit: &Fit, mut slots: SlotSet) -> SlotSet {
    slots.intersect_with(fit.allowed());
    for filter in fit.filters() {
        if let Some(hosts) = filter.victims_nodes(fit.attempt(cluster)) {
            let with_victims = slots.intersection(&hosts);
            filter.remove_refused(&mut slots);
            slots.union_with(&with_victims);
        }
    }
    slots
}
