//! What an audit finds about one workload.

use std::rc::Rc;
use std::sync::Arc;

use super::audited::AuditedWorkload;
use super::reach::Reaches;
use crate::diagnose::not_running::pending_though_it_fits;
use crate::diagnose::{Code, Describer, Finding, Pool, Pools, Severity, nearest_miss, pitfalls};
use crate::index::{IndexedPod, NodeIndex, SlotSet};
use crate::kinds::Kind;
use crate::model::well_known::{BETA_ZONE, TaintRole, ZONE, taint_role};
use crate::model::words::{count, listing};
use crate::model::{Node, Pod};
use crate::place::{Fit, node_rules};
use crate::simulate::Branch;
use crate::simulate::Evidence;
use crate::simulate::workloads::successor::{self, Next};

/// `branch` is left as it was.
pub(super) fn findings(
    branch: &mut Branch<'_>,
    evidence: &Evidence<'_>,
    pools: &Pools,
    reaches: &mut Reaches<'_>,
    audited: &AuditedWorkload<'_>,
) -> Vec<Finding> {
    let mut findings = pending(branch, evidence, audited);
    let cluster = branch.cluster();
    let windows = pitfalls::may_land_on_windows(cluster.nodes(), audited.next.pod.steering(), &audited.reach.slots);
    let waiting =
        audited.workload.bound().filter(|pod| !pod.has_started).find_map(|pod| pitfalls::waits_for_disk(cluster, pod));
    findings.extend(windows.into_iter().chain(waiting).map(|remark| remark.about(audited.workload.id())));
    if audited.workload.is_daemon_set() {
        findings.extend(missed_pools(branch.cluster().nodes(), pools, audited));
        let strays = outside(&audited.workload.pods, &audited.reach.slots);
        if !strays.is_empty() {
            let names = strays.iter().map(|pod| at_node(pod));
            let message = format!("its controller would make no new pod for {}", listing(names.clone(), 3));
            findings.push(Code::CannotReturn.about(audited.workload.id(), message).naming(names));
        }
        return findings;
    }
    let mut usable = branch.cluster().nodes().none();
    let bound: Vec<&IndexedPod> = audited.workload.bound().collect();
    let runs: Vec<&[&IndexedPod]> = bound.chunk_by(|a, b| successor::are_alike(branch.cluster(), a, b)).collect();
    for (position, alike) in runs.into_iter().enumerate() {
        let next = if position == 0 { audited.next.clone() } else { Next::after(branch, &alike[0].pod) };
        if let Some(cause) = next.refusal {
            let message = format!("the API server would refuse a replacement of {}: {cause}", alike[0].name);
            findings.push(Code::NowhereToGo.about(audited.workload.id(), message));
            continue;
        }
        // A pod can always take back the room that it held, so the node rules and its volumes say it all.
        let reach = if position == 0 { Rc::clone(&audited.reach) } else { reaches.of(&next.pod.spec) };
        let allowed = Fit::narrow_by_objects(branch.cluster(), &next.pod, &reach.slots);
        usable.union_with(&allowed);
        findings.extend(on_restart(branch, audited, alike, next.pod, &allowed));
    }
    if !matches!(audited.workload.owner.kind.as_str(), "Job" | "CronJob") {
        findings.extend(concentration(branch.cluster().nodes(), audited, &usable, bound.len()));
    }
    findings
}

fn outside<'a>(pods: &[&'a IndexedPod], slots: &SlotSet) -> Vec<&'a IndexedPod> {
    pods.iter().copied().filter(|pod| pod.slot.is_some_and(|slot| !slots.contains(slot))).collect()
}

fn at_node(pod: &Pod) -> String {
    format!("{} on {}", pod.name, pod.node.as_deref().unwrap_or(""))
}

fn pending(branch: &mut Branch<'_>, evidence: &Evidence<'_>, audited: &AuditedWorkload<'_>) -> Vec<Finding> {
    let pods: Vec<&IndexedPod> = audited.workload.pods.iter().copied().filter(|pod| pod.node.is_none()).collect();
    let Some(first) = pods.first() else { return Vec::new() };
    let fit = branch.fit(Arc::clone(&first.pod));
    let cluster = branch.cluster();
    let names = format!("{} Pending ({})", count(pods.len(), "pod"), listing(pods.iter().map(|pod| &pod.name), 3));
    let id = audited.workload.id();
    let finding =
        |cause: &str| Code::PendingPod.about(&id, format!("{names}; {cause}")).naming(pods.iter().map(|pod| &pod.name));
    if fit.feasible().is_empty() {
        let mut findings = vec![finding(&nearest_miss(cluster, &fit))];
        let priority =
            audited.workload.is_daemon_set().then(|| pitfalls::needs_priority(cluster, &fit, cluster.nodes().all()));
        let remarks = pitfalls::claims_that_never_bind(cluster, &fit).into_iter().chain(priority.flatten());
        findings.extend(remarks.map(|remark| remark.about(&id)));
        return findings;
    }
    let (severity, cause) = pending_though_it_fits(cluster, evidence, &fit, first);
    vec![finding(&cause).with_severity(severity)]
}

