//! Services. The scheduler spreads the pods that one selects.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::{Key, LabelSelector};

pub(super) static INFO: Info = Info {
    kind: "Service",
    plural: "services",
    api_versions: &["v1"],
    is_namespaced: true,
    supports_workloads: true,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| Keep::object(Keep::name(), Keep::fields(&["selector"]))),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub selector: LabelSelector,
}

/// It bears only on scores, so a selector that the API server would refuse is passed over, like an empty one.
pub(super) fn read(object: Field<'_>, _: &Key) -> Option<Service> {
    let entries = object.tree()?.at(&["spec", "selector"])?.entries();
    let labels = entries.iter().map(|(key, value)| Some((key.to_string(), value.as_text()?.to_owned())));
    let selector = LabelSelector::of_labels(&labels.collect::<Option<_>>()?);
    (!selector.is_empty()).then_some(Service { selector })
}
