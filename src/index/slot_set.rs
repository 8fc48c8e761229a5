//! Sets of nodes, as bits.

use super::kernels::{self, WORD_BITS};

/// The position of a node in the index. A deleted node's slot goes to the next new one.
pub type Slot = u32;

/// Sets grow by what one turn of a vector loop takes, so that no loop has a remainder to finish word by word.
const STRIDE_WORDS: usize = 16;

/// A dense set of slots. Sets of any width combine, but only those of one width can be equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SlotSet {
    pub(super) words: Vec<u64>,
}

#[inline]
pub(super) fn locate(slot: Slot) -> (usize, u64) {
    (slot as usize / WORD_BITS, 1 << (slot as usize % WORD_BITS))
}

impl SlotSet {
    /// An empty set as wide as this one.
    pub fn cleared(&self) -> Self {
        Self { words: vec![0; self.words.len()] }
    }

    #[inline]
    pub fn contains(&self, slot: Slot) -> bool {
        let (word, bit) = locate(slot);
        self.words.get(word).is_some_and(|word| word & bit != 0)
    }

    #[inline]
    pub fn insert(&mut self, slot: Slot) {
        let (word, bit) = locate(slot);
        if word >= self.words.len() {
            self.words.resize((word + 1).next_multiple_of(STRIDE_WORDS), 0);
        }
        self.words[word] |= bit;
    }

    pub fn remove(&mut self, slot: Slot) {
        let (word, bit) = locate(slot);
        if let Some(word) = self.words.get_mut(word) {
            *word &= !bit;
        }
    }

    pub fn clear(&mut self) {
        self.words.fill(0);
    }

    pub fn len(&self) -> usize {
        kernels::count_ones(&self.words)
    }

    pub fn is_empty(&self) -> bool {
        !self.intersects(self)
    }

    pub fn intersects(&self, other: &Self) -> bool {
        kernels::overlap(&self.words, &other.words).0
    }

    /// Whether it has a slot inside `other`, and whether it has one outside.
    pub fn overlap(&self, other: &Self) -> (bool, bool) {
        let (inside, outside) = kernels::overlap(&self.words, &other.words);
        (inside, outside || self.words.iter().skip(other.words.len()).any(|word| *word != 0))
    }

    pub fn union_with(&mut self, other: &Self) {
        if self.words.len() < other.words.len() {
            self.words.resize(other.words.len(), 0);
        }
        kernels::add(&mut self.words, &other.words);
    }

    pub fn intersect_with(&mut self, other: &Self) {
        kernels::keep(&mut self.words, &other.words);
        if self.words.len() > other.words.len() {
            self.words[other.words.len()..].fill(0);
        }
    }

    pub fn subtract(&mut self, other: &Self) {
        kernels::subtract(&mut self.words, &other.words);
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.intersect_with(other);
        both
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.subtract(other);
        rest
    }

    /// The lowest slot that is not in the set, given that all below `start` are.
    pub(super) fn first_absent(&self, start: Slot) -> Slot {
        let (first, _) = locate(start);
        let open = self.words.iter().enumerate().skip(first).find(|(_, word)| **word != u64::MAX);
        open.map_or(self.words.len() * WORD_BITS, |(index, word)| index * WORD_BITS + word.trailing_ones() as usize)
            as Slot
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        // Empty words are skipped 64 at a time: in a sparse set, testing each is a branch that cannot be predicted.
        let (mut block_end, mut occupied, mut index, mut word) = (0, 0_u64, 0, 0_u64);
        std::iter::from_fn(move || {
            if word == 0 {
                while occupied == 0 {
                    occupied = kernels::occupied(self.words.get(block_end..)?);
                    block_end += WORD_BITS;
                }
                index = block_end - WORD_BITS + occupied.trailing_zeros() as usize;
                occupied &= occupied - 1;
                word = self.words[index];
            }
            let slot = (index * WORD_BITS) as Slot + word.trailing_zeros();
            word &= word - 1;
            Some(slot)
        })
    }
}

impl Extend<Slot> for SlotSet {
    fn extend<I: IntoIterator<Item = Slot>>(&mut self, slots: I) {
        slots.into_iter().for_each(|slot| self.insert(slot));
    }
}
