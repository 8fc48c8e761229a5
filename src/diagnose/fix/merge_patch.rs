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

pub(super) fn to_yaml(patch: &Map<String, Json>) -> String {
    // JSON is YAML too, should the serialiser ever refuse.
    serde_saphyr::to_string(patch).unwrap_or_else(|_| Json::Object(patch.clone()).to_string())
}
