//! ResourceQuotas.

use std::sync::{Arc, LazyLock};

use serde_json::{Value as Json, json};

use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::{Key, Operator, Requirement, ResourceList, format_quantity};

pub(super) static INFO: Info = Info {
    kind: "ResourceQuota",
    plural: "resourcequotas",
    api_versions: &["v1"],
    is_namespaced: true,
    supports_workloads: true,
    // 2: the status.
    field_revision: 2,
    snapshot_fields: LazyLock::new(|| Keep::object(Keep::name(), Keep::All).with("status", Keep::All)),
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceQuota {
    pub hard: Arc<ResourceList>,
    /// All must hold. Each has the name of a scope for its key.
    pub scopes: Arc<[Requirement]>,
    /// It lacks what the controller has yet to count.
    pub used: ResourceList,
}

impl ResourceQuota {
    /// As an object that has nothing else.
    pub fn hard_limits(&self) -> Json {
        let hard = self.hard.iter().map(|(resource, &amount)| (resource.as_str(), format_quantity(resource, amount)));
        json!({"spec": {"hard": Json::from_iter(hard)}})
    }
}

/// Admission reads `status.hard`, to which the controller copies the spec within moments.
pub(super) fn read(object: Field<'_>, _: &Key) -> Option<ResourceQuota> {
    let (spec, status) = (object.get("spec"), object.get("status"));
    let named =
        spec.get("scopes").items().map(|scope| Requirement::new(scope.text().to_owned(), Operator::Exists, Vec::new()));
    let selected = spec.at(&["scopeSelector", "matchExpressions"]).items().map(|entry| {
        let operator = Operator::from(entry.get("operator").text());
        Requirement::new(entry.get("scopeName").text().to_owned(), operator, entry.get("values").strings())
    });
    Some(ResourceQuota {
        hard: Arc::new(spec.get("hard").set().unwrap_or(status.get("hard")).quantities()),
        scopes: named.chain(selected).collect(),
        used: status.get("used").quantities(),
    })
}
