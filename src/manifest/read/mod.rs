//! Trees to the model, one reader for each kind.

mod cluster;
mod identity;
mod job;
mod pod_spec;
mod selector;
mod workload;

pub use cluster::{node, object, pod};
pub use identity::Identity;
pub(super) use pod_spec::INLINE_DISKS;
pub use pod_spec::{label_selector, preferred_terms};
pub use workload::{MAX_REPLICAS, submitted_workload, tolerations};

use super::Tree;
use crate::model::{Key, Kind};

/// Whether `source` names one of Kubernetes' in-tree disk plugins.
pub fn is_inline_disk(source: &str) -> bool {
    INLINE_DISKS.contains(&source)
}

pub const DEFAULT_NAMESPACE: &str = "default";

/// The key of an object of `kind`, which is in `namespace` unless it says otherwise.
pub fn key_of(kind: Kind, tree: &Tree, namespace: &str) -> Key {
    let text = |key: &str| tree.text_at(&["metadata", key]).filter(|text| !text.is_empty());
    let namespace = if kind.is_namespaced() { text("namespace").unwrap_or(namespace) } else { "" };
    Key::new(namespace, text("name").unwrap_or(""))
}
