//! Topology domains: the nodes that share a value of one label.

use std::borrow::Cow;
use std::sync::Arc;

use crate::index::{NodeIndex, NumberedValues, Posting, Slot, SlotSet};
use crate::model::Name;

/// A number that stands for one value of a topology key, for as long as the nodes do not change.
pub type Domain = u32;

/// How one label divides the nodes into domains.
#[derive(Clone, Debug)]
pub struct Topology {
    key: Name,
    labelled: Posting,
    /// `None` where each node has its own value, as with hostnames. The domain is then the slot.
    domains: Option<Arc<NumberedValues>>,
}

impl Topology {
    pub fn new(nodes: &NodeIndex, key: &str) -> Self {
        let column = nodes.label(key);
        let labelled = column.map(|column| column.all().clone()).unwrap_or_default();
        let shared = column.filter(|column| column.value_count() < column.all().len());
        Self { key: key.into(), labelled, domains: shared.map(|column| Arc::clone(column.numbered())) }
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn is_per_node(&self) -> bool {
        self.domains.is_none()
    }

    /// The nodes that have the key.
    pub fn labelled(&self) -> &Posting {
        &self.labelled
    }

    pub fn domain_of(&self, slot: Slot) -> Option<Domain> {
        match &self.domains {
            None => self.labelled.contains(slot).then_some(slot),
            Some(domains) => *domains.by_slot.get(slot as usize)?,
        }
    }

    pub fn add_domain(&self, domain: Domain, slots: &mut SlotSet) {
        match &self.domains {
            None => slots.insert(domain),
            Some(domains) => domains.postings[domain as usize].add_to(slots),
        }
    }

    pub fn add_domains(&self, domains: &SlotSet, slots: &mut SlotSet) {
        if self.is_per_node() {
            slots.union_with(domains);
        } else {
            domains.iter().for_each(|domain| self.add_domain(domain, slots));
        }
    }

    pub fn remove_domain(&self, domain: Domain, slots: &mut SlotSet) {
        self.nodes_in(domain).remove_from(slots);
    }

    pub fn nodes_in(&self, domain: Domain) -> Cow<'_, Posting> {
        match &self.domains {
            None => Cow::Owned(Posting::One(domain)),
            Some(domains) => Cow::Borrowed(&domains.postings[domain as usize]),
        }
    }

    /// Adds to `target` every node that shares a domain with one of `slots`.
    pub fn add_around(&self, slots: impl Iterator<Item = Slot>, target: &mut SlotSet) {
        let mut domains = SlotSet::default();
        domains.extend(slots.filter_map(|slot| self.domain_of(slot)));
        self.add_domains(&domains, target);
    }

    /// How many domains have a node in `slots`, all of which have the key.
    pub fn count_domains(&self, slots: &SlotSet) -> usize {
        match &self.domains {
            None => slots.len(),
            Some(domains) if self.labelled.len() == slots.len() => domains.postings.len(),
            Some(domains) => domains.postings.iter().filter(|posting| posting.intersects(slots)).count(),
        }
    }
}
