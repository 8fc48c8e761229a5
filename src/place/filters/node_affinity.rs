//! NodeAffinity: `nodeSelector`, required node affinity, and the affinity that a profile adds.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::filter::{Attempt, DependsOn, Description, Filter, Prepare, Reason, Refused};
use crate::index::{Posting, Slot, SlotSet};
use crate::model::words::listing;
use crate::model::{NAME_FIELD, Node, NodeTerm, Operator, Requirement, Steering};
use crate::place::node_rule_sets::NodeRuleSets;
use crate::place::node_rules;

#[derive(Clone, Debug)]
pub struct NodeAffinity {
    sets: Arc<NodeRuleSets>,
    /// The nodes that the profile's `addedAffinity` allows.
    enforced: Option<SlotSet>,
}

impl Filter for NodeAffinity {
    /// Whether it is the profile's.
    type Part = bool;
    type Cause = SelectorCause;

    const PLUGIN: &'static str = "NodeAffinity";
    const DEPENDS_ON: DependsOn = DependsOn::Steering;

    fn prepare(prepare: &mut Prepare<'_>) -> Option<Self> {
        let (nodes, steering) = (prepare.attempt.cluster.nodes(), prepare.attempt.pod.steering());
        let enforced = prepare.attempt.profile().added_required.as_ref().map(|terms| {
            let mut slots = nodes.all().clone();
            node_rules::keep_any(nodes, terms, &mut slots);
            slots
        });
        (!steering.node_selector.is_empty() || steering.required.is_some() || enforced.is_some())
            .then(|| Self { sets: prepare.node_rule_sets(), enforced })
    }

    fn refusals(&self) -> impl Iterator<Item = (bool, Refused<'_>)> {
        let enforced = self.enforced.iter().map(|slots| (true, Refused::Outside(slots)));
        enforced.chain([(false, Refused::Outside(&self.sets.selected))])
    }

    fn reason(&self, attempt: Attempt<'_>, is_enforced: bool) -> Reason {
        if is_enforced {
            return Reason::nodes("node(s) didn't match scheduler-enforced node affinity");
        }

        if named_nodes(attempt.pod.steering()).is_some_and(|names| names.is_empty()) {
            return Reason::Veto("pod affinity terms conflict".to_owned());
        }
        Reason::nodes("node(s) didn't match Pod's node affinity/selector")
    }

    fn causes(&self, attempt: Attempt<'_>, is_enforced: bool, slot: Slot, causes: &mut Vec<Self::Cause>) {
        if is_enforced {
            return causes.push(SelectorCause::Enforced);
        }

        let (steering, nodes) = (attempt.pod.steering(), attempt.cluster.nodes());
        // The index is in the processor's cache, and each node's own labels are not.
        let entries = steering.node_selector.iter().enumerate();
        let (unmet, node) =
            (entries.filter(|(_, (key, value))| !nodes.with_label(key, value).contains(slot)), nodes.node(slot));
        causes.extend(unmet.take(MAX_BLAMED).map(|(position, _)| SelectorCause::Entry(position)));
        if let Some(terms) = steering.required.as_ref().filter(|terms| !terms.iter().any(|term| term.matches(node))) {
            let failures = terms.iter().map(|term| failing_parts(term, node)).enumerate();
            // An empty term fails with no part to blame, and is the least useful to point at.
            let (term, mut failing) =
                failures.min_by_key(|(_, failing)| (failing.is_empty(), failing.len())).unwrap_or_default();
            failing.truncate(MAX_BLAMED);
            failing.shrink_to_fit();
            causes.push(SelectorCause::RequiredTerm { term, failing });
        }
    }

    fn describe(&self, attempt: Attempt<'_>, cause: &Self::Cause, slots: &[Slot]) -> Description {
        match cause {
            SelectorCause::Entry(position) => {
                let (key, value) = &attempt.pod.steering().node_selector[*position];
                Description::keyed(
                    key,
                    format!("nodeSelector wants {key}={value:?}, {}", what_they_have(attempt, key, slots)),
                )
            }
            SelectorCause::Enforced => {
                let profile = attempt.profile();
                let terms = listing(profile.added_required.iter().flatten(), 3);
                Description::new(format!("the scheduler's profile {} allows only nodes with {terms}", profile.name))
            }
            SelectorCause::RequiredTerm { term, failing } => describe_term(attempt, *term, failing, slots),
        }
    }

