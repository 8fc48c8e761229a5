//! The victims on one node, as upstream's SelectVictimsOnNode chooses them.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use crate::index::{Cluster, Slot};
use crate::kinds::{Kind, PodDisruptionBudget};
use crate::model::{Key, Labels, Name, Pod};
use crate::place::filters::NodeInfo;
use crate::place::fit::Fit;

/// How many disruptions a budget allows now.
pub type Allowed<'a> = &'a mut dyn FnMut(&Key, &PodDisruptionBudget) -> i32;
type Budget<'c> = (&'c Key, &'c PodDisruptionBudget);

/// A node that would take the pod once `victims` have gone.
#[derive(Clone, Debug)]
pub struct Candidate<'c> {
    pub slot: Slot,
    /// The most important first. There is at least one.
    pub victims: Vec<&'c Arc<Pod>>,
    /// How many of them the scheduler takes to break a budget.
    pub violations: usize,
}

impl Candidate<'_> {
    /// Upstream's pickOneNodeForPreemption takes the least.
    pub(super) fn cost(&self) -> impl Ord + use<> {
        let sum: i64 = self.victims.iter().map(|victim| i64::from(victim.priority()) + (1 << 31)).sum();
        (self.violations, self.victims[0].priority(), sum, self.victims.len(), Reverse(start_time(self.victims[0])))
    }
}

/// A pod that has not started counts as starting now.
fn start_time(pod: &Pod) -> i64 {
    pod.start_time.unwrap_or(i64::MAX)
}

/// The budgets that evicting `pod` takes from. Unlike for an eviction, none covers a pod with no labels.
pub fn budgets_of<'c>(cluster: &'c Cluster, pod: &'c Pod) -> impl Iterator<Item = Budget<'c>> {
    let selecting = cluster.catalog().selecting::<PodDisruptionBudget>(pod);
    selecting.filter(|(_, budget)| !pod.labels.is_empty() && !budget.disrupted_pods.contains(&pod.name))
}

/// A pod of lower priority, with what it is sorted by.
struct Lower<'c> {
    importance: (Reverse<i32>, i64),
    pod: &'c Arc<Pod>,
    is_violating: bool,
    is_victim: bool,
}

/// Tries one pod on node after node.
pub(super) struct Evaluation<'c, 'a> {
    cluster: &'c Cluster,
    fit: &'a Fit,
    /// A copy of `fit` to take pods out of. Each node leaves it as it was.
    scratch: Option<Fit>,
    allowed: Allowed<'a>,
    has_budgets: bool,
    /// Replicas share their labels, so the address stands for them.
    budgets: HashMap<(&'c Name, *const Labels), Vec<Budget<'c>>>,
    lower: Vec<Lower<'c>>,
    /// How many pods have been looked at.
    pub visited: usize,
}

impl<'c, 'a> Evaluation<'c, 'a> {
    pub fn new(cluster: &'c Cluster, fit: &'a Fit, allowed: Allowed<'a>) -> Self {
        let has_budgets = cluster.catalog().of_kind(Kind::PodDisruptionBudget).next().is_some();
        let (budgets, lower) = Default::default();
        Self { cluster, fit, scratch: None, allowed, has_budgets, budgets, lower, visited: 0 }
    }

    /// `slot` refuses the pod. Only pods that `may_go` are evicted.
    pub fn candidate(&mut self, slot: Slot, may_go: fn(&Pod) -> bool) -> Option<Candidate<'c>> {
        let priority = self.fit.pod().priority();
        self.lower.clear();
        for pod in self.cluster.pods().on_node(slot) {
            self.visited += 1;
            if pod.priority() < priority && may_go(pod) {
                let importance = (Reverse(pod.priority()), start_time(pod));
                self.lower.push(Lower { importance, pod, is_violating: false, is_victim: false });
            }
        }
        if self.lower.is_empty() {
            return None;
        }
        if self.lacks_only_room(slot) {
            self.choose_by_room(slot)?;
        } else {
            self.choose_by_filters(slot)?;
        }
        let victims = || self.lower.iter().filter(|lower| lower.is_victim);
        let violations = victims().filter(|lower| lower.is_violating).count();
        Some(Candidate { slot, victims: victims().map(|lower| lower.pod).collect(), violations })
            .filter(|candidate| !candidate.victims.is_empty())
    }

