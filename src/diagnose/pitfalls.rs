//! Findings about one pod that check, explain and audit all make.

use super::findings::{Code, Remark};
use super::limits;
use crate::index::{Cluster, NodeIndex, SlotSet};
use crate::kinds::PersistentVolume;
use crate::model::well_known::HOSTNAME;
use crate::model::well_known::{BETA_OS, OS};
use crate::model::words::listing;
use crate::model::{Platform, Pod, Steering};
use crate::place::volumes::{self, Binding};
use crate::place::{Cause, Fit, Shortage, node_rules};

/// The priority of `system-node-critical`, which none is above.
const HIGHEST_PRIORITY: i32 = 2_000_001_000;

pub fn claims_that_never_bind(cluster: &Cluster, fit: &Fit) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for (claim, binding) in volumes::bindings(cluster, fit.pod()) {
        let message = match binding {
            Binding::Unbound(why) if why.is_for_ever() => why.explain(cluster, &claim),
            Binding::Delayed(provisioner)
                if let Some(why) = volumes::why_nowhere(cluster, fit.pod(), &claim, &provisioner) =>
            {
                format!("claim {} cannot bind on any node: {why}", claim.name)
            }
            _ => continue,
        };
        remarks.push(Remark::new(Code::ClaimNeverBinds, "", message));
    }
    remarks
}

/// Upstream's CheckNodeAffinity has only a node's labels, so `matchFields` ties a volume to no node.
pub fn volumes_with_match_fields(cluster: &Cluster, pod: &Pod) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for (claim, binding) in volumes::bindings(cluster, pod) {
        let candidates = match binding {
            Binding::Bound(bound) => vec![bound],
            Binding::Matched(candidates) => candidates,
            Binding::Delayed(_) => volumes::candidates(cluster, pod, &claim),
            _ => continue,
        };
        let has_fields =
            |volume: &PersistentVolume| volume.node_affinity.iter().flatten().any(|term| !term.fields.is_empty());
        if let Some(candidate) = candidates.iter().find(|candidate| has_fields(candidate.volume)) {
            let message = format!(
                "the node affinity of volume {} has matchFields, which the scheduler ignores, so the pod may go to a node \
                 without its data; use matchExpressions on {HOSTNAME}",
                candidate.name
            );
            remarks.push(Remark::new(Code::VolumeMatchFields, "volumes", message));
        }
    }
    remarks
}

/// For a pod that has a node.
pub fn waits_for_disk(cluster: &Cluster, pod: &Pod) -> Option<Remark> {
    let disk = volumes::shared_disk(cluster, pod)
        .filter(|disk| !pod.has_started && cluster.slot_under(pod) != Some(disk.node))?;
    let node = pod.node.as_deref()?;
    Some(Remark::new(Code::MultiAttach, "", format!("{} is on {node}, and {}", pod.name, limits::disk(cluster, &disk))))
}

/// The scheduler does not know what system an image is for. `open` are the nodes that would take the pod.
pub fn may_land_on_windows(nodes: &NodeIndex, steering: &Steering, open: &SlotSet) -> Option<Remark> {
    let windows = nodes.with_label(OS, "windows");
    if !windows.intersects(open) || windows.covers(nodes.all()) {
        return None;
    }
    let required =
        steering.required_terms().iter().flat_map(|term| &term.expressions).map(|expression| expression.key());
    let mut keys = steering.node_selector.iter().map(|(key, _)| key.as_str()).chain(required);
    let mut selected = nodes.all().clone();
    node_rules::keep_selected(nodes, steering, &mut selected);
    if keys.any(|key| key == OS || key == BETA_OS) || windows.covers(&selected) {
        return None;
    }
    let mut taking = open.clone();
    windows.narrow(&mut taking);
    let names = listing(nodes.by_name(&taking).into_iter().map(|slot| nodes.name(slot)), 3);
    let message = format!(
        "nothing keeps it off Windows nodes ({names}), where a Linux image cannot start; add the nodeSelector {OS}: linux"
    );
    Some(Remark::new(Code::NoOsSelector, "", message))
}

/// For a DaemonSet's pod that the nodes in `pending` refuse. No autoscaler helps it, since it can use no other node.
pub fn needs_priority(cluster: &Cluster, fit: &Fit, pending: &SlotSet) -> Option<Remark> {
    let is_full = |cause: &Cause| matches!(cause, Cause::NodeResourcesFit(Shortage { is_too_small: false, .. }));
    let nodes = cluster.nodes();
    let slot = nodes.first_by_name(&pending.intersection(fit.allowed()), 64).into_iter().find(|&slot| {
        let causes = fit.causes(cluster, slot);
        !causes.is_empty() && causes.iter().all(is_full)
    })?;
    // GKE admits the system classes only under a quota.
    let example = if nodes.platform() == Some(Platform::Gke) { "a class of your own" } else { "system-node-critical" };
    let message = format!(
        "{} is full, and a DaemonSet's pod can use no other node; a priorityClassName above that of the pods there, \
         such as {example}, lets it evict one of them",
        nodes.node(slot).name
    );
    (fit.pod().priority() < HIGHEST_PRIORITY).then(|| Remark::new(Code::NeedsPriority, "", message))
}
