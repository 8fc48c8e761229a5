//! The expressions and terms of node affinity.

use std::fmt;

use super::names::{is_label_key, is_label_value};
use super::{Labels, Node};

/// The one field that `matchFields` can test.
pub const NAME_FIELD: &str = "metadata.name";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, strum::EnumString, strum::AsRefStr)]
pub enum Operator {
    #[default]
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// A mistake in a user's file; from a cluster, perhaps a newer Kubernetes.
    #[strum(default, transparent)]
    Unknown(String),
}

/// One expression of a node selector term or a label selector.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Requirement {
    key: String,
    operator: Operator,
    values: Vec<String>,
    bound: i64,
    parses: bool,
}

impl Requirement {
    pub fn new(key: String, operator: Operator, values: Vec<String>) -> Self {
        let bound = match (&operator, values.as_slice()) {
            (Operator::Gt | Operator::Lt, [value]) => value.parse::<i64>().ok(),
            _ => None,
        };
        let has_its_values = match operator {
            Operator::In | Operator::NotIn => !values.is_empty(),
            Operator::Exists | Operator::DoesNotExist => values.is_empty(),
            Operator::Gt | Operator::Lt => bound.is_some(),
            Operator::Unknown(_) => false,
        };
        let parses = has_its_values && is_label_key(&key) && values.iter().all(|value| is_label_value(value));
        Self { key, operator, values, bound: bound.unwrap_or(0), parses }
    }

    pub fn equals(key: &str, value: &str) -> Self {
        Self::new(key.to_owned(), Operator::In, vec![value.to_owned()])
    }

    pub fn into_key_and_values(self) -> (String, Vec<String>) {
        (self.key, self.values)
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn operator(&self) -> &Operator {
        &self.operator
    }

    pub fn values(&self) -> &[String] {
        &self.values
    }

    /// The value that a label must have, if it is `In` with just one.
    pub fn only_value(&self) -> Option<&str> {
        match (&self.operator, self.values.as_slice()) {
            (Operator::In, [value]) => Some(value),
            _ => None,
        }
    }

    /// The number that `Gt` or `Lt` compares with.
    pub fn bound(&self) -> i64 {
        self.bound
    }

    /// Whether the scheduler can parse it. One that it cannot matches nothing, even with `NotIn`.
    pub fn parses(&self) -> bool {
        self.parses
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key).map(String::as_str))
    }

    /// Whether a label with this value, or a missing one, passes.
    pub fn accepts(&self, label: Option<&str>) -> bool {
        let listed = || label.is_some_and(|label| self.values.iter().any(|value| value == label));
        let number = || label.and_then(|label| label.parse::<i64>().ok());
        self.parses
            && match self.operator {
                Operator::In => listed(),
                Operator::NotIn => !listed(),
                Operator::Exists => label.is_some(),
                Operator::DoesNotExist => label.is_none(),
                Operator::Gt => number().is_some_and(|number| number > self.bound),
                Operator::Lt => number().is_some_and(|number| number < self.bound),
                Operator::Unknown(_) => false,
            }
    }

    /// As a `matchFields` entry: the one name it tests for, and whether the node must have it or not have it.
    pub fn name_test(&self) -> Option<(&str, bool)> {
        match (&self.operator, self.values.as_slice()) {
            (Operator::In, [name]) if self.key == NAME_FIELD => Some((name, true)),
            (Operator::NotIn, [name]) if self.key == NAME_FIELD => Some((name, false)),
            _ => None,
        }
    }

    pub fn matches_name(&self, node_name: &str) -> bool {
        self.name_test().is_some_and(|(name, wanted)| (name == node_name) == wanted)
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.key, self.operator.as_ref())?;
        if self.values.is_empty() { Ok(()) } else { write!(f, " [{}]", self.values.join(", ")) }
    }
}

/// Expressions and fields that must all hold. An empty term matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    pub expressions: Vec<Requirement>,
    pub fields: Vec<Requirement>,
}

impl NodeTerm {
    pub fn is_empty(&self) -> bool {
        self.expressions.is_empty() && self.fields.is_empty()
    }

    pub fn matches(&self, node: &Node) -> bool {
        !self.is_empty()
            && self.expressions.iter().all(|expression| expression.matches(&node.labels))
            && self.fields.iter().all(|field| field.matches_name(&node.name))
    }
}

impl fmt::Display for NodeTerm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<String> = self.expressions.iter().chain(&self.fields).map(ToString::to_string).collect();
        if parts.is_empty() { f.write_str("(empty term)") } else { f.write_str(&parts.join(" and ")) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PreferredTerm {
    pub weight: i32,
    pub term: NodeTerm,
}
