//! The nodes that a volume can be reached from.

use crate::index::{NodeIndex, Posting, Slot, SlotSet};
use crate::kinds::PersistentVolume;
use crate::model::well_known::{BETA_REGION, BETA_ZONE, REGION, ZONE, successor_of};
use crate::model::words::listing;
use crate::model::{Node, NodeTerm};

/// One place where a volume may come to be.
#[derive(Clone, Debug)]
pub struct Landing {
    /// `zone=a`, or `volume pv-1`.
    pub place: String,
    pub nodes: SlotSet,
}

/// Upstream's CheckNodeAffinity has only a node's labels, so `matchFields` always holds.
pub fn in_affinity(nodes: &NodeIndex, volume: &PersistentVolume) -> SlotSet {
    let Some(terms) = &volume.node_affinity else { return nodes.all().clone() };
    let mut inside = nodes.none();
    for term in terms.iter().filter(|term| !term.is_empty()) {
        let mut matching = nodes.all().clone();
        for expression in &term.expressions {
            nodes.narrow(expression, &mut matching);
        }
        inside.union_with(&matching);
    }
    inside
}

pub fn is_in_affinity(node: &Node, volume: &PersistentVolume) -> bool {
    let matches = |term: &NodeTerm| {
        !term.is_empty() && term.expressions.iter().all(|requirement| requirement.matches(&node.labels))
    };
    volume.node_affinity.as_ref().is_none_or(|terms| terms.iter().any(matches))
}

/// The node of a local volume. It may miss one whose affinity is written in a roundabout way.
pub fn only_node(nodes: &NodeIndex, volume: &PersistentVolume) -> Option<Slot> {
    let [term] = volume.node_affinity.as_deref()? else { return None };
    let [expression] = term.expressions.as_slice() else { return None };
    if let Posting::One(slot) = nodes.with_label(expression.key(), expression.only_value()?) {
        Some(*slot)
    } else {
        None
    }
}

/// By both its affinity and its zone labels.
pub fn reach_of(nodes: &NodeIndex, volume: &PersistentVolume) -> SlotSet {
    in_affinity(nodes, volume).without(&outside_zone(nodes, volume))
}

/// `zone In [a] (w-1, w-2)`: what ties a pod to some nodes, and those nodes.
pub fn ties(nodes: &NodeIndex, volume: &PersistentVolume) -> String {
    let terms = volume.node_affinity.iter().flatten().map(ToString::to_string);
    let ties = listing(terms.chain(volume.topology_labels().map(|(key, value)| format!("{key}={value}"))), 2);
    let reached = nodes.by_name(&reach_of(nodes, volume));
    if reached.is_empty() {
        return format!("{ties}, where there is no node");
    }
    format!("{ties} ({})", listing(reached.iter().map(|&slot| nodes.name(slot)), 2))
}

/// The nodes that VolumeZone refuses.
pub fn outside_zone(nodes: &NodeIndex, volume: &PersistentVolume) -> SlotSet {
    let mut inside = nodes.all().clone();
    for (key, values) in volume.topology_labels() {
        if values.split("__").any(str::is_empty) {
            continue;
        }
        let mut listed = nodes.none();
        // A node without the deprecated label is judged by its successor.
        if let Some(successor) = successor_of(key) {
            values.split("__").for_each(|value| nodes.with_label(successor, value).add_to(&mut listed));
            if let Some(column) = nodes.label(key) {
                column.all().remove_from(&mut listed);
            }
        }
        values.split("__").for_each(|value| nodes.with_label(key, value).add_to(&mut listed));
        inside.intersect_with(&listed);
    }
    // A node with no zone or region at all passes.
    let mut zoned = nodes.none();
    for column in [ZONE, REGION, BETA_ZONE, BETA_REGION].iter().filter_map(|key| nodes.label(key)) {
        column.all().add_to(&mut zoned);
    }
    zoned.without(&inside)
}
