//! Nodes by name, label and taint.

use std::sync::{Arc, OnceLock};

use super::columns::Columns;
use super::cow_map::CowMap;
use super::name_order::NameOrder;
use super::name_table::NameTable;
use super::numbers::Numbers;
use super::slots::Slots;
use super::{Column, Counter, Posting, Slot, SlotSet};
use crate::model::{Effect, ImageId, Name, Node, Operator, Platform, Release, Requirement};

/// The nodes of a cluster, by label and by taint.
#[derive(Clone, Debug, Default)]
pub struct NodeIndex {
    slots: Slots<Arc<Node>>,
    by_name: CowMap<Name, Slot>,
    labels: Columns,
    numbers: CowMap<Name, Arc<Numbers>>,
    /// By effect.
    taints: [Columns; 3],
    /// By effect, how many taints each node has. Subtracting the tolerated ones needs no loop over taints.
    taint_counts: [Arc<Counter>; 3],
    cordoned: Posting,
    /// How many nodes have each.
    kubelet_versions: CowMap<Name, u32>,
    platform: Option<Platform>,
    newest_release: Option<Release>,
    /// The nodes that hold each image, and its size as the first of them gave it.
    images: CowMap<ImageId, (Posting, i64)>,
    order: Arc<NameOrder>,
    /// Made when first asked for, and dropped with `order`.
    names: Arc<OnceLock<NameTable>>,
    /// Nodes have come or gone since `order` was made; these are the ones that came.
    unordered: Option<SlotSet>,
}

impl NodeIndex {
    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn all(&self) -> &SlotSet {
        self.slots.taken()
    }

    pub fn none(&self) -> SlotSet {
        self.all().cleared()
    }

    /// The set of these slots, as wide as the index.
    pub fn set_of(&self, slots: impl IntoIterator<Item = Slot>) -> SlotSet {
        let mut set = self.none();
        set.extend(slots);
        set
    }

    pub fn slot_of(&self, name: &str) -> Option<Slot> {
        self.by_name.get(name).copied()
    }

    pub fn node(&self, slot: Slot) -> &Arc<Node> {
        self.slots.get(slot).expect("slots come from this index's own sets")
    }

