//! Karpenter's requirements: for each label, the set of values that a node may come to have.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::provider::normalized;
use crate::model::words::listing;
use crate::model::{Name, NodeTerm, Operator, Requirement, Steering};

/// Some values, or all but some. Upstream's `scheduling.Requirement`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ValueSet {
    is_complement: bool,
    values: BTreeSet<Name>,
    /// Inclusive. Only a complement has them.
    at_least: Option<i64>,
    at_most: Option<i64>,
}

impl ValueSet {
    pub fn any() -> Self {
        Self { is_complement: true, ..Self::default() }
    }

    pub fn of<T: AsRef<str>>(values: impl IntoIterator<Item = T>) -> Self {
        Self { values: values.into_iter().map(Name::new).collect(), ..Self::default() }
    }

    pub fn between(at_least: Option<i64>, at_most: Option<i64>) -> Self {
        Self { at_least, at_most, ..Self::any() }
    }

    pub fn of_requirement(requirement: &Requirement) -> Self {
        match requirement.operator() {
            Operator::In => Self::of(requirement.values()),
            Operator::NotIn => Self { is_complement: true, ..Self::of(requirement.values()) },
            Operator::Exists => Self::any(),
            Operator::Gt => Self::between(Some(requirement.bound().saturating_add(1)), None),
            Operator::Lt => Self::between(None, Some(requirement.bound().saturating_sub(1))),
            Operator::DoesNotExist | Operator::Unknown(_) => Self::default(),
        }
    }

    /// `None` where they have no end.
    pub fn listed(&self) -> Option<&BTreeSet<Name>> {
        (!self.is_complement).then_some(&self.values)
    }

    pub fn is_empty(&self) -> bool {
        !self.is_complement && self.values.is_empty()
    }

    /// `NotIn` or `DoesNotExist`, which a node without the label passes.
    pub fn is_negative(&self) -> bool {
        self.is_complement != self.values.is_empty()
    }

    pub fn has(&self, value: &str) -> bool {
        self.values.contains(value) != self.is_complement && self.is_within_bounds(value)
    }

    /// Whether a node with this label, or without it, passes.
    pub fn accepts(&self, label: Option<&str>) -> bool {
        label.map_or(self.is_negative(), |value| self.has(value))
    }

    fn is_within_bounds(&self, value: &str) -> bool {
        if self.at_least.is_none() && self.at_most.is_none() {
            return true;
        }
        value.parse::<i64>().is_ok_and(|number| {
            self.at_least.is_none_or(|least| number >= least) && self.at_most.is_none_or(|most| number <= most)
        })
    }

    pub fn intersection(&self, other: &Self) -> Self {
        if !self.is_complement || !other.is_complement {
            let (listed, other) = if self.is_complement { (other, self) } else { (self, other) };
            return Self::of(listed.values.iter().filter(|value| other.has(value)));
        }
        let at_most = self.at_most.into_iter().chain(other.at_most).min();
        let mut both = Self::between(self.at_least.max(other.at_least), at_most);
        if both.at_least.zip(both.at_most).is_some_and(|(least, most)| least > most) {
            return Self::default();
        }
        both.values = self.values.union(&other.values).filter(|value| both.is_within_bounds(value)).cloned().collect();
        both
    }

    /// What is left of this set for one who wants `other`, unless the two are incompatible.
    pub fn meet(&self, other: &Self) -> Option<Self> {
        let both = self.intersection(other);
        (!both.is_empty() || (self.is_negative() && other.is_negative())).then_some(both)
    }

    /// The largest number in it, unless there is none or they have no end.
    pub fn largest(&self) -> Option<i64> {
        if self.is_complement { self.at_most } else { self.values.iter().filter_map(|value| value.parse().ok()).max() }
    }

    pub fn smallest(&self) -> Option<i64> {
        if self.is_complement { self.at_least } else { self.values.iter().filter_map(|value| value.parse().ok()).min() }
    }

