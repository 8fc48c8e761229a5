//! Why a pod goes where it goes, or nowhere: node by node, and pool by pool.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::describe::Describer;
use super::pools::Pools;
use super::{count, listing, near_miss};
use crate::api::latest::{NodeGroup, NodeReport, PoolReport, Reason};
use crate::index::{Cluster, Slot, SlotSet};
use crate::model::well_known::{TaintRole, taint_role};
use crate::model::{Effect, Node, Pod};
use crate::place::{Cause, Fit, Policy, Ranking};

const EXAMPLES: usize = 3;
const MAX_REASONS_PER_POOL: usize = 20;

/// Nodes that refuse a pod for exactly the same causes.
pub(super) struct Miss {
    pub causes: Vec<Cause>,
    /// In name order.
    pub slots: Vec<Slot>,
    /// How far they are from fitting.
    pub distance: u32,
}

/// The nodes among `slots` that refuse the pod, nearest miss first.
pub(super) fn misses(cluster: &Cluster, fit: &Fit, slots: &SlotSet) -> Vec<Miss> {
    misses_among(cluster, fit, &cluster.nodes().first_by_name(&slots.without(&fit.feasible()), usize::MAX))
}

/// `slots` are in name order.
fn misses_among(cluster: &Cluster, fit: &Fit, slots: &[Slot]) -> Vec<Miss> {
    let nodes = cluster.nodes();
    let mut groups: foldhash::HashMap<Vec<Cause>, Vec<Slot>> = foldhash::HashMap::default();
    for &slot in slots {
        groups.entry(fit.causes(cluster, slot)).or_default().push(slot);
    }
    groups.retain(|causes, _| !causes.is_empty());
    let miss = |(causes, slots): (Vec<Cause>, Vec<Slot>)| {
        let distance = causes.iter().map(|cause| distance(fit.pod(), cause, nodes.node(slots[0]))).sum();
        Miss { causes, slots, distance }
    };
    let mut misses: Vec<Miss> = groups.into_iter().map(miss).collect();
    misses.sort_unstable_by_key(|miss| (miss.distance, Reverse(miss.slots.len()), nodes.rank(miss.slots[0])));
    misses
}

/// Roughly how big a change would remove `cause`. What the pod insists on counts for more than what it forgot.
fn distance(pod: &Pod, cause: &Cause, node: &Node) -> u32 {
    match cause {
        Cause::Taint(taint) => match taint_role(&taint.key).0 {
            TaintRole::Condition => 12,
            TaintRole::ControlPlane => 20,
            _ if near_miss::toleration(pod.steering(), taint).is_some() => 1,
            _ => 4,
        },
        Cause::Selector(position) => {
            let (key, value) = &pod.steering().node_selector[*position];
            if node.label(key).is_some_and(|real| near_miss::resembles(value, real)) { 2 } else { 10 }
        }
        Cause::Short { is_too_small: false, .. }
        | Cause::Skew(_)
        | Cause::Port(_)
        | Cause::PodAntiAffinity(_)
        | Cause::Repelled => 3,
        Cause::Cordoned => 6,
        Cause::RequiredTerm { failing, .. } => 9 + failing.len().max(1) as u32,
        Cause::Short { .. } | Cause::SpreadLabel(_) | Cause::PodAffinity(_) | Cause::OtherNode => 10,
        Cause::ClaimVeto(_) | Cause::VolumeAffinity(_) | Cause::VolumeZone(_) | Cause::UnreadablePod => 30,
    }
}

pub(super) fn ranking(cluster: &Cluster, fit: &Fit, policy: &Policy) -> Ranking {
    let pod = fit.pod();
    Ranking::new(cluster.nodes(), fit.feasible(), pod.steering(), policy, &pod.namespace, &pod.labels)
}

pub(super) fn node_reports(cluster: &Cluster, fit: &Fit, policy: &Policy) -> Vec<NodeReport> {
    let (nodes, feasible) = (cluster.nodes(), fit.feasible());
    let (ranking, describer) = (ranking(cluster, fit, policy), Describer::new(cluster, fit));
    let report = |&slot: &Slot| {
        let name = nodes.node(slot).name.to_string();
        if !feasible.contains(slot) {
            return NodeReport { name, reasons: describer.reasons(slot), ..NodeReport::default() };
        }
        let scores = ranking.scores(slot);
        let scores = [("TaintToleration", scores.taint_toleration), ("NodeAffinity", scores.node_affinity)];
        NodeReport {
            name,
            feasible: true,
            scores: scores.map(|(plugin, score)| (plugin.to_owned(), score)).into(),
            reasons: Vec::new(),
        }
    };
    nodes.in_name_order().iter().map(report).collect()
}

/// Every node, for a workload of which no pod could be made.
pub(super) fn unevaluated_nodes(cluster: &Cluster) -> Vec<NodeReport> {
    let reason =
        Reason { rule: "NotEvaluated".to_owned(), message: "there is no pod to judge".to_owned(), ..Reason::default() };
    let report = |name: String| NodeReport { name, reasons: vec![reason.clone()], ..NodeReport::default() };
    names(cluster, cluster.nodes().in_name_order()).into_iter().map(report).collect()
}

pub(super) fn node_groups(cluster: &Cluster, fit: &Fit, misses: &[Miss]) -> Vec<NodeGroup> {
    let describer = Describer::new(cluster, fit);
    let group = |miss: &Miss| NodeGroup {
        nodes: names(cluster, &miss.slots),
        reasons: miss.causes.iter().map(|cause| describer.reason(cause, &miss.slots)).collect(),
    };
    misses.iter().map(group).collect()
}

