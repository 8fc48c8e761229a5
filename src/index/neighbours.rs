//! Finds bound pods by label selector, and the anti-affinity terms that a new pod would meet, without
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

/// A pod that came to a node, left it, or began to terminate there.
#[derive(Clone, Debug)]
pub struct Movement {
    pub namespace: Name,
    pub labels: Arc<Labels>,
    pub slot: Slot,
    /// What it added to `NodeCount::pods`.
    pub pods: i32,
    /// What it added to `NodeCount::active`.
    pub active: i32,
}

/// Sorted by slot.
#[derive(Clone, Debug, Default)]
struct NodeCounts(Arc<Vec<NodeCount>>);

impl NodeCounts {
    fn add(&mut self, slot: Slot, pod: &Pod) {
        let members = Arc::make_mut(&mut self.0);
        let index = members.binary_search_by_key(&slot, |member| member.slot).unwrap_or_else(|index| {
            members.insert(index, NodeCount { slot, pods: 0, active: 0, priority_floor: i32::MAX });
            index
        });
        members[index].pods += 1;
        members[index].priority_floor = members[index].priority_floor.min(pod.priority());
        members[index].active += u32::from(!pod.is_terminating);
    }

    fn deactivate(&mut self, slots: impl Iterator<Item = Slot>) {
        let members = Arc::make_mut(&mut self.0);
        for slot in slots {
            if let Ok(index) = members.binary_search_by_key(&slot, |member| member.slot) {
                members[index].active -= 1;
            }
        }
    }

    /// Returns whether no member is left.
    fn remove(&mut self, slot: Slot, pod: &Pod) -> bool {
        let members = Arc::make_mut(&mut self.0);
        if let Ok(index) = members.binary_search_by_key(&slot, |member| member.slot) {
            members[index].pods -= 1;
            members[index].active -= u32::from(!pod.is_terminating);
            if members[index].pods == 0 {
                members.remove(index);
            }
        }
        members.is_empty()
    }
}

/// The pods of one namespace, grouped by their labels. Groups have slots of their own, so a selector is set algebra too.
#[derive(Clone, Debug, Default)]
struct Groups {
    /// The namespace's number in `Namespaces`.
    number: Slot,
    members: Slots<NodeCounts>,
    by_labels: CowMap<Arc<Labels>, Slot>,
    columns: Columns,
}

/// One anti-affinity term and where the pods that hold it are.
#[derive(Clone, Debug)]
struct ExistingAntiAffinity {
    home: Name,
    term: Arc<AffinityTerm>,
    members: NodeCounts,
}

#[derive(Clone, Debug, Default)]
pub struct Neighbours {
    by_namespace: CowMap<Name, Groups>,
    namespaces: Namespaces,
    repellers: BySelector<ExistingAntiAffinity>,
    /// How many anti-affinity terms of bound pods select by a label of identity.
    identity_terms: usize,
    journal: Option<Arc<Vec<Movement>>>,
}

impl Neighbours {
    pub fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    /// Whether some pod's anti-affinity may tell one pod of a StatefulSet or an Indexed Job from another.
    pub fn repels_by_identity(&self) -> bool {
        self.identity_terms > 0
    }

    /// The movements since `Cluster::keep_journal`, oldest first.
    pub fn journal(&self) -> &[Movement] {
        self.journal.as_deref().map_or(&[], Vec::as_slice)
    }

    /// Calls `visit` for the pods in `namespace` that match all of `selectors`. A node may come more than once.
    pub fn visit_matching(&self, namespace: &str, selectors: &[&LabelSelector], mut visit: impl FnMut(&NodeCount)) {
        let Some(groups) = self.by_namespace.get(namespace) else { return };
        let requirements = selectors.iter().flat_map(|selector| selector.requirements());
        let matching = groups.columns.matching(requirements, groups.members.taken());
        for members in matching.into_iter().filter_map(|group| groups.members.get(group)) {
            members.0.iter().for_each(&mut visit);
        }
    }

