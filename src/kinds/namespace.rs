//! Namespaces, whose labels pod affinity terms can select by.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::well_known::NAMESPACE_NAME;
use crate::model::{Key, Labels};

pub(super) static INFO: Info = Info {
    kind: "Namespace",
    plural: "namespaces",
    api_versions: &["v1"],
    is_namespaced: false,
    supports_workloads: true,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| Keep::fields(&[]).with("metadata", Keep::name_and_labels())),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Namespace {
    pub labels: Labels,
}

pub(super) fn read(object: Field<'_>, key: &Key) -> Option<Namespace> {
    let mut labels = object.at(&["metadata", "labels"]).labels();
    labels.insert(NAMESPACE_NAME.to_owned(), key.name.to_string());
    Some(Namespace { labels })
}
