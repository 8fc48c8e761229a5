//! ServiceAccounts. No pod is admitted without its own, and nothing else of one matters here.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::Key;

pub(super) static INFO: Info = Info {
    kind: "ServiceAccount",
    plural: "serviceaccounts",
    api_versions: &["v1"],
    is_namespaced: true,
    supports_workloads: true,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| Keep::fields(&[]).with("metadata", Keep::name())),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceAccount;

pub(super) fn read(_: Field<'_>, _: &Key) -> Option<ServiceAccount> {
    Some(ServiceAccount)
}
