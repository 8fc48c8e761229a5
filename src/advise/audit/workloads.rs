//! What an audit finds about one workload.

use std::sync::Arc;

use super::Standing;
use super::reach::Reaches;
use crate::advise::describe::Describer;
use crate::advise::pools::Pools;
use crate::advise::successor::{self, Next};
use crate::advise::{Code, Severity, count, listing, why};
use crate::api::latest::Finding;
use crate::index::{Cluster, IndexedPod, NodeIndex, SlotSet};
use crate::kinds::Kind;
use crate::model::Pod;
use crate::model::well_known::{BETA_ZONE, TaintRole, ZONE, taint_role};
use crate::place::{Fitter, Volumes};

/// Pods are taken out of `cluster` to try their replacements, and put back.
pub(super) fn findings(
    cluster: &mut Cluster,
    fitter: &mut Fitter,
    pools: &Pools,
    reaches: &mut Reaches<'_>,
    standing: &Standing<'_>,
) -> Vec<Finding> {
    let mut findings = Vec::from_iter(pending(cluster, fitter, standing));
    if standing.group.is_daemon_set() {
        findings.extend(missed_pools(cluster.nodes(), pools, standing));
        let strays = outside(&standing.group.pods, &standing.reach.slots);
        let message = || {
            format!("its controller would make no new pod for {}", listing(strays.iter().map(|pod| at_node(pod)), 3))
        };
        findings.extend((!strays.is_empty()).then(|| Code::CannotReturn.about(standing.group.id(), message())));
        return findings;
    }
    let mut usable = cluster.nodes().none();
    let bound: Vec<&IndexedPod> = standing.group.bound().collect();
    let runs: Vec<&[&IndexedPod]> = bound.chunk_by(|a, b| successor::are_alike(cluster, a, b)).collect();
    for (position, alike) in runs.into_iter().enumerate() {
        let next = if position == 0 { standing.next.clone() } else { Next::after(cluster, &alike[0].pod) };
        if let Some(cause) = next.refusal {
            let message = format!("the API server would refuse a replacement of {}: {cause}", alike[0].name);
            findings.push(Code::NowhereToGo.about(standing.group.id(), message));
            continue;
        }
        // A pod can always take back the room that it held, so the node rules and its volumes say it all.
        let mut allowed =
            if position == 0 { standing.reach.slots.clone() } else { reaches.of(next.pod.steering()).slots.clone() };
        Volumes::new(cluster, &next.pod).keep_reaching(&mut allowed);
        usable.union_with(&allowed);
        findings.extend(on_restart(cluster, fitter, standing, alike, next.pod, &allowed));
    }
    if !matches!(standing.group.owner.kind.as_str(), "Job" | "CronJob") {
        findings.extend(concentration(cluster.nodes(), standing, &usable, bound.len()));
    }
    findings
}

fn outside<'a>(pods: &[&'a IndexedPod], slots: &SlotSet) -> Vec<&'a IndexedPod> {
    pods.iter().copied().filter(|pod| pod.slot.is_some_and(|slot| !slots.contains(slot))).collect()
}

fn at_node(pod: &Pod) -> String {
    format!("{} on {}", pod.name, pod.node.as_deref().unwrap_or(""))
}

fn pending(cluster: &mut Cluster, fitter: &mut Fitter, standing: &Standing<'_>) -> Option<Finding> {
    let pods: Vec<&IndexedPod> = standing.group.pods.iter().copied().filter(|pod| pod.node.is_none()).collect();
    let fit = fitter.fit(cluster, Arc::clone(&pods.first()?.pod));
    let names = format!("{} Pending ({})", count(pods.len(), "pod"), listing(pods.iter().map(|pod| &pod.name), 3));
    let id = standing.group.id();
    if fit.feasible().is_empty() {
        return Some(Code::PendingPod.about(id, format!("{names}; {}", why::nearest_miss(cluster, &fit))));
    }
    let cause = fit.pod().steering().unscorable().map(|problem| problem.message);
    let cause = cause.or_else(|| Some(crate::place::not_checked::of_fit(cluster, &fit).into_iter().next()?.message));
    let message = format!(
        "{names}, though a node fits: {}",
        cause.as_deref().unwrap_or("the scheduler may not have come to it yet")
    );
    Some(Finding { severity: Severity::Warning.as_str().to_owned(), ..Code::PendingPod.about(id, message) })
}

