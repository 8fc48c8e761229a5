//! Each structure of the index against a standard collection, through seeded changes.

mod copy_on_write;
mod counts;
mod lookups;
mod sets;

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{Slot, SlotSet};

/// Around one word, one turn of a vector loop, and one scan for occupied words.
const SPANS: [Slot; 13] = [1, 2, 6, 63, 64, 65, 1023, 1024, 1025, 2049, 4095, 4096, 4097];

fn for_each_seed(count: u64, mut test: impl FnMut(&mut Rng)) {
    for seed in 0..count {
        println!("seed {seed}");
        test(&mut Rng::with_seed(seed));
    }
}

fn span(random: &mut Rng) -> Slot {
    SPANS[random.usize(..SPANS.len())]
}

/// A slot below `span`, and often the last.
fn slot(random: &mut Rng, span: Slot) -> Slot {
    if random.u8(..4) == 0 { span - 1 } else { random.u32(..span) }
}

/// Empty, full, sparse or a run, with a width of its own.
fn slots(random: &mut Rng) -> BTreeSet<Slot> {
    let span = span(random);
    match random.u8(..6) {
        0 => BTreeSet::new(),
        1 => (0..span).collect(),
        2 => (random.u32(..span)..span).collect(),
        3 => (0..span).filter(|_| random.bool()).collect(),
        _ => (0..random.u8(1..20)).map(|_| slot(random, span)).collect(),
    }
}

fn set_of(slots: &BTreeSet<Slot>) -> SlotSet {
    let mut set = SlotSet::default();
    set.extend(slots.iter().copied());
    set
}

fn members(set: &SlotSet) -> BTreeSet<Slot> {
    set.iter().collect()
}
