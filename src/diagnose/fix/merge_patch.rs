//! The JSON merge patch between two objects.

use serde_json::{Map, Value as Json};

/// The JSON merge patch (RFC 7386) that turns one object into another.
pub(super) fn between(old: &Json, new: &Json) -> Map<String, Json> {
    let empty = Map::new();
    let (old, new) = (old.as_object().unwrap_or(&empty), new.as_object().unwrap_or(&empty));
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Json::Null));
    let changed =
        new.iter().filter(|(key, value)| old.get(*key) != Some(value)).map(|(key, value)| match old.get(key) {
            Some(before) if before.is_object() && value.is_object() => {
                (key.clone(), Json::Object(between(before, value)))
            }
            _ => (key.clone(), value.clone()),
        });
    removed.chain(changed).collect()
}

/// Changes `target`, at the JSON pointer `place`, as `old` was changed into `new`.
pub(super) fn carry_over(target: &mut Json, place: &str, old: Option<&Json>, new: Option<&Json>) {
    let mut target = target;
    for step in place.split('/').skip(1) {
        let index =
            step.parse().ok().filter(|index: &usize| target.as_array().is_some_and(|items| *index < items.len()));
        target = match index {
            Some(index) => &mut target[index],
            None if target.is_null() || target.is_object() => &mut target[step],
            None => return,
        };
    }
    match (old, new) {
        (Some(old @ Json::Object(_)), Some(new @ Json::Object(_))) => apply(target, between(old, new).into()),
        (_, new) => *target = new.cloned().unwrap_or_default(),
    }
}

pub(super) fn apply(target: &mut Json, patch: Json) {
    let Json::Object(changes) = patch else { return *target = patch };
    if !target.is_object() {
        *target = Map::new().into();
    }
    for (key, change) in changes {
        apply(&mut target[key], change);
    }
}

pub(super) fn to_yaml(patch: &Map<String, Json>) -> String {
    // JSON is YAML too, should the serialiser ever refuse.
    serde_saphyr::to_string(patch).unwrap_or_else(|_| Json::Object(patch.clone()).to_string())
}
