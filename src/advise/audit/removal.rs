//! What keeps an autoscaler from removing a node, however little it is used.

use std::collections::{BTreeMap, BTreeSet};

use crate::diagnose::{Code, Finding};
use crate::index::{Cluster, Slot};
use crate::model::well_known::{DO_NOT_DISRUPT, SAFE_TO_EVICT, SCALE_DOWN_DISABLED};
use crate::model::words::{count, listing};
use crate::model::{Name, Pod};
use crate::simulate::disruption::Budgets;
use crate::simulate::pools::{KnownPools, PoolId};

/// The nodes that one cause keeps, and the workloads that have it.
#[derive(Default)]
struct Kept {
    nodes: BTreeSet<Name>,
    workloads: BTreeSet<String>,
}

/// A finding for each pool and cause.
pub(super) fn findings(cluster: &Cluster, known: &KnownPools) -> Vec<Finding> {
    let (mut budgets, mut kept) = (Budgets::new(cluster), BTreeMap::<(&Name, String), Kept>::new());
    for id in known.ids() {
        let (is_karpenter, setting) = match id {
            PoolId::Karpenter(index) if known.node_pools[index].spec.is_static => continue,
            PoolId::Group(index) if known.groups[index].size.min == known.groups[index].size.max => continue,
            PoolId::Karpenter(index) => (true, known.node_pools[index].spec.keeps_nodes),
            PoolId::Group(_) => (false, None),
        };
        let mut keep = |slot: Slot, cause: String, pod: Option<&Pod>| {
            let entry = kept.entry((known.name(id), cause)).or_default();
            entry.nodes.insert(cluster.nodes().name(slot).clone());
            entry.workloads.extend(pod.map(|pod| cluster.top_owner(pod).id(&pod.namespace)));
        };
        let annotation = if is_karpenter { DO_NOT_DISRUPT } else { SCALE_DOWN_DISABLED };
        for slot in known.members(id).iter() {
            if let Some(setting) = setting {
                keep(slot, format!("in the pool, {setting}"), None);
            }
            if cluster.nodes().node(slot).kept_by == Some(annotation) {
                keep(slot, format!("the node is annotated {annotation}"), None);
            }
            for pod in cluster.pods().on_node(slot).filter(|pod| !pod.is_terminating && !pod.is_mirror) {
                if let Some(cause) = why_kept(pod, is_karpenter, &mut budgets) {
                    keep(slot, cause, Some(pod));
                }
            }
        }
    }
    let finding = |((pool, cause), Kept { nodes, workloads }): ((&Name, String), Kept)| {
        let whose = if workloads.is_empty() { String::new() } else { format!(" ({})", listing(workloads, 3)) };
        let message =
            format!("{} cannot be scaled down ({}): {cause}{whose}", count(nodes.len(), "node"), listing(&nodes, 3));
        Code::BlocksNodeRemoval.about(format!("Pool/{pool}"), message)
    };
    kept.into_iter().map(finding).collect()
}

fn why_kept(pod: &Pod, is_karpenter: bool, budgets: &mut Budgets) -> Option<String> {
    let protection = pod.protection;
    if is_karpenter && protection.do_not_disrupt {
        return Some(format!("a pod is annotated {DO_NOT_DISRUPT}"));
    }
    if pod.is_daemon() {
        return None;
    }
    if !is_karpenter && protection.safe_to_evict == Some(false) {
        return Some(format!("a pod is annotated {SAFE_TO_EVICT}=false"));
    }
    let covering = budgets.covering(pod).to_vec();
    if covering.len() > 1 && is_karpenter {
        return Some("a pod has more than one PodDisruptionBudget".to_owned());
    }
    if covering.iter().any(|&budget| budgets.get(budget).allowed() == 0) {
        return Some("a pod's PodDisruptionBudget allows no disruption".to_owned());
    }
    let cause = match pod {
        _ if is_karpenter || protection.safe_to_evict == Some(true) => return None,
        Pod { owner: None, .. } => "a pod has no controller",
        _ if pod.namespace == "kube-system" && covering.is_empty() => "a pod in kube-system has no PodDisruptionBudget",
        _ if protection.has_local_data => "a pod has a hostPath or an emptyDir on disk",
        _ => return None,
    };
    Some(cause.to_owned())
}
