//! Namespaces. Pod affinity terms select by their labels, and optional admission plugins read their annotations.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use super::pod_spec::tolerations;
use crate::manifest::field::{Field, read_strictly};
use crate::manifest::json;
use crate::model::names::{is_label_key, is_label_value};
use crate::model::well_known::NAMESPACE_NAME;
use crate::model::{Key, Labels, Toleration};

pub(super) static INFO: Info = Info {
    kind: "Namespace",
    plural: "namespaces",
    api_versions: &["v1"],
    is_namespaced: false,
    supports_workloads: true,
    // 2: the annotations.
    field_revision: 2,
    snapshot_fields: LazyLock::new(|| {
        let annotations =
            Keep::fields(&[NODE_SELECTOR, PROJECT_NODE_SELECTOR, DEFAULT_TOLERATIONS, ALLOWED_TOLERATIONS]);
        Keep::fields(&[]).with("metadata", Keep::name_and_labels().with("annotations", annotations))
    }),
};

const NODE_SELECTOR: &str = "scheduler.alpha.kubernetes.io/node-selector";
const PROJECT_NODE_SELECTOR: &str = "openshift.io/node-selector";
const DEFAULT_TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/defaultTolerations";
const ALLOWED_TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/tolerationsWhitelist";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespace {
    pub labels: Labels,
    pub node_selector: Option<Annotation<Labels>>,
    /// OpenShift's.
    pub project_node_selector: Option<Annotation<Labels>>,
    pub default_tolerations: Option<Annotation<Vec<Toleration>>>,
    pub allowed_tolerations: Option<Annotation<Vec<Toleration>>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Annotation<T> {
    pub key: &'static str,
    /// `None` if it cannot be parsed. The API server stores it all the same, and its plugin then refuses every pod.
    pub value: Option<T>,
}

pub(super) fn read(object: Field<'_>, key: &Key) -> Option<Namespace> {
    let mut labels = object.at(&["metadata", "labels"]).labels();
    labels.insert(NAMESPACE_NAME.to_owned(), key.name.to_string());
    Some(Namespace {
        labels,
        node_selector: annotation(object, NODE_SELECTOR, parse_labels),
        project_node_selector: annotation(object, PROJECT_NODE_SELECTOR, parse_labels),
        default_tolerations: annotation(object, DEFAULT_TOLERATIONS, parse_tolerations),
        allowed_tolerations: annotation(object, ALLOWED_TOLERATIONS, parse_tolerations),
    })
}

fn annotation<T: Default>(object: Field<'_>, key: &'static str, parse: fn(&str) -> Option<T>) -> Option<Annotation<T>> {
    let text = object.at(&["metadata", "annotations", key]).set()?.text();
    Some(Annotation { key, value: if text.is_empty() { Some(T::default()) } else { parse(text) } })
}

/// Upstream's ConvertSelectorToLabelsMap.
fn parse_labels(text: &str) -> Option<Labels> {
    let label = |pair: &str| {
        let (key, value) = pair.split_once('=').map(|(key, value)| (key.trim(), value.trim()))?;
        (is_label_key(key) && is_label_value(value)).then(|| (key.to_owned(), value.to_owned()))
    };
    text.split(',').map(label).collect()
}

fn parse_tolerations(text: &str) -> Option<Vec<Toleration>> {
    read_strictly(&json::parse(text).ok()?, tolerations).ok()
}
