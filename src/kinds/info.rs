//! What every kind declares about itself.

use std::sync::LazyLock;

use serde_json::Value as Json;

use super::keep::Keep;
use crate::manifest::Tree;
use crate::model::Key;

pub const DEFAULT_NAMESPACE: &str = "default";

pub struct Info {
    pub kind: &'static str,
    pub plural: &'static str,
    /// The versions to ask an API server for, in order. All have the fields that Berth reads in the same places.
    pub api_versions: &'static [&'static str],
    pub is_namespaced: bool,
    /// Whether one in the input of a check takes effect for the workloads beside it.
    pub supports_workloads: bool,
    /// Goes up by one whenever `snapshot_fields` grows, so that a field which an older snapshot dropped is never
    /// taken for one that the object does not have.
    pub field_revision: u8,
    /// The fields that the kind's reader looks at, and no others.
    pub(super) snapshot_fields: LazyLock<Keep>,
}

impl Info {
    pub(super) fn key_of(&self, tree: &Tree, namespace: &str) -> Key {
        let text = |key: &str| tree.text_at(&["metadata", key]).filter(|text| !text.is_empty());
        let namespace = if self.is_namespaced { text("namespace").unwrap_or(namespace) } else { "" };
        Key::new(namespace, text("name").unwrap_or(""))
    }

    /// The part of an object that placement needs, still in Kubernetes' own shape.
    pub(super) fn snapshot_item(&self, tree: &Tree) -> Json {
        let mut item = self.snapshot_fields.apply(tree);
        if let Json::Object(fields) = &mut item {
            fields.insert("apiVersion".into(), self.api_versions[0].into());
            fields.insert("kind".into(), self.kind.into());
        }
        item
    }
}
