//! OpenShift's Scheduler, which has the node selector of every namespace that sets none.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use super::namespace::{Annotation, parse_labels};
use crate::manifest::field::Field;
use crate::model::{Key, Labels};

pub(super) static INFO: Info = Info {
    kind: "Scheduler",
    plural: "schedulers",
    api_versions: &["config.openshift.io/v1"],
    is_namespaced: false,
    supports_workloads: true,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| Keep::object(Keep::name(), Keep::fields(&[DEFAULT_NODE_SELECTOR]))),
};

const DEFAULT_NODE_SELECTOR: &str = "defaultNodeSelector";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenShiftScheduler {
    pub default_node_selector: Annotation<Labels>,
}

impl OpenShiftScheduler {
    /// No other is read.
    pub const NAME: &str = "cluster";
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<OpenShiftScheduler> {
    let value = parse_labels(&object.at(&["spec", DEFAULT_NODE_SELECTOR]).name()?);
    Some(OpenShiftScheduler { default_node_selector: Annotation { key: DEFAULT_NODE_SELECTOR, value } })
}
