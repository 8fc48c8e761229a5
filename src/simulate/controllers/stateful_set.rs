//! The StatefulSet controller: in what order it makes pods again, and from which revision.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::index::{Cluster, Slot};
use crate::kinds::Kind;
use crate::model::well_known::UNREACHABLE;
use crate::model::{Name, Owner, Pod, Workload};
use crate::simulate::outcome::Doubt;

pub fn ordinal(pod: &Pod) -> u32 {
    pod.name.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse().ok()).unwrap_or(0)
}

/// What a pod is made again from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Revision {
    /// The workload's template.
    Latest,
    SameAsPod,
    Unknown,
}

/// As upstream's newVersionedStatefulSetPod chooses. Any other workload uses its template.
pub fn revision_for(workload: &Workload, pod: &Pod) -> Revision {
    let Some(update) = &workload.rolling_update else { return Revision::Latest };
    let is_at = |revision: &Option<Name>| revision.as_deref() == pod.revision();
    if update.current_revision.is_some() && update.current_revision == update.update_revision {
        return Revision::Latest;
    }
    match update.partition {
        Some(partition) if ordinal(pod).saturating_sub(workload.first_ordinal) >= partition => Revision::Latest,
        Some(_) if update.current_revision.is_none() || is_at(&update.current_revision) => Revision::SameAsPod,
        Some(_) => Revision::Unknown,
        // With no `rollingUpdate`, the line is `status.currentReplicas`, which drops as old pods are deleted.
        None if update.current_revision.is_some() && !is_at(&update.update_revision) => Revision::Unknown,
        None => Revision::Latest,
    }
}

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
        for pod in pods.iter().filter(|pod| ordinal(pod) >= first) {
            if pod.is_terminating && !is_on_unreachable_node(cluster, pod) {
                set.gaps.insert(ordinal(pod), pod.name.clone());
            } else if pod.is_terminating || !pod.is_ready {
                set.unready.insert(ordinal(pod), pod.name.clone());
            }
        }
        let present: HashSet<u32> = pods.iter().map(|pod| ordinal(pod)).collect();
        if let Some(missing) =
            (first..=u32::MAX).find(|ordinal| !present.contains(ordinal)).filter(|_| workload.is_some())
        {
            set.gaps.insert(missing, format!("{}-{missing}", owner.name).into());
        }
        set
    }
}

/// No kubelet confirms that such a pod has stopped, so it keeps its name.
fn is_on_unreachable_node(cluster: &Cluster, pod: &Pod) -> bool {
    let taints = |slot: Slot| &cluster.nodes().node(slot).taints;
    cluster.slot_under(pod).is_some_and(|slot| taints(slot).iter().any(|taint| taint.key == UNREACHABLE))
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
        set.gaps.remove(&ordinal(pod));
        set.unready.insert(ordinal(pod), pod.name.clone());
    }

    /// `pod`, or its replacement, has got a node, and is taken to become Ready.
    pub fn record_ready(&mut self, pod: &Pod) {
        if let Some(set) = key_of(pod).and_then(|key| self.sets.get_mut(&key)) {
            set.unready.remove(&ordinal(pod));
        }
    }

    /// What keeps the replacement of `pod` from being made.
    pub fn wait_for(&self, pod: &Pod) -> Option<Wait> {
        let set = self.sets.get(&key_of(pod)?).filter(|set| set.is_ordered != Some(false))?;
        let lowest = |pods: &BTreeMap<u32, Name>| pods.range(..ordinal(pod)).next().map(|(_, name)| name.clone());
        match (lowest(&set.unready), set.is_ordered) {
            (Some(lower), Some(_)) => Some(Wait::Certain(lower)),
            (Some(lower), None) => Some(Wait::Possible(Doubt::StatefulSetOrder(lower))),
            (None, Some(_)) => lowest(&set.gaps).map(|lower| Wait::Possible(Doubt::StatefulSetGap(lower))),
            (None, None) => lowest(&set.gaps).map(|lower| Wait::Possible(Doubt::StatefulSetOrder(lower))),
        }
    }
}

/// Whether `pod` is a StatefulSet's, which would make it again.
pub fn is_wanted(cluster: &Cluster, pod: &Pod) -> bool {
    let Some(owner) = pod.owner.as_ref().filter(|owner| owner.kind == Kind::StatefulSet.as_str()) else { return false };
    let set = cluster.catalog().workload(&pod.namespace, owner);
    set.is_some_and(|set| ordinal(pod).wrapping_sub(set.first_ordinal) < set.replicas.unwrap_or(1))
}

fn key_of(pod: &Pod) -> Option<(Name, Name)> {
    let owner = pod.owner.as_ref().filter(|owner| owner.kind == Kind::StatefulSet.as_str())?;
    Some((pod.namespace.clone(), owner.name.clone()))
}
