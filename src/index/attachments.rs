//! How many more volumes each node can attach. A pod's volume is known only through its claim, its PersistentVolume and
//! its class, so a node is counted afresh whenever one of those changes.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashSet;
use foldhash::fast::FixedState;

use super::cow_map::CowMap;
use super::cow_vec::CowVec;
use super::{Catalog, Room, Slot, SlotSet};
use crate::kinds::{CsiNode, Kind, PersistentVolume, PersistentVolumeClaim, StorageClass};
use crate::model::{ClaimSpec, MigratedPlugin, Name, Pod, Volume, VolumeId};

#[derive(Clone, Debug, Default)]
pub struct Attachments {
    /// Only for the nodes that have a limit.
    by_slot: CowVec<Option<Arc<NodeVolumes>>>,
    by_driver: CowMap<Name, Limits>,
}

#[derive(Clone, Debug, Default)]
struct Limits {
    nodes: Arc<SlotSet>,
    room: Room,
}

#[derive(Clone, Debug, Default)]
pub struct NodeVolumes {
    limits: Vec<(Name, u32)>,
    /// Sorted, and each once.
    in_pods: Vec<VolumeId>,
    /// Those of its VolumeAttachments.
    attached: Vec<VolumeId>,
    /// The objects that all this was worked out from.
    sources: Vec<Source>,
}

/// Stands for an object. Two that collide cost one needless count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Source(u64);

impl Source {
    /// Any StorageClass may become the default, so they are all one source.
    pub fn of(kind: Kind, namespace: &str, name: &str) -> Self {
        let name = if kind == Kind::StorageClass { "" } else { name };
        Self(FixedState::default().hash_one((kind, namespace, name)))
    }
}

impl NodeVolumes {
    /// How many more volumes of `driver` the node takes, if it has a limit.
    pub fn free(&self, driver: &str) -> Option<i64> {
        let left_over = self.attached.iter().filter(|volume| volume.driver == driver && !self.is_in_a_pod(volume));
        Some(self.free_of_pods(driver)? - left_over.count() as i64)
    }

    /// The same, without the volumes that are attached for no pod.
    pub fn free_of_pods(&self, driver: &str) -> Option<i64> {
        let used = self.in_pods.iter().filter(|volume| volume.driver == driver).count();
        Some(i64::from(self.limit(driver)?) - used as i64)
    }

    pub fn limit(&self, driver: &str) -> Option<u32> {
        self.limits.iter().find(|(name, _)| name == driver).map(|(_, limit)| *limit)
    }

    pub fn is_in_a_pod(&self, volume: &VolumeId) -> bool {
        self.in_pods.binary_search(volume).is_ok()
    }

    /// The same node, with these pods in place of its own.
    pub fn with_pods<'a>(&self, catalog: &Catalog, pods: impl Iterator<Item = &'a Pod>) -> Self {
        let mut node = Self { limits: self.limits.clone(), attached: self.attached.clone(), ..Self::default() };
        for pod in pods {
            for volume in &pod.spec.volumes {
                node.in_pods.extend(identify(catalog, pod, volume, &mut node.sources));
            }
        }
        node.in_pods.sort_unstable();
        node.in_pods.dedup();
        node
    }
}

impl Attachments {
    pub fn node(&self, slot: Slot) -> Option<&NodeVolumes> {
        self.by_slot.get(slot)?.as_deref()
    }

    pub fn has_limits_for(&self, driver: &str) -> bool {
        self.by_driver.get(driver).is_some()
    }

    /// The nodes that cannot attach this many more volumes of `driver`, where that is at least one.
    pub fn short_of(&self, driver: &str, volumes: i64) -> SlotSet {
        self.by_driver.get(driver).map(|limits| limits.room.short_of(volumes, &limits.nodes)).unwrap_or_default()
    }

    /// Adds to `slots` the nodes that were counted from one of `sources`.
    pub(super) fn add_readers(&self, sources: &HashSet<Source>, slots: &mut SlotSet) {
        for (slot, node) in (0..).zip(self.by_slot.chunks().iter().flat_map(|chunk| chunk.iter())) {
            if node.as_ref().is_some_and(|node| node.sources.iter().any(|source| sources.contains(source))) {
                slots.insert(slot);
            }
        }
    }

