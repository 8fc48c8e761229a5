//! PodTopologySpread: the `ScheduleAnyway` constraints, or the defaults.

use crate::index::{Cluster, Slot, SlotSet};
use crate::model::well_known::HOSTNAME;
use crate::model::{Operator, SpreadConstraint};
use crate::place::default_spread;
use crate::place::fit::Fit;
use crate::place::topology::Topology;

pub(super) fn scores(cluster: &Cluster, fit: &Fit, slots: &[Slot]) -> Vec<u32> {
    let (pod, nodes) = (fit.pod(), cluster.nodes());
    let constraints = default_spread::constraints(cluster, pod);
    let soft = constraints.iter().filter(|constraint| !constraint.is_hard);
    let soft = Vec::from_iter(soft.map(|constraint| (constraint, Topology::new(nodes, &constraint.topology_key))));
    if soft.is_empty() {
        return Vec::new();
    }
    // Under the system's defaults a node takes part even if it lacks a key.
    let mut taking_part = nodes.all().clone();
    if !pod.spec.spread.is_empty() || cluster.profile_of(&pod.spec).default_spread.is_some() {
        for (_, topology) in &soft {
            topology.labelled().narrow(&mut taking_part);
        }
    }
    let scored = Vec::from_iter(slots.iter().copied().filter(|&slot| taking_part.contains(slot)));
    let mut sums = vec![0.0; scored.len()];
    for (constraint, topology) in &soft {
        add_constraint(cluster, fit, (constraint, topology), &taking_part, &scored, &mut sums);
    }
    // No sum is negative, so this rounds as Go does.
    let raw = Vec::from_iter(sums.into_iter().map(|sum: f64| (sum + 0.5) as u64));
    let (min, max) = (raw.iter().copied().min().unwrap_or(0), raw.iter().copied().max().unwrap_or(0));
    let mut normalised = raw.iter().map(|score| (100 * (max + min - score)).checked_div(max).unwrap_or(100) as u32);
    slots.iter().map(|&slot| if taking_part.contains(slot) { normalised.next().unwrap_or(0) } else { 0 }).collect()
}

/// Adds to `sums` what one constraint holds against each of `scored`.
fn add_constraint(
    cluster: &Cluster,
    fit: &Fit,
    (constraint, topology): (&SpreadConstraint, &Topology),
    taking_part: &SlotSet,
    scored: &[Slot],
    sums: &mut [f64],
) {
    let (pod, nodes, is_by_host) = (fit.pod(), cluster.nodes(), constraint.topology_key == HOSTNAME);
    // A missing label reads as an empty one, and has the number 0 unless some node has that value.
    let empty = nodes.with_label(topology.key(), "").iter().next().and_then(|slot| topology.domain_of(slot));
    let number = |slot: Slot| {
        if is_by_host {
            slot as usize
        } else {
            topology.domain_of(slot).or(empty).map_or(0, |domain| domain as usize + 1)
        }
    };
    let is_counted = |slot: Slot| {
        is_by_host
            || (taking_part.contains(slot)
                && (!constraint.honors_node_affinity || fit.selected().contains(slot))
                && (!constraint.honors_taints || fit.tolerated().contains(slot)))
    };
    let (mut counts, mut selector) = (Vec::<u32>::new(), constraint.selector.clone());
    if let Some(selector) = &mut selector {
        selector.require_own(&constraint.match_label_keys, &Operator::In, &pod.labels);
    }
    if let Some(selector) = selector.filter(|selector| !selector.is_empty()) {
        cluster.occupancy().neighbours.visit_matching(&pod.namespace, &[&selector], |host| {
            if is_counted(host.slot) {
                counts.resize(counts.len().max(number(host.slot) + 1), 0);
                counts[number(host.slot)] += host.active;
            }
        });
    }
    let mut domains = SlotSet::default();
    domains.extend(scored.iter().map(|&slot| number(slot) as Slot));
    let weight = ((domains.len() + 2) as f64).ln();
    for (sum, &slot) in sums.iter_mut().zip(scored).filter(|(_, slot)| topology.labelled().contains(**slot)) {
        let count = counts.get(number(slot)).copied().unwrap_or(0);
        *sum += f64::from(count) * weight + f64::from(constraint.max_skew.max(1) - 1);
    }
}
