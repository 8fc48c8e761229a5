//! PodTopologySpread: the `DoNotSchedule` constraints.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::filter::{
    Attempt, Coupling, DependsOn, Description, EarlierPods, Filter, Impact, NodeInfo, Prepare, Reason, Refused,
};
use crate::index::{NodeIndex, Slot, SlotSet};
use crate::model::words::count;
use crate::model::{AffinityTerm, LabelSelector, NotChecked, Operator, Pod, Rule};
use crate::place::domain_counts::{CountKey, Matches};
use crate::place::topology::{Domain, Topology};

#[derive(Clone, Debug)]
pub struct PodTopologySpread {
    pub constraints: Vec<Spread>,
}

/// Each has a position in `topologySpreadConstraints`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SpreadCause {
    MissingLabel(usize),
    Skew(usize),
}

impl Filter for PodTopologySpread {
    type Part = SpreadCause;
    type Cause = SpreadCause;

    const PLUGIN: &'static str = "PodTopologySpread";
    const DEPENDS_ON: DependsOn = DependsOn::Pods;

    fn prepare(prepare: &mut Prepare<'_>) -> Option<Self> {
        let Attempt { cluster, pod, .. } = prepare.attempt;
        if pod.spec.hard_spread().next().is_none() || !prepare.attempt.is_scheduled() {
            return None;
        }
        let (nodes, sets) = (cluster.nodes(), prepare.node_rule_sets());
        let topologies: Vec<_> =
            pod.spec.hard_spread().map(|(_, constraint)| Topology::new(nodes, &constraint.topology_key)).collect();
        let mut with_all_keys = Cow::Borrowed(nodes.all());
        for topology in topologies.iter().filter(|topology| topology.labelled().len() < nodes.len()) {
            topology.labelled().narrow(with_all_keys.to_mut());
        }
        let mut constraints = Vec::new();
        for ((position, constraint), topology) in pod.spec.hard_spread().zip(topologies) {
            let mut eligible = SlotSet::clone(&with_all_keys);
            if constraint.honors_node_affinity {
                eligible.intersect_with(&sets.selected);
            }
            if constraint.honors_taints {
                eligible.intersect_with(&sets.tolerated);
            }
            constraints.push(Spread::new(prepare, position, topology, eligible));
        }
        Some(Self { constraints })
    }

    fn refusals(&self) -> impl Iterator<Item = (SpreadCause, Refused<'_>)> {
        self.constraints.iter().flat_map(|spread| {
            [
                (SpreadCause::MissingLabel(spread.position), Refused::Inside(&spread.unlabelled)),
                (SpreadCause::Skew(spread.position), Refused::Inside(&spread.skewed)),
            ]
        })
    }

    fn reason(&self, _: Attempt<'_>, part: SpreadCause) -> Reason {
        Reason::nodes(match part {
            SpreadCause::MissingLabel(_) => {
                "node(s) didn't match pod topology spread constraints (missing required label)"
            }
            SpreadCause::Skew(_) => "node(s) didn't match pod topology spread constraints",
        })
    }

    fn is_resolvable(part: SpreadCause) -> bool {
        matches!(part, SpreadCause::Skew(_))
    }

    fn causes(&self, _: Attempt<'_>, part: SpreadCause, _: Slot, causes: &mut Vec<SpreadCause>) {
        causes.push(part);
    }

    fn describe(&self, attempt: Attempt<'_>, cause: &SpreadCause, slots: &[Slot]) -> Description {
        let (SpreadCause::MissingLabel(position) | SpreadCause::Skew(position)) = *cause;
        let constraint = &attempt.pod.spec.spread[position];
        let (key, max_skew) = (&constraint.topology_key, constraint.max_skew);
        if let SpreadCause::MissingLabel(_) = cause {
            return Description::keyed(key, format!("no {key} label to spread over"));
        }
        let spread = self.constraints.iter().filter(|spread| spread.position == position);
        let counts = spread.flat_map(|spread| slots.iter().map(|&slot| spread.count_and_minimum(slot)));
        let (here, minimum) = counts.min().unwrap_or_default();
        let here = count(here, "pod");
        Description::keyed(
            key,
            format!("spread over {key}: {here} here against a minimum of {minimum}, and maxSkew is {max_skew}"),
        )
    }

    fn distance(cause: &SpreadCause) -> u32 {
        match cause {
            SpreadCause::MissingLabel(_) => 10,
            SpreadCause::Skew(_) => 3,
        }
    }

    fn not_checked(attempt: Attempt<'_>, not_checked: &mut Vec<NotChecked>) {
        if attempt.is_scheduled()
            && attempt.pod.spec.hard_spread().next().is_some()
            && let Some(why) = attempt.cluster.why_pods_unknown_in(&attempt.pod.namespace)
        {
            not_checked
                .push(NotChecked::new(Rule::PodTopologySpread, format!("where other pods run is unknown: {why}")));
        }
    }

