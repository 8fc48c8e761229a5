use std::fmt;
use std::sync::Arc;

use super::{
    Amount, LabelSelector, Labels, Name, Node, NodeTerm, Pod, Problem, ResourceList, Resources, Toleration, Workload,
};

/// A namespace and a name. The namespace is empty for cluster-scoped objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub namespace: Name,
    pub name: Name,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

macro_rules! kinds {
    ($($kind:ident: $api_version:literal, $plural:literal, $namespaced:literal;)*) => {
        /// The kinds of object that make up a cluster, as far as placement goes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[allow(clippy::upper_case_acronyms, reason = "spelt as Kubernetes spells them")]
        pub enum Kind { $($kind),* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$kind => stringify!($kind)),* }
            }

            pub fn api_version(self) -> &'static str {
                match self { $(Self::$kind => $api_version),* }
            }

            pub fn plural(self) -> &'static str {
                match self { $(Self::$kind => $plural),* }
            }

            pub fn is_namespaced(self) -> bool {
                match self { $(Self::$kind => $namespaced),* }
            }
        }
    };
}

kinds! {
    Node: "v1", "nodes", false;
    Pod: "v1", "pods", true;
    Namespace: "v1", "namespaces", false;
    PersistentVolume: "v1", "persistentvolumes", false;
    PersistentVolumeClaim: "v1", "persistentvolumeclaims", true;
    CSINode: "storage.k8s.io/v1", "csinodes", false;
    PriorityClass: "scheduling.k8s.io/v1", "priorityclasses", false;
    RuntimeClass: "node.k8s.io/v1", "runtimeclasses", false;
    LimitRange: "v1", "limitranges", true;
    ResourceQuota: "v1", "resourcequotas", true;
    PodDisruptionBudget: "policy/v1", "poddisruptionbudgets", true;
    Deployment: "apps/v1", "deployments", true;
    ReplicaSet: "apps/v1", "replicasets", true;
    StatefulSet: "apps/v1", "statefulsets", true;
    DaemonSet: "apps/v1", "daemonsets", true;
    Job: "batch/v1", "jobs", true;
    ReplicationController: "v1", "replicationcontrollers", true;
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.as_str() == name)
    }

    /// The versions to ask an API server for, in order. All have the fields that Berth reads in the same places.
    pub fn api_versions(self) -> Vec<&'static str> {
        let older = match self {
            Self::CSINode => Some("storage.k8s.io/v1beta1"),
            Self::PriorityClass => Some("scheduling.k8s.io/v1beta1"),
            Self::RuntimeClass => Some("node.k8s.io/v1beta1"),
            _ => None,
        };
        std::iter::once(self.api_version()).chain(older).collect()
    }

    /// Goes up by one whenever snapshots begin to keep more of this kind, so that a field which an older snapshot
    /// dropped is never taken for one that the object does not have.
    pub fn field_revision(self) -> u8 {
        match self {
            // 2: the selector.
            Self::Deployment | Self::ReplicaSet | Self::StatefulSet | Self::DaemonSet => 2,
            // 2: the completion mode, the limits on failures, and the counts in the status.
            Self::Job => 2,
            _ => 1,
        }
    }

    pub fn group(self) -> &'static str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }
}

/// What is kept of one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Object {
    Node(Arc<Node>),
    Pod(Arc<Pod>),
    Namespace(Arc<Labels>),
    Volume(Arc<PersistentVolume>),
    Claim(Arc<Claim>),
    /// The CSI drivers that limit how many volumes a node attaches.
    LimitedDrivers(Arc<[Name]>),
    PriorityClass(PriorityClass),
    RuntimeClass(Arc<RuntimeClass>),
    LimitRange(Arc<LimitRange>),
    /// A ResourceQuota that limits pods or what they request.
    Quota,
    Budget(Arc<Budget>),
    Workload(Arc<Workload>),
    Unreadable(Arc<Unreadable>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PersistentVolume {
    /// Only the zone and region labels.
    pub topology_labels: Labels,
    pub node_affinity: Option<Vec<NodeTerm>>,
    /// The CSI driver or in-tree plugin that attaches it, where attachments may be limited.
    pub driver: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// Set once binding is complete.
    pub volume: Option<Name>,
    pub is_single_pod: bool,
    pub is_terminating: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PriorityClass {
    pub value: i32,
    pub is_default: bool,
    pub never_preempts: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuntimeClass {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub overhead: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LimitRange {
    /// What a container gets for the requests and limits that it lacks.
    pub defaults: Resources,
    pub container_min: ResourceList,
    pub container_max: ResourceList,
    /// Pod-wide bounds or ratios, which only ever refuse a pod.
    pub has_other_bounds: bool,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Budget {
    /// `None` selects no pod.
    pub selector: Option<LabelSelector>,
    pub min_available: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    pub always_allows_unhealthy: bool,
}

/// An object from a live cluster that could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    /// For a pod, the node whose room is now unknown.
    pub node: Option<Name>,
    pub problem: Problem,
}
