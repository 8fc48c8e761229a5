//! Cluster API's groups of machines. Those with a minimum and a maximum size are cluster-autoscaler's node groups.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use super::node::taint_from_text;
use crate::manifest::field::Field;
use crate::model::autoscaling::{GroupSize, NodeGroup};
use crate::model::well_known::{ARCH, ZONE};
use crate::model::{CPU, EPHEMERAL_STORAGE, Key, MEMORY, Name, PODS, to_units};

const MIN_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
const MAX_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io/";

macro_rules! groups {
    ($($module:ident: $kind:ident, $plural:literal;)*) => {$(
        pub mod $module {
            use crate::kinds::cluster_api::{self as shared, Field, Info, Key, LazyLock, NodeGroup};

            pub static INFO: Info = Info {
                kind: stringify!($kind),
                plural: $plural,
                api_versions: &["cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"],
                is_namespaced: true,
                supports_workloads: true,
                field_revision: 1,
                snapshot_fields: LazyLock::new(shared::snapshot_fields),
            };

            #[derive(Clone, Debug, PartialEq, Eq)]
            pub struct $kind(pub NodeGroup);

            pub fn read(object: Field<'_>, key: &Key) -> Option<$kind> {
                shared::group(object, INFO.kind, key).map($kind)
            }
        }
    )*};
}

groups! {
    machine_deployment: MachineDeployment, "machinedeployments";
    machine_set: MachineSet, "machinesets";
    machine_pool: MachinePool, "machinepools";
}

fn snapshot_fields() -> Keep {
    let metadata = Keep::name().with("annotations", Keep::fields(&[MIN_SIZE, MAX_SIZE, CAPACITY]));
    let template = Keep::object(Keep::fields(&["labels"]), Keep::fields(&["failureDomain"]));
    Keep::object(metadata, Keep::fields(&["replicas", "paused"]).with("template", template))
}

fn group(object: Field<'_>, kind: &str, key: &Key) -> Option<NodeGroup> {
    let (metadata, template) = (object.get("metadata"), object.at(&["spec", "template"]));
    // A MachineDeployment copies its annotations to its MachineSets.
    if metadata.get("ownerReferences").items().any(|owner| owner.get("kind").text() == "MachineDeployment") {
        return None;
    }
    let annotations = metadata.get("annotations");
    let size = |name: &str| {
        let field = annotations.get(name).set()?;
        field.text().parse::<u32>().map_err(|_| field.refuse("", "must be a whole number")).ok()
    };
    let size = GroupSize { min: size(MIN_SIZE)?, max: size(MAX_SIZE)? };
    let declared = |name: &str| annotations.get(&format!("{CAPACITY}{name}"));
    let mut group = NodeGroup {
        name: key.name.clone(),
        scaler_names: vec![format!("{kind}/{}/{}", key.namespace, key.name).into()],
        size: Some(size),
        trouble: object.at(&["spec", "paused"]).flag().then(|| "paused".into()),
        target: object.at(&["spec", "replicas"]).integer(),
        ..NodeGroup::default()
    };
    group.resources.insert(PODS.into(), 110);
    let gpu = declared("gpu-type").text();
    for (name, resource) in
        [("cpu", CPU), ("memory", MEMORY), ("ephemeral-disk", EPHEMERAL_STORAGE), ("maxPods", PODS), ("gpu-count", gpu)]
    {
        if let Some(amount) = declared(name).set().filter(|_| !resource.is_empty()) {
            group.resources.insert(Name::from(resource), to_units(resource, amount.quantity()));
        }
    }
    group.labels.insert(ARCH.to_owned(), "amd64".to_owned());
    group.labels.extend(template.at(&["spec", "failureDomain"]).name().map(|zone| (ZONE.to_owned(), zone.to_string())));
    group
        .labels
        .extend(template.at(&["metadata", "labels"]).labels().into_iter().filter(|(key, _)| reaches_nodes(key)));
    let (labels, taints) = (declared("labels"), declared("taints"));
    for label in labels.text().split(',').filter(|label| !label.is_empty()) {
        match label.split_once('=') {
            Some((key, value)) => drop(group.labels.insert(key.to_owned(), value.to_owned())),
            None => labels.refuse("", format!("{label:?} is not KEY=VALUE")),
        }
    }
    let written = taints.text().split(',').filter(|taint| !taint.is_empty());
    group.taints = written.filter_map(|taint| taint_from_text(taints, taint)).collect();
    Some(group)
}

/// Cluster API copies only these labels from a Machine to its Node (`GetManagedLabels`).
fn reaches_nodes(key: &str) -> bool {
    let prefix = key.split('/').next().unwrap_or(key);
    prefix == "node-role.kubernetes.io"
        || ["node-restriction.kubernetes.io", "node.cluster.x-k8s.io"].iter().any(|domain| prefix.ends_with(domain))
}