/// What a restart of `pods` would meet, whose successor is `next` and may use the `allowed` nodes.
fn on_restart(
    branch: &mut Branch<'_>,
    audited: &AuditedWorkload<'_>,
    pods: &[&IndexedPod],
    next: Arc<Pod>,
    allowed: &SlotSet,
) -> Option<Finding> {
    let id = || audited.workload.id();
    let strays = outside(pods, allowed);
    let may_be_blocked = !next.spec.affinity.is_empty() || next.demand != pods[0].demand;
    let pod = *strays.first().or(pods.first().filter(|_| may_be_blocked))?;

    let own_node = pod.slot?;
    let all = strays.iter().map(|pod| at_node(pod));
    let names = if strays.is_empty() { at_node(pod) } else { listing(all.clone(), 3) };
    branch.try_without([&*pod.pod].into_iter(), |branch| {
        let fit = branch.fit(next);
        if fit.feasible().is_empty() {
            let message =
                format!("{names} would have no node after a restart; {}", nearest_miss(branch.cluster(), &fit));
            return Some(Code::NowhereToGo.about(id(), message).naming(all));
        }
        if strays.is_empty() {
            return None;
        }
        let reasons = listing(Describer::new(branch.cluster(), &fit).messages(own_node), 3);
        Some(Code::CannotReturn.about(id(), format!("{names} could not return there: {reasons}")).naming(all))
    })
}

fn concentration(
    nodes: &NodeIndex,
    audited: &AuditedWorkload<'_>,
    usable: &SlotSet,
    replicas: usize,
) -> Option<Finding> {
    let zones =
        [ZONE, BETA_ZONE].into_iter().find_map(|key| nodes.label(key).filter(|column| column.value_count() > 1));
    let only_node = |slots: &SlotSet| {
        let mut slots = slots.iter();
        slots.next().filter(|_| slots.next().is_none() && nodes.len() > 1).map(|slot| nodes.name(slot))
    };
    let only_zone = |slots: &SlotSet| {
        let first = slots.iter().next()?;
        let (zone, members) = zones?.values().find(|(_, members)| members.contains(first))?;
        members.covers(slots).then_some(zone)
    };
    let are_many = replicas > 1 && audited.workload.owner.kind != Kind::Pod.as_str();
    let (code, message) = if let Some(node) = only_node(usable) {
        (Code::SingleNode, format!("it can run only on {node}"))
    } else if let Some(node) = only_node(&audited.hosts).filter(|_| are_many) {
        (Code::SingleNode, format!("all {replicas} replicas run on {node}"))
    } else if let Some(zone) = only_zone(usable) {
        (Code::SingleZone, format!("it can run only in zone {zone}"))
    } else {
        (
            Code::SingleZone,
            format!("all {replicas} replicas run in zone {}", only_zone(&audited.hosts).filter(|_| are_many)?),
        )
    };
    Some(code.about(audited.workload.id(), message))
}

/// Until its device plugin runs, only a taint or a label shows it.
fn may_have_gpus(node: &Node) -> bool {
    node.taints.iter().any(|taint| taint_role(&taint.key).0 == TaintRole::Gpu)
        || node.allocatable.keys().any(|resource| resource.contains("gpu"))
        || node
            .labels
            .iter()
            .any(|(key, value)| [key, value].iter().any(|word| word.contains("gpu") || word.contains("accelerator")))
}

/// Pools that a DaemonSet selects and does not tolerate. Leaving some out by label is taken to be meant.
fn missed_pools(nodes: &NodeIndex, pools: &Pools, audited: &AuditedWorkload<'_>) -> Vec<Finding> {
    let steering = audited.next.pod.steering();
    let mut missed = node_rules::named(nodes, steering).without(&audited.reach.slots).without(&audited.hosts);
    node_rules::keep_selected(nodes, steering, &mut missed);
    let is_for_gpus = ["gpu", "nvidia", "dcgm"].iter().any(|word| audited.workload.owner.name.contains(word));
    let finding = |pool: &Pool| {
        let mut slots = nodes.by_name(&pool.slots.intersection(&missed));
        slots.retain(|&slot| !is_for_gpus || may_have_gpus(nodes.node(slot)));
        let mut taints = slots.iter().flat_map(|&slot| steering.blocking_taints(nodes.node(slot)));
        let taint = taints.find(|taint| taint_role(&taint.key).0 != TaintRole::Condition)?;
        let nodes = count(slots.len(), "node");
        let message = format!("it has no pod on {nodes} of pool {}: it does not tolerate {taint}", pool.name);
        let severity =
            if taint_role(&taint.key).0 == TaintRole::ControlPlane { Severity::Note } else { Severity::Warning };
        Some(Code::DaemonSetMissesPool.about(audited.workload.id(), message).with_severity(severity))
    };
    pools.touching(&missed).filter_map(finding).collect()
}
