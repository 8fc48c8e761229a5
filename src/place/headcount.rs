//! Counts the pods that a term matches, by domain. Where thousands of workloads share a term that matches thousands
//! of pods, the count is kept and brought up to date, because counting for each would take quadratic time.

use std::borrow::Cow;

use foldhash::HashMap;

use super::topology::{Domain, Topology};
use crate::index::{Cluster, Movement, NodeCount, Slot, SlotSet};
use crate::model::{AffinityTerm, LabelSelector, Labels, Name};

/// A count of fewer members than this is made again, not kept.
const MANY: usize = 64;
const MAX_KEPT: usize = 64;

/// The pods that match all of `terms`, when a pod in `home` holds them.
#[derive(Clone, Copy)]
pub(super) struct Matches<'a> {
    pub home: &'a Name,
    pub terms: &'a [AffinityTerm],
}

impl Matches<'_> {
    /// The nodes that hold one, some perhaps more than once. Terminating pods count.
    pub fn hosts(self, cluster: &Cluster) -> Vec<NodeCount> {
        let mut hosts = Vec::new();
        let selectors: Option<Vec<&LabelSelector>> = self.terms.iter().map(|term| term.selector.as_ref()).collect();
        let Some((selectors, first)) = selectors.zip(self.terms.first()) else { return hosts };
        let neighbours = &cluster.occupancy().neighbours;
        let named = first.named_namespaces(self.home);
        let mut candidates = named.map_or_else(|| neighbours.namespaces().candidates(&selectors), Vec::from_iter);
        candidates.sort_unstable();
        candidates.dedup();
        for namespace in candidates.into_iter().filter(|namespace| self.look_into(cluster, namespace)) {
            neighbours.visit_matching(namespace, &selectors, |member| hosts.push(*member));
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
            term.reaches(self.home, namespace, &Labels::new())
                || (term.namespace_selector.is_some()
                    && term.reaches(self.home, namespace, &cluster.catalog().namespace_labels(namespace)))
        })
    }
}

#[derive(Clone, Default)]
pub(super) struct Headcount {
    /// Only the domains that hold a pod.
    pub by_domain: HashMap<Domain, u32>,
    /// The same domains.
    pub occupied: SlotSet,
}

/// What to count.
#[derive(Clone, Copy)]
pub(super) struct Question<'a> {
    pub matches: Matches<'a>,
    pub topology: &'a Topology,
    /// For a spread, which counts only on these nodes, and no terminating pod.
    pub active_on: Option<&'a SlotSet>,
}

impl Question<'_> {
    fn add(self, count: &mut Headcount, slot: Slot, pods: i32, active: i32) {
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

/// The counts that are kept. They follow one cluster through its journal, which it must keep once there are any.
#[derive(Default)]
pub(super) struct Headcounts {
    kept: Vec<Kept>,
}

struct Kept {
    home: Name,
    terms: Vec<AffinityTerm>,
    topology_key: Name,
    active_on: Option<SlotSet>,
    count: Headcount,
    /// How many members were counted.
    size: usize,
    /// How much of the journal has been taken in.
    seen: usize,
}

impl Kept {
    fn answers(&self, Question { matches, topology, active_on }: Question<'_>) -> bool {
        (&self.home, &*self.topology_key, self.terms.as_slice(), self.active_on.as_ref())
            == (matches.home, topology.key(), matches.terms, active_on)
    }
}

impl Headcounts {
    pub fn is_empty(&self) -> bool {
        self.kept.is_empty()
    }

    pub fn count(&mut self, cluster: &Cluster, question: Question<'_>) -> Cow<'_, Headcount> {
        let journal = cluster.occupancy().neighbours.journal();
        let known = self.kept.iter().position(|kept| kept.answers(question)).map(|index| self.kept.remove(index));
        if let Some(mut kept) = known.filter(|kept| journal.len() - kept.seen < kept.size) {
            let counts =
                |movement: &&Movement| question.matches.include(cluster, &movement.namespace, &movement.labels);
            for &Movement { slot, pods, active, .. } in journal[kept.seen..].iter().filter(counts) {
                question.add(&mut kept.count, slot, pods, active);
            }
            return self.keep(Kept { seen: journal.len(), ..kept });
        }

        let (hosts, mut count) = (question.matches.hosts(cluster), Headcount::default());
        for member in &hosts {
            question.add(&mut count, member.slot, member.pods as i32, member.active as i32);
        }
        if hosts.len() < MANY {
            return Cow::Owned(count);
        }
        self.keep(Kept {
            home: question.matches.home.clone(),
            terms: question.matches.terms.to_vec(),
            topology_key: question.topology.key().into(),
            active_on: question.active_on.cloned(),
            count,
            size: hosts.len(),
            seen: journal.len(),
        })
    }

    /// Makes room by dropping the one that was used longest ago.
    fn keep(&mut self, kept: Kept) -> Cow<'_, Headcount> {
        if self.kept.len() == MAX_KEPT {
            self.kept.remove(0);
        }
        Cow::Borrowed(&self.kept.push_mut(kept).count)
    }
}