/// Each pool's reasons, in the order of `misses`.
pub(super) fn closed_pools(cluster: &Cluster, fit: &Fit, pools: &Pools, misses: &[Miss]) -> Vec<PoolReport> {
    #[derive(Default)]
    struct Tally<'a> {
        arrival: usize,
        examples: Vec<Slot>,
        by_cause: BTreeMap<&'a Cause, Vec<Slot>>,
    }
    let mut tallies: BTreeMap<usize, Tally<'_>> = BTreeMap::new();
    for (arrival, miss) in misses.iter().enumerate() {
        for &slot in &miss.slots {
            let tally = tallies.entry(pools.index_of(slot)).or_insert_with(|| Tally { arrival, ..Tally::default() });
            tally.examples.extend((tally.examples.len() < EXAMPLES).then_some(slot));
            miss.causes.iter().for_each(|cause| tally.by_cause.entry(cause).or_default().push(slot));
        }
    }
    let mut tallies: Vec<(usize, Tally<'_>)> = tallies.into_iter().collect();
    tallies.sort_by_key(|(_, tally)| tally.arrival);

    let (describer, feasible) = (Describer::new(cluster, fit), fit.feasible());
    let report = |(index, tally): (usize, Tally<'_>)| {
        let pool = &pools.all[index];
        let mut causes: Vec<(&Cause, Vec<Slot>)> = tally.by_cause.into_iter().collect();
        causes.sort_by_key(|(_, slots)| Reverse(slots.len()));
        let reason = |(cause, slots): &(&Cause, Vec<Slot>)| Reason {
            nodes: Some(slots.len() as u32),
            ..describer.reason(cause, slots)
        };
        PoolReport {
            name: pool.name.clone(),
            nodes: pool.slots.len() as u32,
            feasible_nodes: pool.slots.intersection(&feasible).len() as u32,
            examples: names(cluster, &tally.examples),
            reasons: causes.iter().take(MAX_REASONS_PER_POOL).map(reason).collect(),
            ..PoolReport::default()
        }
    };
    tallies.into_iter().map(report).collect()
}

/// The pools with a feasible node, the most preferred first.
pub(super) fn open_pools(cluster: &Cluster, fit: &Fit, pools: &Pools, policy: &Policy) -> Vec<PoolReport> {
    let (nodes, feasible) = (cluster.nodes(), fit.feasible());
    let mut unreported = feasible.clone();
    let mut reports = Vec::new();
    for (score, tier) in ranking(cluster, fit, policy).tiers() {
        for pool in pools.touching(&tier.intersection(&unreported)) {
            unreported.subtract(&pool.slots);
            let examples = nodes.first_by_name(&pool.slots.intersection(&tier), EXAMPLES);
            reports.push(PoolReport {
                name: pool.name.clone(),
                nodes: pool.slots.len() as u32,
                feasible_nodes: pool.slots.intersection(&feasible).len() as u32,
                reasons: Vec::new(),
                score: Some(score),
                preferences: preferences(fit.pod(), policy, nodes.node(examples[0])),
                examples: names(cluster, &examples),
            });
        }
        if unreported.is_empty() {
            break;
        }
    }
    reports
}

/// What each preferred term, soft taint and policy rule adds to the raw scores of `node`.
pub(super) fn preferences(pod: &Pod, policy: &Policy, node: &Node) -> Vec<String> {
    let own = pod.steering().preferred.iter().map(|preferred| (preferred, String::new()));
    let rules = policy.preferences_for(&pod.namespace, &pod.labels);
    let added =
        rules.flat_map(|rule| rule.terms.iter().map(|preferred| (preferred, format!(" (policy rule {})", rule.name))));
    let matching = own.chain(added).filter(|(preferred, _)| preferred.term.matches(node));
    let terms = matching.map(|(preferred, origin)| format!("+{} {}{origin}", preferred.weight, preferred.term));
    let soft =
        node.taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule && !pod.steering().tolerates(taint));
    let taints = soft.map(|taint| match policy.weight_of(taint) {
        Some(weight) => format!("-{weight} {taint} (policy)"),
        None => format!("-1 {taint}"),
    });
    terms.chain(taints).collect()
}

/// The nearest miss in one sentence: `gpu-a, gpu-b: taint ... is not tolerated`.
pub(super) fn nearest_miss(cluster: &Cluster, fit: &Fit) -> String {
    let sample = fit.sample(cluster.nodes());
    let misses = misses_among(cluster, fit, &sample.slots);
    let Some(nearest) = misses.first() else { return "there are no nodes".to_owned() };
    let describer = Describer::new(cluster, fit);
    let reasons = nearest.causes.iter().map(|cause| describer.message(cause, &nearest.slots));
    let place = match names(cluster, &nearest.slots[..1]).concat() {
        name if sample.is_partial => format!("{name}, among others"),
        name if nearest.slots.len() == 1 => name,
        name => format!("{name} and {}", count(nearest.slots.len() - 1, "other node")),
    };
    format!("nearest is {place}: {}", listing(reasons, 3))
}

pub(super) fn names(cluster: &Cluster, slots: &[Slot]) -> Vec<String> {
    slots.iter().map(|&slot| cluster.nodes().node(slot).name.to_string()).collect()
}
