//! Which replacements a StatefulSet holds back during a change to nodes, since a pod with a lower ordinal is down.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::outcome::Doubt;
use super::workloads::stateful_set::ordinal;
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::{Name, Owner, Pod};

/// Under `OrderedReady`, a pod is made only once every pod with a lower ordinal is Ready.
#[derive(Default)]
pub struct Readiness {
    /// For each StatefulSet that has lost a pod, by namespace and name.
    sets: HashMap<(Name, Name), Set>,
}

struct Set {
    /// `None` if the StatefulSet itself is not known.
    is_ordered: Option<bool>,
    unready: BTreeMap<u32, Name>,
    /// Pods that are missing or terminating for reasons of their own, and may or may not come back.
    gaps: BTreeMap<u32, Name>,
}

impl Set {
    fn new(cluster: &Cluster, namespace: &Name, owner: &Owner) -> Self {
        let workload = cluster.catalog().workload(namespace, owner);
        let first = workload.map_or(0, |workload| workload.first_ordinal);
        let is_ordered = workload.map(|workload| workload.starts_in_order);
        let mut set = Self { is_ordered, unready: BTreeMap::new(), gaps: BTreeMap::new() };
        let pods = cluster.pods_of(namespace, owner);
        for pod in pods.iter().filter(|pod| ordinal(&pod.name) >= first) {
            if pod.is_terminating && !cluster.is_on_unreachable_node(pod) {
                set.gaps.insert(ordinal(&pod.name), pod.name.clone());
            } else if pod.is_terminating || !pod.is_ready {
                set.unready.insert(ordinal(&pod.name), pod.name.clone());
            }
        }
        let present: HashSet<u32> = pods.iter().map(|pod| ordinal(&pod.name)).collect();
        if let Some(missing) =
            (first..=u32::MAX).find(|ordinal| !present.contains(ordinal)).filter(|_| workload.is_some())
        {
            set.gaps.insert(missing, format!("{}-{missing}", owner.name).into());
        }
        set
    }
}

/// What a pod with a lower ordinal does to a replacement.
pub enum Wait {
    /// This one is not Ready.
    Certain(Name),
    Possible(Doubt),
}

impl Readiness {
    /// `pod`, which `before` holds, has been deleted.
    pub fn record_departure(&mut self, before: &Cluster, pod: &Pod) {
        let Some((key, owner)) = key_of(pod).zip(pod.owner.as_ref()) else { return };
        let set = self.sets.entry(key).or_insert_with(|| Set::new(before, &pod.namespace, owner));
        set.gaps.remove(&ordinal(&pod.name));
        set.unready.insert(ordinal(&pod.name), pod.name.clone());
    }

    /// `pod`, or its replacement, has got a node, and is taken to become Ready.
    pub fn record_ready(&mut self, pod: &Pod) {
        if let Some(set) = key_of(pod).and_then(|key| self.sets.get_mut(&key)) {
            set.unready.remove(&ordinal(&pod.name));
        }
    }

    /// Whether `pod` is of a StatefulSet that is known to make its pods in order.
    pub fn is_ordered(&self, pod: &Pod) -> bool {
        key_of(pod).and_then(|key| self.sets.get(&key)).is_some_and(|set| set.is_ordered == Some(true))
    }

    /// What keeps the replacement of `pod` from being made.
    pub fn wait_for(&self, pod: &Pod) -> Option<Wait> {
        let set = self.sets.get(&key_of(pod)?).filter(|set| set.is_ordered != Some(false))?;
        let lowest = |pods: &BTreeMap<u32, Name>| pods.range(..ordinal(&pod.name)).next().map(|(_, name)| name.clone());
        match (lowest(&set.unready), set.is_ordered) {
            (Some(lower), Some(_)) => Some(Wait::Certain(lower)),
            (Some(lower), None) => Some(Wait::Possible(Doubt::StatefulSetOrder(lower))),
            (None, Some(_)) => lowest(&set.gaps).map(|lower| Wait::Possible(Doubt::StatefulSetGap(lower))),
            (None, None) => lowest(&set.gaps).map(|lower| Wait::Possible(Doubt::StatefulSetOrder(lower))),
        }
    }
}

fn key_of(pod: &Pod) -> Option<(Name, Name)> {
    let owner = pod.owner.as_ref().filter(|owner| owner.kind == Kind::StatefulSet.as_str())?;
    Some((pod.namespace.clone(), owner.name.clone()))
}
