//! Namespaces by the labels of their pods.

use super::cow_map::CowMap;
use super::slots::Slots;
use super::{Posting, Slot};
use crate::model::{LabelSelector, Name, Operator, Requirement};

/// The namespaces that have a bound pod, by their pods' labels, so that a term which may look into any namespace
/// looks into few.
#[derive(Clone, Debug, Default)]
pub struct Namespaces {
    names: Slots<Name>,
    /// By key, and then by value.
    by_label: CowMap<Name, CowMap<Name, Posting>>,
}

impl Namespaces {
    /// Every namespace with a pod that matches all of `selectors`, and perhaps others.
    pub fn candidates(&self, selectors: &[&LabelSelector]) -> Vec<&Name> {
        let holders = |requirement: &Requirement| -> Vec<&Posting> {
            let by_value = self.by_label.get(requirement.key());
            requirement.values().iter().filter_map(|value| by_value?.get(value.as_str())).collect()
        };
        let requirements = selectors.iter().flat_map(|selector| selector.requirements());
        let lists = requirements.filter(|requirement| *requirement.operator() == Operator::In).map(holders);
        Posting::rarest_union(&lists.collect::<Vec<_>>(), self.names.taken())
            .into_iter()
            .filter_map(|number| self.names.get(number))
            .collect()
    }

    /// Returns the number that the other methods know it by.
    pub(super) fn insert(&mut self, namespace: &Name) -> Slot {
        self.names.insert(namespace.clone())
    }

    pub(super) fn remove(&mut self, number: Slot) {
        self.names.remove(number);
    }

    /// The first pod with this label has come.
    pub(super) fn insert_label(&mut self, number: Slot, key: &str, value: &str) {
        self.by_label.entry(key.into()).entry(value.into()).insert(number);
    }

    /// The last pod with this label has gone.
    pub(super) fn remove_label(&mut self, number: Slot, key: &str, value: &str) {
        self.by_label.shrink(key, |by_value| {
            by_value.shrink(value, |posting| {
                posting.remove(number);
                posting.is_empty()
            });
            by_value.is_empty()
        });
    }
}
