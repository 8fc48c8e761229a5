use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use super::cow_map::CowMap;
use crate::model::{LabelSelector, Labels, Name};

/// The keys for which some selectors each demand one value.
#[derive(Clone, Debug)]
struct Shape {
    keys: Vec<Name>,
    items: usize,
}

/// Items filed under label selectors, and found from the labels that they might match. All the values that a selector
/// demands go into its place, since many share any one of them, such as a chart's `component`.
#[derive(Clone, Debug)]
pub struct BySelector<T> {
    /// By their first key, or by the empty one.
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
        let first_keys = labels.keys().map(String::as_str).filter(|key| !key.is_empty()).chain([""]);
        let shapes = first_keys.filter_map(|key| self.shapes.get(key)).flat_map(|shapes| shapes.iter());
        let places = shapes.filter(|shape| shape.keys.iter().all(|key| labels.contains_key(key.as_str())));
        let places = places
            .map(move |shape| place(scope, shape.keys.iter().map(|key| (key.as_str(), labels[key.as_str()].as_str()))));
        places.filter_map(|place| self.items.get(&place)).flat_map(|items| items.iter())
    }

    /// Lets `change` add, alter or remove items for `selector`, in a list that may hold those of others too.
    pub fn update(&mut self, scope: &str, selector: &LabelSelector, change: impl FnOnce(&mut Vec<T>)) {
        let demands =
            || selector.requirements().filter_map(|requirement| Some((requirement.key(), requirement.only_value()?)));
        let (mut before, mut after) = (0, 0);
        self.items.update(place(scope, demands()), |items| {
            before = items.len();
            change(Arc::make_mut(items));
            after = items.len();
            items.is_empty()
        });
        if before == after {
            return;
        }
        let keys: Vec<Name> = demands().map(|(key, _)| key.into()).collect();
        self.shapes.update(keys.first().cloned().unwrap_or_default(), |shapes| {
            let shapes = Arc::make_mut(shapes);
            match shapes.iter_mut().find(|shape| shape.keys == keys) {
                Some(shape) => shape.items = shape.items + after - before,
                None => shapes.push(Shape { keys, items: after - before }),
            }
            shapes.retain(|shape| shape.items > 0);
            shapes.is_empty()
        });
    }
}

/// A collision only means more candidates.
fn place<'a>(scope: &str, demands: impl Iterator<Item = (&'a str, &'a str)>) -> u64 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    scope.hash(&mut hasher);
    demands.for_each(|demand| demand.hash(&mut hasher));
    hasher.finish()
}
