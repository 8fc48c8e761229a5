//! The patch that `kubectl apply` sends, and what the API server makes of it.

use serde_json::{Map, Value as Json, json};

const DIRECTIVE: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PatchType {
    /// For Kubernetes' own kinds, some of whose lists are merged item by item.
    Strategic,
    /// For custom resources, whose lists are replaced whole.
    Merge,
}

/// The `patchMergeKey` of the list `field` in the map or list `parent`.
fn merge_key(parent: &str, field: &str, items: &[Json]) -> Option<&'static str> {
    let key = match (parent, field) {
        ("containers" | "initContainers", "env") => "name",
        ("containers" | "initContainers", "ports") => "containerPort",
        ("containers" | "initContainers", "volumeMounts") => "mountPath",
        ("containers" | "initContainers", "volumeDevices") => "devicePath",
        ("spec", "containers" | "initContainers" | "volumes" | "imagePullSecrets") => "name",
        ("spec", "schedulingGates" | "resourceClaims") | ("", "webhooks") => "name",
        ("spec", "topologySpreadConstraints") => "topologyKey",
        ("spec", "hostAliases") => "ip",
        ("spec", "ports") => "port",
        _ => return None,
    };
    items.iter().all(|item| item.get(key).is_some()).then_some(key)
}

fn items(list: Option<&Json>) -> &[Json] {
    list.and_then(Json::as_array).map_or(&[], Vec::as_slice)
}

fn find<'j>(items: &'j [Json], key: &str, like: &Json) -> Option<&'j Json> {
    items.iter().find(|item| item.get(key) == like.get(key))
}

/// Sets all that `manifest` has, and deletes what was `last_applied` and is gone. All else of `live` stays.
pub fn apply_patch(last_applied: &Json, live: &Json, manifest: &Json, patch_type: PatchType) -> Json {
    Differ { patch_type, skips_unchanged: false }.map("", last_applied, live, manifest)
}

/// Only what was edited.
pub fn edit_patch(old: &Json, new: &Json) -> Json {
    Differ { patch_type: PatchType::Strategic, skips_unchanged: true }.map("", old, old, new)
}

#[derive(Clone, Copy)]
struct Differ {
    patch_type: PatchType,
    skips_unchanged: bool,
}

impl Differ {
    fn map(self, name: &str, old: &Json, live: &Json, new: &Json) -> Json {
        // The API server takes a directive only where it has something to merge into.
        let Some(new_fields) = new.as_object().filter(|_| live.is_object()) else { return new.clone() };
        let mut patch = Map::new();
        for key in old.as_object().into_iter().flat_map(Map::keys).filter(|key| !new_fields.contains_key(*key)) {
            patch.insert(key.clone(), Json::Null);
        }
        for (key, value) in new_fields {
            if !(self.skips_unchanged && old.get(key) == Some(value)) {
                patch.insert(key.clone(), self.field(name, key, &old[key], &live[key], value));
            }
        }
        // A strategy or a volume that changes its type must lose the fields of the old one, defaults included.
        let drops_the_rest = name == "volumes" || (name == "strategy" && new["type"] == "Recreate");
        if drops_the_rest && self.patch_type == PatchType::Strategic && !self.skips_unchanged {
            let kept = new_fields.iter().filter(|(_, value)| !value.is_null()).map(|(key, _)| key.as_str());
            patch.insert(RETAIN_KEYS.to_owned(), kept.collect());
        }
        patch.into()
    }

    fn field(self, parent: &str, name: &str, old: &Json, live: &Json, new: &Json) -> Json {
        let Json::Array(new_items) = new else { return self.map(name, old, live, new) };
        let key = merge_key(parent, name, new_items).filter(|_| self.patch_type == PatchType::Strategic);
        let Some(key) = key else { return new.clone() };
        let (old_items, live_items) = (items(Some(old)), items(Some(live)));
        let mut patches = Vec::new();
        for item in new_items {
            let [old, live] = [old_items, live_items].map(|items| find(items, key, item).unwrap_or(&Json::Null));
            let mut patch = self.map(name, old, live, item);
            patch[key] = item[key].clone();
            patches.push(patch);
        }
        for gone in old_items.iter().filter(|item| find(new_items, key, item).is_none()) {
            if gone.get(key).is_some() && find(live_items, key, gone).is_some() {
                patches.push(json!({key: gone[key], DIRECTIVE: "delete"}));
            }
        }
        patches.into()
    }
}

/// `live` with a strategic merge patch applied.
pub fn patched(live: &Json, patch: &Json) -> Json {
    patched_map("", live, patch)
}

fn patched_map(name: &str, live: &Json, patch: &Json) -> Json {
    let Some(changes) = patch.as_object() else { return patch.clone() };
    let mut fields = live.as_object().cloned().unwrap_or_default();
    if let Some(Json::Array(kept)) = changes.get(RETAIN_KEYS) {
        fields.retain(|key, _| kept.iter().any(|name| name == key));
    }
    for (key, change) in changes.iter().filter(|(key, _)| *key != RETAIN_KEYS) {
        let old = fields.remove(key).unwrap_or_default();
        let new = match change {
            Json::Null => continue,
            Json::Array(changes) => patched_list(name, key, items(Some(&old)), changes),
            _ => patched_map(key, &old, change),
        };
        fields.insert(key.clone(), new);
    }
    fields.into()
}

fn patched_list(parent: &str, name: &str, live: &[Json], changes: &[Json]) -> Json {
    let Some(key) = merge_key(parent, name, changes) else { return changes.into() };
    let mut merged = Vec::new();
    for change in changes.iter().filter(|change| change.get(DIRECTIVE).is_none()) {
        // Two spread constraints may have one topologyKey, and neither may inherit from the other.
        let is_only_one = changes.iter().filter(|other| other.get(key) == change.get(key)).count() == 1;
        let old = find(live, key, change).filter(|_| is_only_one);
        merged.push(patched_map(name, old.unwrap_or(&Json::Null), change));
    }
    merged.extend(live.iter().filter(|item| find(changes, key, item).is_none()).cloned());
    merged.into()
}

/// As much of `live` as `applied` speaks of.
pub fn owned_part(live: &Json, applied: &Json) -> Json {
    owned_map("", live, applied)
}

fn owned_map(name: &str, live: &Json, applied: &Json) -> Json {
    let (Some(live_fields), Some(applied_fields)) = (live.as_object(), applied.as_object()) else {
        return live.clone();
    };
    let mut owned = Map::new();
    for (field, applied_value) in applied_fields {
        let Some(live_value) = live_fields.get(field) else { continue };
        let applied_items = items(Some(applied_value));
        let part = match merge_key(name, field, applied_items).zip(live_value.as_array()) {
            Some((key, live_items)) => {
                let part_of = |item: &Json| Some(owned_map(field, item, find(applied_items, key, item)?));
                live_items.iter().filter_map(part_of).collect()
            }
            None => owned_map(field, live_value, applied_value),
        };
        owned.insert(field.clone(), part);
    }
    owned.into()
}
