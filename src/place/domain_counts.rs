//! Counts the pods that a term matches, by domain. Where thousands of workloads share a term that matches thousands
//! of pods, the count is cached and brought up to date, because counting for each would take quadratic time.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::topology::{Domain, Topology};
use crate::index::{Cluster, NodeCount, Slot, SlotSet};
use crate::model::{AffinityTerm, LabelSelector, Labels, Name, Pod};

/// A count of fewer `NodeCount`s than this is made again, not cached.
const MANY: usize = 64;
const MAX_CACHED: usize = 64;

/// The pods that match all of `terms`, when a pod in `own_namespace` holds them.
#[derive(Clone, Copy)]
pub struct Matches<'a> {
    pub own_namespace: &'a Name,
    pub terms: &'a [AffinityTerm],
}

impl Matches<'_> {
    /// The nodes that hold one, some perhaps more than once. Terminating pods count.
    pub fn hosts(self, cluster: &Cluster) -> Vec<NodeCount> {
        let mut hosts = Vec::new();
        let selectors: Option<Vec<&LabelSelector>> = self.terms.iter().map(|term| term.selector.as_ref()).collect();
        let Some((selectors, first)) = selectors.zip(self.terms.first()) else { return hosts };
        let neighbours = &cluster.occupancy().neighbours;
        let named = first.named_namespaces(self.own_namespace);
        let mut candidates = named.map_or_else(|| neighbours.namespaces().candidates(&selectors), Vec::from_iter);
        candidates.sort_unstable();
        candidates.dedup();
        for namespace in candidates.into_iter().filter(|namespace| self.look_into(cluster, namespace)) {
            neighbours.visit_matching(namespace, &selectors, |count| hosts.push(*count));
        }
        hosts
    }

    pub fn include(self, cluster: &Cluster, namespace: &str, labels: &Labels) -> bool {
        self.look_into(cluster, namespace) && self.terms.iter().all(|term| term.selects(labels))
    }

    /// For the incoming pod, the scheduler also tests the namespace selector against no labels at all, so one
    /// made only of `NotIn` and `DoesNotExist` reaches every namespace.
    fn look_into(self, cluster: &Cluster, namespace: &str) -> bool {
        self.terms.iter().all(|term| {
            term.reaches(self.own_namespace, namespace, &Labels::new())
                || (term.namespace_selector.is_some()
                    && term.reaches(self.own_namespace, namespace, &cluster.catalog().namespace_labels(namespace)))
        })
    }
}

#[derive(Clone, Default)]
pub struct DomainCounts {
    /// Only the domains that hold a pod.
    pub by_domain: HashMap<Domain, u32>,
    /// The same domains.
    pub occupied: SlotSet,
}

/// What to count.
#[derive(Clone, Copy)]
pub struct CountKey<'a> {
    pub matches: Matches<'a>,
    pub topology: &'a Topology,
    /// For a spread, which counts only on these nodes, and no terminating pod.
    pub active_on: Option<&'a SlotSet>,
}

impl CountKey<'_> {
    /// Counts afresh, and says how many `NodeCount`s that took.
    pub fn count(self, cluster: &Cluster) -> (DomainCounts, usize) {
        let (hosts, mut counts) = (self.matches.hosts(cluster), DomainCounts::default());
        for host in &hosts {
            self.add(&mut counts, host.slot, host.pods as i32, host.active as i32);
        }
        (counts, hosts.len())
    }

    fn add(self, count: &mut DomainCounts, slot: Slot, pods: i32, active: i32) {
        let change = self.active_on.map_or(pods, |eligible| if eligible.contains(slot) { active } else { 0 });
        let Some(domain) = (change != 0).then(|| self.topology.domain_of(slot)).flatten() else { return };
        let held = count.by_domain.entry(domain).or_default();
        *held = held.saturating_add_signed(change);
        if *held == 0 {
            count.by_domain.remove(&domain);
            count.occupied.remove(domain);
        } else {
            count.occupied.insert(domain);
        }
    }
}

/// A pod that came to a node, left it, or began to terminate there.
struct Movement {
    namespace: Name,
    labels: Arc<Labels>,
    slot: Slot,
    /// What it added to `NodeCount::pods`.
    pods: i32,
    /// What it added to `NodeCount::active`.
    active: i32,
}

/// The large counts of one cluster, and the journal from which they are brought up to date.
#[derive(Default)]
pub struct CountCache {
    /// The one that was used longest ago comes first.
    cached: Vec<CachedCount>,
    journal: Vec<Movement>,
}

struct CachedCount {
    own_namespace: Name,
    terms: Vec<AffinityTerm>,
    topology_key: Name,
    active_on: Option<SlotSet>,
    counts: DomainCounts,
    /// How many `NodeCount`s it took. Reading more of the journal than that costs more than counting again.
    cost: usize,
    /// How much of the journal has been taken in.
    seen: usize,
}

impl CachedCount {
    fn is_for(&self, CountKey { matches, topology, active_on }: CountKey<'_>) -> bool {
        (&self.own_namespace, &*self.topology_key, self.terms.as_slice(), self.active_on.as_ref())
            == (matches.own_namespace, topology.key(), matches.terms, active_on)
    }
}

impl CountCache {
    pub fn is_empty(&self) -> bool {
        self.cached.is_empty()
    }

    /// Notes that the pods like `pod` on `slot` have changed by `pods`, and those of them that are not terminating
    /// by `active`.
    pub fn record(&mut self, pod: &Pod, slot: Slot, pods: i32, active: i32) {
        if !self.is_empty() {
            let (namespace, labels) = (pod.namespace.clone(), Arc::clone(&pod.labels));
            self.journal.push(Movement { namespace, labels, slot, pods, active });
        }
    }

    pub fn get(&mut self, cluster: &Cluster, key: CountKey<'_>) -> Cow<'_, DomainCounts> {
        let seen = self.journal.len();
        let known = self.cached.iter().position(|cached| cached.is_for(key)).map(|index| self.cached.remove(index));
        if let Some(mut cached) = known.filter(|cached| seen - cached.seen < cached.cost) {
            for movement in &self.journal[cached.seen..] {
                if key.matches.include(cluster, &movement.namespace, &movement.labels) {
                    key.add(&mut cached.counts, movement.slot, movement.pods, movement.active);
                }
            }
            return self.keep(CachedCount { seen, ..cached });
        }
        let (counts, cost) = key.count(cluster);
        if cost < MANY {
            return Cow::Owned(counts);
        }
        self.keep(CachedCount {
            own_namespace: key.matches.own_namespace.clone(),
            terms: key.matches.terms.to_vec(),
            topology_key: key.topology.key().into(),
            active_on: key.active_on.cloned(),
            counts,
            cost,
            seen,
        })
    }

    fn keep(&mut self, cached: CachedCount) -> Cow<'_, DomainCounts> {
        if self.cached.len() == MAX_CACHED {
            self.cached.remove(0);
        }
        Cow::Borrowed(&self.cached.push_mut(cached).counts)
    }
}