    /// The anti-affinity terms of bound pods that select `pod` and may reach it, with their holders' namespace and nodes.
    pub fn repelling<'a>(
        &'a self,
        pod: &'a Pod,
    ) -> impl Iterator<Item = (&'a Name, &'a AffinityTerm, &'a [NodeCount])> {
        let repellers = [&pod.namespace, &ANY_NAMESPACE]
            .into_iter()
            .flat_map(|scope| self.repellers.candidates(scope, &pod.labels));
        let matching = repellers.filter(|repeller| repeller.term.selects(&pod.labels));
        matching.map(|repeller| (&repeller.home, &*repeller.term, repeller.members.0.as_slice()))
    }

    pub(super) fn add(&mut self, slot: Slot, pod: &Pod) {
        self.record(pod, slot, 1, (!pod.is_terminating).into());
        let new = || Groups { number: self.namespaces.insert(&pod.namespace), ..Groups::default() };
        let Groups { number, members, by_labels, columns } = self.by_namespace.entry_or(pod.namespace.clone(), new);
        let group = by_labels.get(&pod.labels).copied().unwrap_or_else(|| {
            let group = members.insert(NodeCounts::default());
            for (key, value) in pod.labels.iter() {
                if !columns.has(key, value) {
                    self.namespaces.insert_label(*number, key, value);
                }
                columns.insert(key, value, group);
            }
            by_labels.insert(Arc::clone(&pod.labels), group);
            group
        });
        if let Some(members) = members.get_mut(group) {
            members.add(slot, pod);
        }
        for (term, scope, selector) in repelling_terms(pod) {
            self.identity_terms += usize::from(selector.reads_identity());
            self.repellers.update(scope, selector, |repellers| {
                let index = position(repellers, pod, term).unwrap_or_else(|| {
                    repellers.push(ExistingAntiAffinity {
                        home: pod.namespace.clone(),
                        term: Arc::new(term.clone()),
                        members: NodeCounts::default(),
                    });
                    repellers.len() - 1
                });
                repellers[index].members.add(slot, pod);
            });
        }
    }

    /// On each of `slots`, one active pod with the labels of `like` counts as terminating from now on.
    pub(super) fn deactivate(&mut self, like: &Pod, slots: impl Iterator<Item = Slot> + Clone) {
        slots.clone().for_each(|slot| self.record(like, slot, 0, -1));
        self.by_namespace.shrink(&like.namespace, |Groups { members, by_labels, .. }| {
            if let Some(members) = by_labels.get(&like.labels).and_then(|&group| members.get_mut(group)) {
                members.deactivate(slots);
            }
            false
        });
    }

    pub(super) fn remove(&mut self, slot: Slot, pod: &Pod) {
        self.record(pod, slot, -1, -i32::from(!pod.is_terminating));
        self.by_namespace.shrink(&pod.namespace, |Groups { number, members, by_labels, columns }| {
            if let Some(&group) = by_labels.get(&pod.labels)
                && members.get_mut(group).is_some_and(|members| members.remove(slot, pod))
            {
                members.remove(group);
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
        for (term, scope, selector) in repelling_terms(pod) {
            self.identity_terms -= usize::from(selector.reads_identity());
            self.repellers.update(scope, selector, |repellers| {
                if let Some(index) = position(repellers, pod, term)
                    && repellers[index].members.remove(slot, pod)
                {
                    repellers.swap_remove(index);
                }
            });
        }
    }

    pub(super) fn keep_journal(&mut self) {
        self.journal.get_or_insert_default();
    }

    fn record(&mut self, pod: &Pod, slot: Slot, pods: i32, active: i32) {
        if let Some(journal) = &mut self.journal {
            let (namespace, labels) = (pod.namespace.clone(), Arc::clone(&pod.labels));
            Arc::make_mut(journal).push(Movement { namespace, labels, slot, pods, active });
        }
    }
}

fn position(repellers: &[ExistingAntiAffinity], pod: &Pod, term: &AffinityTerm) -> Option<usize> {
    repellers.iter().position(|repeller| repeller.home == pod.namespace && *repeller.term == *term)
}

/// The anti-affinity terms of `pod` that can match anything, once for each scope that they are filed under.
fn repelling_terms(pod: &Pod) -> impl Iterator<Item = (&AffinityTerm, &str, &LabelSelector)> {
    let terms = pod.spec.anti_affinity.iter().filter_map(|term| Some((term, term.selector.as_ref()?)));
    terms.flat_map(move |(term, selector)| {
        let scopes = term.named_namespaces(&pod.namespace).unwrap_or(std::slice::from_ref(&ANY_NAMESPACE));
        scopes.iter().map(move |scope| (term, scope.as_str(), selector))
    })
}
