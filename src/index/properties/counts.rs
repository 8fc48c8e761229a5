//! The structures that hold a number for each slot.

use std::collections::{BTreeMap, BTreeSet};

use super::{for_each_seed, members, set_of, slot, slots, span};
use crate::index::{Counter, Room, Slot};

/// Only the counts above zero.
fn counts(counter: &Counter) -> BTreeMap<Slot, u32> {
    let mut counts = BTreeMap::new();
    for (amount, plane) in counter.clone().into_planes() {
        for slot in plane.iter() {
            *counts.entry(slot).or_default() += amount;
        }
    }
    counts
}

#[test]
fn a_counter_that_is_set_and_counted_down_holds_what_a_map_does() {
    for_each_seed(300, |random| {
        let (mut counter, mut expected) = (Counter::default(), BTreeMap::new());
        // Counts that share their low bits leave whole planes empty.
        let (span, step) = (span(random), 1 << random.u8(..3));
        for _ in 0..random.u8(..12) {
            let (slot, count) = (slot(random, span), step * random.u32(..4));
            counter.set(slot, count as usize);
            expected.insert(slot, count);
        }
        let all: BTreeSet<Slot> = expected.keys().copied().collect();
        expected.retain(|_, count| *count > 0);
        assert_eq!(counter.is_unused(), expected.is_empty());
        loop {
            assert_eq!(counts(&counter), expected);
            let mut zeros = set_of(&all);
            counter.keep_zeros(&mut zeros);
            assert!(zeros.iter().eq(all.iter().copied().filter(|slot| !expected.contains_key(slot))));
            if expected.is_empty() {
                break;
            }
            let chosen: BTreeSet<Slot> = expected.keys().copied().filter(|_| random.bool()).collect();
            counter.decrement(set_of(&chosen));
            for slot in chosen {
                *expected.entry(slot).or_default() -= 1;
            }
            expected.retain(|_, count| *count > 0);
        }
    });
}

#[test]
fn a_counter_adds_up_sets_of_any_width_as_a_map_does() {
    for_each_seed(100, |random| {
        let (mut counter, mut expected) = (Counter::default(), BTreeMap::new());
        for _ in 0..random.u8(1..6) {
            let (slots, amount) = (slots(random), [0, 1, 1, 2, 3, 64, 100][random.usize(..7)]);
            counter.add(&set_of(&slots), amount);
            for slot in slots {
                *expected.entry(slot).or_default() += amount;
            }
        }
        expected.retain(|_, count| *count > 0);
        assert_eq!(counts(&counter), expected);
    });
}

#[test]
fn a_room_knows_which_slots_are_short_as_a_map_does_and_leaves_its_clones_alone() {
    for_each_seed(100, |random| {
        let span = span(random);
        let used: Vec<Slot> = (0..random.u8(1..12)).map(|_| slot(random, span)).collect();
        // By slot, what is allocatable and what is requested.
        let mut expected: BTreeMap<Slot, (i64, i64)> = BTreeMap::new();
        let (mut room, mut history) = (Room::default(), Vec::new());
        for _ in 0..40 {
            let slot = used[random.usize(..used.len())];
            let (allocatable, requested) = expected.entry(slot).or_default();
            if random.bool() {
                *allocatable = random.i64(0..8);
                room.set_allocatable(slot, *allocatable);
            } else {
                let old = std::mem::replace(requested, random.i64(0..6));
                room.give(slot, old - *requested);
            }
            history.push((room.clone(), expected.clone()));
        }
        let asked: BTreeSet<Slot> = used.iter().copied().filter(|_| random.u8(..5) > 0).chain([span]).collect();
        for (room, expected) in history {
            let free = |slot: &Slot| expected.get(slot).map_or(0, |(allocatable, requested)| allocatable - requested);
            for (slot, (allocatable, _)) in &expected {
                let share = (free(slot).max(0) * 1000).checked_div(*allocatable).unwrap_or(0);
                assert_eq!((room.free(*slot), i64::from(room.free_share(*slot))), (free(slot), share));
            }
            for amount in 1..9 {
                let short: BTreeSet<Slot> = asked.iter().copied().filter(|slot| free(slot) < amount).collect();
                assert_eq!(members(&room.short_of(amount, &set_of(&asked))), short);
            }
        }
    });
}
