//! What an audit finds about nodes and their pools.

use std::collections::{BTreeMap, BTreeSet};

use super::Standing;
use crate::advise::pools::{Pool, Pools};
use crate::advise::{Code, count, listing};
use crate::api::v1::Finding;
use crate::index::{NodeIndex, SlotSet};
use crate::model::well_known::{POOL_LABELS, TaintRole, taint_role};
use crate::model::{Node, Taint, is_extended};

/// `workloads` is `None` when the pods are not known.
pub(super) fn findings(nodes: &NodeIndex, pools: &Pools, workloads: Option<&Vec<Standing<'_>>>) -> Vec<Finding> {
    let tenants: Option<Vec<&Standing<'_>>> =
        workloads.map(|all| all.iter().filter(|standing| !standing.group.is_daemon_set()).collect());
    let selected_keys: BTreeSet<&str> =
        workloads.into_iter().flatten().flat_map(|standing| keys_selected_by(standing)).collect();
    let reserved = nodes.set_of(nodes.all().iter().filter(|&slot| reserving_taints(nodes.node(slot)).next().is_some()));
    let mut findings = Vec::new();
    for pool in &pools.all {
        let object = format!("Pool/{}", pool.name);
        let about = |(code, message): (Code, String)| code.about(&object, message);
        findings.extend(untainted_members(nodes, pool, &reserved).map(about));
        findings.extend(tenants.as_ref().and_then(|tenants| tenancy(nodes, pool, &reserved, tenants)).map(about));
        findings.extend(missing_labels(nodes, pool, &selected_keys).into_iter().map(about));
    }
    findings.extend(missing_pool_labels(nodes, pools));
    findings
}

fn keys_selected_by<'a>(standing: &'a Standing<'_>) -> impl Iterator<Item = &'a str> {
    let steering = standing.next.steering();
    let required =
        steering.required_terms().iter().flat_map(|term| &term.expressions).map(|expression| expression.key());
    steering.node_selector.iter().map(|(key, _)| key.as_str()).chain(required)
}

/// The taints that keep a node for some workloads.
fn reserving_taints(node: &Node) -> impl Iterator<Item = &Taint> {
    node.taints.iter().filter(|taint| {
        taint.effect.is_hard()
            && matches!(taint_role(&taint.key).0, TaintRole::Dedicated | TaintRole::Gpu | TaintRole::Spot)
    })
}

fn names(nodes: &NodeIndex, slots: &SlotSet) -> String {
    listing(nodes.first_by_name(slots, usize::MAX).into_iter().map(|slot| &nodes.node(slot).name), 3)
}

fn untainted_members(nodes: &NodeIndex, pool: &Pool, reserved: &SlotSet) -> Option<(Code, String)> {
    let (tainted, open) = (pool.slots.and(reserved), pool.slots.without(reserved));
    let first_open = nodes.node(*nodes.first_by_name(&open, 1).first()?);
    let is_accelerator =
        |name: &str| is_extended(name) && (name.contains("gpu") || taint_role(name).0 == TaintRole::Gpu);
    let lack = if tainted.len() >= open.len() {
        let taint = reserving_taints(nodes.node(nodes.first_by_name(&tainted, 1)[0])).next()?;
        format!("the rest of the pool has the taint {taint}")
    } else if let Some((device, _)) =
        first_open.allocatable.iter().find(|(name, amount)| is_accelerator(name) && **amount > 0)
    {
        // Where every node has one, there is nowhere else for other pods to go.
        nodes.all().iter().find(|&slot| nodes.node(slot).allocatable(device) == 0)?;
        format!("no taint keeps it for pods that use {device}")
    } else {
        let (key, value) = first_open.labels.iter().find(|(key, _)| key.rsplit('/').next() == Some("dedicated"))?;
        format!("it is labelled {key}={value}, and no taint keeps others out")
    };
    Some((Code::PoolOpenToOthers, format!("any pod can enter {}: {lack}", names(nodes, &open))))
}

