//! Disks that one node at a time can attach. No filter minds them: a pod on a second node is bound, and never starts.

use super::binding::bound_volumes;
use crate::index::{Cluster, Slot, future_handle};
use crate::kinds::{CsiDriver, PersistentVolume};
use crate::model::{Key, Name, Pod};

/// A `ReadWriteOnce` disk that some bound pod uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedDisk {
    pub claim: Name,
    /// The node that has it attached.
    pub node: Slot,
    /// A provisioner has yet to make it.
    pub is_unmade: bool,
}

/// The first such disk among the claims of `pod`.
pub fn shared_disk(cluster: &Cluster, pod: &Pod) -> Option<SharedDisk> {
    bound_volumes(cluster, pod).find_map(|(claim, volume)| {
        // An older snapshot has only the claim's modes.
        let modes = if volume.access_modes.count() == 0 { claim.spec.access_modes } else { volume.access_modes };
        if !modes.is_for_one_node() || !attaches(cluster, volume) {
            return None;
        }
        let is_unmade = volume.is_new
            && claim.stored.and_then(|claim| claim.spec.volume_name.as_ref())
                == Some(&future_handle(&pod.namespace, &claim.name));
        Some(SharedDisk { node: holder(cluster, &pod.namespace, &claim.name)?, claim: claim.name, is_unmade })
    })
}

fn attaches(cluster: &Cluster, volume: &PersistentVolume) -> bool {
    let Some(id) = volume.id.as_ref().filter(|_| !volume.is_in_tree_disk) else { return volume.is_in_tree_disk };
    match cluster.catalog().get::<CsiDriver>("", &id.driver) {
        Some(driver) => driver.attaches,
        // A provisioner that is no CSI driver, such as one for NFS, makes volumes of other kinds.
        None if volume.is_new => !id.driver.contains('/'),
        None => true,
    }
}

/// Where pods on several nodes use the claim, the one that has started has the disk.
fn holder(cluster: &Cluster, namespace: &Name, claim: &Name) -> Option<Slot> {
    let users = cluster.occupancy().volumes.of_claim(&Key { namespace: namespace.clone(), name: claim.clone() });
    let mut slots = users.iter().map(|(slot, _)| *slot).filter(|&slot| cluster.nodes().all().contains(slot));
    let first = slots.clone().next();
    if users.len() < 2 {
        return first;
    }
    let holds =
        |pod: &Pod| pod.has_started && pod.namespace == *namespace && pod.spec.claim_names().any(|name| name == claim);
    slots.find(|&slot| cluster.pods().on_node(slot).any(|pod| holds(pod))).or(first)
}
