use std::sync::Arc;

use super::cow_map::CowMap;
use crate::model::well_known::TEMPLATE_HASH;
use crate::model::{Key, Name, Owner, Pod};

/// Pods by name, by node and by owner. Nodes are named here, not slotted, because a pod may arrive before its node.
#[derive(Clone, Debug, Default)]
pub struct Pods {
    by_key: CowMap<Key, Arc<Pod>>,
    by_node: CowMap<Name, Arc<Vec<Arc<Pod>>>>,
    by_owner: CowMap<(Name, Owner), CowMap<Name, Arc<Pod>>>,
    pending: CowMap<Key, Arc<Pod>>,
}

impl Pods {
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Pod>> {
        self.by_key.get(key)
    }

    /// In no particular order, like the other lists here.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.by_key.values()
    }

    pub fn pending(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pending.values().filter(|pod| !pod.is_terminating)
    }

    pub fn on_node(&self, node: &str) -> &[Arc<Pod>] {
        self.by_node.get(node).map_or(&[], |pods| pods.as_slice())
    }

    /// The pods that `owner` controls; for a Deployment, those of its ReplicaSets.
    pub fn owned_by(&self, namespace: &Name, owner: &Owner) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.by_owner.get(&(namespace.clone(), owner.clone())).into_iter().flat_map(CowMap::values)
    }

    pub(super) fn insert(&mut self, pod: &Arc<Pod>) {
        self.by_key.insert(pod.key(), Arc::clone(pod));
        match &pod.node {
            Some(node) => Arc::make_mut(self.by_node.entry(node.clone())).push(Arc::clone(pod)),
            None => drop(self.pending.insert(pod.key(), Arc::clone(pod))),
        }
        for owner in owners(pod) {
            self.by_owner.entry((pod.namespace.clone(), owner)).insert(pod.name.clone(), Arc::clone(pod));
        }
    }

    pub(super) fn remove(&mut self, key: &Key) -> Option<Arc<Pod>> {
        let pod = self.by_key.remove(key)?;
        match &pod.node {
            Some(node) => self.by_node.shrink(node, |pods| {
                Arc::make_mut(pods).retain(|other| !Arc::ptr_eq(other, &pod));
                pods.is_empty()
            }),
            None => drop(self.pending.remove(key)),
        }
        for owner in owners(&pod) {
            self.by_owner.shrink(&(pod.namespace.clone(), owner), |pods| {
                pods.remove(&pod.name);
                pods.is_empty()
            });
        }
        Some(pod)
    }
}

fn owners(pod: &Pod) -> impl Iterator<Item = Owner> {
    pod.owner.clone().into_iter().chain(deployment_of(pod))
}

/// A Deployment names each ReplicaSet after itself and the template's hash, so a dump of pods alone reveals it.
pub(super) fn deployment_of(pod: &Pod) -> Option<Owner> {
    let owner = pod.owner.as_ref().filter(|owner| owner.kind == "ReplicaSet")?;
    let name = owner.name.strip_suffix(pod.labels.get(TEMPLATE_HASH)?.as_str())?.strip_suffix('-')?;
    Some(Owner { kind: Name::new_static("Deployment"), name: name.into() })
}
