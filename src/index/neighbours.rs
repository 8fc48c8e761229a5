//! Finds bound pods by label selector, and the terms of theirs that a new pod would meet, without
//! looking at any other pod.

use std::sync::Arc;

use super::columns::Columns;
use super::cow_map::CowMap;
use super::namespaces::Namespaces;
use super::slots::Slots;
use super::{BySelector, Slot};
use crate::model::{AffinityTerm, LabelSelector, Labels, Name, Pod};

/// The scope of terms that choose namespaces by their labels.
static ANY_NAMESPACE: Name = Name::new_static("*");

/// How many pods of one group are on one node.
#[derive(Clone, Copy, Debug)]
pub struct NodeCount {
    pub slot: Slot,
    pub pods: u32,
    /// Those of `pods` that are not terminating.
    pub active: u32,
    /// None of them has a lower priority than this.
    pub priority_floor: i32,
}

/// Sorted by slot.
#[derive(Clone, Debug, Default)]
struct NodeCounts(Arc<Vec<NodeCount>>);

impl NodeCounts {
    fn add(&mut self, slot: Slot, pod: &Pod) {
        let counts = Arc::make_mut(&mut self.0);
        let index = counts.binary_search_by_key(&slot, |count| count.slot).unwrap_or_else(|index| {
            counts.insert(index, NodeCount { slot, pods: 0, active: 0, priority_floor: i32::MAX });
            index
        });
        counts[index].pods += 1;
        counts[index].priority_floor = counts[index].priority_floor.min(pod.priority());
        counts[index].active += u32::from(!pod.is_terminating);
    }

    fn deactivate(&mut self, slots: impl Iterator<Item = Slot>) {
        let counts = Arc::make_mut(&mut self.0);
        for slot in slots {
            if let Ok(index) = counts.binary_search_by_key(&slot, |count| count.slot) {
                counts[index].active -= 1;
            }
        }
    }

    /// Returns whether no node is left.
    fn remove(&mut self, slot: Slot, pod: &Pod) -> bool {
        let counts = Arc::make_mut(&mut self.0);
        if let Ok(index) = counts.binary_search_by_key(&slot, |count| count.slot) {
            counts[index].pods -= 1;
            counts[index].active -= u32::from(!pod.is_terminating);
            if counts[index].pods == 0 {
                counts.remove(index);
            }
        }
        counts.is_empty()
    }
}

/// The pods of one namespace, grouped by their labels. Groups have slots of their own, so a selector is set algebra too.
#[derive(Clone, Debug, Default)]
struct Groups {
    /// The namespace's number in `Namespaces`.
    number: Slot,
    counts: Slots<NodeCounts>,
    by_labels: CowMap<Arc<Labels>, Slot>,
    columns: Columns,
}

/// What a bound pod's term does to the pods that it selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pull {
    /// Required anti-affinity.
    Refuses,
    /// Required affinity, which only scores.
    Requires,
    /// A preferred term, with a negative weight for anti-affinity.
    Prefers(i32),
}

/// One term, and where the pods that hold it are.
#[derive(Clone, Debug)]
struct ExistingTerm {
    namespace: Name,
    term: Arc<AffinityTerm>,
    pull: Pull,
    counts: NodeCounts,
}

#[derive(Clone, Debug, Default)]
pub struct Neighbours {
    by_namespace: CowMap<Name, Groups>,
    namespaces: Namespaces,
    existing: BySelector<ExistingTerm>,
    /// The terms that only score.
    scoring: BySelector<ExistingTerm>,
    /// How many anti-affinity terms of bound pods select by a label of identity.
    identity_terms: usize,
}

impl Neighbours {
    pub fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    /// Whether some pod's anti-affinity may tell one pod of a StatefulSet or an Indexed Job from another.
    pub fn has_anti_affinity_by_identity(&self) -> bool {
        self.identity_terms > 0
    }

    /// Calls `visit` for the pods in `namespace` that match all of `selectors`. A node may come more than once.
    pub fn visit_matching(&self, namespace: &str, selectors: &[&LabelSelector], mut visit: impl FnMut(&NodeCount)) {
        let Some(groups) = self.by_namespace.get(namespace) else { return };
        let requirements = selectors.iter().flat_map(|selector| selector.requirements());
        let matching = groups.columns.matching(requirements, groups.counts.taken());
        for counts in matching.into_iter().filter_map(|group| groups.counts.get(group)) {
            counts.0.iter().for_each(&mut visit);
        }
    }

