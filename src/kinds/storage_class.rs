//! StorageClasses, which say when a claim is bound, and what makes its volume.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::{Key, MigratedPlugin, Name, NodeTerm, Operator, Requirement};

pub(super) static INFO: Info = Info {
    kind: "StorageClass",
    plural: "storageclasses",
    api_versions: &["storage.k8s.io/v1"],
    is_namespaced: false,
    supports_workloads: true,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| {
        let metadata =
            Keep::fields(&["name", "creationTimestamp"]).with("annotations", Keep::fields(&DEFAULT_ANNOTATIONS));
        Keep::fields(&["provisioner", "volumeBindingMode", "allowedTopologies", "allowVolumeExpansion"])
            .with("metadata", metadata)
    }),
};

const DEFAULT_ANNOTATIONS: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StorageClass {
    /// `None` where volumes are made by hand.
    pub provisioner: Option<Name>,
    /// `WaitForFirstConsumer`.
    pub is_delayed: bool,
    /// Alternatives. With none, every node is allowed.
    pub allowed_topologies: Vec<NodeTerm>,
    pub is_default: bool,
    pub allows_expansion: bool,
    /// In RFC 3339, which sorts as time does.
    pub created: Option<Name>,
    /// It comes with an input, so no controller has seen it yet.
    pub is_new: bool,
}

impl StorageClass {
    /// The name that its volumes count under.
    pub fn driver(&self) -> Option<Name> {
        let provisioner = self.provisioner.as_ref()?;
        let migrated = MigratedPlugin::ALL.into_iter().find(|plugin| plugin.provisioner == provisioner);
        Some(migrated.map_or_else(|| provisioner.clone(), |plugin| Name::new_static(plugin.driver)))
    }
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<StorageClass> {
    let metadata = object.get("metadata");
    let mode = object.get("volumeBindingMode").one_of(&["Immediate", "WaitForFirstConsumer"]);
    Some(StorageClass {
        provisioner: object.get("provisioner").name().filter(|name| name != "kubernetes.io/no-provisioner"),
        is_delayed: mode == Some("WaitForFirstConsumer"),
        allowed_topologies: object.get("allowedTopologies").items().map(term).collect(),
        is_default: DEFAULT_ANNOTATIONS.iter().any(|key| metadata.at(&["annotations", key]).text() == "true"),
        created: metadata.get("creationTimestamp").name(),
        allows_expansion: object.get("allowVolumeExpansion").flag(),
        is_new: false,
    })
}

fn term(term: Field<'_>) -> NodeTerm {
    let expression = |entry: Field<'_>| {
        Requirement::new(entry.get("key").text().to_owned(), Operator::In, entry.get("values").strings())
    };
    NodeTerm { expressions: term.get("matchLabelExpressions").items().map(expression).collect(), fields: Vec::new() }
}
