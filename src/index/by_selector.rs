//! From labels to the selectors that may match them.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;

use super::cow_map::CowMap;
use crate::model::{LabelSelector, Labels, Name, Operator};

/// A selector that lists several values has a bucket for each combination of them, up to this many.
const MAX_BUCKETS: usize = 32;

/// A key that a selector demands, and whether its value goes into the selector's buckets.
type Demand = (Name, bool);

/// The demands that some selectors share.
#[derive(Clone, Debug)]
struct Shape {
    demands: Vec<Demand>,
    items: usize,
}

/// Items filed under label selectors, and found from the labels that they might match. An item's bucket is a hash of
/// every label that its selector demands, since many selectors share any one label, such as a chart's `component`.
#[derive(Clone, Debug)]
pub struct BySelector<T> {
    /// A shape is filed under one of the keys that it demands: the one that had the fewest shapes when it was added,
    /// so that no list grows long. A shape that demands nothing is under the empty key.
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
        let buckets = shapes.filter_map(move |shape| {
            shape.demands.iter().try_fold(root(scope), |bucket, (key, has_value)| {
                Some(within(bucket, key, has_value.then_some(labels.get(key.as_str())?)))
            })
        });
        buckets.filter_map(|bucket| self.items.get(&bucket)).flat_map(|items| items.iter())
    }

    /// Lets `change` add, alter or remove items for `selector` in each of its buckets. A bucket may hold the items of
    /// other selectors too.
    pub fn update(&mut self, scope: &str, selector: &LabelSelector, mut change: impl FnMut(&mut Vec<T>)) {
        let (demands, buckets) = demands_and_buckets(scope, selector);
        let (mut before, mut after) = (0, 0);
        for bucket in buckets {
            self.items.update(bucket, |items| {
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
        let crowding = |key: &&Name| {
            let shapes = self.shapes.get(*key).map_or(&[][..], |shapes| shapes);
            (shapes.iter().all(|shape| shape.demands != demands), shapes.len())
        };
        let key = demands.iter().map(|(key, _)| key).min_by_key(crowding).cloned().unwrap_or_default();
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

fn demands_and_buckets<'a>(scope: &str, selector: &'a LabelSelector) -> (Vec<(&'a str, bool)>, Vec<u64>) {
    let (mut demands, mut buckets) = (Vec::new(), vec![root(scope)]);
    for requirement in
        selector.requirements().filter(|requirement| matches!(requirement.operator(), Operator::In | Operator::Exists))
    {
        let (key, values) = (requirement.key(), requirement.values());
        let has_value = *requirement.operator() == Operator::In && buckets.len() * values.len() <= MAX_BUCKETS;
        demands.push((key, has_value));
        if has_value {
            buckets = buckets
                .iter()
                .flat_map(|&bucket| values.iter().map(move |value| within(bucket, key, Some(value))))
                .collect();
        } else {
            for bucket in buckets.iter_mut() {
                *bucket = within(*bucket, key, None);
            }
        }
    }
    buckets.sort_unstable();
    buckets.dedup();
    (demands, buckets)
}

fn root(scope: &str) -> u64 {
    FixedState::default().hash_one(scope)
}

/// A collision only means more candidates.
fn within(bucket: u64, key: &str, value: Option<&String>) -> u64 {
    FixedState::default().hash_one((bucket, key, value))
}
