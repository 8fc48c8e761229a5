//! Finds bound pods by label selector, and the anti-affinity terms that a new pod would meet, without
//! looking at any other pod.

use std::hash::BuildHasher;
use std::sync::Arc;

use super::Slot;
use super::columns::Columns;
use super::cow_map::CowMap;
use super::slots::Slots;
use crate::model::{AffinityTerm, LabelSelector, Labels, Name, Operator, Pod};

/// How many pods of one group are on one node.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub slot: Slot,
    pub pods: u32,
    /// Those of `pods` that are not terminating.
    pub active: u32,
}

/// Sorted by slot.
#[derive(Clone, Debug, Default)]
struct Members(Arc<Vec<Member>>);

impl Members {
    fn add(&mut self, slot: Slot, pod: &Pod) {
        let members = Arc::make_mut(&mut self.0);
        let index = members.binary_search_by_key(&slot, |member| member.slot).unwrap_or_else(|index| {
            members.insert(index, Member { slot, pods: 0, active: 0 });
            index
        });
        members[index].pods += 1;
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
    /// By the hash of a label that the term requires, and of its namespace if it looks only there.
    repellers: CowMap<u64, Arc<Vec<Repeller>>>,
}

impl Neighbours {
    /// The namespaces that have a bound pod.
    pub fn namespaces(&self) -> impl Iterator<Item = &Name> {
        self.by_namespace.iter().map(|(namespace, _)| namespace)
    }

    /// Calls `visit` for the pods in `namespace` that match all of `selectors`. A node may come more than once.
    pub fn visit_matching(&self, namespace: &str, selectors: &[&LabelSelector], mut visit: impl FnMut(&Member)) {
        let Some(groups) = self.by_namespace.get(namespace) else { return };
        let mut matching = groups.members.taken().clone();
        for requirement in selectors.iter().flat_map(|selector| selector.requirements()) {
            groups.columns.narrow(requirement, &mut matching);
        }
        for members in matching.iter().filter_map(|group| groups.members.get(group)) {
            members.0.iter().for_each(&mut visit);
        }
    }

    /// The anti-affinity terms of bound pods whose selectors match `pod`, each with its holders' namespace and nodes.
    pub fn repelling<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = (&'a Name, &'a AffinityTerm, &'a [Member])> {
        let labels = pod.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain([("", "")]);
        let anchors = labels.flat_map(|label| [anchor(&pod.namespace, label), anchor("", label)]);
        let repellers = anchors.filter_map(|anchor| self.repellers.get(&anchor)).flat_map(|list| list.iter());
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
        for term in &pod.spec.anti_affinity {
            let repellers = Arc::make_mut(self.repellers.entry(anchor_of(term, &pod.namespace)));
            let index = position(repellers, pod, term).unwrap_or_else(|| {
                repellers.push(Repeller {
                    home: pod.namespace.clone(),
                    term: Arc::new(term.clone()),
                    members: Members::default(),
                });
                repellers.len() - 1
            });
            repellers[index].members.add(slot, pod);
        }
    }

    /// Counts a pod that was added as active as terminating from now on.
    pub(super) fn deactivate(&mut self, slot: Slot, pod: &Pod) {
        let Groups { members, by_labels, .. } = self.by_namespace.entry(pod.namespace.clone());
        if let Some(Members(members)) = by_labels.get(&pod.labels).and_then(|&group| members.get_mut(group))
            && let Ok(index) = members.binary_search_by_key(&slot, |member| member.slot)
        {
            Arc::make_mut(members)[index].active -= 1;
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
        for term in &pod.spec.anti_affinity {
            self.repellers.shrink(&anchor_of(term, &pod.namespace), |repellers| {
                let repellers = Arc::make_mut(repellers);
                if let Some(index) = position(repellers, pod, term)
                    && repellers[index].members.remove(slot, pod)
                {
                    repellers.swap_remove(index);
                }
                repellers.is_empty()
            });
        }
    }
}

fn position(repellers: &[Repeller], pod: &Pod, term: &AffinityTerm) -> Option<usize> {
    repellers.iter().position(|repeller| repeller.home == pod.namespace && *repeller.term == *term)
}

fn anchor_of(term: &AffinityTerm, home: &str) -> u64 {
    let mut requirements = term.selector.iter().flat_map(LabelSelector::requirements);
    let label = requirements.find_map(|requirement| match (requirement.operator(), requirement.values()) {
        (Operator::In, [value]) => Some((requirement.key(), value.as_str())),
        _ => None,
    });
    let stays_home = term.namespaces.is_empty() && term.namespace_selector.is_none();
    anchor(if stays_home { home } else { "" }, label.unwrap_or_default())
}

/// A collision only means one more term to test.
fn anchor(namespace: &str, label: (&str, &str)) -> u64 {
    foldhash::fast::FixedState::default().hash_one((namespace, label))
}
