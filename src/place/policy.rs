//! An operator's changes to the scores.

use crate::index::{Counter, NodeIndex, SlotSet};
use crate::model::{Effect, LabelSelector, Labels, Name, PreferredTerm, Taint, Toleration, TolerationOperator};

const SOFT: Effect = Effect::PreferNoSchedule;

/// An operator's changes to the two scores. The empty policy leaves them upstream's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// No two have the same key and value.
    pub taint_weights: Vec<TaintWeight>,
    pub preferences: Vec<Preference>,
}

/// How much an untolerated `PreferNoSchedule` taint counts against a node, in place of 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaintWeight {
    pub key: String,
    /// `None` for every value that has no weight of its own.
    pub value: Option<String>,
    pub weight: u32,
}

/// Preferred terms that some pods get on top of their own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preference {
    pub name: String,
    /// Empty for every namespace.
    pub namespaces: Vec<Name>,
    pub pod_selector: LabelSelector,
    pub terms: Vec<PreferredTerm>,
}

impl Policy {
    pub fn preferences_for<'a>(
        &'a self,
        namespace: &'a str,
        labels: &'a Labels,
    ) -> impl Iterator<Item = &'a Preference> {
        self.preferences.iter().filter(move |preference| {
            (preference.namespaces.is_empty() || preference.namespaces.iter().any(|name| name == namespace))
                && preference.pod_selector.matches(labels)
        })
    }

    /// The weight that the policy gives a soft taint, if it gives one.
    pub fn weight_of(&self, taint: &Taint) -> Option<u32> {
        let rules = self.taint_weights.iter().filter(|rule| rule.key == taint.key);
        let applicable = rules.filter(|rule| rule.value.as_ref().is_none_or(|value| *value == taint.value));
        applicable.max_by_key(|rule| rule.value.is_some()).map(|rule| rule.weight)
    }

    /// Turns each node's count of untolerated soft taints into the sum of their weights.
    pub(super) fn reweigh(&self, nodes: &NodeIndex, tolerations: &[Toleration], counts: &mut Counter) {
        for rule in &self.taint_weights {
            let slots = self.governed_by(rule, nodes, tolerations);
            if !slots.is_empty() {
                counts.add(&slots, rule.weight);
                counts.decrement(slots);
            }
        }
    }

    /// The nodes with an untolerated taint whose weight is `rule`'s to give.
    fn governed_by(&self, rule: &TaintWeight, nodes: &NodeIndex, tolerations: &[Toleration]) -> SlotSet {
        let mut slots = nodes.none();
        let Some(column) = nodes.taint(&rule.key, SOFT) else { return slots };
        if let Some(value) = &rule.value {
            column.with_value(value).add_to(&mut slots);
        } else {
            column.all().add_to(&mut slots);
            let of_key = self.taint_weights.iter().filter(|other| other.key == rule.key);
            let exceptions = of_key.filter_map(|other| other.value.as_ref());
            exceptions.for_each(|value| column.with_value(value).remove_from(&mut slots));
        }
        for toleration in tolerations.iter().filter(|toleration| {
            toleration.effect.covers(SOFT) && (toleration.key.is_empty() || toleration.key == rule.key)
        }) {
            match toleration.operator {
                TolerationOperator::Exists => slots.clear(),
                TolerationOperator::Equal => column.with_value(&toleration.value).remove_from(&mut slots),
                TolerationOperator::Gt | TolerationOperator::Lt => {
                    for (_, posting) in column.values().filter(|(value, _)| toleration.matches_value(value)) {
                        posting.remove_from(&mut slots);
                    }
                }
                TolerationOperator::Unknown(_) => {}
            }
        }
        slots
    }
}
