//! What the pods on each node have taken.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cow_map::CowMap;
use super::cow_vec::CowVec;
use super::neighbours::Neighbours;
use super::volume_users::VolumeUsers;
use super::{Room, Slot, SlotSet};
use crate::model::{HostPort, Name, Node, Pod};

/// What the pods on each node have taken: resources, host ports, volumes, and a place among other pods.
#[derive(Clone, Debug, Default)]
pub struct Occupancy {
    rooms: CowMap<Name, Room>,
    /// The sums of `Demand::non_zero`.
    non_zero: CowVec<[i64; 4]>,
    /// A node is listed once for each pod that holds the port.
    ports: CowMap<i32, Arc<BTreeMap<HostPort, Vec<Slot>>>>,
    priorities: Arc<BTreeMap<i32, u32>>,
    pub neighbours: Neighbours,
    pub volumes: VolumeUsers,
}

impl Occupancy {
    pub fn room(&self, resource: &str) -> Option<&Room> {
        self.rooms.get(resource)
    }

    pub fn free(&self, resource: &str, slot: Slot) -> i64 {
        self.room(resource).map_or(0, |room| room.free(slot))
    }

    /// The cpu and memory that the scores take a node's pods to use.
    pub fn non_zero(&self, slot: Slot) -> [i64; 4] {
        self.non_zero.get(slot).copied().unwrap_or_default()
    }

    /// Those of `slots` with less than `amount` free, where `amount` is positive.
    pub fn short_of(&self, resource: &str, amount: i64, slots: &SlotSet) -> SlotSet {
        self.room(resource).map_or_else(|| slots.clone(), |room| room.short_of(amount, slots))
    }

    /// Adds to `slots` the nodes where `port` is taken.
    pub fn add_clashes(&self, port: &HostPort, slots: &mut SlotSet) {
        let uses = self.ports.get(&port.port).into_iter().flat_map(|uses| uses.iter());
        for (_, holders) in uses.filter(|(held, _)| held.clashes_with(port)) {
            slots.extend(holders.iter().copied());
        }
    }

    pub fn lowest_priority(&self) -> Option<i32> {
        self.priorities.keys().next().copied()
    }

    pub(super) fn resize(&mut self, slot: Slot, old: &Node, new: &Node) {
        if old.allocatable != new.allocatable {
            for resource in old.allocatable.keys().chain(new.allocatable.keys()) {
                self.rooms.entry(resource.clone()).set_allocatable(slot, new.allocatable(resource));
            }
        }
    }

    pub(super) fn add(&mut self, slot: Slot, pod: &Pod) {
        pod.demand.iter().for_each(|(resource, amount)| self.give(resource, slot, amount.wrapping_neg()));
        for port in pod.spec.host_ports() {
            Arc::make_mut(self.ports.entry(port.port)).entry(port.clone()).or_default().push(slot);
        }
        *Arc::make_mut(&mut self.priorities).entry(pod.priority()).or_default() += 1;
        for (sum, amount) in self.non_zero.get_mut(slot).iter_mut().zip(pod.demand.non_zero) {
            *sum = sum.wrapping_add(amount);
        }
        self.neighbours.add(slot, pod);
        self.volumes.count(slot, pod, 1);
    }

    pub(super) fn remove(&mut self, slot: Slot, pod: &Pod) {
        pod.demand.iter().for_each(|(resource, amount)| self.give(resource, slot, amount));
        for port in pod.spec.host_ports() {
            self.ports.shrink(&port.port, |uses| {
                let uses = Arc::make_mut(uses);
                let holders = uses.entry(port.clone()).or_default();
                if let Some(index) = holders.iter().position(|&holder| holder == slot) {
                    holders.swap_remove(index);
                }
                uses.retain(|_, holders| !holders.is_empty());
                uses.is_empty()
            });
        }
        let priorities = Arc::make_mut(&mut self.priorities);
        priorities.entry(pod.priority()).and_modify(|count| *count -= 1);
        if priorities.get(&pod.priority()) == Some(&0) {
            priorities.remove(&pod.priority());
        }
        for (sum, amount) in self.non_zero.get_mut(slot).iter_mut().zip(pod.demand.non_zero) {
            *sum = sum.wrapping_sub(amount);
        }
        self.neighbours.remove(slot, pod);
        self.volumes.count(slot, pod, -1);
    }

    fn give(&mut self, resource: &Name, slot: Slot, amount: i64) {
        self.rooms.entry(resource.clone()).give(slot, amount);
    }
}