/// What a restart of `pods` would meet, whose successor is `next` and may use the `allowed` nodes.
fn on_restart(
    cluster: &mut Cluster,
    fitter: &mut Fitter,
    standing: &Standing<'_>,
    pods: &[&IndexedPod],
    next: Arc<Pod>,
    allowed: &SlotSet,
) -> Option<Finding> {
    let id = || standing.group.id();
    let strays = outside(pods, allowed);
    let may_be_blocked = !next.spec.affinity.is_empty() || next.demand != pods[0].demand;
    let pod = *strays.first().or(pods.first().filter(|_| may_be_blocked))?;

    let home = pod.slot?;
    cluster.remove_pod(&pod.key());
    let fit = fitter.fit(cluster, next);
    let names = listing(
        if strays.is_empty() { vec![at_node(pod)] } else { strays.iter().map(|pod| at_node(pod)).collect() },
        3,
    );
    let finding = if fit.feasible().is_empty() {
        Some(
            Code::NowhereToGo.about(
                id(),
                format!("{names} would have no node after a restart; {}", why::nearest_miss(cluster, &fit)),
            ),
        )
    } else {
        let reasons = Describer::new(cluster, &fit).messages(home);
        (!strays.is_empty())
            .then(|| Code::CannotReturn.about(id(), format!("{names} could not return there: {}", listing(reasons, 3))))
    };
    cluster.put_pod(Arc::clone(&pod.pod));
    finding
}

fn concentration(nodes: &NodeIndex, standing: &Standing<'_>, usable: &SlotSet, replicas: usize) -> Option<Finding> {
    let zones =
        [ZONE, BETA_ZONE].into_iter().find_map(|key| nodes.label(key).filter(|column| column.value_count() > 1));
    let only_node = |slots: &SlotSet| {
        let mut slots = slots.iter();
        slots.next().filter(|_| slots.next().is_none() && nodes.len() > 1).map(|slot| &nodes.node(slot).name)
    };
    let only_zone = |slots: &SlotSet| {
        let first = slots.iter().next()?;
        let (zone, members) = zones?.values().find(|(_, members)| members.contains(first))?;
        members.covers(slots).then_some(zone)
    };
    let are_many = replicas > 1 && standing.group.owner.kind != Kind::Pod.as_str();
    let (code, message) = if let Some(node) = only_node(usable) {
        (Code::SingleNode, format!("it can run only on {node}"))
    } else if let Some(node) = only_node(&standing.hosts).filter(|_| are_many) {
        (Code::SingleNode, format!("all {replicas} replicas run on {node}"))
    } else if let Some(zone) = only_zone(usable) {
        (Code::SingleZone, format!("it can run only in zone {zone}"))
    } else {
        (
            Code::SingleZone,
            format!("all {replicas} replicas run in zone {}", only_zone(&standing.hosts).filter(|_| are_many)?),
        )
    };
    Some(code.about(standing.group.id(), message))
}

/// Pools that a DaemonSet selects and does not tolerate. Leaving some out by label is taken to be meant.
fn missed_pools(nodes: &NodeIndex, pools: &Pools, standing: &Standing<'_>) -> Vec<Finding> {
    let steering = standing.next.pod.steering();
    let mut missed =
        crate::place::node_rules::named(nodes, steering).without(&standing.reach.slots).without(&standing.hosts);
    crate::place::node_rules::keep_selected(nodes, steering, &mut missed);
    let finding = |pool: &crate::advise::pools::Pool| {
        let slots = nodes.first_by_name(&pool.slots.intersection(&missed), usize::MAX);
        let mut taints = slots.iter().flat_map(|&slot| steering.blocking_taints(nodes.node(slot)));
        let taint = taints.find(|taint| taint_role(&taint.key).0 != TaintRole::Condition)?;
        let message = format!(
            "it has no pod on {} of pool {}: it does not tolerate {taint}",
            count(slots.len(), "node"),
            pool.name
        );
        let severity =
            if taint_role(&taint.key).0 == TaintRole::ControlPlane { Severity::Note } else { Severity::Warning };
        Some(Finding {
            severity: severity.as_str().to_owned(),
            ..Code::DaemonSetMissesPool.about(standing.group.id(), message)
        })
    };
    pools.touching(&missed).filter_map(finding).collect()
}
