//! A set of slots that is sparse while it is small.

use std::sync::Arc;

use super::kernels::WORD_BITS;
use super::{Slot, SlotSet};

/// A list stays sparse until it holds one slot in this many.
const DENSE_SHARE: usize = 256;
const ALWAYS_SPARSE: usize = 8;

/// The slots that share a label or a taint. Rare values stay sparse, or hostnames would take quadratic memory.
#[derive(Clone, Debug, Default)]
pub enum Posting {
    #[default]
    Empty,
    One(Slot),
    /// Sorted.
    Few(Arc<Vec<Slot>>),
    Many {
        len: u32,
        set: Arc<SlotSet>,
    },
}

impl Posting {
    pub fn len(&self) -> usize {
        match self {
            Self::Many { len, .. } => *len as usize,
            sparse => sparse.listed().len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    pub fn contains(&self, slot: Slot) -> bool {
        match self {
            Self::Many { set, .. } => set.contains(slot),
            sparse => sparse.listed().binary_search(&slot).is_ok(),
        }
    }

    /// The lowest first.
    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        let dense = if let Self::Many { set, .. } = self { Some(set.iter()) } else { None };
        self.listed().iter().copied().chain(dense.into_iter().flatten())
    }

    /// The slots in that one of `lists` which has the fewest, each once; with no list, `all`.
    pub(super) fn rarest_union(lists: &[Vec<&Self>], all: &SlotSet) -> Vec<Slot> {
        let size = |list: &&Vec<&Self>| list.iter().map(|posting| posting.len()).sum::<usize>();
        let Some(rarest) = lists.iter().min_by_key(size) else { return all.iter().collect() };
        let mut slots: Vec<Slot> = rarest.iter().flat_map(|posting| posting.iter()).collect();
        slots.sort_unstable();
        slots.dedup();
        slots
    }

    pub fn intersects(&self, other: &SlotSet) -> bool {
        match self {
            Self::Many { set, .. } => set.intersects(other),
            sparse => sparse.listed().iter().any(|&slot| other.contains(slot)),
        }
    }

    /// Whether all of `other` is here.
    pub fn covers(&self, other: &SlotSet) -> bool {
        match self {
            Self::Many { set, .. } => !other.overlap(set).1,
            sparse => other.iter().all(|slot| sparse.contains(slot)),
        }
    }

    pub fn add_to(&self, target: &mut SlotSet) {
        match self {
            Self::Many { set, .. } => target.union_with(set),
            sparse => target.extend(sparse.listed().iter().copied()),
        }
    }

    pub fn remove_from(&self, target: &mut SlotSet) {
        match self {
            Self::Many { set, .. } => target.subtract(set),
            sparse => sparse.listed().iter().for_each(|&slot| target.remove(slot)),
        }
    }

    /// Leaves in `target` only the slots that are here too.
    pub fn narrow(&self, target: &mut SlotSet) {
        match self {
            Self::Many { set, .. } => target.intersect_with(set),
            sparse => {
                let mut kept = target.cleared();
                kept.extend(sparse.listed().iter().copied().filter(|&slot| target.contains(slot)));
                *target = kept;
            }
        }
    }

    /// Adds a slot that is not here yet.
    pub(super) fn insert(&mut self, slot: Slot) {
        match self {
            Self::Empty => *self = Self::One(slot),
            Self::One(only) => *self = Self::Few(Arc::new(vec![slot.min(*only), slot.max(*only)])),
            Self::Few(slots) => {
                let slots = Arc::make_mut(slots);
                slots.insert(slots.partition_point(|&other| other < slot), slot);
                let span = slots.last().map_or(0, |&last| last as usize);
                if slots.len() > ALWAYS_SPARSE.max(span / DENSE_SHARE) {
                    let mut set = SlotSet::default();
                    set.extend(slots.iter().copied());
                    *self = Self::Many { len: slots.len() as u32, set: Arc::new(set) };
                }
            }
            Self::Many { len, set } => {
                Arc::make_mut(set).insert(slot);
                *len += 1;
            }
        }
    }

    /// Removes a slot that is here.
    pub(super) fn remove(&mut self, slot: Slot) {
        match self {
            Self::Empty | Self::One(_) => *self = Self::Empty,
            Self::Few(slots) => {
                Arc::make_mut(slots).retain(|&other| other != slot);
                if let [only] = slots.as_slice() {
                    *self = Self::One(*only);
                }
            }
            Self::Many { len, set } => {
                Arc::make_mut(set).remove(slot);
                *len -= 1;
                if *len as usize <= ALWAYS_SPARSE.max(set.words.len() * WORD_BITS / DENSE_SHARE) / 2 {
                    *self = Self::Few(Arc::new(set.iter().collect()));
                }
            }
        }
    }

    fn listed(&self) -> &[Slot] {
        match self {
            Self::One(slot) => std::slice::from_ref(slot),
            Self::Few(slots) => slots,
            Self::Empty | Self::Many { .. } => &[],
        }
    }
}