    /// Whether no other filter can refuse the node, whichever of its pods go. Affinity may need a victim, and so may
    /// a volume that is attached for one.
    fn lacks_only_room(&self, slot: Slot) -> bool {
        let filters = &self.fit.filters;
        self.fit.pod().spec.affinity.is_empty()
            && filters.node_volume_limits.is_none()
            && filters.nominated_pods.as_ref().is_none_or(|nominated| !nominated.by_node.contains_key(&slot))
            && filters.iter().filter(|filter| filter.refuses(slot)).count() == 1
            && filters
                .node_resources_fit
                .iter()
                .flat_map(|filter| &filter.short)
                .any(|(.., short)| short.contains(slot))
    }

    fn choose_by_room(&mut self, slot: Slot) -> Option<()> {
        // Of each resource that is lacking, what would be left over with all the lower pods gone.
        let mut spare: Vec<(&Name, i64)> = Vec::new();
        let short = self.fit.filters.node_resources_fit.iter().flat_map(|filter| &filter.short);
        for (resource, amount, _) in short.filter(|(.., short)| short.contains(slot)) {
            let free = self.cluster.occupancy().free(resource, slot);
            let freed = self.lower.iter().fold(free, |free, lower| free.saturating_add(lower.pod.demand.of(resource)));
            spare.push((resource, freed.checked_sub(*amount).filter(|left| *left >= 0)?));
        }
        self.reprieve(|pod| {
            let stays = spare.iter().all(|(resource, left)| pod.demand.of(resource) <= *left);
            for (resource, left) in spare.iter_mut().filter(|_| stays) {
                *left -= pod.demand.of(resource);
            }
            stays
        });
        Some(())
    }

    fn new_scratch(&self) -> Fit {
        let mut fit = self.fit.clone();
        if let Some(filter) = &mut fit.filters.volume_restrictions {
            filter.count_as_preemption_does();
        }
        fit
    }

    fn choose_by_filters(&mut self, slot: Slot) -> Option<()> {
        let (mut fit, node) =
            (self.scratch.take().unwrap_or_else(|| self.new_scratch()), NodeInfo::new(self.cluster, slot));
        let mut absent: Vec<&'c Pod> = self.lower.iter().map(|lower| &**lower.pod).collect();
        fit.remove(node.without(&absent), &absent);
        let is_cleared = fit.is_feasible(slot);
        if is_cleared {
            self.reprieve(|pod| {
                if let Some(position) = absent.iter().position(|other| std::ptr::eq(*other, pod)) {
                    absent.swap_remove(position);
                }
                fit.add(node.without(&absent), pod);
                let stays = fit.is_feasible(slot);
                if !stays {
                    absent.push(pod);
                    fit.remove(node.without(&absent), &[pod]);
                }
                stays
            });
        }
        for pod in absent {
            fit.add(node, pod);
        }
        self.scratch = Some(fit);
        is_cleared.then_some(())
    }

    /// Asks of each lower pod whether it `may_stay`: those that would break a budget first, and the most important first.
    fn reprieve(&mut self, mut may_stay: impl FnMut(&'c Pod) -> bool) {
        // Upstream leaves ties in no order. By name they are the same from every source.
        self.lower.sort_unstable_by(|a, b| {
            a.importance
                .cmp(&b.importance)
                .then_with(|| (&a.pod.name, &a.pod.namespace).cmp(&(&b.pod.name, &b.pod.namespace)))
        });
        if self.has_budgets {
            self.mark_violations();
        }
        for is_violating in [true, false] {
            for lower in self.lower.iter_mut().filter(|lower| lower.is_violating == is_violating) {
                lower.is_victim = !may_stay(lower.pod);
            }
        }
    }

    /// Upstream's filterPodsWithPDBViolation takes every lower pod to go, though most will be reprieved.
    fn mark_violations(&mut self) {
        let mut left: Vec<(&Key, i32)> = Vec::new();
        for lower in self.lower.iter_mut().filter(|lower| !lower.pod.labels.is_empty()) {
            let pod: &'c Pod = lower.pod;
            let find = || self.cluster.catalog().selecting::<PodDisruptionBudget>(pod).collect();
            let budgets = self.budgets.entry((&pod.namespace, Arc::as_ptr(&pod.labels))).or_insert_with(find);
            for &(key, budget) in budgets.iter().filter(|(_, budget)| !budget.disrupted_pods.contains(&pod.name)) {
                let position = left.iter().position(|(budget_key, _)| *budget_key == key).unwrap_or_else(|| {
                    left.push((key, (self.allowed)(key, budget)));
                    left.len() - 1
                });
                left[position].1 = left[position].1.saturating_sub(1);
                lower.is_violating |= left[position].1 < 0;
            }
        }
    }
}
