use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;

use super::cow_map::CowMap;
use crate::model::{LabelSelector, Labels, Name, Operator};

/// A selector that lists several values has a place for each combination of them, up to this many.
const MAX_PLACES: usize = 32;

/// A key that a selector demands, and whether its value goes into the selector's places.
type Demand = (Name, bool);

/// The demands that some selectors share.
#[derive(Clone, Debug)]
struct Shape {
    demands: Vec<Demand>,
    items: usize,
}

/// Items filed under label selectors, and found from the labels that they might match. All that a selector demands
/// goes into its place, since many share any one label, such as a chart's `component`.
#[derive(Clone, Debug)]
pub struct BySelector<T> {
    /// Each under one of its keys, the one that had the fewest when it came; or under the empty one.
    shapes: CowMap<Name, Arc<Vec<Shape>>>,
    items: CowMap<u64, Arc<Vec<T>>>,
}

impl<T> Default for BySelector<T> {
    fn default() -> Self {
        Self { shapes: CowMap::default(), items: CowMap::default() }
    }
}

impl<T: Clone> BySelector<T> {
    /// Every item in `scope` whose selector matches `labels`, and perhaps others, which the caller must sift out.
    pub fn candidates<'a>(&'a self, scope: &'a str, labels: &'a Labels) -> impl Iterator<Item = &'a T> {
        let keys = labels.keys().map(String::as_str).filter(|key| !key.is_empty()).chain([""]);
        let shapes = keys.filter_map(|key| self.shapes.get(key)).flat_map(|shapes| shapes.iter());
        let places = shapes.filter_map(move |shape| {
            shape.demands.iter().try_fold(root(scope), |place, (key, has_value)| {
                Some(within(place, key, has_value.then_some(labels.get(key.as_str())?)))
            })
        });
        places.filter_map(|place| self.items.get(&place)).flat_map(|items| items.iter())
    }

    /// Lets `change` add, alter or remove items for `selector` in each of its places. A place may hold the items of
    /// other selectors too.
    pub fn update(&mut self, scope: &str, selector: &LabelSelector, mut change: impl FnMut(&mut Vec<T>)) {
        let (demands, places) = demands_and_places(scope, selector);
        let (mut before, mut after) = (0, 0);
        for place in places {
            self.items.update(place, |items| {
                before += items.len();
                change(Arc::make_mut(items));
                after += items.len();
                items.is_empty()
            });
        }
        if before == after {
            return;
        }
        let demands: Vec<Demand> = demands.into_iter().map(|(key, has_value)| (key.into(), has_value)).collect();
        let standing = |key: &&Name| {
            let shapes = self.shapes.get(*key).map_or(&[][..], |shapes| shapes);
            (shapes.iter().all(|shape| shape.demands != demands), shapes.len())
        };
        let key = demands.iter().map(|(key, _)| key).min_by_key(standing).cloned().unwrap_or_default();
        self.shapes.update(key, |shapes| {
            let shapes = Arc::make_mut(shapes);
            match shapes.iter_mut().find(|shape| shape.demands == demands) {
                Some(shape) => shape.items = shape.items + after - before,
                None => shapes.push(Shape { demands, items: after - before }),
            }
            shapes.retain(|shape| shape.items > 0);
            shapes.is_empty()
        });
    }
}

fn demands_and_places<'a>(scope: &str, selector: &'a LabelSelector) -> (Vec<(&'a str, bool)>, Vec<u64>) {
    let (mut demands, mut places) = (Vec::new(), vec![root(scope)]);
    for requirement in selector.requirements().filter(|own| matches!(own.operator(), Operator::In | Operator::Exists)) {
        let (key, values) = (requirement.key(), requirement.values());
        let has_value = *requirement.operator() == Operator::In && places.len() * values.len() <= MAX_PLACES;
        demands.push((key, has_value));
        if has_value {
            places = places
                .iter()
                .flat_map(|&place| values.iter().map(move |value| within(place, key, Some(value))))
                .collect();
        } else {
            places.iter_mut().for_each(|place| *place = within(*place, key, None));
        }
    }
    places.sort_unstable();
    places.dedup();
    (demands, places)
}

fn root(scope: &str) -> u64 {
    FixedState::default().hash_one(scope)
}

/// A collision only means more candidates.
fn within(place: u64, key: &str, value: Option<&String>) -> u64 {
    FixedState::default().hash_one((place, key, value))
}
