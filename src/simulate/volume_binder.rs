//! The scheduler's volume binder, the PersistentVolume controller and the provisioners: a pod that gets a node gets its volumes.

use std::sync::Arc;

use crate::index::{Cluster, Slot, future_handle};
use crate::kinds::{Kind, Object, PersistentVolume, PersistentVolumeClaim, VolumeState};
use crate::model::{ClaimSpec, Key, Name, Pod};
use crate::place::volumes::{self, Binding, Candidate};

/// The claims and volumes to store once a replica of `pod` that is called `name` is given `slot`.
pub fn bind_claims(cluster: &Cluster, pod: &Pod, name: &str, slot: Slot) -> Vec<(Kind, Key, Object)> {
    let mut bindings = volumes::bindings(cluster, pod);
    bindings.sort_by_key(|(claim, binding)| matches!(binding, Binding::Delayed(_)).then_some(claim.spec.storage));
    let (mut objects, mut taken): (_, Vec<&Name>) = (Vec::new(), Vec::new());
    for (claim, binding) in &bindings {
        let (candidates, provisioner) = match binding {
            Binding::Matched(tied) => (tied.clone(), None),
            Binding::Delayed(provisioner) if claim.stored.is_some_and(|stored| stored.selected_node.is_some()) => {
                (Vec::new(), Some(provisioner))
            }
            Binding::Delayed(provisioner) => (volumes::candidates(cluster, pod, claim), Some(provisioner)),
            Binding::Provisioned(provisioner) => (Vec::new(), Some(provisioner)),
            Binding::Bound(_) | Binding::Dangling(_) | Binding::Unbound(_) | Binding::Unknown(_) => continue,
        };
        let own_name = claim.volume.claim_name(name).filter(|_| claim.stored.is_none());
        let key = Key { namespace: pod.namespace.clone(), name: own_name.unwrap_or_else(|| claim.name.clone()) };
        let is_free = |candidate: &Candidate<'_>| {
            !taken.contains(&candidate.name) && volumes::is_in_affinity(cluster.nodes().node(slot), candidate.volume)
        };
        let (volume_name, volume) = match (candidates.into_iter().find(is_free), provisioner) {
            (Some(found), _) => {
                taken.push(found.name);
                (found.name.clone(), PersistentVolume { state: VolumeState::Taken, ..found.volume.clone() })
            }
            // A replica's own new volume bears on no other pod, and its attachment is counted without it.
            (None, Some(provisioner)) if claim.stored.is_some() => (
                future_handle(&key.namespace, &key.name),
                volumes::provisioned_volume(cluster, provisioner, &key, claim.spec, slot),
            ),
            (None, _) => continue,
        };
        let spec = ClaimSpec { volume_name: Some(volume_name.clone()), ..claim.spec.clone() };
        let bound = PersistentVolumeClaim { spec, is_bound: true, is_new: true, ..PersistentVolumeClaim::default() };
        objects.push((Kind::PersistentVolume, Key::new("", &volume_name), Object::PersistentVolume(Arc::new(volume))));
        objects.push((Kind::PersistentVolumeClaim, key, Object::PersistentVolumeClaim(Arc::new(bound))));
    }
    objects
}
