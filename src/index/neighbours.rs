//! Finds bound pods by label selector, and the anti-affinity terms that a new pod would meet, without
//! looking at any other pod.

use std::sync::Arc;

use super::columns::Columns;
use super::cow_map::CowMap;
use super::slots::Slots;
use super::{BySelector, Slot};
use crate::model::{AffinityTerm, LabelSelector, Labels, Name, Pod};

/// The scope of terms that may look beyond their own namespace.
const ANY_NAMESPACE: &str = "*";

/// How many pods of one group are on one node.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub slot: Slot,
    pub pods: u32,
    /// Those of `pods` that are not terminating.
    pub active: u32,
    /// None of them has a lower priority than this.
    pub priority_floor: i32,
}

/// Sorted by slot.
#[derive(Clone, Debug, Default)]
struct Members(Arc<Vec<Member>>);

impl Members {
    fn add(&mut self, slot: Slot, pod: &Pod) {
        let members = Arc::make_mut(&mut self.0);
        let index = members.binary_search_by_key(&slot, |member| member.slot).unwrap_or_else(|index| {
            members.insert(index, Member { slot, pods: 0, active: 0, priority_floor: i32::MAX });
            index
        });
        members[index].pods += 1;
        members[index].priority_floor = members[index].priority_floor.min(pod.priority());
        members[index].active += u32::from(!pod.is_terminating);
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
    members: Slots<Members>,
    by_labels: CowMap<Arc<Labels>, Slot>,
    columns: Columns,
}

/// One anti-affinity term and where the pods that hold it are.
#[derive(Clone, Debug)]
struct Repeller {
    home: Name,
    term: Arc<AffinityTerm>,
    members: Members,
}

#[derive(Clone, Debug, Default)]
pub struct Neighbours {
    by_namespace: CowMap<Name, Groups>,
    repellers: BySelector<Repeller>,
}

impl Neighbours {
    /// The namespaces that have a bound pod.
    pub fn namespaces(&self) -> impl Iterator<Item = &Name> {
        self.by_namespace.iter().map(|(namespace, _)| namespace)
    }

    /// Calls `visit` for the pods in `namespace` that match all of `selectors`. A node may come more than once.
    pub fn visit_matching(&self, namespace: &str, selectors: &[&LabelSelector], mut visit: impl FnMut(&Member)) {
        let Some(groups) = self.by_namespace.get(namespace) else { return };
        let requirements = selectors.iter().flat_map(|selector| selector.requirements());
        let matching = groups.columns.matching(requirements, groups.members.taken());
        for members in matching.into_iter().filter_map(|group| groups.members.get(group)) {
            members.0.iter().for_each(&mut visit);
        }
    }

    /// The anti-affinity terms of bound pods whose selectors match `pod`, each with its holders' namespace and nodes.
    pub fn repelling<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = (&'a Name, &'a AffinityTerm, &'a [Member])> {
        let repellers =
            [&pod.namespace, ANY_NAMESPACE].into_iter().flat_map(|scope| self.repellers.candidates(scope, &pod.labels));
        let matching = repellers.filter(|repeller| repeller.term.selects(&pod.labels));
        matching.map(|repeller| (&repeller.home, &*repeller.term, repeller.members.0.as_slice()))
    }

    pub(super) fn add(&mut self, slot: Slot, pod: &Pod) {
        let Groups { members, by_labels, columns } = self.by_namespace.entry(pod.namespace.clone());
        let group = by_labels.get(&pod.labels).copied().unwrap_or_else(|| {
            let group = members.insert(Members::default());
            pod.labels.iter().for_each(|(key, value)| columns.insert(key, value, group));
            by_labels.insert(Arc::clone(&pod.labels), group);
            group
        });
        if let Some(members) = members.get_mut(group) {
            members.add(slot, pod);
        }
        for (term, scope, selector) in repelling_terms(pod) {
            self.repellers.update(scope, selector, |repellers| {
                let index = position(repellers, pod, term).unwrap_or_else(|| {
                    repellers.push(Repeller {
                        home: pod.namespace.clone(),
                        term: Arc::new(term.clone()),
                        members: Members::default(),
                    });
                    repellers.len() - 1
                });
                repellers[index].members.add(slot, pod);
            });
        }
    }

    /// On each of `slots`, one active pod with the labels of `like` counts as terminating from now on.
    pub(super) fn deactivate(&mut self, like: &Pod, slots: impl Iterator<Item = Slot>) {
        let Groups { members, by_labels, .. } = self.by_namespace.entry(like.namespace.clone());
        let Some(Members(members)) = by_labels.get(&like.labels).and_then(|&group| members.get_mut(group)) else {
            return;
        };
        let members = Arc::make_mut(members);
        for slot in slots {
            if let Ok(index) = members.binary_search_by_key(&slot, |member| member.slot) {
                members[index].active -= 1;
            }
        }
    }

    pub(super) fn remove(&mut self, slot: Slot, pod: &Pod) {
        self.by_namespace.shrink(&pod.namespace, |Groups { members, by_labels, columns }| {
            if let Some(&group) = by_labels.get(&pod.labels)
                && members.get_mut(group).is_some_and(|members| members.remove(slot, pod))
            {
                members.remove(group);
                by_labels.remove(&pod.labels);
                pod.labels.iter().for_each(|(key, value)| columns.remove(key, value, group));
            }
            by_labels.is_empty()
        });
        for (term, scope, selector) in repelling_terms(pod) {
            self.repellers.update(scope, selector, |repellers| {
                if let Some(index) = position(repellers, pod, term)
                    && repellers[index].members.remove(slot, pod)
                {
                    repellers.swap_remove(index);
                }
            });
        }
    }
}

fn position(repellers: &[Repeller], pod: &Pod, term: &AffinityTerm) -> Option<usize> {
    repellers.iter().position(|repeller| repeller.home == pod.namespace && *repeller.term == *term)
}

/// The anti-affinity terms of `pod` that can match anything, each with the scope that it is filed under.
fn repelling_terms(pod: &Pod) -> impl Iterator<Item = (&AffinityTerm, &str, &LabelSelector)> {
    pod.spec.anti_affinity.iter().filter_map(|term| {
        let stays_home = term.namespaces.is_empty() && term.namespace_selector.is_none();
        Some((term, if stays_home { &pod.namespace } else { ANY_NAMESPACE }, term.selector.as_ref()?))
    })
}