/// Whether a pool's tainted nodes let in nobody, or workloads that are not meant for them.
fn tenancy(nodes: &NodeIndex, pool: &Pool, reserved: &SlotSet, tenants: &[&Standing<'_>]) -> Option<(Code, String)> {
    let tainted = pool.slots.and(reserved);
    let slots = nodes.first_by_name(&tainted, usize::MAX);
    let taints: BTreeSet<&Taint> = slots.iter().flat_map(|&slot| reserving_taints(nodes.node(slot))).collect();
    let is_tolerated = |taint: &Taint| tenants.iter().any(|tenant| tenant.next.steering().tolerates(taint));
    if let Some(taint) = taints.iter().find(|taint| !is_tolerated(taint)) {
        let holders = nodes.set_of(slots.iter().copied().filter(|&slot| nodes.node(slot).taints.contains(taint)));
        return Some((
            Code::UntoleratedTaint,
            format!(
                "no workload but a DaemonSet tolerates {taint}, so nothing can be placed on {}",
                names(nodes, &holders)
            ),
        ));
    }
    let taint = taints.iter().find(|taint| taint_role(&taint.key).0 != TaintRole::Spot)?;
    let wanders_in = |tenant: &&&Standing<'_>| {
        tenant.reach.intersects(&tainted)
            && !tenant.reach.without(reserved).is_empty()
            && !tenant.next.demand.iter().any(|(name, _)| is_extended(name))
    };
    let others: Vec<String> = tenants.iter().filter(wanders_in).map(|tenant| tenant.group.id()).collect();
    let message = format!(
        "despite {taint}, {} that nothing ties to it can enter: {}",
        count(others.len(), "workload"),
        listing(&others, 5)
    );
    (!others.is_empty()).then_some((Code::PoolOpenToOthers, message))
}

/// Nodes that only look alike may differ on purpose, so there only the labels that workloads select by count.
fn missing_labels(nodes: &NodeIndex, pool: &Pool, selected_keys: &BTreeSet<&str>) -> Vec<(Code, String)> {
    let mut holders: BTreeMap<&str, usize> = BTreeMap::new();
    pool.slots
        .iter()
        .flat_map(|slot| nodes.node(slot).labels.keys())
        .for_each(|key| *holders.entry(key).or_default() += 1);
    let size = pool.slots.len();
    let is_usual =
        |key: &str, held: usize| held < size && held * 2 > size && (pool.is_labelled || selected_keys.contains(key));
    let finding = |(key, held): (&str, usize)| {
        let mut lacking = pool.slots.clone();
        nodes.label(key)?.all().remove_from(&mut lacking);
        Some((
            Code::MissingPoolLabel,
            format!("the label {key} is on {held} of its {size} nodes, and not on {}", names(nodes, &lacking)),
        ))
    };
    holders.into_iter().filter(|(key, held)| is_usual(key, *held)).filter_map(finding).collect()
}

/// A node that has lost the very label which names its pool is known by the stem of its name.
fn missing_pool_labels(nodes: &NodeIndex, pools: &Pools) -> Vec<Finding> {
    let stem = |slot| nodes.node(slot).name.rsplit_once('-').map(|(stem, _)| stem);
    let mut pools_by_stem: BTreeMap<&str, BTreeMap<usize, &Node>> = BTreeMap::new();
    let (labelled, unlabelled): (Vec<_>, Vec<_>) =
        nodes.in_name_order().iter().partition(|&&slot| pools.all[pools.index_of(slot)].is_labelled);
    for (slot, stem) in labelled.into_iter().filter_map(|slot| Some((slot, stem(slot)?))) {
        pools_by_stem.entry(stem).or_default().insert(pools.index_of(slot), nodes.node(slot));
    }
    let finding = |slot| {
        let node = nodes.node(slot);
        let (&pool, peer) = pools_by_stem.get(stem(slot)?).filter(|pools| pools.len() == 1)?.first_key_value()?;
        let key = POOL_LABELS.iter().find(|key| peer.label(key).is_some())?;
        let name = &pools.all[pool].name;
        (node.taints == peer.taints).then(|| {
            Code::MissingPoolLabel.about(
                format!("Pool/{name}"),
                format!("{} is named like its nodes, and lacks the label {key}={name}", node.name),
            )
        })
    };
    unlabelled.into_iter().filter_map(finding).collect()
}