    fn distance(cause: &Self::Cause) -> u32 {
        match cause {
            SelectorCause::Enforced => 30,
            SelectorCause::Entry(_) => 10,
            SelectorCause::RequiredTerm { failing, .. } => 9 + failing.len().max(1) as u32,
        }
    }

    fn node_names(&self, attempt: Attempt<'_>) -> Option<SlotSet> {
        let nodes = attempt.cluster.nodes();
        Some(nodes.set_of(named_nodes(attempt.pod.steering())?.iter().filter_map(|name| nodes.slot_of(name))))
    }
}

/// Entries of `nodeSelector`, or parts of a term, that one node is refused for. A pod may have thousands.
const MAX_BLAMED: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SelectorCause {
    /// The entry of `nodeSelector` at this position.
    Entry(usize),
    /// No required term matches; this one comes closest, and fails on these of its expressions and then fields.
    RequiredTerm { term: usize, failing: Vec<usize> },
    /// The profile's `addedAffinity`.
    Enforced,
}

/// The only names that the scheduler will look at, when every required term names its nodes.
fn named_nodes(steering: &Steering) -> Option<BTreeSet<&str>> {
    let terms = steering.required.as_ref().filter(|terms| !terms.is_empty())?;
    let mut names = BTreeSet::new();
    for term in terms {
        let lists = term.fields.iter().filter(|field| field.key() == NAME_FIELD && *field.operator() == Operator::In);
        let sets = lists.map(|field| field.values().iter().map(String::as_str).collect::<BTreeSet<_>>());
        names.extend(sets.reduce(|a, b| &a & &b)?);
    }
    Some(names)
}

fn failing_parts(term: &NodeTerm, node: &Node) -> Vec<usize> {
    let expressions = term.expressions.iter().map(|expression| expression.matches(&node.labels));
    let outcomes = expressions.chain(term.fields.iter().map(|field| field.matches_name(&node.name)));
    outcomes.enumerate().filter(|(_, holds)| !holds).map(|(position, _)| position).collect()
}

/// The requirements that a `RequiredTerm` cause points at, each with whether it is on a label.
pub fn failing_requirements<'a>(
    steering: &'a Steering,
    term: usize,
    failing: &[usize],
) -> Vec<(&'a Requirement, bool)> {
    let Some(term) = steering.required_terms().get(term) else { return Vec::new() };
    let parts = term
        .expressions
        .iter()
        .map(|requirement| (requirement, true))
        .chain(term.fields.iter().map(|requirement| (requirement, false)));
    parts.enumerate().filter(|(position, _)| failing.contains(position)).map(|(_, part)| part).collect()
}

fn describe_term(attempt: Attempt<'_>, term: usize, failing: &[usize], slots: &[Slot]) -> Description {
    let steering = attempt.pod.steering();
    let failing = failing_requirements(steering, term, failing);
    let Some((first, _)) = failing.first() else {
        return Description::new("node affinity has only empty terms, which match no node");
    };
    let mut wants = Vec::new();
    for (requirement, is_label) in &failing {
        let mut text = format!("{} {}", requirement.key(), requirement.operator().as_ref());
        if !requirement.values().is_empty() {
            text += &format!(" [{}]", listing(requirement.values(), 6));
        }
        if *is_label {
            text += &format!(", {}", what_they_have(attempt, requirement.key(), slots));
        }
        wants.push(text);
    }
    let lead = if steering.required_terms().len() == 1 {
        "node affinity"
    } else {
        "no node affinity term matches; the closest"
    };
    Description::keyed(first.key(), format!("{lead} wants {}", wants.join("; ")))
}

fn what_they_have(attempt: Attempt<'_>, key: &str, slots: &[Slot]) -> String {
    let (nodes, mut values) = (attempt.cluster.nodes(), BTreeSet::new());
    // Nodes of a pool mostly share a value, which the index shows without reading their labels.
    let (column, mut latest) = (nodes.label(key), None::<&Posting>);
    for &slot in slots.iter().filter(|&&slot| column.is_some_and(|column| column.all().contains(slot))) {
        if !latest.is_some_and(|posting| posting.contains(slot))
            && let Some(value) = nodes.node(slot).label(key)
        {
            latest = Some(nodes.with_label(key, value));
            values.insert(value);
        }
    }
    if values.is_empty() {
        return "and the label is missing".to_owned();
    }
    let some_lack_it = slots.iter().any(|&slot| column.is_some_and(|column| !column.all().contains(slot)));
    let or_none = if some_lack_it { " or no such label" } else { "" };
    format!("not {}{or_none}", listing(values.iter().map(|value| format!("{value:?}")), 3))
}
