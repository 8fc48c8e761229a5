//! Slots in the order of their names.

use super::{Slot, SlotSet};

/// The order is cut into this many stretches.
const STRETCHES: usize = 32;
/// Up to this many slots are simply sorted by rank.
const FEW: usize = 40;

/// The slots in the order of their nodes' names. After churn the two orders are unrelated, and comparing
/// names in a query would cost more than all the rest of it.
#[derive(Debug, Default)]
pub struct NameOrder {
    sorted: Vec<Slot>,
    /// By slot, the position in `sorted`.
    ranks: Vec<u32>,
    /// For each stretch of `sorted`, its slots and all those before it.
    prefixes: Vec<SlotSet>,
}

impl NameOrder {
    /// The order once the slots not in `live` have gone, and those in `added` have new nodes.
    pub fn updated<'a>(&self, live: &SlotSet, added: &SlotSet, name: impl Fn(Slot) -> &'a str) -> Self {
        let staying = live.without(added);
        let kept: Vec<Slot> = self.sorted.iter().copied().filter(|&slot| staying.contains(slot)).collect();
        let mut newcomers: Vec<(&str, Slot)> = added.intersection(live).iter().map(|slot| (name(slot), slot)).collect();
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
        let mut so_far = live.cleared();
        let with_stretch = |stretch: &[Slot]| {
            so_far.extend(stretch.iter().copied());
            so_far.clone()
        };
        let prefixes = sorted.chunks(stretch_len(&sorted)).map(with_stretch).collect();
        Self { sorted, ranks, prefixes }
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
        let mut found = Vec::with_capacity(if count <= FEW { count } else { limit });
        if count <= FEW {
            found.extend(slots.iter());
            found.sort_unstable_by_key(|&slot| self.rank(slot));
            found.truncate(limit);
        } else if !self.walk(slots, count, limit, &mut found) {
            let mut by_rank = slots.cleared();
            by_rank.extend(slots.iter().map(|slot| self.rank(slot)));
            found.clear();
            found.extend(by_rank.iter().take(limit).map(|rank| self.sorted[rank as usize]));
        }
        found
    }

    /// The first `limit` of `slots`, which has at least that many, from rank `start` on and then from the top.
    pub fn first_from(&self, slots: &SlotSet, start: usize, limit: usize) -> Vec<Slot> {
        let (start, stretch) = (start % self.sorted.len(), stretch_len(&self.sorted));
        let nearby = self.sorted[start..].iter().take(stretch - start % stretch);
        let mut found = Vec::with_capacity(limit);
        found.extend(nearby.copied().filter(|&slot| slots.contains(slot)).take(limit));
        if found.len() < limit {
            found.extend(self.first(&slots.without(&self.prefixes[start / stretch]), limit - found.len()));
        }
        if found.len() < limit {
            found.extend(self.first(slots, limit - found.len()));
        }
        found
    }

    /// Walks the name order from the stretch where `slots` begins. A pool's nodes have like names, so the next few are
    /// usually close by. Returns false, having given up, where ranking all `count` of them would be cheaper.
    fn walk(&self, slots: &SlotSet, count: usize, limit: usize, found: &mut Vec<Slot>) -> bool {
        if limit * 3 > count {
            return false;
        }
        let stretch = stretch_len(&self.sorted);
        let start = self.prefixes.partition_point(|prefix| !prefix.intersects(slots)) * stretch;
        let ahead = self.sorted[start..].iter().take(stretch + 2 * count);
        found.extend(ahead.copied().filter(|&slot| slots.contains(slot)).take(limit));
        found.len() == limit
    }
}

fn stretch_len(sorted: &[Slot]) -> usize {
    sorted.len().div_ceil(STRETCHES).max(1)
}
