//! Which of the existing volumes a claim can take: upstream's FindMatchingVolume, for all nodes at once.

use foldhash::{HashMap, HashSet};

use super::claims::Claim;
use super::reach::{in_affinity, only_node};
use crate::index::{Cluster, NodeIndex, SlotSet};
use crate::kinds::{PersistentVolume, VolumeState};
use crate::model::{ClaimSpec, Name, Pod};

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub name: &'a Name,
    pub volume: &'a PersistentVolume,
}

/// The volumes that suit an unbound claim, wherever they are: the smallest first, or only the one that is kept for it.
pub fn candidates<'a>(cluster: &'a Cluster, pod: &Pod, claim: &Claim<'_>) -> Vec<Candidate<'a>> {
    let (storage, mut found) = (cluster.catalog().storage(), Vec::new());
    for (name, volume) in storage.unbound_volumes(&cluster.catalog().class_of(claim.spec)) {
        if size_mismatch(claim.spec, volume).is_some() {
            continue;
        }
        if is_reserved_for(volume, pod, claim) {
            return vec![Candidate { name, volume }];
        }
        if volume.state == VolumeState::Available
            && volume.access_modes.includes(claim.spec.access_modes)
            && claim.spec.selector.as_ref().is_none_or(|selector| selector.matches(&volume.labels))
            && !storage.is_spoken_for(name)
        {
            found.push(Candidate { name, volume });
        }
    }
    found.sort_unstable_by_key(|candidate| (candidate.volume.capacity, candidate.name));
    found
}

pub(super) fn is_reserved_for(volume: &PersistentVolume, pod: &Pod, claim: &Claim<'_>) -> bool {
    let VolumeState::Reserved(holder) = &volume.state else { return false };
    let (key, uid) = &**holder;
    (&key.namespace, &key.name) == (&pod.namespace, &claim.name)
        && (uid.is_none() || claim.stored.is_some_and(|stored| stored.uid == *uid))
}

/// What keeps a volume from serving a claim, as words that follow its name.
pub(super) fn mismatch(claim: &ClaimSpec, volume: &PersistentVolume) -> Option<&'static str> {
    size_mismatch(claim, volume)
        .or_else(|| (!volume.access_modes.includes(claim.access_modes)).then_some("lacks one of its access modes"))
}

/// The tests that even a volume which is kept for the claim must pass.
fn size_mismatch(claim: &ClaimSpec, volume: &PersistentVolume) -> Option<&'static str> {
    if Some(volume.capacity) < claim.storage {
        Some("is too small")
    } else if volume.is_block != claim.is_block {
        Some("has another volumeMode")
    } else if volume.attributes_class != claim.attributes_class {
        Some("has another volumeAttributesClassName")
    } else {
        None
    }
}

/// For each of a pod's claims in turn, given its candidates: the nodes where it finds none that an earlier claim has left.
pub fn unmatched(nodes: &NodeIndex, claims: &[Vec<Candidate<'_>>]) -> Vec<SlotSet> {
    // Local volumes come in thousands, and need no set each.
    let mut taken_locally: HashSet<&Name> = HashSet::default();
    let mut taken_on: HashMap<&Name, SlotSet> = HashMap::default();
    let mut unmatched = Vec::new();
    for candidates in claims {
        let mut open = nodes.all().clone();
        for Candidate { name, volume } in candidates {
            if let Some(slot) = only_node(nodes, volume) {
                if open.contains(slot) && taken_locally.insert(name) {
                    open.remove(slot);
                }
                continue;
            }
            if open.is_empty() {
                break;
            }
            let taken = taken_on.entry(name).or_default();
            let takers = in_affinity(nodes, volume).intersection(&open).without(taken);
            open.subtract(&takers);
            taken.union_with(&takers);
        }
        unmatched.push(open);
    }
    unmatched
}
