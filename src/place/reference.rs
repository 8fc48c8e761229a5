//! The node rules and scores one node at a time, as the scheduler runs them.
//!
//! It is the reference that tests hold the index to, and the baseline that benchmarks measure it against.

use super::Scores;
use crate::model::{Effect, Node, Steering};

pub fn fits(steering: &Steering, node: &Node) -> bool {
    !(node.unschedulable && steering.is_stopped_by_cordon())
        && steering.node_name.as_ref().is_none_or(|name| *name == node.name)
        && steering.blocking_taints(node).next().is_none()
        && steering.selects(node)
}

/// How many nodes fit, and the best `limit` of them with their scores, ties by name.
pub fn best<'a>(steering: &Steering, nodes: &'a [Node], limit: usize) -> (usize, Vec<(&'a str, u32)>) {
    let mut feasible = Vec::with_capacity(nodes.len());
    let (mut most_taints, mut most_weight) = (0, 0);
    for node in nodes.iter().filter(|node| fits(steering, node)) {
        let soft = node.taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule);
        let taints = soft.filter(|taint| !steering.tolerates(taint)).count() as u32;
        let matching = steering.preferred.iter().filter(|preferred| preferred.term.matches(node));
        let weight: u32 = matching.map(|preferred| preferred.weight.max(0) as u32).sum();
        (most_taints, most_weight) = (most_taints.max(taints), most_weight.max(weight));
        feasible.push((node.name.as_str(), taints, weight));
    }
    let total = |taints: u32, weight: u32| Scores::normalised(taints, most_taints, weight, most_weight).total();
    let mut scored: Vec<(&str, u32)> =
        feasible.into_iter().map(|(name, taints, weight)| (name, total(taints, weight))).collect();
    let count = scored.len();
    let best_first = |a: &(&str, u32), b: &(&str, u32)| b.1.cmp(&a.1).then_with(|| a.0.cmp(b.0));
    if limit < count {
        scored.select_nth_unstable_by(limit, best_first);
        scored.truncate(limit);
    }
    scored.sort_unstable_by(best_first);
    (count, scored)
}
