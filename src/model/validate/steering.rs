//! Tolerations, `nodeSelector` and node affinity.

use super::fields::{Dialect, bad_value, each, expression, key_fault, label, name_fault, value_fault};
use crate::model::taint::decimal;
use crate::model::{
    Effect, Feature, NAME_FIELD, NodeTerm, PreferredTerm, Problem, Release, Requirement, Steering, Toleration,
    TolerationEffect, TolerationOperator,
};

/// Tolerations, selector entries, terms and expressions in one pod, together.
pub const MAX_TERMS: usize = 20_000;
/// Values in all of a pod's node affinity expressions, together.
pub const MAX_VALUES: usize = 100_000;

pub fn steering(steering: &Steering) -> Vec<Problem> {
    if let Some(problem) = past_limits(steering) {
        return vec![problem];
    }
    let mut problems = tolerations(&steering.tolerations);
    problems.extend(steering.node_selector.iter().filter_map(|(key, value)| label("nodeSelector", key, value)));
    if let Some(fault) = steering.node_name.as_deref().and_then(name_fault) {
        problems.push(Problem::invalid("nodeName", fault));
    }
    if steering.required.as_ref().is_some_and(Vec::is_empty) {
        problems.push(Problem::invalid(Steering::REQUIRED_PATH, "must have at least one node selector term"));
    }
    let required = steering.required_terms();
    problems.extend(each(Steering::REQUIRED_PATH, required, node_term));
    problems.extend(preferred_terms(Steering::PREFERRED_PATH, &steering.preferred));
    problems
}

/// What one release refuses and another takes.
pub fn by_release(steering: &Steering, release: Release) -> Vec<Problem> {
    let mut problems = Vec::new();
    if !release.has(Feature::TolerationComparisons) {
        problems.extend(each("tolerations", &steering.tolerations, |toleration| {
toleration.compares().then(|| {
let (operator, since) = (&toleration.operator, Feature::TolerationComparisons.since());
Problem::invalid("operator", format!("unknown operator \"{operator:?}\"; use Equal or Exists, since Kubernetes has it only from {since}"))
})
}));
    }
    if release.has(Feature::ValidatesNodeAffinityValues) {
        problems.extend(each(Steering::REQUIRED_PATH, steering.required_terms(), |term| {
            each("matchExpressions", &term.expressions, |requirement| {
                if requirement.parses() { None } else { bad_value(requirement) }
            })
        }));
    }
    problems
}

fn past_limits(steering: &Steering) -> Option<Problem> {
    let mut terms = steering.tolerations.len() + steering.node_selector.len();
    let mut values = 0;
    for term in steering.required_terms().iter().chain(steering.preferred.iter().map(|preferred| &preferred.term)) {
        terms += 1 + term.expressions.len() + term.fields.len();
        values += term.expressions.iter().map(|expression| expression.values().len()).sum::<usize>();
    }
    let field = if steering.tolerations.len() > MAX_TERMS / 2 { "tolerations" } else { "affinity.nodeAffinity" };
    if terms > MAX_TERMS {
        return Some(Problem::too_large(field, terms, MAX_TERMS));
    }
    (values > MAX_VALUES).then(|| Problem::too_large(field, values, MAX_VALUES))
}

pub fn tolerations(tolerations: &[Toleration]) -> Vec<Problem> {
    each("tolerations", tolerations, toleration).collect()
}

fn toleration(toleration: &Toleration) -> Option<Problem> {
    let fault = |field: &str, message: String| Some(Problem::invalid(field, message));
    let Toleration { key, operator, value, effect, seconds, .. } = toleration;
    if let TolerationOperator::Unknown(word) = operator {
        return fault("operator", format!("unknown operator {word:?}; use Equal or Exists"));
    }
    if let TolerationEffect::Unknown(word) = effect {
        return fault("effect", format!("unknown effect {word:?}; use {}", Effect::CHOICES));
    }
    let exists = *operator == TolerationOperator::Exists;
    if key.is_empty() && !exists {
        return fault("operator", "must be Exists when the key is empty, which tolerates every taint".into());
    }
    if exists && !value.is_empty() {
        return fault("value", "must be empty when the operator is Exists".into());
    }
    if seconds.is_some() && *effect != TolerationEffect::Only(Effect::NoExecute) {
        return fault("effect", "must be NoExecute when tolerationSeconds is set".into());
    }
    if !key.is_empty()
        && let Some(message) = key_fault(key)
    {
        return fault("key", message);
    }
    if toleration.compares() {
        return decimal(value).is_none().then(|| {
            Problem::invalid("value", "must be a whole number of 64 bits, with no leading zero, for Gt and Lt")
        });
    }
    fault("value", value_fault(value)?)
}

pub fn preferred_terms(field: &str, terms: &[PreferredTerm]) -> Vec<Problem> {
    each(field, terms, |preferred| {
        let weight = (!(1..=100).contains(&preferred.weight))
            .then(|| Problem::invalid("weight", format!("must be in the range 1-100, not {}", preferred.weight)));
        let term = node_term(&preferred.term).map(|problem| problem.under("preference"));
        weight.into_iter().chain(term)
    })
    .collect()
}

pub fn node_term(term: &NodeTerm) -> impl Iterator<Item = Problem> {
    let expressions =
        each("matchExpressions", &term.expressions, |requirement| expression(requirement, Dialect::NodeTerm));
    expressions.chain(each("matchFields", &term.fields, field))
}

fn field(requirement: &Requirement) -> Option<Problem> {
    if requirement.key() != NAME_FIELD {
        return Some(Problem::invalid("key", format!("the only field is {NAME_FIELD}, not {:?}", requirement.key())));
    }
    match requirement.name_test() {
        Some((name, _)) => Some(Problem::invalid("values[0]", name_fault(name)?)),
        None if matches!(requirement.operator().as_ref(), "In" | "NotIn") => {
            Some(Problem::invalid("values", "a field takes exactly one value; use one term for each node"))
        }
        None => Some(Problem::invalid(
            "operator",
            format!("unknown operator {:?} for a field; use In or NotIn", requirement.operator().as_ref()),
        )),
    }
}
