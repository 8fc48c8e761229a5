//! PodTopologySpread.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::fit::Impact;
use super::headcount::{Headcounts, Matches, Question};
use super::topology::{Domain, Topology};
use crate::index::{Cluster, NodeIndex, Slot, SlotSet};
use crate::model::{AffinityTerm, Operator, Pod, SpreadConstraint};

/// One `DoNotSchedule` constraint, and how the pods that it counts lie.
#[derive(Clone, Debug)]
pub struct Spread {
    /// Its position in `topologySpreadConstraints`.
    pub position: usize,
    pub(super) topology: Topology,
    /// The nodes whose pods and domains count.
    pub eligible: SlotSet,
    pub(super) unlabelled: SlotSet,
    pub(super) skewed: SlotSet,
    /// Only the domains that hold a pod.
    counts: HashMap<Domain, u32>,
    domains: usize,
    has_too_few_domains: bool,
    minimum: u32,
    domains_at_minimum: usize,
    max_skew: u32,
    matches_itself: bool,
    /// An empty selector matches the incoming pod and counts no other.
    pub(super) counts_replicas: bool,
}

impl Spread {
    pub(super) fn all(
        cluster: &Cluster,
        pod: &Pod,
        selected: &SlotSet,
        tolerated: &SlotSet,
        headcounts: &mut Headcounts,
    ) -> Vec<Self> {
        let nodes = cluster.nodes();
        let topologies: Vec<_> =
            pod.spec.hard_spread().map(|(_, own)| Topology::new(nodes, &own.topology_key)).collect();
        let mut with_all_keys = Cow::Borrowed(nodes.all());
        for topology in topologies.iter().filter(|topology| topology.labelled().len() < nodes.len()) {
            topology.labelled().narrow(with_all_keys.to_mut());
        }
        let build = |((position, constraint), topology): ((usize, &SpreadConstraint), Topology)| {
            let mut eligible = SlotSet::clone(&with_all_keys);
            if constraint.honors_node_affinity {
                eligible.intersect_with(selected);
            }
            if constraint.honors_taints {
                eligible.intersect_with(tolerated);
            }
            Self::new(cluster, pod, position, topology, eligible, headcounts)
        };
        pod.spec.hard_spread().zip(topologies).map(build).collect()
    }

    fn new(
        cluster: &Cluster,
        pod: &Pod,
        position: usize,
        topology: Topology,
        eligible: SlotSet,
        headcounts: &mut Headcounts,
    ) -> Self {
        let nodes = cluster.nodes();
        let constraint = &pod.spec.spread[position];
        let mut selector = constraint.selector.clone();
        if let Some(selector) = &mut selector {
            selector.require_own(&constraint.match_label_keys, &Operator::In, &pod.labels);
        }
        let matches_itself = selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels));
        let term =
            AffinityTerm { selector: selector.filter(|selector| !selector.is_empty()), ..AffinityTerm::default() };
        let matches = Matches { home: &pod.namespace, terms: std::slice::from_ref(&term) };
        let question = Question { matches, topology: &topology, active_on: Some(&eligible) };
        let counts = headcounts.count(cluster, question).into_owned().by_domain;
        let mut unlabelled =
            if topology.labelled().len() < nodes.len() { nodes.all().clone() } else { SlotSet::default() };
        topology.labelled().remove_from(&mut unlabelled);
        let domains = topology.count_domains(&eligible);
        let mut spread = Self {
            position,
            topology,
            eligible,
            unlabelled,
            skewed: SlotSet::default(),
            counts,
            domains,
            has_too_few_domains: domains < constraint.min_domains.unwrap_or(1).max(1) as usize,
            minimum: 0,
            domains_at_minimum: 0,
            max_skew: constraint.max_skew.max(1) as u32,
            matches_itself,
            counts_replicas: matches_itself && term.selector.is_some(),
        };
        spread.rebalance();
        spread
    }

    /// Counts one more replica, on `slot`.
    pub(super) fn place(&mut self, slot: Slot) -> Impact {
        let counts_here = self.counts_replicas && self.eligible.contains(slot);
        let Some(domain) = self.topology.domain_of(slot).filter(|_| counts_here) else { return Impact::None };
        let count = self.counts.entry(domain).or_default();
        *count += 1;
        let count = *count;
        if count == self.minimum + 1 && !self.has_too_few_domains {
            self.domains_at_minimum -= 1;
            if self.domains_at_minimum == 0 {
                self.rebalance();
                return Impact::ReachesOthers;
            }
        }
        if self.is_full(count) { self.topology.close_domain(domain, &mut self.skewed) } else { Impact::None }
    }

    fn rebalance(&mut self) {
        (self.minimum, self.domains_at_minimum) = if self.has_too_few_domains || self.counts.len() < self.domains {
            (0, self.domains - self.counts.len())
        } else {
            let minimum = self.counts.values().copied().min().unwrap_or(0);
            (minimum, self.counts.values().filter(|&&count| count == minimum).count())
        };
        self.skewed.clear();
        for (&domain, &count) in &self.counts {
            if self.is_full(count) {
                self.topology.add_domain(domain, &mut self.skewed);
            }
        }
    }

    fn is_full(&self, count: u32) -> bool {
        count + u32::from(self.matches_itself) - self.minimum > self.max_skew
    }

    /// The pods in the domain of `slot`, and in the emptiest domain.
    pub fn count_and_minimum(&self, slot: Slot) -> (u32, u32) {
        let count = self.topology.domain_of(slot).and_then(|domain| self.counts.get(&domain));
        (count.copied().unwrap_or(0), self.minimum)
    }

    /// Every domain that counts, by its label value, with its pods and its nodes.
    pub fn domains<'a>(&self, nodes: &'a NodeIndex, key: &str) -> BTreeMap<&'a str, (u32, Vec<Slot>)> {
        let mut domains: BTreeMap<&str, (u32, Vec<Slot>)> = BTreeMap::new();
        for slot in self.eligible.iter() {
            let value = nodes.node(slot).label(key).unwrap_or("");
            domains.entry(value).or_insert_with(|| (self.count_and_minimum(slot).0, Vec::new())).1.push(slot);
        }
        domains
    }
}
