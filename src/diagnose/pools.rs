//! Groups nodes into pools, so that thousands of them read as a few lines.

use std::collections::BTreeMap;

use crate::index::{NodeIndex, Slot, SlotSet};
use crate::model::well_known::{FARGATE, INSTANCE_TYPE, POOL_LABELS, ROLE_PREFIX, TaintRole, taint_role};
use crate::model::{Node, is_extended};

/// A taint with more values than this tells nodes apart, not pools.
const MAX_TAINT_VALUES: usize = 64;

#[derive(Clone, Debug)]
pub struct Pool {
    pub name: String,
    /// Whether a label names it; if not, its nodes merely look alike.
    pub is_labelled: bool,
    pub slots: SlotSet,
}

#[derive(Clone, Debug)]
pub struct Pools {
    /// Sorted by name.
    pub all: Vec<Pool>,
    by_slot: Vec<u32>,
}

impl Pools {
    pub fn new(nodes: &NodeIndex) -> Self {
        let labels: Vec<&str> = POOL_LABELS.iter().copied().filter(|label| nodes.label(label).is_some()).collect();
        let mut members: BTreeMap<(String, bool), Vec<Slot>> = BTreeMap::new();
        for slot in nodes.all().iter() {
            let node = nodes.node(slot);
            let label = labels.iter().find_map(|label| node.label(label).filter(|value| !value.is_empty()));
            let key = label.map_or_else(|| (likeness(nodes, node), false), |value| (value.to_owned(), true));
            members.entry(key).or_default().push(slot);
        }
        let mut by_slot = vec![0; nodes.all().iter().last().map_or(0, |last| last as usize + 1)];
        let pool = |(index, ((name, is_labelled), slots)): (u32, ((String, bool), Vec<Slot>))| {
            for &slot in slots.iter() {
                by_slot[slot as usize] = index;
            }
            Pool { name, is_labelled, slots: nodes.set_of(slots) }
        };
        let all = (0..).zip(members).map(pool).collect();
        Self { all, by_slot }
    }

    /// The position in `all` of the node's pool.
    pub fn index_of(&self, slot: Slot) -> usize {
        self.by_slot[slot as usize] as usize
    }

    pub fn touching<'a>(&'a self, slots: &SlotSet) -> impl Iterator<Item = &'a Pool> {
        self.all.iter().filter(|pool| pool.slots.intersects(slots))
    }
}

/// What sets a node with no pool label apart: its roles, lasting taints, machine type and devices.
fn likeness(nodes: &NodeIndex, node: &Node) -> String {
    let mut traits: Vec<String> =
        node.labels.keys().filter_map(|key| key.strip_prefix(ROLE_PREFIX)).map(str::to_owned).collect();
    let lasting =
        node.taints.iter().filter(|taint| taint.key == FARGATE || taint_role(&taint.key).0 != TaintRole::Condition);
    let mut taints: Vec<String> = lasting
        .map(|taint| {
            let key = taint.key.strip_prefix(ROLE_PREFIX).unwrap_or(&taint.key);
            let is_shared =
                nodes.taint(&taint.key, taint.effect).is_some_and(|column| column.value_count() <= MAX_TAINT_VALUES);
            if is_shared && !taint.value.is_empty() { format!("{key}={}", taint.value) } else { key.to_owned() }
        })
        .collect();
    taints.sort_unstable();
    let machine = [INSTANCE_TYPE, "beta.kubernetes.io/instance-type"].iter().find_map(|key| node.label(key));
    let platform = ["kubernetes.io/os", "kubernetes.io/arch"].iter().filter_map(|key| node.label(key));
    let offered = node.allocatable.iter().filter(|(name, amount)| is_extended(name) && **amount > 0);
    let devices = offered.map(|(name, _)| name.as_str());
    let others =
        machine.into_iter().chain(platform.filter(|value| !matches!(*value, "linux" | "amd64"))).chain(devices);
    for word in taints.into_iter().chain(others.map(str::to_owned)) {
        if !traits.iter().any(|known| known.split('=').next() == Some(&word) || *known == word) {
            traits.push(word);
        }
    }
    format!("({})", if traits.is_empty() { "untainted".to_owned() } else { traits.join(" ") })
}
