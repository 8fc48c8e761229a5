//! The structures that find slots by a value or a name.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::{for_each_seed, members, set_of, slot, span};
use crate::index::Slot;
use crate::index::columns::Columns;
use crate::index::name_order::NameOrder;
use crate::index::numbers::Numbers;
use crate::model::{Labels, Operator, Requirement};

#[test]
fn numbers_give_the_slots_above_and_below_a_bound_as_a_map_does() {
    for_each_seed(60, |random| {
        // Past 64 distinct values, a range is a stored set and a rest.
        let (span, values) = (span(random), [1, 3, 70, 400][random.usize(..4)]);
        let (mut numbers, mut expected) = (Numbers::default(), BTreeMap::new());
        for share_that_goes in [0, 50, 100] {
            for slot in (0..200).map(|_| slot(random, span)).collect::<Vec<_>>() {
                let number = if random.u8(..50) == 0 { i64::MAX } else { random.i64(0..values) };
                if !expected.contains_key(&slot) {
                    numbers.insert(number, slot);
                }
                expected.entry(slot).or_insert(number);
            }
            for (slot, number) in expected.clone().into_iter().filter(|_| random.u8(..100) < share_that_goes) {
                expected.remove(&slot);
                assert_eq!(numbers.remove(number, slot), expected.is_empty());
            }
            // The index changes a clone of them whenever a reader holds the original.
            numbers = numbers.clone();
            let all = set_of(&expected.keys().copied().chain([span]).collect());
            let passing = |test: &dyn Fn(i64) -> bool| -> BTreeSet<Slot> {
                expected.iter().filter(|(_, number)| test(**number)).map(|(slot, _)| *slot).collect()
            };
            for bound in (0..10).map(|_| random.i64(-1..=values)).chain([i64::MIN, i64::MAX]) {
                let (mut above, mut below) = (all.clone(), all.clone());
                numbers.keep_above(bound, &mut above);
                numbers.keep_below(bound, &mut below);
                assert_eq!(members(&above), passing(&|number| number > bound), "above {bound}");
                assert_eq!(members(&below), passing(&|number| number < bound), "below {bound}");
            }
        }
    });
}

const KEYS: [&str; 3] = ["a", "b", "c"];
const VALUES: [&str; 3] = ["x", "y", ""];

fn requirement(random: &mut Rng) -> Requirement {
    let operators = [Operator::In, Operator::NotIn, Operator::Exists, Operator::DoesNotExist];
    let choice = random.usize(..4);
    // Now and then it has the wrong number of values, and matches nothing.
    let count = if (choice < 2) == (random.u8(..20) > 0) { random.u8(1..3) } else { 0 };
    let values = (0..count).map(|_| VALUES[random.usize(..3)].to_owned()).collect();
    Requirement::new(KEYS[random.usize(..3)].to_owned(), operators[choice].clone(), values)
}

#[test]
fn columns_find_the_labels_that_a_look_at_each_does() {
    for_each_seed(80, |random| {
        let span = span(random);
        let (mut columns, mut expected) = (Columns::default(), BTreeMap::<Slot, Labels>::new());
        for share_that_goes in [30, 100, 0] {
            for _ in 0..random.u8(1..60) {
                let (slot, key, value) = (slot(random, span), KEYS[random.usize(..3)], VALUES[random.usize(..3)]);
                if let Some(old) = expected.entry(slot).or_default().insert(key.into(), value.into()) {
                    columns.remove(key, &old, slot);
                }
                columns.insert(key, value, slot);
            }
            for (slot, labels) in expected.extract_if(.., |_, _| random.u8(..100) < share_that_goes) {
                for (key, value) in labels {
                    columns.remove(&key, &value, slot);
                }
            }
            for key in KEYS {
                let values: BTreeSet<&String> = expected.values().filter_map(|labels| labels.get(key)).collect();
                assert_eq!(columns.get(key).map(|column| column.value_count()), Some(values.len()).filter(|n| *n > 0));
                let listed = columns.get(key).into_iter().flat_map(|column| column.values());
                assert_eq!(listed.count(), values.len());
                assert_eq!(columns.has(key, "x"), values.contains(&"x".to_owned()));
            }
            let all = set_of(&expected.keys().copied().collect());
            for _ in 0..10 {
                let requirements: Vec<Requirement> = (0..random.u8(..3)).map(|_| requirement(random)).collect();
                let passes = |slot: &Slot| requirements.iter().all(|wanted| wanted.matches(&expected[slot]));
                let passing: Vec<Slot> = expected.keys().copied().filter(passes).collect();
                let mut narrowed = all.clone();
                for requirement in &requirements {
                    columns.narrow(requirement, &mut narrowed);
                }
                assert_eq!(Vec::from_iter(narrowed.iter()), passing, "{requirements:?}");
                assert_eq!(columns.matching(requirements.iter(), &all), passing, "{requirements:?}");
            }
        }
    });
}

#[test]
fn the_name_order_stays_that_of_sorting_as_slots_are_given_up_and_taken_again() {
    for_each_seed(26, |random| {
        let span = span(random);
        let (mut order, mut names) = (NameOrder::default(), BTreeMap::new());
        for share_that_goes in [0, 30, 100, 50] {
            let added: BTreeSet<Slot> = (0..span).filter(|slot| !names.contains_key(slot) || slot % 7 == 0).collect();
            for &slot in &added {
                names.insert(slot, format!("{}-{slot}", random.u8(..5)));
            }
            names.retain(|_, _| random.u8(..100) >= share_that_goes);
            let live = set_of(&names.keys().copied().collect());
            order = order.updated(&live, &set_of(&added), |slot| &names[&slot]);

            let mut sorted: Vec<Slot> = names.keys().copied().collect();
            sorted.sort_by_key(|slot| &names[slot]);
            assert_eq!(order.sorted(), sorted);
            assert!((0..).zip(&sorted).all(|(rank, &slot)| order.rank(slot) == rank));
            let share = [2, 20, 100][random.usize(..3)];
            let chosen: Vec<Slot> = sorted.iter().copied().filter(|_| random.u8(..100) < share).collect();
            let mut set = live.cleared();
            set.extend(chosen.iter().copied());
            for limit in [0, 1, 8, 100, usize::MAX] {
                assert_eq!(order.first(&set, limit), chosen[..limit.min(chosen.len())]);
            }
            for start in (0..5).map(|_| random.usize(..=sorted.len())).filter(|_| !chosen.is_empty()) {
                let (skipped, limit) =
                    (chosen.partition_point(|&slot| (order.rank(slot) as usize) < start), chosen.len().min(8));
                let round: Vec<Slot> = chosen.iter().copied().cycle().skip(skipped).take(limit).collect();
                assert_eq!(order.first_from(&set, start, limit), round);
            }
        }
    });
}
