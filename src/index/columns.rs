//! From a key and a value to the slots that have them.

use std::sync::{Arc, OnceLock};

use super::cow_map::CowMap;
use super::{Posting, Slot, SlotSet};
use crate::model::{Name, Operator, Requirement};

/// The slots that have one key, and those for each of its values.
#[derive(Clone, Debug, Default)]
pub struct Column {
    all: Posting,
    by_value: CowMap<Name, Posting>,
    /// Made when first asked for, and dropped at any change.
    numbered: OnceLock<Arc<NumberedValues>>,
}

/// A column's values by number, in no particular order.
#[derive(Debug)]
pub struct NumberedValues {
    pub postings: Vec<Posting>,
    pub by_slot: Vec<Option<u32>>,
}

impl Column {
    pub fn all(&self) -> &Posting {
        &self.all
    }

    pub fn with_value(&self, value: &str) -> &Posting {
        self.by_value.get(value).unwrap_or(&Posting::Empty)
    }

    /// In no particular order.
    pub fn values(&self) -> impl Iterator<Item = (&Name, &Posting)> {
        self.by_value.iter()
    }

    pub fn value_count(&self) -> usize {
        self.by_value.len()
    }

    pub fn numbered(&self) -> &Arc<NumberedValues> {
        self.numbered.get_or_init(|| {
            let postings: Vec<Posting> = self.values().map(|(_, posting)| posting.clone()).collect();
            let mut by_slot = vec![None; self.all.iter().last().map_or(0, |last| last as usize + 1)];
            for (number, posting) in (0..).zip(&postings) {
                posting.iter().for_each(|slot| by_slot[slot as usize] = Some(number));
            }
            Arc::new(NumberedValues { postings, by_slot })
        })
    }
}

/// An inverted index of key-value pairs: of node labels, of pod labels, or of the taints with one effect.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    by_key: CowMap<Name, Column>,
}

impl Columns {
    pub fn get(&self, key: &str) -> Option<&Column> {
        self.by_key.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Column)> {
        self.by_key.iter()
    }

    pub fn has(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|column| !column.with_value(value).is_empty())
    }

    pub fn insert(&mut self, key: &str, value: &str, slot: Slot) {
        let column = self.by_key.entry(key.into());
        column.numbered.take();
        column.all.insert(slot);
        column.by_value.entry(value.into()).insert(slot);
    }

    pub fn remove(&mut self, key: &str, value: &str, slot: Slot) {
        self.by_key.shrink(key, |column| {
            column.by_value.shrink(value, |posting| {
                posting.remove(slot);
                posting.is_empty()
            });
            column.numbered.take();
            column.all.remove(slot);
            column.all.is_empty()
        });
    }

    /// Those of `all` that pass every requirement. Only the holders of the rarest label demanded are looked at.
    pub fn matching<'r>(&self, requirements: impl Iterator<Item = &'r Requirement>, all: &SlotSet) -> Vec<Slot> {
        let (mut demanded, mut refused): (Vec<Vec<&Posting>>, Vec<&Posting>) = (Vec::new(), Vec::new());
        for requirement in requirements {
            let column = self.get(requirement.key());
            let listed =
                column.into_iter().flat_map(|column| requirement.values().iter().map(|value| column.with_value(value)));
            match requirement.operator() {
                _ if !requirement.parses() => return Vec::new(),
                Operator::In => demanded.push(listed.collect()),
                Operator::Exists => demanded.push(Vec::from_iter(column.map(Column::all))),
                Operator::NotIn => refused.extend(listed),
                Operator::DoesNotExist => refused.extend(column.map(Column::all)),
                _ => return Vec::new(),
            }
        }
        let mut slots = Posting::rarest_union(&demanded, all);
        let is_in = |postings: &[&Posting], slot: Slot| postings.iter().any(|posting| posting.contains(slot));
        slots.retain(|&slot| demanded.iter().all(|postings| is_in(postings, slot)) && !is_in(&refused, slot));
        slots
    }

    /// Leaves in `slots` those that pass an `In`, `NotIn`, `Exists` or `DoesNotExist` requirement.
    pub fn narrow(&self, requirement: &Requirement, slots: &mut SlotSet) {
        if !requirement.parses() {
            return slots.clear();
        }
        match (requirement.operator(), self.get(requirement.key()), requirement.values()) {
            (Operator::NotIn | Operator::DoesNotExist, None, _) => {}
            (Operator::Exists, Some(column), _) => column.all.narrow(slots),
            (Operator::DoesNotExist, Some(column), _) => column.all.remove_from(slots),
            (Operator::NotIn, Some(column), values) => {
                for value in values.iter() {
                    column.with_value(value).remove_from(slots);
                }
            }
            (Operator::In, Some(column), [value]) => column.with_value(value).narrow(slots),
            (Operator::In, Some(column), values) => {
                let mut listed = slots.cleared();
                for value in values.iter() {
                    column.with_value(value).add_to(&mut listed);
                }
                slots.intersect_with(&listed);
            }
            _ => slots.clear(),
        }
    }
}
