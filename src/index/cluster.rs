//! The index as a whole, and batches of changes to it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::by_controller::{ControllerPods, deployment_of};
use super::occupancy::Occupancy;
use super::pods::{IndexedPod, Pods};
use super::{Catalog, Coverage, NodeIndex, Slot, SlotSet};
use crate::kinds::{Kind, Object};
use crate::model::{Key, Name, Node, Owner, Pod, Workload};

/// All that Berth knows of a cluster at one moment.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    nodes: NodeIndex,
    pods: Pods,
    occupancy: Occupancy,
    catalog: Catalog,
    coverage: [Coverage; Kind::ALL.len()],
    /// For each kind, the oldest revision of its fields that a snapshot gave it.
    field_revisions: [Option<u8>; Kind::ALL.len()],
}

impl Cluster {
    pub fn of_nodes(nodes: impl IntoIterator<Item = Node>) -> Self {
        let mut cluster = Self::default();
        let mut edit = cluster.edit();
        edit.cover(Kind::Node, Coverage::Listed);
        nodes.into_iter().for_each(|node| edit.put_node(node));
        drop(edit);
        cluster
    }

    pub fn nodes(&self) -> &NodeIndex {
        &self.nodes
    }

    pub fn pods(&self) -> &Pods {
        &self.pods
    }

