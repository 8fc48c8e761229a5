//! The fields that a snapshot keeps: those that `read` looks at, and no others.
//!
//! A kind that gains a field here needs a higher `Kind::field_revision`.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use serde_json::Value as Json;

use super::digest::template_digest;
use super::read::INLINE_DISKS;
use super::{Tree, Value};
use crate::model::Kind;

pub const SNAPSHOT_API_VERSION: &str = "berth/v1";
pub const SNAPSHOT_KIND: &str = "Snapshot";

pub(super) const DIGEST_FIELD: &str = "templateDigest";
pub(super) const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
pub(super) const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub(super) const AUTOSCALER_ANNOTATIONS: [&str; 2] = ["cluster-autoscaler.kubernetes.io/", "karpenter.sh/"];

const JOB_FIELDS: [&str; 6] =
    ["suspend", "completionMode", "backoffLimit", "backoffLimitPerIndex", "podFailurePolicy", "podReplacementPolicy"];

/// The part of an object that placement needs, still in Kubernetes' own shape.
pub fn snapshot_item(kind: Kind, tree: &Tree) -> Json {
    static FILTERS: LazyLock<HashMap<Kind, Keep>> =
        LazyLock::new(|| Kind::ALL.iter().map(|&kind| (kind, filter(kind))).collect());
    let mut item = FILTERS[&kind].apply(tree);
    if let Json::Object(fields) = &mut item {
        fields.insert("apiVersion".into(), kind.api_version().into());
        fields.insert("kind".into(), kind.as_str().into());
        if matches!(kind, Kind::Deployment | Kind::StatefulSet | Kind::DaemonSet)
            && let Some(template) = tree.at(&["spec", "template"])
        {
            fields.entry(DIGEST_FIELD).or_insert_with(|| template_digest(template).into());
        }
    }
    item
}

