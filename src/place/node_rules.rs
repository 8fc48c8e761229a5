//! The set algebra of the filters that need only nodes: NodeUnschedulable, NodeName, TaintToleration and NodeAffinity.

use crate::index::{Counter, NodeIndex, Posting, SlotSet};
use crate::model::{Effect, NodeTerm, Profile, Steering, Toleration, TolerationOperator};

/// The nodes that pass all four. A typed query takes only this, and never builds a `Fit`.
pub fn feasible(nodes: &NodeIndex, steering: &Steering) -> SlotSet {
    let mut slots = named(nodes, steering);
    if steering.is_stopped_by_cordon() {
        nodes.cordoned().remove_from(&mut slots);
    }
    keep_tolerated(nodes, steering, &mut slots);
    if !slots.is_empty() {
        keep_selected(nodes, steering, &mut slots);
    }
    slots
}

/// `feasible` for a profile that may add an affinity, or leave a filter out.
pub fn feasible_under(nodes: &NodeIndex, steering: &Steering, profile: &Profile) -> SlotSet {
    if !profile.changes_node_rules() || steering.node_name.is_some() {
        return feasible(nodes, steering);
    }
    let mut slots = nodes.all().clone();
    if profile.runs("NodeUnschedulable") && steering.is_stopped_by_cordon() {
        nodes.cordoned().remove_from(&mut slots);
    }
    if profile.runs("TaintToleration") {
        keep_tolerated(nodes, steering, &mut slots);
    }
    if profile.runs("NodeAffinity") {
        keep_selected(nodes, steering, &mut slots);
        if let Some(terms) = &profile.added_required {
            keep_any(nodes, terms, &mut slots);
        }
    }
    slots
}

/// The node that `nodeName` names, or all of them.
pub fn named(nodes: &NodeIndex, steering: &Steering) -> SlotSet {
    match &steering.node_name {
        Some(name) => nodes.set_of(nodes.slot_of(name)),
        None => nodes.all().clone(),
    }
}

pub fn keep_tolerated(nodes: &NodeIndex, steering: &Steering, slots: &mut SlotSet) {
    for effect in Effect::ALL.into_iter().filter(|&effect| steering.is_stopped_by(effect)) {
        untolerated(nodes, &steering.tolerations, effect).keep_zeros(slots);
    }
}

/// How many taints with `effect` each node has that no toleration matches.
pub fn untolerated(nodes: &NodeIndex, tolerations: &[Toleration], effect: Effect) -> Counter {
    if nodes.taint_counts(effect).is_unused() {
        return Counter::default();
    }
    let mut tolerated: Vec<(&str, &Posting)> = Vec::new();
    for toleration in tolerations.iter().filter(|toleration| toleration.effect.covers(effect)) {
        let key = toleration.key.as_str();
        match (&toleration.operator, nodes.taint(key, effect)) {
            (TolerationOperator::Exists, _) if key.is_empty() => return Counter::default(),
            (TolerationOperator::Equal, _) if key.is_empty() => {
                let columns = nodes.taint_keys(effect);
                tolerated.extend(columns.map(|(key, column)| (key.as_str(), column.with_value(&toleration.value))));
            }
            (TolerationOperator::Exists, Some(column)) => tolerated.push((key, column.all())),
            (TolerationOperator::Equal, Some(column)) => tolerated.push((key, column.with_value(&toleration.value))),
            (TolerationOperator::Gt | TolerationOperator::Lt, Some(column)) => {
                let passing = column.values().filter(|(value, _)| toleration.matches_value(value));
                tolerated.extend(passing.map(|(_, posting)| (key, posting)));
            }
            _ => {}
        }
    }
    // A node has one taint at most for a key and effect, however many tolerations match it.
    tolerated.sort_unstable_by_key(|(key, _)| *key);
    let mut counts = nodes.taint_counts(effect).clone();
    for same_key in tolerated.chunk_by(|a, b| a.0 == b.0) {
        let mut slots = nodes.none();
        for (_, posting) in same_key.iter() {
            posting.add_to(&mut slots);
        }
        counts.decrement(slots);
    }
    counts
}

/// `nodeSelector` and required node affinity.
pub fn keep_selected(nodes: &NodeIndex, steering: &Steering, slots: &mut SlotSet) {
    for (key, value) in &steering.node_selector {
        nodes.with_label(key, value).narrow(slots);
    }
    if let Some(terms) = &steering.required {
        keep_any(nodes, terms, slots);
    }
}

pub fn keep_any(nodes: &NodeIndex, terms: &[NodeTerm], slots: &mut SlotSet) {
    let Some((last, others)) = terms.split_last() else { return slots.clear() };
    if others.is_empty() {
        return keep_matching(nodes, last, slots);
    }
    let mut any = slots.cleared();
    for term in terms {
        any.union_with(&matching(nodes, term, slots));
    }
    *slots = any;
}

/// The nodes of `slots` that match `term`.
pub fn matching(nodes: &NodeIndex, term: &NodeTerm, slots: &SlotSet) -> SlotSet {
    let mut matching = slots.clone();
    keep_matching(nodes, term, &mut matching);
    matching
}

fn keep_matching(nodes: &NodeIndex, term: &NodeTerm, slots: &mut SlotSet) {
    if term.is_empty() {
        return slots.clear();
    }
    term.expressions.iter().for_each(|expression| nodes.narrow(expression, slots));
    for field in &term.fields {
        match field.name_test().map(|(name, wanted)| (nodes.slot_of(name), wanted)) {
            Some((Some(slot), true)) => Posting::One(slot).narrow(slots),
            Some((Some(slot), false)) => slots.remove(slot),
            Some((None, false)) => {}
            Some((None, true)) | None => slots.clear(),
        }
    }
}
