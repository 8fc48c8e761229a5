//! What a document says it is, and whether Kubernetes has such a kind.

use super::table::Kind;
use crate::manifest::{Document, Tree};
use crate::model::{Problem, WorkloadKind};

/// The kinds that can be stored in the core group, which no extension can add to.
const CORE_KINDS: [&str; 17] = [
    "Binding",
    "ComponentStatus",
    "ConfigMap",
    "Endpoints",
    "Event",
    "LimitRange",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
    "PodTemplate",
    "ReplicationController",
    "ResourceQuota",
    "Secret",
    "Service",
    "ServiceAccount",
];

/// Each group ends in `.k8s.io`, as the groups of some custom resources do too.
const BUILT_IN_GROUPS: [&str; 17] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

/// Kubernetes' own kinds that are not in the table of kinds.
const CLUSTER_SCOPED_KINDS: [&str; 15] = [
    "APIService",
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterRoleBinding",
    "ClusterTrustBundle",
    "CustomResourceDefinition",
    "DeviceClass",
    "FlowSchema",
    "IPAddress",
    "IngressClass",
    "PodSecurityPolicy",
    "PriorityLevelConfiguration",
    "ResourceSlice",
    "ServiceCIDR",
    "VolumeAttributesClass",
];

#[derive(Clone, Copy, Debug)]
pub struct Identity<'a> {
    api_version: Option<&'a str>,
    pub kind: &'a str,
    /// The document names its kind itself, rather than having it from its list or its shape.
    is_written: bool,
    is_guessed: bool,
}

impl<'a> Identity<'a> {
    pub fn of(document: &'a Document) -> Option<Self> {
        let tree = &document.tree;
        let written = tree.text_at(&["kind"]).filter(|kind| !kind.is_empty());
        let kind = written.or(document.item_kind.as_deref()).or_else(|| kind_by_shape(tree))?;
        let api_version = tree.text_at(&["apiVersion"]).filter(|version| !version.is_empty());
        let is_alone = document.item_kind.is_none();
        Some(Self {
            api_version,
            kind,
            is_written: is_alone && written.is_some(),
            is_guessed: is_alone && written.is_none(),
        })
    }

    /// `None` when the document has no `apiVersion`.
    pub fn group(self) -> Option<&'a str> {
        self.api_version.map(|version| version.split_once('/').map_or("", |(group, _)| group))
    }

    pub fn cluster_kind(self) -> Option<Kind> {
        Kind::named(self.kind).filter(|kind| self.group().is_none_or(|group| group == kind.group()))
    }

    /// Whether it is outside Kubernetes' own API groups.
    pub fn is_custom(self) -> bool {
        self.group().is_some_and(|group| {
            group.contains('.') && !group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN_GROUPS.contains(&name))
        })
    }

    /// Of the other custom kinds, only their API server knows.
    pub fn is_cluster_scoped(self) -> bool {
        match self.cluster_kind() {
            Some(kind) => !kind.info().is_namespaced,
            None => !self.is_custom() && CLUSTER_SCOPED_KINDS.contains(&self.kind),
        }
    }

    /// The group of a CustomResourceDefinition must have a dot, so the others have a fixed set of kinds.
    fn is_in_closed_group(self) -> bool {
        self.group().is_none_or(|group| !group.contains('.'))
    }

    /// What it is to be read as, if it makes pods or was meant to.
    pub fn workload_kind(self, tree: &Tree) -> Option<WorkloadKind> {
        let built_in = WorkloadKind::built_in("", self.kind).filter(|_| !self.is_custom());
        let is_workload = has_containers(tree, &["spec", "template"]) || self.kind_fault(tree).is_some();
        built_in.or_else(|| is_workload.then(|| WorkloadKind::Custom(self.kind.into())))
    }

    /// Why no API server has this kind, if it was meant for a workload.
    pub fn kind_fault(self, tree: &Tree) -> Option<Problem> {
        if self.is_custom() || WorkloadKind::built_in("", self.kind).is_some() {
            return None;
        }
        let advice = match WorkloadKind::all_built_in().find(|kind| resembles(self.kind, kind.as_ref())) {
            Some(meant) => format!("did you mean {}?", meant.as_ref()),
            None => {
                let mut templates = WorkloadKind::all_built_in().map(|kind| kind.template_path());
                if !self.is_in_closed_group() || !templates.any(|path| has_containers(tree, path)) {
                    return None;
                }
                "use one of Pod, Deployment, StatefulSet, DaemonSet, Job and CronJob, or its own apiVersion".to_owned()
            }
        };
        Some(Problem::invalid("kind", format!("unknown kind {:?}; {advice}", self.kind)))
    }

    /// Why a workload of `kind` is not served under the `apiVersion` that it has.
    pub fn version_fault(self, kind: &WorkloadKind) -> Option<Problem> {
        let (served, written) = (kind.api_version()?, self.api_version?);
        let message = format!("no {} is served in {written:?}; use {served}", kind.as_ref());
        (written.strip_prefix('/').filter(|_| served == "v1").unwrap_or(written) != served)
            .then(|| Problem::invalid("apiVersion", message))
    }

    /// kubectl refuses an object that has only one of `kind` and `apiVersion`. Go programs write neither.
    pub fn missing_field(self, kind: &WorkloadKind) -> Option<Problem> {
        match self.api_version {
            None if self.is_written => {
                Some(Problem::invalid("apiVersion", format!("is required; use {}", kind.api_version()?)))
            }
            Some(_) if self.is_guessed => Some(Problem::invalid("kind", format!("is required; use {}", self.kind))),
            _ => None,
        }
    }

    /// For an item of a dump that is no kind which Berth reads: why it may be a node or a pod all the same.
    pub fn doubt(self, tree: &Tree) -> Option<Problem> {
        let kind = self.kind;
        if self.group() == Some("meta.k8s.io") && kind != "Status" {
            return Some(Problem::invalid("kind", format!("a {kind} holds only a part of each object; use `-o yaml`")));
        }
        if !self.is_in_closed_group() {
            return None;
        }
        let problem = if matches!(kind, "Node" | "Pod") {
            Problem::invalid("apiVersion", format!("no {kind} is served in {:?}; use v1", self.api_version?))
        } else if kind == "Status" {
            let said = tree.text_at(&["message"]).unwrap_or("");
            Problem::invalid("kind", format!("the API server answered with a Status in place of objects: {said:?}"))
        } else if kind.ends_with("List") {
            Problem::invalid("kind", format!("this {kind} has no `items`, so it is cut short or damaged"))
        } else if let Some(meant) =
            ["Node", "Pod"].into_iter().find(|meant| resembles(kind, meant)).or(kind_by_shape(tree))
        {
            Problem::invalid("kind", format!("unknown kind {kind:?}; did you mean {meant}?"))
        } else if self.group() == Some("") && !CORE_KINDS.contains(&kind) {
            Problem::invalid("kind", format!("unknown kind {kind:?}, which may have been a Node or a Pod"))
        } else {
            return None;
        };
        Some(problem)
    }
}

/// Whether `written` is `kind` but for its case and one slip.
fn resembles(written: &str, kind: &str) -> bool {
    written.len().abs_diff(kind.len()) <= 2 && strsim::osa_distance(&written.to_lowercase(), &kind.to_lowercase()) <= 1
}

fn has_containers(tree: &Tree, template: &[&str]) -> bool {
    let containers = tree.at(template).and_then(|template| template.at(&["spec", "containers"]));
    containers.is_some_and(|containers| !containers.items().is_empty())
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