    /// One of its values. For an open set Karpenter makes up a number too (`Requirement.Any`).
    pub fn example(&self) -> Option<Name> {
        if !self.is_complement {
            return self.values.first().cloned();
        }
        let numbers = (self.at_least.unwrap_or(0)..=self.at_most.unwrap_or(i64::MAX)).map(|number| number.to_string());
        numbers.map(Name::from).find(|number| self.has(number))
    }
}

impl fmt::Display for ValueSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        if !self.values.is_empty() {
            parts.push(format!("{} [{}]", if self.is_complement { "NotIn" } else { "In" }, listing(&self.values, 6)));
        }
        parts.extend(self.at_least.map(|least| format!("Gt {}", least.saturating_sub(1))));
        parts.extend(self.at_most.map(|most| format!("Lt {}", most.saturating_add(1))));
        match (parts.is_empty(), self.is_complement) {
            (false, _) => f.write_str(&parts.join(" and ")),
            (true, true) => f.write_str("Exists"),
            (true, false) => f.write_str("DoesNotExist"),
        }
    }
}

/// Upstream's `scheduling.Requirements`. A deprecated key counts as its successor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelSets(BTreeMap<Name, ValueSet>);

impl LabelSets {
    /// Its `nodeSelector`, and one of its required terms.
    pub fn of_pod(steering: &Steering, term: Option<&NodeTerm>) -> Self {
        let mut sets = Self::default();
        for (key, value) in &steering.node_selector {
            sets.add_label(key, value);
        }
        sets.add_all(term.map_or(&[], |term| &term.expressions));
        sets
    }

    pub fn narrow_by(&mut self, other: &Self) {
        for (key, values) in other.iter() {
            self.add(key, values.clone());
        }
    }

    /// Narrows what is there for `key`.
    pub fn add(&mut self, key: &str, values: ValueSet) {
        let key = normalized(key);
        let narrowed = self.0.get(key).map(|held| held.intersection(&values)).unwrap_or(values);
        self.0.insert(key.into(), narrowed);
    }

    pub fn set(&mut self, key: &Name, values: ValueSet) {
        self.0.insert(key.clone(), values);
    }

    pub fn add_label(&mut self, key: &str, value: &str) {
        self.add(key, ValueSet::of([value]));
    }

    pub fn add_all(&mut self, requirements: &[Requirement]) {
        for requirement in requirements {
            self.add(requirement.key(), ValueSet::of_requirement(requirement));
        }
    }

    pub fn get(&self, key: &str) -> Option<&ValueSet> {
        self.0.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &ValueSet)> {
        self.0.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(operator: &str, values: &[&str]) -> ValueSet {
        let values = values.iter().map(|value| (*value).to_owned()).collect();
        ValueSet::of_requirement(&Requirement::new("k".into(), Operator::from(operator), values))
    }

    #[test]
    fn two_negative_sides_agree_though_they_share_no_value() {
        assert_eq!(set("DoesNotExist", &[]).meet(&set("NotIn", &["a"])), Some(ValueSet::default()));
        assert_eq!(set("DoesNotExist", &[]).meet(&set("Exists", &[])), None);
        assert_eq!(set("In", &["a"]).meet(&set("NotIn", &["a"])), None);
    }

    #[test]
    fn bounds_drop_words_and_may_cross() {
        assert_eq!(set("In", &["a", "2", "9"]).meet(&set("Gt", &["2"])), Some(ValueSet::of(["9"])));
        assert_eq!(set("Gt", &["2"]).meet(&set("Lt", &["3"])), None);
        assert_eq!(set("Gt", &["2"]).meet(&set("Lt", &["4"])).unwrap().example().unwrap(), "3");
        assert_eq!(set("Gt", &["2"]).intersection(&set("NotIn", &["3", "x"])).to_string(), "NotIn [3] and Gt 2");
    }
}
