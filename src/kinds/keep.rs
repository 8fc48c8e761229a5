//! How a kind says which of its fields a snapshot keeps.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::manifest::{Tree, Value};
use crate::model::ImageId;

#[derive(Clone, Default)]
pub(super) enum Keep {
    #[default]
    All,
    /// That the field is there, and nothing of what it says.
    Presence,
    /// The type, status and reason of each condition, and the message of those of this type. Others may name an image.
    Conditions(Option<&'static str>),
    /// In place of an image's name, or of each in a list, its digest, in a field of this name.
    ImageIds(&'static str, fn(&str) -> ImageId),
    /// Of a list, this field of the items that have it. With none, the list is left out.
    Having(&'static str),
    /// The field is left out if nothing of it is kept.
    UnlessEmpty(Box<Keep>),
    /// A field that only a snapshot has, which is worked out from the map that holds it.
    Derived(fn(&Tree) -> Option<Json>),
    /// These fields of a map, or of each map in a list. A name that ends in `/` is a prefix.
    Fields(BTreeMap<&'static str, Keep>),
}

impl Keep {
    pub fn fields(names: &[&'static str]) -> Self {
        Self::Fields(names.iter().map(|name| (*name, Self::All)).collect())
    }

    pub fn presence_of(names: &[&'static str]) -> Self {
        Self::Fields(names.iter().map(|name| (*name, Self::Presence)).collect())
    }

    pub fn with(mut self, name: &'static str, keep: Self) -> Self {
        if let Self::Fields(fields) = &mut self {
            fields.insert(name, keep);
        }
        self
    }

    /// An object with these parts of its `metadata` and `spec`.
    pub fn object(metadata: Self, spec: Self) -> Self {
        Self::fields(&[]).with("metadata", metadata).with("spec", spec)
    }

    /// The metadata that every object keeps.
    pub fn name() -> Self {
        Self::fields(&["name", "namespace"])
    }

    pub fn name_and_labels() -> Self {
        Self::name().with("labels", Self::All)
    }

    pub fn unless_empty(self) -> Self {
        Self::UnlessEmpty(Box::new(self))
    }

    pub fn apply(&self, tree: &Tree) -> Json {
        match (self, &tree.value) {
            (Self::Presence, Value::Map(_)) => Json::Object(serde_json::Map::new()),
            (Self::Presence, Value::Text(_)) => "".into(),
            (Self::Conditions(with_message), Value::List(items)) => {
                let kept = |item: &Tree| {
                    let brief = Self::fields(&["type", "status", "reason"]);
                    let has_message = with_message.is_some() && item.text_at(&["type"]) == *with_message;
                    if has_message { brief.with("message", Self::All) } else { brief }.apply(item)
                };
                items.iter().map(kept).collect()
            }
            (Self::Having(name), Value::List(items)) => items
                .iter()
                .filter(|item| item.get(name).is_some())
                .map(|item| Self::fields(&[name]).apply(item))
                .collect(),
            (Self::ImageIds(_, id), Value::Text(name)) => id(name).to_string().into(),
            (Self::Fields(_) | Self::ImageIds(..), Value::List(items)) => {
                items.iter().map(|item| self.apply(item)).collect()
            }
            (Self::Fields(fields), Value::Map(entries)) => {
                let kept = entries.iter().filter_map(|(key, child)| {
                    let by_prefix = || fields.get(&key[..=key.find('/')?]);
                    let keep = fields.get(key.as_str()).or_else(by_prefix)?;
                    if matches!(keep, Self::Having(name) if child.items().iter().all(|item| item.get(name).is_none())) {
                        return None;
                    }
                    let key = if let Self::ImageIds(renamed, _) = keep { renamed } else { key.as_str() };
                    let kept = keep.apply(child);
                    let is_empty = kept.as_object().is_none_or(serde_json::Map::is_empty);
                    (!(matches!(keep, Self::UnlessEmpty(_)) && is_empty)).then_some((key, kept))
                });
                let derived = fields.iter().filter_map(|(name, keep)| match keep {
                    Self::Derived(derive) if tree.get(name).is_none() => Some((*name, derive(tree)?)),
                    _ => None,
                });
                kept.chain(derived).collect()
            }
            (Self::UnlessEmpty(keep), _) => keep.apply(tree),
            _ => tree.to_json(),
        }
    }
}