    pub fn occupancy(&self) -> &Occupancy {
        &self.occupancy
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn coverage(&self, kind: Kind) -> Coverage {
        self.coverage[kind as usize]
    }

    /// Why objects of `kind` are not known, unless they are.
    pub fn why_unknown(&self, kind: Kind) -> Option<String> {
        self.coverage(kind).why_unknown(kind)
    }

    /// Which fields the objects of `kind` are sure to hold, if they have them. See `Info::field_revision`.
    pub fn field_revision(&self, kind: Kind) -> u8 {
        self.field_revisions[kind as usize]
            .map_or(kind.info().field_revision, |held| held.min(kind.info().field_revision))
    }

    /// Why the fields that came with `revision` are not known for `kind`, unless they are.
    pub fn why_fields_unknown(&self, kind: Kind, revision: u8) -> Option<String> {
        (self.field_revision(kind) < revision).then(|| {
            format!("the snapshot is from an older Berth, which kept too little of {}; take a new one", kind.plural())
        })
    }

    /// The cluster as `--rules node` sees it.
    pub fn nodes_only(&self) -> Self {
        let mut view = Self { nodes: self.nodes.clone(), coverage: [Coverage::Skipped; _], ..Self::default() };
        view.coverage[Kind::Node as usize] = self.coverage(Kind::Node);
        for (kind, key, unreadable) in self.catalog.unreadable().filter(|(kind, ..)| *kind == Kind::Node) {
            view.catalog.set_unreadable(kind, key, Some(Arc::new(unreadable.clone())));
        }
        view
    }

    /// The cluster as the filters would see it with these nodes deleted. Their pods keep their slots, so no node may
    /// be added afterwards: `simulate::WithoutNodes` sees to that.
    pub fn without_nodes(&self, slots: &SlotSet) -> Self {
        let mut view = self.clone();
        slots.iter().for_each(|slot| view.nodes.remove(&self.nodes.node(slot).name));
        view.nodes.settle();
        view
    }

    /// The pods of a workload, through any ReplicaSets or Jobs between them, sorted by name.
    pub fn pods_of(&self, namespace: &Name, owner: &Owner) -> Vec<Arc<Pod>> {
        if owner.kind == Kind::Pod.as_str() {
            return self.pods.get(&Key::new(namespace, &owner.name)).cloned().into_iter().collect();
        }
        let members = self.controller_pods_of(namespace, owner).flat_map(|owned| self.pods.of_controller(owned));
        let mut pods: Vec<Arc<Pod>> = members.map(|indexed| Arc::clone(&indexed.pod)).collect();
        pods.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        pods
    }

    /// How many of `pods_of` are running.
    pub fn running_pods_of(&self, namespace: &Name, owner: &Owner) -> u32 {
        if owner.kind == Kind::Pod.as_str() {
            return self.pods.get(&Key::new(namespace, &owner.name)).is_some_and(|pod| pod.is_running()).into();
        }
        self.controller_pods_of(namespace, owner).map(|owned| owned.running).sum()
    }

    fn controller_pods_of<'a>(
        &'a self,
        namespace: &'a Name,
        owner: &'a Owner,
    ) -> impl Iterator<Item = &'a ControllerPods> {
        let by_controller = self.pods.by_controller();
        let below = self.catalog.children(namespace, owner).iter().chain(by_controller.replica_sets(namespace, owner));
        let controllers: BTreeSet<&Owner> = below.chain([owner]).collect();
        controllers.into_iter().filter_map(|controller| by_controller.get(namespace, controller))
    }

    /// The cluster as a workload finds it, if it replaces the pods that it already has.
    pub fn without_pods_of(&self, workload: &Workload) -> Cow<'_, Self> {
        let mut cluster = Cow::Borrowed(self);
        for pod in self.pods_of(&workload.namespace, &workload.as_owner()) {
            cluster.to_mut().remove_pod(&pod.key());
        }
        cluster
    }

    /// The workload that people would name for `pod`: its Deployment or CronJob, else its controller, else itself.
    pub fn top_owner(&self, pod: &Pod) -> Owner {
        let Some(owner) = pod.owner.as_ref().filter(|_| !pod.is_mirror) else {
            return Owner { kind: Kind::Pod.as_str().into(), name: pod.name.clone() };
        };
        self.above(&pod.namespace, owner, || deployment_of(pod))
    }

    /// The `top_owner` of the pods in `owned`, unless they are static.
    pub fn top_owner_of_controller(&self, namespace: &str, controller: &Owner, owned: &ControllerPods) -> Owner {
        self.above(namespace, controller, || owned.deployment.clone())
    }

    fn above(&self, namespace: &str, controller: &Owner, by_name: impl FnOnce() -> Option<Owner>) -> Owner {
        let is_between = matches!(controller.kind.as_str(), "ReplicaSet" | "Job");
        let above = || self.catalog.workload(namespace, controller).map_or_else(by_name, |known| known.owner.clone());
        is_between.then(above).flatten().unwrap_or_else(|| controller.clone())
    }

    pub fn edit(&mut self) -> Edit<'_> {
        Edit { cluster: self, changed: false }
    }

    /// Adds a pod, and returns the one of the same name that it replaces.
    pub fn put_pod(&mut self, pod: Arc<Pod>) -> Option<IndexedPod> {
        let slot = self.slot_under(&pod);
        if let Some(slot) = slot {
            self.occupancy.add(slot, &pod);
        }
        let old = self.pods.insert(IndexedPod { pod, slot })?;
        if let Some(slot) = old.slot {
            self.occupancy.remove(slot, &old);
        }
        Some(old)
    }

    /// Adds a simulated pod that takes its room on `slot` for good, and is found by no name or owner.
    pub fn put_unnamed_pod(&mut self, pod: &Arc<Pod>, slot: Slot) {
        self.occupancy.add(slot, pod);
        self.pods.unnamed.push(Arc::clone(pod), slot);
    }

    /// On each of `slots`, one running pod with the namespace and labels of `like` stops counting for spreads, as a
    /// Terminating pod does. The pods are not marked, so they must never be removed: `Branch` sees to that.
    pub fn terminate(&mut self, like: &Pod, slots: impl Iterator<Item = Slot>) {
        self.occupancy.neighbours.deactivate(like, slots);
    }

    pub fn remove_pod(&mut self, key: &Key) -> Option<IndexedPod> {
        let old = self.pods.remove(key)?;
        if let Some(slot) = old.slot {
            self.occupancy.remove(slot, &old);
        }
        Some(old)
    }

    /// The node that `pod` is bound to, if the index has it.
    pub fn slot_under(&self, pod: &Pod) -> Option<Slot> {
        self.nodes.slot_of(pod.node.as_ref()?)
    }

    fn set_node(&mut self, name: &str, new: Option<Arc<Node>>) -> bool {
        let old = self.nodes.named(name).cloned();
        if old == new {
            return false;
        }
        let nothing = Node::default();
        if let Some(new) = new {
            let slot = self.nodes.put(Arc::clone(&new));
            self.occupancy.resize(slot, old.as_deref().unwrap_or(&nothing), &new);
            if old.is_none() {
                self.pods.attach(name, slot);
                self.pods.on_node(slot).for_each(|pod| self.occupancy.add(slot, pod));
            }
        } else if let Some((slot, old)) = self.nodes.slot_of(name).zip(old) {
            self.pods.on_node(slot).for_each(|pod| self.occupancy.remove(slot, pod));
            self.pods.detach(name, slot);
            self.occupancy.resize(slot, &old, &nothing);
            self.nodes.remove(name);
        }
        true
    }

    fn set_pod(&mut self, key: &Key, new: Option<Arc<Pod>>) -> bool {
        if self.pods.get(key) == new.as_ref() {
            return false;
        }
        match new {
            Some(pod) => drop(self.put_pod(pod)),
            None => drop(self.remove_pod(key)),
        }
        true
    }
}

