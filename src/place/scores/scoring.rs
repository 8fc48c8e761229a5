//! The weighted scores of a set of nodes, and what follows from them.

use std::borrow::Cow;

use super::{image_locality, inter_pod_affinity, node_resources, pod_topology_spread};
use crate::index::{Cluster, NodeIndex, Slot, SlotSet};
use crate::model::{Pod, ScorePlugin};
use crate::place::fit::Fit;
use crate::place::policy::Policy;
use crate::place::ranking::Ranking;

/// The scores of some nodes for one pod. They are relative to those nodes, as upstream's are.
pub struct Scoring {
    /// Ascending. The other lists have a number for each.
    slots: Vec<Slot>,
    /// Weighted.
    by_plugin: Vec<(ScorePlugin, Vec<u32>)>,
    totals: Vec<u32>,
    /// The scheduler tries a pod's nominated node first, and takes it unscored.
    nominated: Option<Slot>,
}

/// Why a node does not lose to one that the pod's preferred terms or the soft taints put higher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outvoted {
    pub node: Slot,
    /// The best of the nodes that `preference` puts higher, and by how much it does.
    pub rival: Slot,
    pub preference: (ScorePlugin, u32),
    /// The plugin that favours `node` over `rival` the most, and by how much.
    pub by: (ScorePlugin, u32),
    /// The totals of `node` and `rival`.
    pub totals: [u32; 2],
}

impl Scoring {
    pub fn new(cluster: &Cluster, fit: &Fit, among: &SlotSet, policy: &Policy) -> Self {
        let (pod, slots) = (&**fit.pod(), Vec::from_iter(among.iter()));
        let profile = cluster.profile_of(&pod.spec);
        let [mut taints, mut affinity] = steering_scores(cluster, pod, among, policy);
        let (mut by_plugin, mut totals) = (Vec::new(), vec![0; slots.len()]);
        for &(plugin, weight) in &profile.scores {
            let mut scores = match plugin {
                ScorePlugin::TaintToleration => std::mem::take(&mut taints),
                ScorePlugin::NodeAffinity => std::mem::take(&mut affinity),
                ScorePlugin::NodeResourcesFit => node_resources::fit(cluster, pod, &slots),
                ScorePlugin::NodeResourcesBalancedAllocation => node_resources::balance(cluster, pod, &slots),
                ScorePlugin::PodTopologySpread => pod_topology_spread::scores(cluster, fit, &slots),
                ScorePlugin::InterPodAffinity => inter_pod_affinity::scores(cluster, pod, &slots),
                ScorePlugin::ImageLocality => image_locality::scores(cluster, pod, &slots),
            };
            // A plugin that skips the pod gives no scores.
            scores.resize(slots.len(), 0);
            for (score, total) in scores.iter_mut().zip(&mut totals) {
                *score *= weight;
                *total += *score;
            }
            by_plugin.push((plugin, scores));
        }
        let nominated = pod.nominated_node.as_ref().and_then(|name| cluster.nodes().slot_of(name));
        Self { slots, by_plugin, totals, nominated: nominated.filter(|&slot| among.contains(slot)) }
    }

    /// Nothing for a node that was not scored.
    pub fn of(&self, slot: Slot) -> impl Iterator<Item = (ScorePlugin, u32)> {
        let position = self.slots.binary_search(&slot).ok();
        self.by_plugin.iter().filter_map(move |(plugin, scores)| Some((*plugin, scores[position?])))
    }

    pub fn total(&self, slot: Slot) -> u32 {
        self.slots.binary_search(&slot).map_or(0, |position| self.totals[position])
    }

    /// How many nodes have a higher total.
    pub fn count_above(&self, slot: Slot) -> usize {
        let own = self.total(slot);
        self.totals.iter().filter(|total| **total > own).count()
    }

    /// The nodes that tie for first. The scheduler picks one of them at random.
    pub fn winners(&self) -> SlotSet {
        let (highest, mut winners) = (self.totals.iter().max(), SlotSet::default());
        match self.nominated {
            Some(slot) => winners.insert(slot),
            None => winners.extend(
                self.slots.iter().zip(&self.totals).filter(|(_, total)| Some(*total) == highest).map(|(slot, _)| *slot),
            ),
        }
        winners
    }

    /// The best `limit` nodes, ties by name.
    pub fn best(&self, nodes: &NodeIndex, limit: usize) -> Vec<Slot> {
        let totals = self.slots.iter().zip(&self.totals);
        let mut order: Vec<(u32, u32, Slot)> =
            totals.map(|(&slot, total)| (u32::MAX - total, nodes.rank(slot), slot)).collect();
        if limit < order.len() {
            order.select_nth_unstable(limit);
            order.truncate(limit);
        }
        order.sort_unstable();
        order.into_iter().map(|(.., slot)| slot).collect()
    }

    /// `None` if no node is preferred to `slot`, or one that is also has a higher total.
    pub fn outvoted(&self, nodes: &NodeIndex, slot: Slot) -> Option<Outvoted> {
        let own = self.slots.binary_search(&slot).ok()?;
        [ScorePlugin::NodeAffinity, ScorePlugin::TaintToleration].into_iter().find_map(|preference| {
            let (_, liking) = self.by_plugin.iter().find(|(plugin, _)| *plugin == preference)?;
            let preferred = (0..self.slots.len()).filter(|&other| liking[other] > liking[own]);
            let rival =
                preferred.min_by_key(|&other| (u32::MAX - self.totals[other], nodes.rank(self.slots[other])))?;
            let leads =
                self.by_plugin.iter().map(|(plugin, scores)| (*plugin, scores[own].saturating_sub(scores[rival])));
            let by = leads.rev().max_by_key(|(_, lead)| *lead).filter(|_| self.totals[own] >= self.totals[rival])?;
            let (preference, totals) =
                ((preference, liking[rival] - liking[own]), [self.totals[own], self.totals[rival]]);
            Some(Outvoted { node: slot, rival: self.slots[rival], preference, by, totals })
        })
    }
}

/// TaintToleration and NodeAffinity, before their weights.
fn steering_scores(cluster: &Cluster, pod: &Pod, among: &SlotSet, policy: &Policy) -> [Vec<u32>; 2] {
    let (mut steering, added) = (Cow::Borrowed(pod.steering()), &cluster.profile_of(&pod.spec).added_preferred);
    if !added.is_empty() {
        steering.to_mut().preferred.extend_from_slice(added);
    }
    let ranking = Ranking::new(cluster.nodes(), among.clone(), &steering, policy, &pod.namespace, &pod.labels);
    let unweighted = |slot: Slot| {
        let scores = ranking.scores(slot);
        let taint_score = scores.taint_toleration / ScorePlugin::TaintToleration.default_weight();
        (taint_score, scores.node_affinity / ScorePlugin::NodeAffinity.default_weight())
    };
    let (taints, affinity) = among.iter().map(unweighted).unzip();
    [taints, affinity]
}
