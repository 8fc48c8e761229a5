//! The TaintToleration and NodeAffinity scores. Nodes that match the same terms and soft taints score alike,
//! so scoring splits sets into tiers, best first, and stops when the caller has enough.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use super::{Policy, node_rules};
use crate::index::{Counter, NodeIndex, Slot, SlotSet};
use crate::model::{Effect, Labels, Steering};

const TAINT_WEIGHT: u32 = 3;
const AFFINITY_WEIGHT: u32 = 2;
const MAX_SCORE: u32 = 100;
/// More terms than this are summed into bit planes, which bounds the number of splits.
const MAX_SEPARATE_TERMS: usize = 6;

/// A node's two scores, weighted as the default profile weighs them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scores {
    pub taint_toleration: u32,
    pub node_affinity: u32,
}

impl Scores {
    pub(super) fn normalised(taints: u32, most_taints: u32, weight: u32, most_weight: u32) -> Self {
        let share =
            |raw: u32, most: u32| (u64::from(raw) * u64::from(MAX_SCORE)).checked_div(most.into()).unwrap_or(0) as u32;
        Self {
            taint_toleration: TAINT_WEIGHT * (MAX_SCORE - share(taints, most_taints)),
            node_affinity: AFFINITY_WEIGHT * share(weight, most_weight),
        }
    }

    pub fn total(self) -> u32 {
        self.taint_toleration + self.node_affinity
    }
}

/// Nodes that get `amount` added to one raw score.
struct Layer {
    amount: u32,
    /// The amounts of this layer and all after it.
    remaining: u32,
    slots: SlotSet,
}

/// One raw score: a node's is the sum of the layers that hold it.
struct RawScore {
    /// The largest amount first.
    layers: Vec<Layer>,
    most: u32,
}

impl RawScore {
    fn new(parts: impl Iterator<Item = (u32, SlotSet)>, among: &SlotSet) -> Self {
        let relevant = parts.filter(|(amount, slots)| *amount > 0 && slots.intersects(among));
        let mut layers: Vec<Layer> = relevant.map(|(amount, slots)| Layer { amount, remaining: 0, slots }).collect();
        layers.sort_unstable_by_key(|layer| Reverse(layer.amount));
        let mut remaining = 0;
        for layer in layers.iter_mut().rev() {
            remaining += layer.amount;
            layer.remaining = remaining;
        }
        let mut most = 0;
        raise_to_most(&layers, among, 0, &mut most);
        Self { layers, most }
    }

    fn of(&self, slot: Slot) -> u32 {
        self.layers.iter().filter(|layer| layer.slots.contains(slot)).map(|layer| layer.amount).sum()
    }
}

/// Searches `slots`, which is not empty, for a sum above `most`.
fn raise_to_most(layers: &[Layer], slots: &SlotSet, sum: u32, most: &mut u32) {
    let Some((layer, rest)) = layers.split_first() else {
        *most = sum.max(*most);
        return;
    };
    if sum + layer.remaining <= *most {
        return;
    }
    let (inside, outside) = slots.overlap(&layer.slots);
    if inside && outside && !rest.is_empty() {
        raise_to_most(rest, &slots.intersection(&layer.slots), sum + layer.amount, most);
    } else if inside {
        raise_to_most(rest, slots, sum + layer.amount, most);
    }
    // This searches the layer's nodes again, without its amount, to spare a copy of the set. Their sums are then too
    // low, so they cannot give a wrong maximum.
    if outside {
        raise_to_most(rest, slots, sum, most);
    }
}

/// The scores of a set of nodes for one pod. They are relative to that set, as upstream's are.
pub struct Ranking {
    among: SlotSet,
    taints: RawScore,
    affinity: RawScore,
}

impl Ranking {
    pub fn new(
        nodes: &NodeIndex,
        among: SlotSet,
        steering: &Steering,
        policy: &Policy,
        namespace: &str,
        labels: &Labels,
    ) -> Self {
        let mut soft_taints = node_rules::untolerated(nodes, &steering.tolerations, Effect::PreferNoSchedule);
        policy.reweigh(nodes, &steering.tolerations, &mut soft_taints);
        let taints = RawScore::new(soft_taints.into_planes(), &among);

        let terms =
            || steering.preferred.iter().chain(policy.preferences_for(namespace, labels).flat_map(|rule| &rule.terms));
        let matches = terms().map(|preferred| {
            (preferred.weight.clamp(0, 100) as u32, node_rules::matching(nodes, &preferred.term, &among))
        });
        let affinity = if terms().count() <= MAX_SEPARATE_TERMS {
            RawScore::new(matches, &among)
        } else {
            let mut sums = Counter::default();
            matches.for_each(|(weight, slots)| sums.add(&slots, weight));
            RawScore::new(sums.into_planes(), &among)
        };
        Self { among, taints, affinity }
    }

