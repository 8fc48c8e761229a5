//! Label selectors, as objects have them and as kubectl takes them.

use std::fmt;

use super::names::{LABEL_KEY_RULE, LABEL_VALUE_RULE, is_label_key, is_label_value};
use super::well_known::IDENTITY_LABELS;
use super::{Labels, Operator, Requirement};

/// A `metav1.LabelSelector`. Unlike a node term, an empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelSelector {
    /// `matchLabels`, as `In` requirements.
    pub labels: Vec<Requirement>,
    pub expressions: Vec<Requirement>,
}

impl LabelSelector {
    pub fn of_labels(labels: &Labels) -> Self {
        Self {
            labels: labels.iter().map(|(key, value)| Requirement::equals(key, value)).collect(),
            expressions: Vec::new(),
        }
    }

    pub fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.labels.iter().chain(&self.expressions)
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.expressions.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.requirements().all(|requirement| requirement.matches(labels))
    }

    /// Whether it may tell one pod of a StatefulSet or an Indexed Job from another.
    pub fn reads_identity(&self) -> bool {
        self.requirements().any(|requirement| IDENTITY_LABELS.contains(&requirement.key()))
    }

    /// Narrows the selector by the values that `labels` has for `keys`, as `matchLabelKeys` does.
    pub fn require_own(&mut self, keys: &[String], operator: &Operator, labels: &Labels) {
        for (key, value) in keys.iter().filter_map(|key| labels.get_key_value(key)) {
            let requirement = Requirement::new(key.clone(), operator.clone(), vec![value.clone()]);
            if !self.expressions.contains(&requirement) {
                self.expressions.push(requirement);
            }
        }
    }

    /// Parses kubectl's `-l` syntax: `a=b,c!=d,e,!f,g in (h,i),j notin (k),n>4`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut depth = 0_usize;
        let clauses = text.split(|c: char| {
            match c {
                '(' => depth += 1,
                ')' => depth = depth.saturating_sub(1),
                _ => {}
            }
            c == ',' && depth == 0
        });
        let expressions = clauses.map(|clause| parse_clause(clause.trim())).collect::<Result<_, _>>();
        let expressions = expressions.map_err(|cause| format!("invalid selector {text:?}: {cause}"))?;
        Ok(Self { labels: Vec::new(), expressions })
    }
}

fn parse_clause(clause: &str) -> Result<Requirement, String> {
    let (key, operator, values) = match clause.strip_prefix('!') {
        Some(key) => (key.trim(), Operator::DoesNotExist, Vec::new()),
        None => {
            let key_end = clause.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(clause.len());
            let (key, test) = clause.split_at(key_end);
            let (operator, values) = parse_test(test.trim()).ok_or_else(|| format!("cannot read {clause:?}"))?;
            (key, operator, values)
        }
    };
    if !is_label_key(key) {
        return Err(format!("{key:?} is not a label key: {LABEL_KEY_RULE}"));
    }
    if let Some(value) = values.iter().find(|value| !is_label_value(value)) {
        return Err(format!("{value:?} is not a label value: {LABEL_VALUE_RULE}"));
    }
    let requirement = Requirement::new(key.to_owned(), operator, values);
    if requirement.parses() { Ok(requirement) } else { Err(format!("{clause:?} needs an integer")) }
}

fn parse_test(test: &str) -> Option<(Operator, Vec<String>)> {
    if test.is_empty() {
        return Some((Operator::Exists, Vec::new()));
    }
    let signs =
        [("==", Operator::In), ("=", Operator::In), ("!=", Operator::NotIn), (">", Operator::Gt), ("<", Operator::Lt)];
    for (sign, operator) in signs {
        if let Some(value) = test.strip_prefix(sign) {
            return Some((operator, vec![value.trim().to_owned()]));
        }
    }
    let (word, list) = test.strip_suffix(')')?.split_once('(')?;
    let operator = match word.trim() {
        "in" => Operator::In,
        "notin" => Operator::NotIn,
        _ => return None,
    };
    Some((operator, list.split(',').map(|value| value.trim().to_owned()).collect()))
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |requirement: &Requirement| match requirement.only_value() {
            Some(value) => format!("{}={value}", requirement.key()),
            None => requirement.to_string(),
        };
        write!(f, "{{{}}}", self.requirements().map(show).collect::<Vec<_>>().join(", "))
    }
}