    pub fn name(&self, slot: Slot) -> &Name {
        &self.node(slot).name
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Node>> {
        self.slots.get(self.slot_of(name)?)
    }

    /// For a caller that goes through many names, on an index that it does not change.
    pub fn names(&self) -> &NameTable {
        let named = |slot: Slot| (slot, self.node(slot).name.as_str());
        self.names.get_or_init(|| NameTable::new(self.len(), self.all().iter().map(named)))
    }

    /// Every slot, in the order of the nodes' names.
    pub fn in_name_order(&self) -> &[Slot] {
        self.order.sorted()
    }

    pub fn by_name(&self, slots: &SlotSet) -> Vec<Slot> {
        self.first_by_name(slots, usize::MAX)
    }

    pub fn first_by_name(&self, slots: &SlotSet, limit: usize) -> Vec<Slot> {
        self.order.first(slots, limit)
    }

    /// Like `first_by_name`, going round from the rank `start`. `slots` must have at least `limit`.
    pub fn first_by_name_from(&self, slots: &SlotSet, start: usize, limit: usize) -> Vec<Slot> {
        self.order.first_from(slots, start, limit)
    }

    pub fn rank(&self, slot: Slot) -> u32 {
        self.order.rank(slot)
    }

    pub fn label(&self, key: &str) -> Option<&Column> {
        self.labels.get(key)
    }

    pub fn with_label(&self, key: &str, value: &str) -> &Posting {
        self.label(key).map_or(&Posting::Empty, |column| column.with_value(value))
    }

    pub fn label_keys(&self) -> impl Iterator<Item = &Name> {
        self.labels.iter().map(|(key, _)| key)
    }

    pub fn taint(&self, key: &str, effect: Effect) -> Option<&Column> {
        self.taints[effect as usize].get(key)
    }

    pub fn taint_keys(&self, effect: Effect) -> impl Iterator<Item = (&Name, &Column)> {
        self.taints[effect as usize].iter()
    }

    pub fn taint_counts(&self, effect: Effect) -> &Counter {
        &self.taint_counts[effect as usize]
    }

    pub fn cordoned(&self) -> &Posting {
        &self.cordoned
    }

    pub fn platform(&self) -> Option<Platform> {
        self.platform
    }

    /// That of the newest kubelet, which is never ahead of the control plane.
    pub fn newest_release(&self) -> Option<Release> {
        self.newest_release
    }

    pub fn with_image(&self, image: ImageId) -> Option<&(Posting, i64)> {
        self.images.get(&image)
    }

    /// In no particular order.
    pub fn kubelet_versions(&self) -> impl Iterator<Item = &Name> {
        self.kubelet_versions.iter().map(|(version, _)| version)
    }

    /// Leaves in `slots` the nodes whose labels pass `requirement`.
    pub fn narrow(&self, requirement: &Requirement, slots: &mut SlotSet) {
        let numbers = || self.numbers.get(requirement.key()).filter(|_| requirement.parses());
        match requirement.operator() {
            Operator::Gt if let Some(numbers) = numbers() => numbers.keep_above(requirement.bound(), slots),
            Operator::Lt if let Some(numbers) = numbers() => numbers.keep_below(requirement.bound(), slots),
            _ => self.labels.narrow(requirement, slots),
        }
    }

    /// Adds or replaces a node, touching only the labels and taints that differ.
    pub(super) fn put(&mut self, node: Arc<Node>) -> Slot {
        let slot = self.slot_of(&node.name).unwrap_or_else(|| {
            let slot = self.slots.insert(Arc::default());
            self.by_name.insert(node.name.clone(), slot);
            self.unordered.get_or_insert_default().insert(slot);
            slot
        });
        if let Some(held) = self.slots.get_mut(slot) {
            let old = std::mem::replace(held, Arc::clone(&node));
            self.reindex(slot, &old, &node);
        }
        slot
    }

    pub(super) fn remove(&mut self, name: &str) {
        let Some(slot) = self.by_name.remove(name) else { return };
        if let Some(old) = self.slots.remove(slot) {
            self.reindex(slot, &old, &Node::default());
        }
        self.unordered.get_or_insert_default();
    }

    /// Brings the platform and the name order up to date: once for a batch of events, since the order costs a pass over the slots.
    pub(super) fn settle(&mut self) {
        self.platform = Platform::ALL.into_iter().find(|platform| {
            platform.node_labels().iter().any(|key| self.label(key).is_some())
                || self.kubelet_versions().any(|version| platform.has_built(version))
        });
        self.newest_release = self.kubelet_versions().filter_map(|version| Release::parse(version)).max();
        if let Some(added) = self.unordered.take() {
            self.order = Arc::new(self.order.updated(self.all(), &added, |slot| &self.node(slot).name));
            self.names = Arc::default();
        }
    }

    fn reindex(&mut self, slot: Slot, old: &Node, new: &Node) {
        for (key, value) in old.labels.iter().filter(|(key, value)| new.labels.get(*key) != Some(value)) {
            self.labels.remove(key, value, slot);
            if let Ok(number) = value.parse() {
                self.numbers.shrink(key.as_str(), |numbers| Arc::make_mut(numbers).remove(number, slot));
            }
        }
        for (key, value) in new.labels.iter().filter(|(key, value)| old.labels.get(*key) != Some(value)) {
            self.labels.insert(key, value, slot);
            if let Ok(number) = value.parse() {
                Arc::make_mut(self.numbers.entry(key.into())).insert(number, slot);
            }
        }
        for taint in old.taints.iter().filter(|taint| !new.taints.contains(taint)) {
            self.taints[taint.effect as usize].remove(&taint.key, &taint.value, slot);
        }
        for taint in new.taints.iter().filter(|taint| !old.taints.contains(taint)) {
            self.taints[taint.effect as usize].insert(&taint.key, &taint.value, slot);
        }
        for effect in Effect::ALL {
            let count = |node: &Node| node.taints.iter().filter(|taint| taint.effect == effect).count();
            if count(old) != count(new) {
                Arc::make_mut(&mut self.taint_counts[effect as usize]).set(slot, count(new));
            }
        }
        if old.kubelet_version != new.kubelet_version {
            self.kubelet_versions.shrink(&old.kubelet_version, |nodes| {
                *nodes -= 1;
                *nodes == 0
            });
            if !new.kubelet_version.is_empty() {
                *self.kubelet_versions.entry(new.kubelet_version.clone()) += 1;
            }
        }
        if old.images != new.images {
            self.reindex_images(slot, old, new);
        }
        match (old.unschedulable, new.unschedulable) {
            (false, true) => self.cordoned.insert(slot),
            (true, false) => self.cordoned.remove(slot),
            _ => {}
        }
    }

    fn reindex_images(&mut self, slot: Slot, old: &Node, new: &Node) {
        let lacks =
            |node: &Node, image: &ImageId| node.images.binary_search_by_key(image, |(image, _)| *image).is_err();
        for (image, _) in old.images.iter().filter(|(image, _)| lacks(new, image)) {
            self.images.shrink(image, |(holders, _)| {
                holders.remove(slot);
                holders.is_empty()
            });
        }
        for (image, size) in new.images.iter().filter(|(image, _)| lacks(old, image)) {
            self.images.entry_or(*image, || (Posting::Empty, *size)).0.insert(slot);
        }
    }
}
