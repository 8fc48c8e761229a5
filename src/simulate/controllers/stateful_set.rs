//! The StatefulSet controller: in what order it makes pods again, and from which revision.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::{Name, Pod, Workload};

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
}

/// The pod with a lower ordinal that is not Ready.
pub enum Wait {
    Certain(Name),
    Possible(Name),
}

impl Readiness {
    /// `pod`, which `before` holds, has been deleted.
    pub fn record_departure(&mut self, before: &Cluster, pod: &Pod) {
        let Some((key, owner)) = key_of(pod).zip(pod.owner.as_ref()) else { return };
        let set = self.sets.entry(key).or_insert_with(|| {
            let workload = before.catalog().workload(&pod.namespace, owner);
            let first = workload.map_or(0, |workload| workload.first_ordinal);
            let mut unready = BTreeMap::new();
            // One that is terminating already is being replaced, and is taken to come back.
            for other in before.pods_of(&pod.namespace, owner) {
                if !other.is_ready && !other.is_terminating && ordinal(&other) >= first {
                    unready.insert(ordinal(&other), other.name.clone());
                }
            }
            Set { is_ordered: workload.map(|workload| workload.starts_in_order), unready }
        });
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
        let set = self.sets.get(&key_of(pod)?)?;
        let (_, name) = set.unready.range(..ordinal(pod)).next()?;
        match set.is_ordered {
            Some(true) => Some(Wait::Certain(name.clone())),
            Some(false) => None,
            None => Some(Wait::Possible(name.clone())),
        }
    }
}

fn key_of(pod: &Pod) -> Option<(Name, Name)> {
    let owner = pod.owner.as_ref().filter(|owner| owner.kind == Kind::StatefulSet.as_str())?;
    Some((pod.namespace.clone(), owner.name.clone()))
}
