//! Trees to the model, one reader for each kind.

mod cluster;
mod pod_spec;
mod workload;

pub use cluster::{node, object, pod};
pub(super) use pod_spec::INLINE_DISKS;
pub use pod_spec::{label_selector, preferred_terms};
pub use workload::{MAX_REPLICAS, submitted_workload, tolerations};

use super::{Document, Tree};
use crate::model::{Key, Kind, WorkloadKind};

/// Whether `source` names one of Kubernetes' in-tree disk plugins.
pub fn is_inline_disk(source: &str) -> bool {
    INLINE_DISKS.contains(&source)
}

pub const DEFAULT_NAMESPACE: &str = "default";

/// What a document says it is.
#[derive(Clone, Copy, Debug)]
pub struct Identity<'a> {
    /// `None` when the document has no `apiVersion`.
    group: Option<&'a str>,
    pub kind: &'a str,
}

impl<'a> Identity<'a> {
    pub fn of(document: &'a Document) -> Option<Self> {
        let tree = &document.tree;
        let kind = tree.text_at(&["kind"]).filter(|kind| !kind.is_empty());
        let kind = kind.or(document.item_kind.as_deref()).or_else(|| kind_by_shape(tree))?;
        let group = tree.text_at(&["apiVersion"]).map(|version| version.split_once('/').map_or("", |(group, _)| group));
        Some(Self { group, kind })
    }

    pub fn cluster_kind(self) -> Option<Kind> {
        Kind::named(self.kind).filter(|kind| self.group.is_none_or(|group| group == kind.group()))
    }

    /// Whether it is outside Kubernetes' own API groups.
    pub fn is_custom(self) -> bool {
        self.group.is_some_and(|group| group.contains('.') && !group.ends_with(".k8s.io"))
    }

    /// The built-in workload kind that this is a slip for, as `deployment` is. Only Kubernetes' own groups have a fixed set.
    pub fn misspelt_kind(self) -> Option<WorkloadKind> {
        let is_close =
            |kind: &WorkloadKind| strsim::osa_distance(&kind.as_str().to_lowercase(), &self.kind.to_lowercase()) <= 1;
        let closest = WorkloadKind::BUILT_IN.into_iter().find(is_close)?;
        WorkloadKind::built_in(self.group.unwrap_or(""), closest.as_str()).filter(|kind| kind.as_str() != self.kind)
    }

    pub fn workload_kind(self, tree: &Tree) -> Option<WorkloadKind> {
        WorkloadKind::built_in(self.group.unwrap_or(""), self.kind).or_else(|| {
            let containers = tree.at(&["spec", "template", "spec", "containers"])?;
            (!containers.items().is_empty()).then(|| WorkloadKind::Custom(self.kind.into()))
        })
    }
}

/// Go programs write Nodes and Pods without a kind.
fn kind_by_shape(tree: &Tree) -> Option<&'static str> {
    let has = |path: &[&str]| tree.at(path).is_some();
    if has(&["spec", "containers"]) {
        Some("Pod")
    } else {
        (has(&["status", "allocatable"]) || has(&["status", "nodeInfo"])).then_some("Node")
    }
}

/// The key of an object of `kind`, which is in `namespace` unless it says otherwise.
pub fn key_of(kind: Kind, tree: &Tree, namespace: &str) -> Key {
    let text = |key: &str| tree.text_at(&["metadata", key]).filter(|text| !text.is_empty());
    let namespace = if kind.is_namespaced() { text("namespace").unwrap_or(namespace) } else { "" };
    Key::new(namespace, text("name").unwrap_or(""))
}
