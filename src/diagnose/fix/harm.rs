//! What a fix must leave alone, and why one deserves a second thought.

use crate::admit::{self, Injected};
use crate::index::Cluster;
use crate::model::well_known::{TaintRole, is_accelerator, is_controller_label, taint_role};
use crate::model::{LabelSelector, Node, Pod, Workload};

pub(super) const CHANGES_NODES: &str =
    "changes the nodes for every workload, and a node that is replaced comes back as its pool defines it";

/// Least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Risk {
    None,
    /// It corrects a toleration, so the pod was meant for that pool.
    CompletesEntry,
    /// It takes the closest label for one that no node has.
    Guess,
    /// It takes an amount to have the wrong unit.
    OtherUnit,
    Spot,
    Dedicated,
    Shrinks,
    /// It gives the pod the amounts that its namespace allows.
    Resizes,
    /// It takes privileges from the pod.
    Confines,
    Accelerator,
    Loosens,
    DropsRequest,
    ControlPlane,
}

impl Risk {
    pub fn caution(self) -> Option<&'static str> {
        Some(match self {
            Self::None => return None,
            Self::CompletesEntry => "lets the pod into a reserved pool, as its toleration seems meant to",
            Self::Guess => "no node has the label that it asks for, and this one is only the closest",
            Self::OtherUnit => "no node comes near that amount, so its unit is taken to be a slip",
            Self::Spot => "lets the pod onto spot nodes, which can go at short notice",
            Self::Dedicated => "lets the pod into a pool that is kept for other workloads, unless it is one of them",
            Self::Confines => "the image must be able to run with fewer privileges",
            Self::Resizes => "these amounts suit the namespace, and may not be what the containers need",
            Self::Shrinks => "gives the pod less than it asked for",
            Self::Accelerator => {
                "lets a pod that uses no GPU take room on GPU nodes, which cost more and which GPU pods need"
            }
            Self::Loosens => "loosens a required term",
            Self::DropsRequest => "the pod is then promised none of it, and may not work without",
            Self::ControlPlane => "puts the pod on the control plane",
        })
    }

    /// Of tolerating the taint `key`, by a new toleration or by correcting one.
    pub fn of_tolerating(pod: &Pod, key: &str, is_correction: bool) -> Self {
        match taint_role(key).0 {
            TaintRole::ControlPlane => Self::ControlPlane,
            TaintRole::Gpu if !uses_accelerator(pod) => Self::Accelerator,
            _ if is_correction => Self::CompletesEntry,
            TaintRole::Spot => Self::Spot,
            TaintRole::Gpu | TaintRole::Dedicated | TaintRole::Condition => Self::Dedicated,
        }
    }

    /// Of opening `node` by any edit. A GPU pool need have no taint.
    pub fn of_entering(pod: &Pod, node: &Node) -> Self {
        let has_one = node.allocatable.iter().any(|(name, amount)| *amount > 0 && is_accelerator(name));
        if has_one && !uses_accelerator(pod) { Self::Accelerator } else { Self::None }
    }
}

fn uses_accelerator(pod: &Pod) -> bool {
    pod.demand.iter().any(|(name, _)| is_accelerator(name))
}

/// The parts of an object that are not its author's to change.
#[derive(Default)]
pub struct Untouchable {
    selector: Option<LabelSelector>,
    /// Its controller finds it by a selector that is not known.
    keeps_all_labels: bool,
    node_selector_keys: Vec<String>,
    pub(super) node_affinity: bool,
    /// It is a DaemonSet's pod, which names its node.
    pub(super) pin: bool,
}

impl Untouchable {
    /// What admission adds is not in a manifest, so no edit can reach it.
    pub fn of_workload(workload: &Workload) -> Self {
        let keeps_all_labels = workload.selector.is_none() && workload.replicas.is_some() && workload.job.is_none();
        Self { selector: workload.selector.clone(), keeps_all_labels, ..Self::default() }
    }

    pub fn of_pod(cluster: &Cluster, pod: &Pod) -> Self {
        let selector = admit::controller_of(cluster, pod).and_then(|controller| controller.selector.clone());
        let injected = Injected::of(cluster, pod).unwrap_or_default();
        let is_added = |(key, value): &&(String, String)| {
            injected.adds_selector(key) || admit::source_of_selector(cluster, pod, key, value).is_some()
        };
        let added = pod.steering().node_selector.iter().filter(is_added);
        let node_selector_keys = added.map(|(key, _)| key.clone()).collect();
        let (keeps_all_labels, node_affinity) =
            (pod.owner.is_some() && selector.is_none(), injected.adds_node_affinity());
        Self { keeps_all_labels, selector, node_selector_keys, node_affinity, pin: pod.is_daemon() }
    }

    pub(super) fn has_label(&self, key: &str) -> bool {
        let mut selected = self.selector.iter().flat_map(LabelSelector::requirements);
        self.keeps_all_labels || is_controller_label(key) || selected.any(|requirement| requirement.key() == key)
    }

    pub(super) fn has_node_selector(&self, key: &str) -> bool {
        self.node_selector_keys.iter().any(|selected| selected == key)
    }
}
