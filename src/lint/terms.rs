//! The logic of node selectors and affinity terms. Fields are given from the pod spec.

use std::collections::BTreeSet;

use crate::diagnose::{Code, Remark};
use crate::model::well_known::successor_of;
use crate::model::{NodeTerm, Operator, Requirement, Steering};

/// Terms are compared in pairs, and so are the expressions of one term. Beyond this many, they are generated.
const MAX_COMPARED: usize = 64;

pub fn remarks(steering: &Steering) -> Vec<Remark> {
    let selector: Vec<Requirement> =
        steering.node_selector.iter().map(|(key, value)| Requirement::equals(key, value)).collect();
    let mut remarks = Vec::new();
    for (key, _) in &steering.node_selector {
        remarks.extend(deprecated(key, format!("nodeSelector[{key}]")));
    }
    for (path, term) in terms_with_paths(steering) {
        remarks.extend(within_term(term, &selector, &path));
    }
    remarks.extend(
        steering.unscorable().map(|problem| Remark::new(Code::UnscorablePreference, problem.field, problem.message)),
    );
    if steering.required_terms().len().max(steering.preferred.len()) <= MAX_COMPARED {
        remarks.extend(between_required(steering.required_terms()));
        remarks.extend(between_preferred(steering, &selector));
    }
    let all_terms = steering.required_terms().iter().chain(steering.preferred.iter().map(|preferred| &preferred.term));
    let expressions: usize = all_terms.map(|term| term.expressions.len().max(1)).sum();
    if (selector.len() + expressions).max(steering.tolerations.len()) > MAX_COMPARED {
        let message = format!(
            "past Berth's limit of {MAX_COMPARED} expressions or tolerations, not all are searched for slips and contradictions; the verdict counts them all"
        );
        remarks.push(Remark::new(Code::LimitReached, "", message));
    }
    remarks
}

pub fn terms_with_paths(steering: &Steering) -> impl Iterator<Item = (String, &NodeTerm)> {
    let required = steering.required_terms().iter().enumerate();
    let required = required.map(|(index, term)| (format!("{}[{index}]", Steering::REQUIRED_PATH), term));
    let preferred = steering.preferred.iter().enumerate();
    required.chain(
        preferred
            .map(|(index, preferred)| (format!("{}[{index}].preference", Steering::PREFERRED_PATH), &preferred.term)),
    )
}

fn deprecated(key: &str, field: String) -> Option<Remark> {
    successor_of(key)
        .map(|new| Remark::new(Code::DeprecatedLabel, field, format!("the label {key} is deprecated; use {new}")))
}

fn within_term(term: &NodeTerm, selector: &[Requirement], path: &str) -> Vec<Remark> {
    if term.is_empty() {
        return vec![Remark::new(Code::TermMatchesNothing, path, "an empty term matches no node")];
    }
    let field = |position: usize| format!("{path}.matchExpressions[{position}]");
    let is_required = path.starts_with(Steering::REQUIRED_PATH);
    let expressions = term.expressions.iter().enumerate();
    let mut remarks: Vec<Remark> = expressions
        .clone()
        .filter_map(|(position, requirement)| deprecated(requirement.key(), field(position)))
        .collect();
    if let Some((position, bad)) = expressions.clone().find(|(_, requirement)| !requirement.parses()) {
        let message = format!("`{bad}` matches no node: Gt and Lt compare whole numbers, not quantities");
        remarks.extend(is_required.then(|| Remark::new(Code::TermMatchesNothing, field(position), message)));
        return remarks;
    }
    if term.expressions.len().max(selector.len()) > MAX_COMPARED {
        return remarks;
    }
    for (position, requirement) in expressions {
        let earlier = selector.iter().chain(&term.expressions[..position]);
        let before: Vec<&Requirement> = earlier.filter(|other| other.key() == requirement.key()).collect();
        let others = || before.iter().map(|other| format!("`{other}`")).collect::<Vec<_>>().join(" and ");
        if !satisfiable(&[before.as_slice(), &[requirement]].concat()) {
            let message = if before.is_empty() {
                format!("no label can meet `{requirement}`")
            } else {
                format!(
                    "`{requirement}` contradicts {}: a term's expressions and the nodeSelector must all hold. For either value, list both in one `In`",
                    others()
                )
            };
            remarks.push(Remark::new(Code::ContradictoryTerms, field(position), message));
            return remarks;
        }
        // A preference that the selector implies is reported as useless instead.
        if is_required && !before.is_empty() && implies(&before, requirement) {
            let message = format!("`{requirement}` already follows from {}", others());
            remarks.push(Remark::new(Code::RedundantTerm, field(position), message));
        }
    }
    let names: BTreeSet<(&str, bool)> = term.fields.iter().filter_map(Requirement::name_test).collect();
    let mut wanted = names.iter().filter(|(_, wanted)| *wanted);
    if wanted.next().is_some_and(|(name, _)| wanted.next().is_some() || names.contains(&(name, false))) {
        let message = "no node's name meets all of these fields; use one term for each node";
        remarks.push(Remark::new(Code::ContradictoryTerms, format!("{path}.matchFields"), message));
    }
    remarks
}

