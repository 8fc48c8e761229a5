//! What an audit finds about nodes and their pools.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::audited::AuditedWorkload;
use super::reach::Reach;
use crate::diagnose::{Code, Finding, Pool, Pools};
use crate::index::{NodeIndex, SlotSet};
use crate::model::well_known::{POOL_LABELS, TaintRole, is_accelerator, taint_role};
use crate::model::words::{count, listing};
use crate::model::{Node, Steering, Taint, is_extended};

/// What the findings about pools need to know of the workloads.
#[derive(Default)]
pub(super) struct PoolUsage {
    /// By number, the reaches of all but DaemonSets.
    reaches: BTreeMap<usize, Rc<Reach>>,
    /// The workloads that ask for no device, each with the number of its reach.
    without_devices: Vec<(usize, String)>,
    selected_keys: BTreeSet<String>,
}

impl PoolUsage {
    pub fn add(&mut self, AuditedWorkload { workload, next, reach, .. }: AuditedWorkload<'_>) {
        if !self.reaches.contains_key(&reach.number) {
            self.selected_keys.extend(keys_selected_by(&reach.steering).map(str::to_owned));
        }
        if !workload.is_daemon_set() {
            let uses_devices = next.pod.demand.iter().any(|(name, _)| is_extended(name));
            self.without_devices.extend((!uses_devices).then(|| (reach.number, workload.id())));
            self.reaches.insert(reach.number, reach);
        }
    }
}

/// `usage` is `None` when the pods are not known.
pub(super) fn findings(nodes: &NodeIndex, pools: &Pools, usage: Option<&PoolUsage>) -> Vec<Finding> {
    let is_selected = |key: &str| usage.is_some_and(|usage| usage.selected_keys.contains(key));
    let reserved = nodes.set_of(nodes.all().iter().filter(|&slot| reserving_taints(nodes.node(slot)).next().is_some()));
    let mut findings = Vec::new();
    for pool in &pools.all {
        let object = format!("Pool/{}", pool.name);
        let about = |(code, message): (Code, String)| code.about(&object, message);
        findings.extend(untainted_members(nodes, pool, &reserved).map(about));
        findings.extend(usage.and_then(|usage| tenancy(nodes, pool, &reserved, usage)).map(about));
        findings.extend(missing_labels(nodes, pool, is_selected).into_iter().map(about));
    }
    findings.extend(missing_pool_labels(nodes, pools));
    findings
}

fn keys_selected_by(steering: &Steering) -> impl Iterator<Item = &str> {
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
    listing(nodes.by_name(slots).into_iter().map(|slot| nodes.name(slot)), 3)
}

fn untainted_members(nodes: &NodeIndex, pool: &Pool, reserved: &SlotSet) -> Option<(Code, String)> {
    let (tainted, open) = (pool.slots.intersection(reserved), pool.slots.without(reserved));
    let first_open = nodes.node(*nodes.first_by_name(&open, 1).first()?);

    let why = if tainted.len() >= open.len() {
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
    Some((Code::PoolOpenToOthers, format!("any pod can enter {}: {why}", names(nodes, &open))))
}

/// Whether a pool's tainted nodes let in nobody, or workloads that are not meant for them.
fn tenancy(nodes: &NodeIndex, pool: &Pool, reserved: &SlotSet, usage: &PoolUsage) -> Option<(Code, String)> {
    let tainted = pool.slots.intersection(reserved);
    let slots = nodes.by_name(&tainted);
    let taints: BTreeSet<&Taint> = slots.iter().flat_map(|&slot| reserving_taints(nodes.node(slot))).collect();
    let is_tolerated = |taint: &Taint| usage.reaches.values().any(|reach| reach.steering.tolerates(taint));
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
    let wanders_in = |reach: &&Rc<Reach>| reach.slots.intersects(&tainted) && !reach.slots.without(reserved).is_empty();
    let entering: foldhash::HashSet<usize> =
        usage.reaches.values().filter(wanders_in).map(|reach| reach.number).collect();
    let others: Vec<&String> =
        usage.without_devices.iter().filter(|(reach, _)| entering.contains(reach)).map(|(_, id)| id).collect();
    let (workloads, names) = (count(others.len(), "workload"), listing(&others, 5));
    let message = format!("despite {taint}, {workloads} that nothing ties to it can enter: {names}");
    (!others.is_empty()).then_some((Code::PoolOpenToOthers, message))
}

/// Nodes that only look alike may differ on purpose, so there only the labels that workloads select by count.
fn missing_labels(nodes: &NodeIndex, pool: &Pool, is_selected: impl Fn(&str) -> bool) -> Vec<(Code, String)> {
    let mut holders: BTreeMap<&str, usize> = BTreeMap::new();
    for key in pool.slots.iter().flat_map(|slot| nodes.node(slot).labels.keys()) {
        *holders.entry(key).or_default() += 1;
    }
    let size = pool.slots.len();
    let is_usual = |key: &str, held: usize| held < size && held * 2 > size && (pool.is_labelled || is_selected(key));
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
    let stem = |slot| nodes.name(slot).rsplit_once('-').map(|(stem, _)| stem);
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