    fn add(&mut self, attempt: Attempt<'_>, node: NodeInfo<'_>, pod: &Pod) -> Impact {
        let mut impact = Impact::None;
        for spread in &mut self.constraints {
            if let Some(domain) = spread.domain_counting(attempt, node.slot, pod) {
                impact = impact.max(spread.increment(domain));
            }
        }
        impact
    }

    fn remove(&mut self, attempt: Attempt<'_>, node: NodeInfo<'_>, gone: &[&Pod]) {
        for spread in &mut self.constraints {
            for pod in gone {
                if let Some(domain) = spread.domain_counting(attempt, node.slot, pod) {
                    spread.decrement(domain);
                }
            }
        }
    }

    fn couplings(&self) -> Vec<Coupling<'_>> {
        self.constraints.iter().filter(|spread| spread.counts_replicas()).map(|_| Coupling::CountsAgainst).collect()
    }

    fn capacity(&self, _: Attempt<'_>, _: Slot) -> Option<u64> {
        None
    }

    fn is_related_to(&self, attempt: Attempt<'_>, earlier: &EarlierPods) -> bool {
        let mut selectors = attempt.pod.spec.hard_spread().filter_map(|(_, constraint)| constraint.selector.as_ref());
        selectors.any(|selector| earlier.all.iter().any(|other| selector.matches(&other.labels)))
    }

    fn victims_nodes(&self, Attempt { cluster, pod, .. }: Attempt<'_>) -> Option<SlotSet> {
        let mut hosts = SlotSet::default();
        for selector in self.constraints.iter().filter_map(|spread| spread.selector.as_ref()) {
            cluster.occupancy().neighbours.visit_matching(&pod.namespace, &[selector], |count| {
                if count.priority_floor < pod.priority() {
                    hosts.insert(count.slot);
                }
            });
        }
        Some(hosts)
    }
}

/// One constraint, and how the pods that it counts lie.
#[derive(Clone, Debug)]
pub struct Spread {
    /// Its position in `topologySpreadConstraints`.
    pub position: usize,
    /// The nodes whose pods and domains count.
    pub eligible: SlotSet,
    topology: Topology,
    /// With the pod's `matchLabelKeys`. An empty one matches the incoming pod and counts no other, so it is `None`.
    selector: Option<LabelSelector>,
    unlabelled: SlotSet,
    skewed: SlotSet,
    /// Only the domains that hold a pod.
    counts: HashMap<Domain, u32>,
    domains: usize,
    has_too_few_domains: bool,
    minimum: u32,
    domains_at_minimum: usize,
    max_skew: u32,
    matches_itself: bool,
}

impl Spread {
    fn new(prepare: &mut Prepare<'_>, position: usize, topology: Topology, eligible: SlotSet) -> Self {
        let Attempt { cluster, pod, .. } = prepare.attempt;
        let nodes = cluster.nodes();
        let constraint = &pod.spec.spread[position];
        let mut selector = constraint.selector.clone();
        if let Some(selector) = &mut selector {
            selector.require_own(&constraint.match_label_keys, &Operator::In, &pod.labels);
        }
        let matches_itself = selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels));
        let term =
            AffinityTerm { selector: selector.filter(|selector| !selector.is_empty()), ..AffinityTerm::default() };
        let matches = Matches { own_namespace: &pod.namespace, terms: std::slice::from_ref(&term) };
        let key = CountKey { matches, topology: &topology, active_on: Some(&eligible) };
        let counts = prepare.count(key).into_owned().by_domain;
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
            selector: term.selector,
        };
        spread.rebalance();
        spread
    }

    fn counts_replicas(&self) -> bool {
        self.matches_itself && self.selector.is_some()
    }

    /// The domain in which `pod` counts on `slot`, if it counts at all.
    fn domain_counting(&self, attempt: Attempt<'_>, slot: Slot, pod: &Pod) -> Option<Domain> {
        let is_selected = if attempt.is_replica(pod) {
            self.counts_replicas()
        } else {
            pod.namespace == attempt.pod.namespace && self.selector.as_ref()?.matches(&pod.labels)
        };
        self.topology.domain_of(slot).filter(|_| is_selected && !pod.is_terminating && self.eligible.contains(slot))
    }

    fn increment(&mut self, domain: Domain) -> Impact {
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
        if !self.is_full(count) {
            return Impact::None;
        }
        self.topology.add_domain(domain, &mut self.skewed);
        Impact::of_closing(&self.topology)
    }

    fn decrement(&mut self, domain: Domain) {
        // A pod on a lost node has stopped counting without being marked, so its domain may be empty already.
        let Some(count) = self.counts.remove(&domain).map(|count| count - 1) else { return };
        if count > 0 {
            self.counts.insert(domain, count);
        }
        if count < self.minimum {
            return self.rebalance();
        }
        if count == self.minimum {
            self.domains_at_minimum += 1;
        }
        if !self.is_full(count) {
            self.topology.remove_domain(domain, &mut self.skewed);
        }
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