fn between_required(terms: &[NodeTerm]) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let field = |index: usize| format!("{}[{index}]", Steering::REQUIRED_PATH);
    for (index, term) in terms.iter().enumerate().filter(|(_, term)| is_possible(term)) {
        let absorbs = |(other_index, other): &(usize, &NodeTerm)| {
            *other_index != index && term_implies(term, other) && (*other_index < index || !term_implies(other, term))
        };
        if let Some((other, _)) = terms.iter().enumerate().find(absorbs) {
            let message = format!(
                "this term adds nothing: terms are alternatives, and term {other} already allows every node that it does"
            );
            remarks.push(Remark::new(Code::RedundantTerm, field(index), message));
        }
    }
    if let Some(index) =
        (1..terms.len()).find(|&index| terms[..index].iter().any(|earlier| were_meant_together(earlier, &terms[index])))
    {
        let message = "nodeSelectorTerms are alternatives, so a node needs to match only one of them. To require all, put the expressions in one term";
        remarks.push(Remark::new(Code::TermsAreAlternatives, field(index), message));
    }
    remarks
}

/// An exclusion beside another term excludes almost nothing, and an operating system or architecture is not
/// an alternative to anything but another of its kind.
fn were_meant_together(a: &NodeTerm, b: &NodeTerm) -> bool {
    let parts = |term: &NodeTerm| term.expressions.iter().chain(&term.fields).cloned().collect::<Vec<_>>();
    let (a, b) = (parts(a), parts(b));
    let only_excludes = |parts: &[Requirement]| {
        parts.iter().all(|part| matches!(part.operator(), Operator::NotIn | Operator::DoesNotExist))
    };
    let is_platform = |parts: &[Requirement]| {
        parts.iter().all(|part| matches!(part.key(), "kubernetes.io/os" | "kubernetes.io/arch"))
    };
    let current = |part: &Requirement| successor_of(part.key()).unwrap_or(part.key()).to_owned();
    let share_a_key = a.iter().any(|x| b.iter().any(|y| current(x) == current(y)));
    let are_zone_and_other = || {
        let is_zone =
            |parts: &[Requirement]| parts.iter().all(|part| current(part).starts_with("topology.kubernetes.io/"));
        is_zone(&a) != is_zone(&b)
    };
    let is_no_alternative = |parts: &[Requirement]| only_excludes(parts) || is_platform(parts);
    let are_unrelated = !share_a_key && (is_no_alternative(&a) || is_no_alternative(&b) || are_zone_and_other());
    !a.is_empty() && !b.is_empty() && a != b && ((only_excludes(&a) && only_excludes(&b)) || are_unrelated)
}

