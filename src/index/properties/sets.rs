//! Sets of slots, dense and sparse.

use std::collections::BTreeSet;

use super::{for_each_seed, members, set_of, slot, slots, span};
use crate::index::{Posting, Slot, SlotSet};

#[test]
fn a_slot_set_holds_what_a_btree_set_does() {
    for_each_seed(150, |random| {
        let mut expected = slots(random);
        let mut set = set_of(&expected);
        let span = span(random);
        for _ in 0..10 {
            let slot = slot(random, span);
            assert_eq!(set.contains(slot), expected.contains(&slot));
            if random.bool() {
                set.insert(slot);
                expected.insert(slot);
            } else {
                set.remove(slot);
                expected.remove(&slot);
            }
        }
        assert!(set.iter().eq(expected.iter().copied()));
        assert_eq!((set.len(), set.is_empty()), (expected.len(), expected.is_empty()));
        let absent = (0..).find(|slot| !expected.contains(slot)).unwrap();
        assert_eq!((set.first_absent(0), set.first_absent(absent)), (absent, absent));
        let cleared = set.cleared();
        set.clear();
        assert!(set.is_empty() && set == cleared);
    });
}

#[test]
fn slot_sets_of_any_two_widths_combine_as_btree_sets_do() {
    for_each_seed(300, |random| {
        let (left, right) = (slots(random), slots(random));
        let (ours, theirs) = (set_of(&left), set_of(&right));
        assert_eq!(members(&ours.intersection(&theirs)), &left & &right);
        assert_eq!(members(&ours.without(&theirs)), &left - &right);
        assert_eq!(ours.intersects(&theirs), !left.is_disjoint(&right));
        assert_eq!(ours.overlap(&theirs), (!left.is_disjoint(&right), !left.is_subset(&right)));
        let mut union = ours;
        union.union_with(&theirs);
        assert_eq!(members(&union), &left | &right);
    });
}

fn assert_same(posting: &Posting, expected: &BTreeSet<Slot>, other: &BTreeSet<Slot>) {
    assert!(posting.iter().eq(expected.iter().copied()));
    assert_eq!((posting.len(), posting.is_empty()), (expected.len(), expected.is_empty()));
    assert!(other.iter().take(50).all(|&slot| posting.contains(slot) == expected.contains(&slot)));
    let set = set_of(other);
    assert_eq!(posting.intersects(&set), !expected.is_disjoint(other));
    assert_eq!(posting.covers(&set), other.is_subset(expected));
    let after = |change: fn(&Posting, &mut SlotSet)| {
        let mut target = set.clone();
        change(posting, &mut target);
        members(&target)
    };
    assert_eq!(after(Posting::add_to), other | expected);
    assert_eq!(after(Posting::remove_from), other - expected);
    assert_eq!(after(Posting::narrow), other & expected);
}

#[test]
fn a_posting_holds_what_a_btree_set_does_as_it_fills_and_empties_and_leaves_its_clones_alone() {
    let mut forms = BTreeSet::new();
    for_each_seed(40, |random| {
        let span = span(random);
        let mut order = Vec::from_iter((0..60).map(|_| slot(random, span)).collect::<BTreeSet<_>>());
        let (mut posting, mut expected, mut history) = (Posting::default(), BTreeSet::new(), Vec::new());
        for is_filling in [true, false] {
            random.shuffle(&mut order);
            for &slot in &order {
                if is_filling {
                    posting.insert(slot);
                    expected.insert(slot);
                } else {
                    posting.remove(slot);
                    expected.remove(&slot);
                }
                history.push((posting.clone(), expected.clone()));
            }
        }
        for (posting, expected) in history {
            forms.insert(format!("{posting:?}")[..3].to_owned());
            let mut other: BTreeSet<Slot> = expected.iter().copied().filter(|_| random.bool()).collect();
            let other_span = super::span(random);
            other.extend((0..random.u8(..3)).map(|_| slot(random, other_span)));
            assert_same(&posting, &expected, &other);
        }
    });
    assert_eq!(forms.len(), 4, "{forms:?}");
}
