use super::cow_map::CowMap;
use super::{Posting, Slot, SlotSet};
use crate::model::{Name, Operator, Requirement};

/// The slots that have one key, and those for each of its values.
#[derive(Clone, Debug, Default)]
pub struct Column {
    all: Posting,
    by_value: CowMap<Name, Posting>,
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

    pub fn insert(&mut self, key: &str, value: &str, slot: Slot) {
        let column = self.by_key.entry(key.into());
        column.all.insert(slot);
        column.by_value.entry(value.into()).insert(slot);
    }

    pub fn remove(&mut self, key: &str, value: &str, slot: Slot) {
        self.by_key.shrink(key, |column| {
            column.by_value.shrink(value, |posting| {
                posting.remove(slot);
                posting.is_empty()
            });
            column.all.remove(slot);
            column.all.is_empty()
        });
    }

    /// Those of `all` that pass every requirement. Where each demands one value, only the holders of the rarest
    /// are looked at.
    pub fn matching<'r>(
        &self,
        requirements: impl Iterator<Item = &'r Requirement> + Clone,
        all: &SlotSet,
    ) -> Vec<Slot> {
        let holders = |requirement: &Requirement| {
            let value = requirement.only_value().filter(|_| requirement.parses())?;
            Some(self.get(requirement.key()).map_or(&Posting::Empty, |column| column.with_value(value)))
        };
        let demanded: Option<Vec<&Posting>> = requirements.clone().map(holders).collect();
        if let Some(demanded) = demanded
            && let Some(rarest) = demanded.iter().min_by_key(|posting| posting.len())
        {
            return rarest.iter().filter(|&slot| demanded.iter().all(|posting| posting.contains(slot))).collect();
        }
        let mut slots = all.clone();
        requirements.for_each(|requirement| self.narrow(requirement, &mut slots));
        slots.iter().collect()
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
                values.iter().for_each(|value| column.with_value(value).remove_from(slots))
            }
            (Operator::In, Some(column), [value]) => column.with_value(value).narrow(slots),
            (Operator::In, Some(column), values) => {
                let mut listed = slots.cleared();
                values.iter().for_each(|value| column.with_value(value).add_to(&mut listed));
                slots.keep(&listed);
            }
            _ => slots.clear(),
        }
    }
}