fn between_preferred(steering: &Steering, selector: &[Requirement]) -> Vec<Remark> {
    let preferred = &steering.preferred;
    let field = |index: usize| format!("{}[{index}]", Steering::PREFERRED_PATH);
    let with_selector =
        |term: &NodeTerm| NodeTerm { expressions: [selector, &term.expressions].concat(), fields: term.fields.clone() };
    let alternatives: Vec<NodeTerm> = match &steering.required {
        Some(terms) => terms.iter().map(with_selector).collect(),
        None => vec![with_selector(&NodeTerm::default())],
    };
    let mut remarks = Vec::new();
    for (index, preference) in preferred.iter().enumerate() {
        if alternatives.iter().all(|required| term_implies(required, &preference.term)) {
            let message = "every node that the pod may use meets this preference, so it changes no node's rank";
            remarks.push(Remark::new(Code::UselessPreference, field(index), message));
        } else if let Some(twin) = preferred[..index].iter().position(|earlier| earlier.term == preference.term) {
            remarks.push(Remark::new(
                Code::RedundantTerm,
                field(index),
                format!("this repeats preferred term {twin}; their weights add up"),
            ));
        }
    }
    let compete = |a: &NodeTerm, b: &NodeTerm| {
        let both = NodeTerm { expressions: [a.expressions.as_slice(), &b.expressions].concat(), fields: Vec::new() };
        is_possible(a) && is_possible(b) && !is_possible(&both)
    };
    let have_one_weight = preferred.windows(2).all(|pair| pair[0].weight == pair[1].weight);
    if have_one_weight
        && (1..preferred.len())
            .any(|index| preferred[..index].iter().any(|earlier| compete(&earlier.term, &preferred[index].term)))
    {
        let message = format!(
            "these preferences compete and all weigh {}, so none comes first: their order means nothing",
            preferred[0].weight
        );
        remarks.push(Remark::new(Code::EqualWeights, field(0), message));
    }
    remarks
}

fn is_possible(term: &NodeTerm) -> bool {
    let on_key = |key: &str| term.expressions.iter().filter(|other| other.key() == key).collect::<Vec<_>>();
    !term.is_empty()
        && (term.expressions.len() > MAX_COMPARED
            || term.expressions.iter().all(|requirement| satisfiable(&on_key(requirement.key()))))
}

/// Whether every node that matches `narrow` matches `wide`.
fn term_implies(narrow: &NodeTerm, wide: &NodeTerm) -> bool {
    let follows = |wanted: &Requirement| {
        let known: Vec<&Requirement> =
            narrow.expressions.iter().filter(|requirement| requirement.key() == wanted.key()).collect();
        !known.is_empty() && implies(&known, wanted)
    };
    !wide.is_empty()
        && narrow.expressions.len().max(wide.expressions.len()) <= MAX_COMPARED
        && wide.fields.iter().all(|field| narrow.fields.contains(field))
        && wide.expressions.iter().all(follows)
}

/// All requirements here are on one key.
fn satisfiable(requirements: &[&Requirement]) -> bool {
    let meets_all =
        |label: &Option<String>| requirements.iter().all(|requirement| requirement.accepts(label.as_deref()));
    is_too_long(requirements) || witnesses(requirements).iter().any(meets_all)
}

fn implies(known: &[&Requirement], wanted: &Requirement) -> bool {
    let all = [known, &[wanted]].concat();
    let refutes = |label: &Option<String>| {
        known.iter().all(|requirement| requirement.accepts(label.as_deref())) && !wanted.accepts(label.as_deref())
    };
    !is_too_long(&all) && !witnesses(&all).iter().any(refutes)
}

fn is_too_long(requirements: &[&Requirement]) -> bool {
    requirements.iter().map(|requirement| requirement.values().len()).sum::<usize>() > 4 * MAX_COMPARED
}

/// A label value from every class that the requirements can tell apart; `None` is a missing label.
fn witnesses(requirements: &[&Requirement]) -> Vec<Option<String>> {
    let listed = requirements.iter().flat_map(|requirement| requirement.values()).cloned();
    let bounds = requirements.iter().map(|requirement| requirement.bound());
    // Leading zeros spell a number in a way that no list is likely to hold.
    let numbers = bounds
        .flat_map(|bound| [bound.saturating_sub(1), bound, bound.saturating_add(1)])
        .filter(|number| *number >= 0);
    let values = listed.chain(numbers.map(|number| format!("0000{number}"))).chain(["?".to_owned()]);
    values.map(Some).chain([None]).collect()
}
