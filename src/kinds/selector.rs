//! Node selectors and label selectors, wherever they stand.

use crate::manifest::field::Field;
use crate::model::{LabelSelector, NodeTerm, Operator, Requirement};

pub(super) fn node_selector(selector: Field<'_>) -> Option<Vec<NodeTerm>> {
    Some(selector.set()?.get("nodeSelectorTerms").items().map(node_term).collect())
}

pub(super) fn node_term(term: Field<'_>) -> NodeTerm {
    NodeTerm { expressions: requirements(term.get("matchExpressions")), fields: requirements(term.get("matchFields")) }
}

fn requirements(list: Field<'_>) -> Vec<Requirement> {
    let requirement = |entry: Field<'_>| {
        let operator = Operator::from(entry.get("operator").text());
        Requirement::new(entry.get("key").text().to_owned(), operator, entry.get("values").strings())
    };
    list.items().map(requirement).collect()
}

pub fn label_selector(selector: Field<'_>) -> Option<LabelSelector> {
    let labels = selector.set()?.get("matchLabels").labels();
    Some(LabelSelector {
        labels: labels.iter().map(|(key, value)| Requirement::equals(key, value)).collect(),
        expressions: requirements(selector.get("matchExpressions")),
    })
}