    pub fn scores(&self, slot: Slot) -> Scores {
        self.scores_of(self.taints.of(slot), self.affinity.of(slot))
    }

    /// The nodes of each total score, best first.
    pub fn tiers(&self) -> impl Iterator<Item = (u32, SlotSet)> {
        let mut open = BinaryHeap::with_capacity(16);
        if !self.among.is_empty() {
            open.push(self.part(self.among.clone(), 0, 0, 0));
        }
        std::iter::from_fn(move || {
            let mut tier: Option<(u32, SlotSet)> = None;
            // Rounding gives different sums the same score, so a tier is whole only when nothing left can tie with it.
            while open.peek().is_some_and(|part| tier.as_ref().is_none_or(|(score, _)| part.bound >= *score)) {
                let Some(whole) = self.descend(open.pop()?, &mut open) else { continue };
                match &mut tier {
                    Some((_, slots)) => slots.union_with(&whole.slots),
                    None => tier = Some((whole.bound, whole.slots)),
                }
            }
            tier
        })
    }

    /// The best `limit` nodes with their total scores, ties by name.
    pub fn best(&self, nodes: &NodeIndex, limit: usize) -> Vec<(Slot, u32)> {
        let mut best = Vec::with_capacity(limit.min(nodes.len()));
        let mut tiers = self.tiers();
        while best.len() < limit
            && let Some((score, slots)) = tiers.next()
        {
            best.extend(nodes.first_by_name(&slots, limit - best.len()).into_iter().map(|slot| (slot, score)));
        }
        best
    }

    fn scores_of(&self, taints: u32, weight: u32) -> Scores {
        Scores::normalised(taints, self.taints.most, weight, self.affinity.most)
    }

    fn part(&self, slots: SlotSet, depth: usize, taints: u32, weight: u32) -> Part {
        let undecided =
            self.affinity.layers.get(depth.saturating_sub(self.taints.layers.len())).map_or(0, |layer| layer.remaining);
        let bound = self.scores_of(taints, self.affinity.most.min(weight + undecided)).total();
        Part { bound, depth, taints, weight, slots }
    }

    /// Follows the better side of each remaining layer, and leaves the other sides in `open`. Returns nodes that all
    /// score `part.bound`, if there are any.
    fn descend(&self, mut part: Part, open: &mut BinaryHeap<Part>) -> Option<Part> {
        loop {
            let (layer, more_taints, more_weight) = match self.taints.layers.get(part.depth) {
                Some(layer) => (layer, layer.amount, 0),
                None => match self.affinity.layers.get(part.depth - self.taints.layers.len()) {
                    Some(layer) => (layer, 0, layer.amount),
                    None => return Some(part),
                },
            };
            let Part { mut slots, bound, depth, taints, weight } = part;
            let inside = |slots: SlotSet| self.part(slots, depth + 1, taints + more_taints, weight + more_weight);
            let outside = |slots: SlotSet| self.part(slots, depth + 1, taints, weight);
            part = match slots.overlap(&layer.slots) {
                (true, false) => inside(slots),
                (false, _) => outside(slots),
                (true, true) => {
                    let within = inside(slots.intersection(&layer.slots));
                    slots.subtract(&layer.slots);
                    let (better, worse) =
                        if more_weight > 0 { (within, outside(slots)) } else { (outside(slots), within) };
                    open.push(worse);
                    better
                }
            };
            if part.bound < bound {
                open.push(part);
                return None;
            }
        }
    }
}

/// Nodes that agree on the first `depth` layers, with the best score that any of them could have.
struct Part {
    bound: u32,
    depth: usize,
    taints: u32,
    weight: u32,
    slots: SlotSet,
}

impl Ord for Part {
    fn cmp(&self, other: &Self) -> Ordering {
        self.bound.cmp(&other.bound)
    }
}

impl PartialOrd for Part {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Part {
    fn eq(&self, other: &Self) -> bool {
        self.bound == other.bound
    }
}

impl Eq for Part {}
