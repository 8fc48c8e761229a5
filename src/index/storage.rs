//! Storage objects by what they are looked up by, other than their names.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cow_map::CowMap;
use crate::kinds::{Object, PersistentVolume, VolumeAttachment, VolumeState};
use crate::model::Name;

#[derive(Clone, Debug, Default)]
pub struct Storage {
    /// By class and then by name, the volumes that a claim could still be bound to.
    unbound: CowMap<Name, CowMap<Name, Arc<PersistentVolume>>>,
    /// The volumes that claims name before any controller has marked them.
    spoken_for: CowMap<Name, u32>,
    /// By the uid of a claim, the volume that is Bound to it.
    bound: CowMap<Name, Name>,
    class_topologies: Topologies,
    driver_topologies: Topologies,
    attachments: CowMap<Name, Arc<Vec<Arc<VolumeAttachment>>>>,
    csi_nodes: u32,
}

/// For each name, how many objects have each list of topology keys.
type Topologies = CowMap<Name, Arc<BTreeMap<Vec<Name>, u32>>>;

impl Storage {
    /// In no particular order.
    pub fn unbound_volumes<'a>(
        &'a self,
        class: &str,
    ) -> impl Iterator<Item = (&'a Name, &'a PersistentVolume)> + use<'a> {
        self.unbound.get(class).into_iter().flat_map(CowMap::iter).map(|(name, volume)| (name, &**volume))
    }

    pub fn volume_bound_to(&self, claim_uid: &str) -> Option<&Name> {
        self.bound.get(claim_uid)
    }

    pub fn is_spoken_for(&self, volume: &str) -> bool {
        !self.spoken_for.is_empty() && self.spoken_for.get(volume).is_some()
    }

    /// The labels in the node affinity of most volumes of `class`, if it has any volume.
    pub fn topology_keys_of_class(&self, class: &str) -> Option<&[Name]> {
        most_common(&self.class_topologies, class)
    }

    /// The topology keys that `driver` has on most nodes, if any node runs it.
    pub fn topology_keys_of_driver(&self, driver: &str) -> Option<&[Name]> {
        most_common(&self.driver_topologies, driver)
    }

    pub fn attachments_on(&self, node: &str) -> &[Arc<VolumeAttachment>] {
        self.attachments.get(node).map_or(&[], |attachments| attachments)
    }

    pub fn has_csi_nodes(&self) -> bool {
        self.csi_nodes > 0
    }

    /// `change` is 1 for an object that comes, and -1 for one that goes.
    pub(super) fn count(&mut self, name: &Name, object: &Object, change: i32) {
        match object {
            Object::PersistentVolume(volume) => self.count_volume(name, volume, change),
            Object::PersistentVolumeClaim(claim) => {
                // A claim that a real controller has bound has a volume that says so.
                if let Some(volume) = claim.spec.volume_name.clone().filter(|_| !claim.is_bound || claim.uid.is_none())
                {
                    self.spoken_for.update(volume, |claims| add(claims, change));
                }
            }
            Object::CSINode(node) => {
                add(&mut self.csi_nodes, change);
                for driver in &node.drivers {
                    count_keys(&mut self.driver_topologies, &driver.name, driver.topology_keys.clone(), change);
                }
            }
            Object::VolumeAttachment(attachment) => self.attachments.update(attachment.node.clone(), |attachments| {
                let attachments = Arc::make_mut(attachments);
                if change > 0 {
                    attachments.push(Arc::clone(attachment));
                } else if let Some(position) = attachments.iter().position(|other| other == attachment) {
                    attachments.swap_remove(position);
                }
                attachments.is_empty()
            }),
            _ => {}
        }
    }

    fn count_volume(&mut self, name: &Name, volume: &Arc<PersistentVolume>, change: i32) {
        let expressions = volume.node_affinity.iter().flatten().flat_map(|term| &term.expressions);
        let mut keys: Vec<Name> = expressions.map(|expression| expression.key().into()).collect();
        keys.sort_unstable();
        keys.dedup();
        count_keys(&mut self.class_topologies, &volume.class, keys, change);
        if let VolumeState::Bound(claim_uid) = &volume.state {
            if change > 0 {
                self.bound.insert(claim_uid.clone(), name.clone());
            } else if self.bound.get(claim_uid) == Some(name) {
                self.bound.remove(claim_uid);
            }
        } else if volume.state != VolumeState::Taken {
            self.unbound.update(volume.class.clone(), |volumes| {
                if change > 0 {
                    volumes.insert(name.clone(), Arc::clone(volume));
                } else {
                    volumes.remove(name);
                }
                volumes.is_empty()
            });
        }
    }
}

/// Returns whether nothing is left.
fn add(count: &mut u32, change: i32) -> bool {
    *count = count.saturating_add_signed(change);
    *count == 0
}

fn count_keys(topologies: &mut Topologies, name: &Name, keys: Vec<Name>, change: i32) {
    topologies.update(name.clone(), |counts| {
        let counts = Arc::make_mut(counts);
        if add(counts.entry(keys).or_default(), change) {
            counts.retain(|_, count| *count > 0);
        }
        counts.is_empty()
    });
}

fn most_common<'a>(topologies: &'a Topologies, name: &str) -> Option<&'a [Name]> {
    topologies.get(name)?.iter().max_by_key(|(_, count)| **count).map(|(keys, _)| keys.as_slice())
}
