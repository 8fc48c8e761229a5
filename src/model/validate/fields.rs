//! The checks of single keys, values and expressions that the others are made of.

use crate::model::names::{
    LABEL_KEY_RULE, LABEL_VALUE_RULE, SUBDOMAIN_RULE, is_label_key, is_label_value, is_subdomain,
};
use crate::model::{Labels, Operator, Problem, Requirement};

pub fn labels(field: &str, labels: &Labels) -> Vec<Problem> {
    labels.iter().filter_map(|(key, value)| label(field, key, value)).collect()
}

pub(super) fn label(field: &str, key: &str, value: &str) -> Option<Problem> {
    key_fault(key).or_else(|| value_fault(value)).map(|fault| Problem::invalid(format!("{field}[{key}]"), fault))
}

pub fn key_fault(key: &str) -> Option<String> {
    (!is_label_key(key)).then(|| format!("{key:?} is not a valid key: {LABEL_KEY_RULE}"))
}

pub fn value_fault(value: &str) -> Option<String> {
    (!is_label_value(value)).then(|| format!("{value:?} is not a valid value: {LABEL_VALUE_RULE}"))
}

pub(super) fn name_fault(name: &str) -> Option<String> {
    (!is_subdomain(name)).then(|| format!("{name:?} is not a valid name: {SUBDOMAIN_RULE}"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// The API server looks at its values only in a required term, and only in newer releases.
    NodeTerm,
    LabelSelector,
}

/// The fault in one expression, with its path relative to that expression.
pub(super) fn expression(requirement: &Requirement, dialect: Dialect) -> Option<Problem> {
    let operator = requirement.operator();
    let compares = matches!(operator, Operator::Gt | Operator::Lt);
    let in_selector = dialect == Dialect::LabelSelector;
    if matches!(operator, Operator::Unknown(_)) || (compares && in_selector) {
        let choices =
            if in_selector { "In, NotIn, Exists or DoesNotExist" } else { "In, NotIn, Exists, DoesNotExist, Gt or Lt" };
        return Some(Problem::invalid("operator", format!("unknown operator {:?}; use {choices}", operator.as_ref())));
    }
    if requirement.parses() {
        return None;
    }
    let values = requirement.values();
    let wanted = match operator {
        Operator::In | Operator::NotIn if values.is_empty() => Some("at least one value"),
        Operator::Exists | Operator::DoesNotExist if !values.is_empty() => Some("no values"),
        Operator::Gt | Operator::Lt if values.len() != 1 => Some("exactly one value"),
        _ => None,
    };
    if let Some(wanted) = wanted {
        return Some(Problem::invalid("values", format!("operator {} takes {wanted}", operator.as_ref())));
    }
    if let Some(fault) = key_fault(requirement.key()) {
        return Some(Problem::invalid("key", fault));
    }
    if in_selector { bad_value(requirement) } else { None }
}

pub(super) fn bad_value(requirement: &Requirement) -> Option<Problem> {
    let fault =
        |(index, value): (usize, &String)| Some(Problem::invalid(format!("values[{index}]"), value_fault(value)?));
    requirement.values().iter().enumerate().find_map(fault)
}

/// Runs `check` on each item of the list at `field`, and gives its faults their full paths.
pub(super) fn each<'a, T, I: IntoIterator<Item = Problem>>(
    field: &'a str,
    items: &'a [T],
    check: impl Fn(&'a T) -> I + 'a,
) -> impl Iterator<Item = Problem> {
    items.iter().enumerate().flat_map(move |(index, item)| {
        check(item).into_iter().map(move |problem| problem.under(&format!("{field}[{index}]")))
    })
}