    /// The anti-affinity terms of bound pods that select `pod` and may reach it, with their holders' namespace and nodes.
    pub fn anti_affinity_to<'a>(
        &'a self,
        pod: &'a Pod,
    ) -> impl Iterator<Item = (&'a Name, &'a AffinityTerm, &'a [NodeCount])> {
        selecting(&self.existing, pod).map(|entry| (&entry.namespace, &*entry.term, entry.counts.0.as_slice()))
    }

    /// Like `anti_affinity_to`, for the terms that score.
    pub fn scoring_terms_for<'a>(
        &'a self,
        pod: &'a Pod,
    ) -> impl Iterator<Item = (&'a Name, &'a AffinityTerm, Pull, &'a [NodeCount])> {
        selecting(&self.scoring, pod)
            .map(|entry| (&entry.namespace, &*entry.term, entry.pull, entry.counts.0.as_slice()))
    }

    pub(super) fn add(&mut self, slot: Slot, pod: &Pod) {
        let new = || Groups { number: self.namespaces.insert(&pod.namespace), ..Groups::default() };
        let Groups { number, counts, by_labels, columns } = self.by_namespace.entry_or(pod.namespace.clone(), new);
        let group = by_labels.get(&pod.labels).copied().unwrap_or_else(|| {
            let group = counts.insert(NodeCounts::default());
            for (key, value) in pod.labels.iter() {
                if !columns.has(key, value) {
                    self.namespaces.insert_label(*number, key, value);
                }
                columns.insert(key, value, group);
            }
            by_labels.insert(Arc::clone(&pod.labels), group);
            group
        });
        if let Some(counts) = counts.get_mut(group) {
            counts.add(slot, pod);
        }
        for (term, pull, scope, selector) in terms(pod) {
            let filed = if pull == Pull::Refuses { &mut self.existing } else { &mut self.scoring };
            self.identity_terms += usize::from(pull == Pull::Refuses && selector.reads_identity());
            filed.update(scope, selector, |existing| {
                let index = position(existing, pod, term, pull).unwrap_or_else(|| {
                    existing.push(ExistingTerm {
                        pull,
                        namespace: pod.namespace.clone(),
                        term: Arc::new(term.clone()),
                        counts: NodeCounts::default(),
                    });
                    existing.len() - 1
                });
                existing[index].counts.add(slot, pod);
            });
        }
    }

    /// On each of `slots`, one active pod with the labels of `like` counts as terminating from now on.
    pub(super) fn deactivate(&mut self, like: &Pod, slots: impl Iterator<Item = Slot>) {
        self.by_namespace.shrink(&like.namespace, |Groups { counts, by_labels, .. }| {
            if let Some(counts) = by_labels.get(&like.labels).and_then(|&group| counts.get_mut(group)) {
                counts.deactivate(slots);
            }
            false
        });
    }

    pub(super) fn remove(&mut self, slot: Slot, pod: &Pod) {
        self.by_namespace.shrink(&pod.namespace, |Groups { number, counts, by_labels, columns }| {
            if let Some(&group) = by_labels.get(&pod.labels)
                && counts.get_mut(group).is_some_and(|counts| counts.remove(slot, pod))
            {
                counts.remove(group);
                by_labels.remove(&pod.labels);
                for (key, value) in pod.labels.iter() {
                    columns.remove(key, value, group);
                    if !columns.has(key, value) {
                        self.namespaces.remove_label(*number, key, value);
                    }
                }
            }
            if by_labels.is_empty() {
                self.namespaces.remove(*number);
            }
            by_labels.is_empty()
        });
        for (term, pull, scope, selector) in terms(pod) {
            let filed = if pull == Pull::Refuses { &mut self.existing } else { &mut self.scoring };
            self.identity_terms -= usize::from(pull == Pull::Refuses && selector.reads_identity());
            filed.update(scope, selector, |existing| {
                if let Some(index) = position(existing, pod, term, pull)
                    && existing[index].counts.remove(slot, pod)
                {
                    existing.swap_remove(index);
                }
            });
        }
    }
}

fn selecting<'a>(terms: &'a BySelector<ExistingTerm>, pod: &'a Pod) -> impl Iterator<Item = &'a ExistingTerm> {
    let candidates =
        [&pod.namespace, &ANY_NAMESPACE].into_iter().flat_map(|scope| terms.candidates(scope, &pod.labels));
    candidates.filter(|entry| entry.term.selects(&pod.labels))
}

fn position(existing: &[ExistingTerm], pod: &Pod, term: &AffinityTerm, pull: Pull) -> Option<usize> {
    existing.iter().position(|entry| entry.pull == pull && entry.namespace == pod.namespace && *entry.term == *term)
}

/// The terms of `pod` that can match anything, once for each scope that they are filed under.
fn terms(pod: &Pod) -> Vec<(&AffinityTerm, Pull, &str, &LabelSelector)> {
    let refusing = pod.spec.anti_affinity.iter().map(|term| (term, Pull::Refuses));
    let requiring = pod.spec.affinity.iter().map(|term| (term, Pull::Requires));
    let preferring =
        pod.spec.preferred_pod_terms.iter().map(|preferred| (&preferred.term, Pull::Prefers(preferred.weight)));
    let mut filed = Vec::new();
    for (term, pull) in refusing.chain(requiring).chain(preferring) {
        let Some(selector) = &term.selector else { continue };
        let mut scopes =
            Vec::from_iter(term.named_namespaces(&pod.namespace).unwrap_or(std::slice::from_ref(&ANY_NAMESPACE)));
        scopes.sort_unstable();
        scopes.dedup();
        filed.extend(scopes.into_iter().map(|scope| (term, pull, scope.as_str(), selector)));
    }
    filed
}