/// A batch of changes. The cluster can be queried again once this is dropped.
pub struct Edit<'a> {
    cluster: &'a mut Cluster,
    changed: bool,
}

impl Edit<'_> {
    /// Adds, replaces or, with `None`, deletes an object. An unreadable one takes the place of what was known.
    pub fn set(&mut self, kind: Kind, key: &Key, object: Option<Object>) {
        let (object, unreadable) = match object {
            Some(Object::Unreadable(unreadable)) => (None, Some(unreadable)),
            readable => (readable, None),
        };
        self.changed |= self.cluster.catalog.set_unreadable(kind, key, unreadable);
        self.changed |= match (kind, object) {
            (Kind::Node, Some(Object::Node(node))) => self.cluster.set_node(&key.name, Some(node)),
            (Kind::Node, _) => self.cluster.set_node(&key.name, None),
            (Kind::Pod, Some(Object::Pod(pod))) => self.cluster.set_pod(key, Some(pod)),
            (Kind::Pod, _) => self.cluster.set_pod(key, None),
            (_, object) => self.cluster.catalog.set(kind, key, object),
        };
    }

    pub fn put_node(&mut self, node: Node) {
        self.set(Kind::Node, &Key::new("", &node.name), Some(Object::Node(Arc::new(node))));
    }

    pub fn remove_node(&mut self, name: &str) {
        self.set(Kind::Node, &Key::new("", name), None);
    }

    /// Makes `objects` the only ones of their kind.
    pub fn replace(&mut self, kind: Kind, objects: Vec<(Key, Object)>) {
        let Cluster { nodes, pods, catalog, .. } = &*self.cluster;
        let mut held: Vec<Key> = match kind {
            Kind::Node => nodes.all().iter().map(|slot| Key::new("", &nodes.node(slot).name)).collect(),
            Kind::Pod => pods.iter().map(|pod| pod.key()).collect(),
            _ => catalog.of_kind(kind).map(|(namespace, name, _)| Key::new(namespace, name)).collect(),
        };
        held.extend(catalog.unreadable().filter(|(other, ..)| *other == kind).map(|(_, key, _)| key.clone()));
        if !held.is_empty() {
            let staying: foldhash::HashSet<&Key> = objects.iter().map(|(key, _)| key).collect();
            held.iter().filter(|key| !staying.contains(key)).for_each(|key| self.set(kind, key, None));
        }
        for (key, object) in objects {
            self.set(kind, &key, Some(object));
        }
    }

    pub fn cover(&mut self, kind: Kind, coverage: Coverage) {
        self.changed |= std::mem::replace(&mut self.cluster.coverage[kind as usize], coverage) != coverage;
    }

    /// Records that some objects of `kind` hold only the fields of this revision.
    pub fn limit_fields(&mut self, kind: Kind, revision: u8) {
        self.cluster.field_revisions[kind as usize] = Some(revision.min(self.cluster.field_revision(kind)));
    }

    /// Whether anything differs from before. A status heartbeat changes nothing.
    pub fn has_changed(&self) -> bool {
        self.changed
    }
}

impl Drop for Edit<'_> {
    fn drop(&mut self) {
        self.cluster.nodes.settle();
    }
}
