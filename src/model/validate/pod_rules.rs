//! Spread constraints and pod affinity.

use super::fields::{Dialect, each, expression, key_fault, label};
use crate::model::names::is_dns_label;
use crate::model::{AffinityTerm, LabelSelector, Labels, PodSpec, Problem, SpreadConstraint};

const SPREAD_PATH: &str = "topologySpreadConstraints";
/// Spread constraints and required pod affinity terms in one pod, together.
const MAX_POD_TERMS: usize = 200;

pub(super) fn check(spec: &PodSpec, problems: &mut Vec<Problem>) {
    let count = spec.spread.len() + spec.affinity.len() + spec.anti_affinity.len();
    if count > MAX_POD_TERMS {
        let field = if spec.spread.len() > MAX_POD_TERMS / 2 { SPREAD_PATH } else { "affinity" };
        return problems.push(Problem::too_large(field, count, MAX_POD_TERMS));
    }
    problems.extend(each(SPREAD_PATH, &spec.spread, spread_constraint));
    for (index, constraint) in spec.spread.iter().enumerate() {
        let is_twin = |other: &SpreadConstraint| {
            other.topology_key == constraint.topology_key && other.is_hard == constraint.is_hard
        };
        if spec.spread[..index].iter().any(is_twin) {
            let message = "an earlier constraint has the same topologyKey and whenUnsatisfiable";
            problems.push(Problem::invalid(format!("{SPREAD_PATH}[{index}]"), message));
        }
    }
    problems.extend(each(PodSpec::AFFINITY_PATH, &spec.affinity, affinity_term));
    problems.extend(each(PodSpec::ANTI_AFFINITY_PATH, &spec.anti_affinity, affinity_term));
}

fn spread_constraint(constraint: &SpreadConstraint) -> Vec<Problem> {
    let mut problems = label_selector("labelSelector", constraint.selector.as_ref());
    if constraint.max_skew <= 0 {
        problems.push(Problem::invalid("maxSkew", "must be greater than zero"));
    }
    if constraint.topology_key.is_empty() {
        problems.push(Problem::invalid("topologyKey", "is required"));
    }
    match constraint.min_domains {
        Some(..=0) => problems.push(Problem::invalid("minDomains", "must be greater than zero")),
        Some(_) if !constraint.is_hard => {
            problems.push(Problem::invalid("minDomains", "needs whenUnsatisfiable: DoNotSchedule"));
        }
        _ => {}
    }
    problems.extend(label_keys("matchLabelKeys", &constraint.match_label_keys, constraint.selector.as_ref()));
    problems
}

pub fn affinity_term(term: &AffinityTerm) -> Vec<Problem> {
    let mut problems = label_selector("labelSelector", term.selector.as_ref());
    problems.extend(label_selector("namespaceSelector", term.namespace_selector.as_ref()));
    if term.topology_key.is_empty() {
        problems.push(Problem::invalid("topologyKey", "is required"));
    } else if let Some(fault) = key_fault(&term.topology_key) {
        problems.push(Problem::invalid("topologyKey", fault));
    }
    problems.extend(each("namespaces", &term.namespaces, |name| {
        (!is_dns_label(name)).then(|| Problem::invalid("", format!("{name:?} is not a valid namespace name")))
    }));
    problems.extend(label_keys("matchLabelKeys", &term.match_label_keys, term.selector.as_ref()));
    problems.extend(label_keys("mismatchLabelKeys", &term.mismatch_label_keys, term.selector.as_ref()));
    if let Some(key) = term.match_label_keys.iter().find(|key| term.mismatch_label_keys.contains(key)) {
        problems.push(Problem::invalid("matchLabelKeys", format!("{key:?} is in mismatchLabelKeys too")));
    }
    problems
}

/// When it creates a pod with `labels`, the API server adds their values for `matchLabelKeys` to each
/// selector, and then refuses a selector that has such a key twice.
pub fn merged_label_keys(spec: &PodSpec, labels: &Labels) -> Vec<Problem> {
    let repeat = |keys: &[String], selector: Option<&LabelSelector>| {
        let is_repeated = |key: &&String| {
            let merged = keys.iter().filter(|other| other == key && labels.contains_key(*key)).count();
            merged
                + selector.into_iter().flat_map(LabelSelector::requirements).filter(|entry| entry.key() == *key).count()
                > 1
        };
        let key = keys.iter().take(MAX_POD_TERMS).find(is_repeated)?;
        Some(Problem::invalid("matchLabelKeys", format!("{key:?} is here twice, or in labelSelector too")))
    };
    let in_term = |term: &AffinityTerm| repeat(&term.match_label_keys, term.selector.as_ref());
    each(SPREAD_PATH, &spec.spread, |constraint| repeat(&constraint.match_label_keys, constraint.selector.as_ref()))
        .chain(each(PodSpec::AFFINITY_PATH, &spec.affinity, in_term))
        .chain(each(PodSpec::ANTI_AFFINITY_PATH, &spec.anti_affinity, in_term))
        .collect()
}

fn label_keys(field: &str, keys: &[String], selector: Option<&LabelSelector>) -> Vec<Problem> {
    if selector.is_none() && !keys.is_empty() {
        return vec![Problem::invalid(field, "needs a labelSelector")];
    }
    each(field, keys, |key| Some(Problem::invalid("", key_fault(key)?))).collect()
}

pub fn label_selector(field: &str, selector: Option<&LabelSelector>) -> Vec<Problem> {
    let Some(selector) = selector else { return Vec::new() };
    let labels = selector.labels.iter().filter_map(|entry| label("matchLabels", entry.key(), entry.values().first()?));
    let expressions =
        each("matchExpressions", &selector.expressions, |entry| expression(entry, Dialect::LabelSelector));
    labels.chain(expressions).map(|problem| problem.under(field)).collect()
}