#[derive(Clone, Default)]
enum Keep {
    #[default]
    All,
    /// That the field is there, and nothing of what it says.
    Presence,
    /// These fields of a map, or of each map in a list. A name that ends in `/` is a prefix.
    Fields(BTreeMap<&'static str, Keep>),
}

impl Keep {
    fn fields(names: &[&'static str]) -> Self {
        Self::Fields(names.iter().map(|name| (*name, Self::All)).collect())
    }

    fn presence_of(names: &[&'static str]) -> Self {
        Self::Fields(names.iter().map(|name| (*name, Self::Presence)).collect())
    }

    fn with(mut self, name: &'static str, keep: Self) -> Self {
        if let Self::Fields(fields) = &mut self {
            fields.insert(name, keep);
        }
        self
    }

    fn apply(&self, tree: &Tree) -> Json {
        match (self, &tree.value) {
            (Self::Presence, Value::Map(_)) => Json::Object(serde_json::Map::new()),
            (Self::Presence, Value::Text(_)) => "".into(),
            (Self::Fields(_), Value::List(items)) => items.iter().map(|item| self.apply(item)).collect(),
            (Self::Fields(fields), Value::Map(entries)) => {
                let kept = entries.iter().filter_map(|(key, child)| {
                    let by_prefix = || fields.get(&key[..=key.find('/')?]);
                    Some((key.as_str(), fields.get(key.as_str()).or_else(by_prefix)?.apply(child)))
                });
                kept.collect()
            }
            _ => tree.to_json(),
        }
    }
}

fn filter(kind: Kind) -> Keep {
    let fields = Keep::fields;
    let named = fields(&["name", "namespace"]);
    let labelled = named.clone().with("labels", Keep::All);
    let owners = fields(&["apiVersion", "kind", "name", "controller"]);
    let object = |metadata: Keep, spec: Keep| fields(&[]).with("metadata", metadata).with("spec", spec);
    match kind {
        Kind::Node => {
            let metadata = labelled.with("annotations", Keep::presence_of(&AUTOSCALER_ANNOTATIONS));
            let spec = fields(&["unschedulable"]).with("taints", fields(&["key", "value", "effect"]));
            object(metadata, spec).with("status", fields(&["allocatable", "capacity"]))
        }
        Kind::Pod => {
            let metadata = labelled.with("deletionTimestamp", Keep::All).with("ownerReferences", owners);
            let metadata = metadata.with("annotations", Keep::presence_of(&[MIRROR_ANNOTATION]));
            let held = fields(&["name", "allocatedResources"]).with("resources", fields(&["requests"]));
            let status = fields(&["phase"]).with("conditions", fields(&["type", "status", "reason"]));
            let status = status.with("containerStatuses", held.clone()).with("initContainerStatuses", held);
            object(metadata, pod_spec()).with("status", status)
        }
        Kind::Namespace => fields(&[]).with("metadata", labelled),
        Kind::PersistentVolume => object(
            labelled,
            Keep::presence_of(&INLINE_DISKS).with("nodeAffinity", Keep::All).with("csi", fields(&["driver"])),
        ),
        Kind::PersistentVolumeClaim => {
            let metadata =
                named.with("deletionTimestamp", Keep::All).with("annotations", Keep::presence_of(&[BIND_COMPLETED]));
            object(metadata, fields(&["volumeName", "accessModes"]))
        }
        Kind::CSINode => object(named, fields(&[]).with("drivers", fields(&["name", "allocatable"]))),
        Kind::PriorityClass => fields(&["value", "globalDefault", "preemptionPolicy"]).with("metadata", named),
        Kind::RuntimeClass => fields(&["scheduling", "overhead"]).with("metadata", named),
        Kind::LimitRange | Kind::ResourceQuota | Kind::PodDisruptionBudget => object(named, Keep::All),
        Kind::Deployment
        | Kind::ReplicaSet
        | Kind::StatefulSet
        | Kind::DaemonSet
        | Kind::Job
        | Kind::ReplicationController => {
            let spec = fields(&[
                "replicas",
                "parallelism",
                "completions",
                "strategy",
                "updateStrategy",
                "ordinals",
                "podManagementPolicy",
            ])
            .with("volumeClaimTemplates", fields(&[]).with("metadata", fields(&["name"])))
            .with("template", object(fields(&["labels"]), pod_spec()));
            let metadata = named.with("ownerReferences", owners);
            match kind {
                Kind::Job => {
                    let status = fields(&["failed", "succeeded", "uncountedTerminatedPods"]);
                    let spec = JOB_FIELDS.into_iter().fold(spec, |spec, name| spec.with(name, Keep::All));
                    object(metadata, spec).with("status", status)
                }
                Kind::ReplicationController => object(metadata, spec),
                _ => object(metadata, spec.with("selector", Keep::All).with("paused", Keep::All))
                    .with(DIGEST_FIELD, Keep::All),
            }
        }
    }
}

fn pod_spec() -> Keep {
    let ports = Keep::fields(&["containerPort", "hostPort", "hostIP", "protocol"]);
    let container = Keep::fields(&["name", "resources", "restartPolicy"]).with("ports", ports);
    let volumes = Keep::presence_of(&INLINE_DISKS)
        .with("name", Keep::All)
        .with("emptyDir", Keep::Presence)
        .with("ephemeral", Keep::Presence)
        .with("persistentVolumeClaim", Keep::fields(&["claimName"]));
    Keep::fields(&[
        "nodeName",
        "nodeSelector",
        "tolerations",
        "affinity",
        "topologySpreadConstraints",
        "resources",
        "overhead",
        "hostNetwork",
        "priorityClassName",
        "priority",
        "preemptionPolicy",
        "runtimeClassName",
        "schedulerName",
        "schedulingGates",
    ])
    .with("resourceClaims", Keep::fields(&["name"]))
    .with("containers", container.clone())
    .with("initContainers", container)
    .with("volumes", volumes)
}
