use super::{Slot, SlotSet};

/// The slots in the order of their nodes' names. After churn the two orders are unrelated, and comparing
/// names in a query would cost more than all the rest of it.
#[derive(Debug, Default)]
pub struct NameOrder {
    sorted: Vec<Slot>,
    /// By slot, the position in `sorted`.
    ranks: Vec<u32>,
}

impl NameOrder {
    /// The order once the slots not in `live` have gone, and those in `added` have new nodes.
    pub fn updated<'a>(&self, live: &SlotSet, added: &SlotSet, name: impl Fn(Slot) -> &'a str) -> Self {
        let staying = live.without(added);
        let kept: Vec<Slot> = self.sorted.iter().copied().filter(|&slot| staying.contains(slot)).collect();
        let mut newcomers: Vec<(&str, Slot)> = added.and(live).iter().map(|slot| (name(slot), slot)).collect();
        newcomers.sort_unstable();

        let mut sorted = Vec::with_capacity(kept.len() + newcomers.len());
        let mut rest = kept.as_slice();
        for (new_name, slot) in newcomers {
            let (before, after) = rest.split_at(rest.partition_point(|&other| name(other) < new_name));
            sorted.extend_from_slice(before);
            sorted.push(slot);
            rest = after;
        }
        sorted.extend_from_slice(rest);

        let mut ranks = vec![0; sorted.iter().max().map_or(0, |&last| last as usize + 1)];
        (0..).zip(&sorted).for_each(|(rank, &slot)| ranks[slot as usize] = rank);
        Self { sorted, ranks }
    }

    pub fn sorted(&self) -> &[Slot] {
        &self.sorted
    }

    pub fn rank(&self, slot: Slot) -> u32 {
        self.ranks[slot as usize]
    }

    /// The first `limit` of `slots` by name.
    pub fn first(&self, slots: &SlotSet, limit: usize) -> Vec<Slot> {
        let count = slots.len();
        let limit = limit.min(count);
        let mut found = Vec::with_capacity(limit);
        // A large set is met soon on a walk through the order. The walk stops where ranking would be cheaper.
        if limit * self.sorted.len() <= count * count {
            for &slot in self.sorted.iter().take(count + count / 2) {
                if found.len() == limit {
                    return found;
                }
                if slots.contains(slot) {
                    found.push(slot);
                }
            }
            found.clear();
        }
        let mut by_rank = slots.cleared();
        for slot in slots.iter() {
            by_rank.insert(self.rank(slot));
        }
        found.extend(by_rank.iter().take(limit).map(|rank| self.sorted[rank as usize]));
        found
    }
}
