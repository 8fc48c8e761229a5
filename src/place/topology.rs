use super::fit::Impact;
use crate::index::{Column, NodeIndex, Posting, Slot, SlotSet};
use crate::model::Name;

/// Up to this many domains, testing each is quicker than reading a node's label.
const FEW: usize = 12;

/// A number that stands for one value of a topology key.
pub type Domain = u32;

/// How one label divides the nodes into domains.
#[derive(Clone, Debug)]
pub struct Topology {
    key: Name,
    column: Column,
    layout: Layout,
}

#[derive(Clone, Debug)]
enum Layout {
    /// Hostnames: the domain is the slot.
    PerNode,
    /// Zones: the domain is a position in this list.
    Few(Vec<Posting>),
    /// Racks: the domain is its lowest slot.
    Many,
}

impl Topology {
    pub fn new(nodes: &NodeIndex, key: &str) -> Self {
        let column = nodes.label(key).cloned().unwrap_or_default();
        let layout = match column.value_count() {
            count if count == column.all().len() => Layout::PerNode,
            ..=FEW => Layout::Few(column.values().map(|(_, posting)| posting.clone()).collect()),
            _ => Layout::Many,
        };
        Self { key: key.into(), column, layout }
    }

    pub fn is_per_node(&self) -> bool {
        matches!(self.layout, Layout::PerNode)
    }

    /// The nodes that have the key.
    pub fn labelled(&self) -> &Posting {
        self.column.all()
    }

    pub fn domain_of(&self, nodes: &NodeIndex, slot: Slot) -> Option<Domain> {
        match &self.layout {
            Layout::PerNode => self.labelled().contains(slot).then_some(slot),
            Layout::Few(domains) => {
                domains.iter().position(|domain| domain.contains(slot)).map(|index| index as Domain)
            }
            Layout::Many => self.column.with_value(nodes.node(slot).label(&self.key)?).iter().next(),
        }
    }

    pub fn add_domain(&self, nodes: &NodeIndex, domain: Domain, slots: &mut SlotSet) {
        match &self.layout {
            Layout::PerNode => slots.insert(domain),
            Layout::Few(domains) => domains[domain as usize].add_to(slots),
            Layout::Many => self.column.with_value(nodes.node(domain).label(&self.key).unwrap_or("")).add_to(slots),
        }
    }

    /// Adds a domain to the nodes that refuse the next replica.
    pub(super) fn close_domain(&self, nodes: &NodeIndex, domain: Domain, closed: &mut SlotSet) -> Impact {
        self.add_domain(nodes, domain, closed);
        if self.is_per_node() { Impact::ClosesItsNode } else { Impact::ReachesOthers }
    }

    /// Adds to `target` every node that shares a domain with one of `slots`.
    pub fn add_around(&self, nodes: &NodeIndex, slots: impl Iterator<Item = Slot>, target: &mut SlotSet) {
        let labelled = slots.filter(|&slot| self.labelled().contains(slot));
        if self.is_per_node() {
            return target.extend(labelled);
        }
        let mut covered = SlotSet::default();
        for slot in labelled {
            if let Some(domain) = (!covered.contains(slot)).then(|| self.domain_of(nodes, slot)).flatten() {
                self.add_domain(nodes, domain, &mut covered);
            }
        }
        target.add(&covered);
    }

    /// How many domains have a node in `slots`, all of which have the key.
    pub fn count_domains(&self, slots: &SlotSet) -> usize {
        match self.layout {
            Layout::PerNode => slots.len(),
            _ => self.column.values().filter(|(_, posting)| posting.intersects(slots)).count(),
        }
    }
}