    /// Counts the node of this name as the catalog has it.
    pub(super) fn count<'a>(&mut self, catalog: &Catalog, slot: Slot, name: &str, pods: impl Iterator<Item = &'a Pod>) {
        let drivers = catalog.get::<CsiNode>("", name).into_iter().flat_map(|node| &node.drivers);
        let limits: Vec<(Name, u32)> =
            drivers.filter_map(|driver| Some((driver.name.clone(), driver.limit?))).collect();
        if limits.is_empty() {
            return self.set(slot, None);
        }
        let mut node = NodeVolumes { limits, ..NodeVolumes::default() }.with_pods(catalog, pods);
        for attachment in catalog.storage().attachments_on(name) {
            node.sources.push(Source::of(Kind::PersistentVolume, "", &attachment.volume));
            let volume =
                catalog.get::<PersistentVolume>("", &attachment.volume).filter(|volume| !volume.is_in_tree_disk);
            if let Some(id) = volume.and_then(|volume| volume.id.as_ref()) {
                node.attached.push(VolumeId { driver: attachment.driver.clone(), handle: id.handle.clone() });
            }
        }
        node.attached.sort_unstable();
        node.attached.dedup();
        self.set(slot, Some(node));
    }

    /// After a simulated pod has come or gone. The volumes that only it used are detached.
    pub(super) fn follow<'a>(&mut self, catalog: &Catalog, slot: Slot, pods: impl Iterator<Item = &'a Pod>) {
        let Some(old) = self.node(slot) else { return };
        let mut new = old.with_pods(catalog, pods);
        new.attached.retain(|volume| !old.is_in_a_pod(volume));
        self.set(slot, Some(new));
    }

    pub(super) fn set(&mut self, slot: Slot, new: Option<NodeVolumes>) {
        if new.is_none() && self.node(slot).is_none() {
            return;
        }
        let new = new.map(Arc::new);
        let old = std::mem::replace(self.by_slot.get_mut(slot), new.clone());
        for (driver, _) in old.iter().flat_map(|old| &old.limits) {
            if new.as_ref().is_none_or(|new| new.limit(driver).is_none()) {
                self.by_driver.shrink(driver, |limits| {
                    Arc::make_mut(&mut limits.nodes).remove(slot);
                    limits.room.set_allocatable(slot, 0);
                    limits.nodes.is_empty()
                });
            }
        }
        let Some(new) = new else { return };
        for (driver, _) in &new.limits {
            let limits = self.by_driver.entry(driver.clone());
            if !limits.nodes.contains(slot) {
                Arc::make_mut(&mut limits.nodes).insert(slot);
            }
            limits.room.set_allocatable(slot, new.free(driver).unwrap_or(0));
        }
    }
}

/// What one of a pod's volumes counts as, if it counts under any driver.
pub fn volume_id(catalog: &Catalog, pod: &Pod, volume: &Volume) -> Option<VolumeId> {
    identify(catalog, pod, volume, &mut Vec::new())
}

/// What a claim counts as until it has a volume. No driver's own handle has a space.
pub fn future_handle(namespace: &str, claim: &str) -> Name {
    smol_str::format_smolstr!("{namespace} {claim}")
}

/// Upstream's filterAttachableVolumes, for one volume.
fn identify(catalog: &Catalog, pod: &Pod, volume: &Volume, sources: &mut Vec<Source>) -> Option<VolumeId> {
    if let Volume::InlineDisk(disk) = volume {
        let driver = Name::new_static(MigratedPlugin::of_source(disk.source)?.driver);
        let handle = disk.handle.clone().unwrap_or_else(|| future_handle(&pod.namespace, &pod.name));
        return Some(VolumeId { driver, handle });
    }
    let name = volume.claim_name(&pod.name)?;
    sources.push(Source::of(Kind::PersistentVolumeClaim, &pod.namespace, &name));
    let is_made = volume.template().is_none() || pod.is_stored();
    let stored = catalog.get::<PersistentVolumeClaim>(&pod.namespace, &name).filter(|_| is_made);
    let spec: &ClaimSpec = stored.map(|claim| &claim.spec).or_else(|| Some(&volume.template()?.spec))?;
    if let Some(bound) = &spec.volume_name {
        sources.push(Source::of(Kind::PersistentVolume, "", bound));
        if let Some(bound) = catalog.get::<PersistentVolume>("", bound) {
            return bound.id.clone();
        }
    }
    sources.push(Source::of(Kind::StorageClass, "", ""));
    let driver = catalog.get::<StorageClass>("", &catalog.class_of(spec))?.driver()?;
    Some(VolumeId { driver, handle: future_handle(&pod.namespace, &name) })
}
