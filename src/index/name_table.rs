//! The nodes' names, side by side in memory. Reaching thousands of names through their nodes is mostly cache misses.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Slot;

#[derive(Debug, Default)]
pub struct NameTable {
    text: String,
    /// By slot, where its name is in `text`.
    spans: Vec<Range<u32>>,
    slots: HashTable<(Range<u32>, Slot)>,
    hasher: RandomState,
}

impl NameTable {
    /// `names` come lowest slot first.
    pub(super) fn new<'a>(count: usize, names: impl Iterator<Item = (Slot, &'a str)>) -> Self {
        let mut table = Self { slots: HashTable::with_capacity(count), ..Self::default() };
        let Self { text, spans, slots, hasher } = &mut table;
        for (slot, name) in names {
            let span = text.len() as u32..(text.len() + name.len()) as u32;
            *text += name;
            spans.resize(slot as usize, 0..0);
            spans.push(span.clone());
            slots.insert_unique(hasher.hash_one(name.as_bytes()), (span, slot), |(span, _)| {
                hasher.hash_one(bytes(text, span))
            });
        }
        table
    }

    pub fn name(&self, slot: Slot) -> &[u8] {
        bytes(&self.text, &self.spans[slot as usize])
    }

    #[inline]
    pub fn slot_of(&self, name: &str) -> Option<Slot> {
        let name = name.as_bytes();
        self.slots.find(self.hasher.hash_one(name), |(span, _)| bytes(&self.text, span) == name).map(|(_, slot)| *slot)
    }
}

fn bytes<'a>(text: &'a str, span: &Range<u32>) -> &'a [u8] {
    &text.as_bytes()[span.start as usize..span.end as usize]
}
