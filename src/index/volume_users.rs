//! Which nodes have pods that use each claim or inline disk.

use std::hash::Hash;
use std::sync::Arc;

use super::Slot;
use super::cow_map::CowMap;
use crate::model::{Key, Name, Pod};

/// Each node with how many uses it has, sorted by slot.
type Users = Arc<Vec<(Slot, u32)>>;

#[derive(Clone, Debug, Default)]
pub struct VolumeUsers {
    claims: CowMap<Key, Users>,
    /// By `InlineDisk::id`, whatever the source.
    disks: CowMap<Name, Users>,
}

impl VolumeUsers {
    pub fn of_claim(&self, claim: &Key) -> &[(Slot, u32)] {
        self.claims.get(claim).map_or(&[], |users| users)
    }

    pub fn of_disk(&self, id: &str) -> &[(Slot, u32)] {
        self.disks.get(id).map_or(&[], |users| users)
    }

    /// `change` is 1 for a pod that comes to `slot`, and -1 for one that leaves it.
    pub(super) fn count(&mut self, slot: Slot, pod: &Pod, change: i32) {
        for name in pod.spec.claim_names() {
            count(&mut self.claims, Key { namespace: pod.namespace.clone(), name: name.clone() }, slot, change);
        }
        for id in pod.spec.inline_disks().filter_map(|disk| disk.id.clone()) {
            count(&mut self.disks, id, slot, change);
        }
    }
}

fn count<K: Hash + Eq + Clone>(map: &mut CowMap<K, Users>, key: K, slot: Slot, change: i32) {
    map.update(key, |users| {
        let users = Arc::make_mut(users);
        let index = users.binary_search_by_key(&slot, |(slot, _)| *slot).unwrap_or_else(|index| {
            users.insert(index, (slot, 0));
            index
        });
        users[index].1 = users[index].1.saturating_add_signed(change);
        if users[index].1 == 0 {
            users.remove(index);
        }
        users.is_empty()
    });
}
