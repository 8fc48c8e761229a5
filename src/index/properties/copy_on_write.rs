//! Every test keeps clones along the way and checks them at the end, so a write that reaches a clone shows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{for_each_seed, members, slot, span};
use crate::index::Slot;
use crate::index::cow_map::CowMap;
use crate::index::cow_vec::CowVec;
use crate::index::slots::Slots;
use crate::index::unnamed::Unnamed;
use crate::model::{Labels, Pod, PodSpec};

#[test]
fn a_cow_map_holds_what_a_btree_map_does() {
    // The larger ones split their shards several times.
    for keys in [1, 3, 64, 130, 3000] {
        for_each_seed(3, |random| {
            let (mut map, mut expected, mut history) = (CowMap::<u32, u8>::default(), BTreeMap::new(), Vec::new());
            for step in 0..keys * 4 + 20 {
                let (key, value) = (random.u32(..keys), random.u8(..));
                let toggle = |held: &mut u8| {
                    *held ^= value;
                    *held < 64
                };
                match random.u8(..6) {
                    0 | 1 => assert_eq!(map.insert(key, value), expected.insert(key, value)),
                    2 => assert_eq!(map.remove(&key), expected.remove(&key)),
                    3 => assert_eq!(map.entry_or(key, || value), expected.entry(key).or_insert(value)),
                    4 => {
                        map.update(key, toggle);
                        if toggle(expected.entry(key).or_default()) {
                            expected.remove(&key);
                        }
                    }
                    _ => {
                        map.shrink(&key, toggle);
                        if expected.get_mut(&key).is_some_and(toggle) {
                            expected.remove(&key);
                        }
                    }
                }
                if step % (keys / 4 + 1) == 0 {
                    history.push((map.clone(), expected.clone()));
                }
            }
            for key in std::mem::take(&mut expected).keys() {
                map.remove(key);
            }
            history.push((map, expected));
            for (map, expected) in history {
                assert_eq!((map.len(), map.iter().count()), (expected.len(), expected.len()));
                assert_eq!(map.is_empty(), expected.is_empty());
                assert!((0..keys).all(|key| map.get(&key) == expected.get(&key)));
                assert!(map.iter().all(|(key, value)| expected.get(key) == Some(value)));
            }
        });
    }
}

#[test]
fn a_cow_vec_holds_what_a_vec_does() {
    for_each_seed(40, |random| {
        let span = span(random);
        let (mut values, mut expected, mut history) = (CowVec::default(), vec![0; span as usize + 64], Vec::new());
        for _ in 0..10 {
            let (slot, value) = (slot(random, span), random.u8(1..));
            *values.get_mut(slot) = value;
            expected[slot as usize] = value;
            history.push((values.clone(), expected.clone()));
        }
        for (values, expected) in history {
            assert!((0..span + 64).map(|slot| values.get(slot).copied().unwrap_or(0)).eq(expected));
        }
    });
}

#[test]
fn slots_give_each_item_the_lowest_that_is_free() {
    for_each_seed(26, |random| {
        let span = span(random);
        let (mut slots, mut expected, mut history) = (Slots::default(), BTreeMap::new(), Vec::new());
        let mut free: BTreeSet<Slot> = (0..span).collect();
        for share_that_goes in [10, 100, 60] {
            while let Some(lowest) = free.pop_first() {
                let item = random.u32(..);
                assert_eq!(slots.insert(item), lowest);
                expected.insert(lowest, item);
            }
            history.push((slots.clone(), expected.clone()));
            for slot in (0..span).filter(|_| random.u8(..100) < share_that_goes) {
                assert_eq!(slots.remove(slot), expected.remove(&slot));
                free.insert(slot);
            }
            history.push((slots.clone(), expected.clone()));
        }
        for (slots, expected) in history {
            assert_eq!(members(slots.taken()), expected.keys().copied().collect());
            assert!((0..=span).all(|slot| slots.get(slot) == expected.get(&slot)));
        }
    });
}

#[test]
fn unnamed_pods_are_found_by_node_as_in_a_map_of_lists() {
    for_each_seed(20, |random| {
        let span = span(random);
        let used: Vec<Slot> = (0..5).map(|_| slot(random, span)).collect();
        let mut expected: BTreeMap<Slot, Vec<String>> = used.iter().map(|&slot| (slot, Vec::new())).collect();
        let (mut unnamed, mut history) = (Unnamed::default(), Vec::new());
        for step in 0..150 {
            let (slot, name) = (used[random.usize(..used.len())], step.to_string());
            if random.u8(..10) == 0 {
                unnamed.clear_node(slot);
                expected.insert(slot, Vec::new());
            } else {
                unnamed
                    .push(Arc::new(Pod::new("".into(), name.as_str().into(), Labels::new(), PodSpec::default())), slot);
                expected.entry(slot).or_default().insert(0, name);
            }
            history.push((unnamed.clone(), expected.clone()));
        }
        for (unnamed, expected) in history {
            for (slot, names) in expected {
                assert_eq!(Vec::from_iter(unnamed.on_node(slot).map(|pod| pod.name.as_str())), names);
            }
        }
    });
}
