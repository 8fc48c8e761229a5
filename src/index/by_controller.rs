//! Pods by controller. What reports ask of all of a controller's pods is kept with them, so no pod need be read.

use std::sync::Arc;

use super::cow_map::CowMap;
use super::{Posting, Slot};
use crate::model::{Name, Owner, Pod};

/// The pods of one controller, or those of one namespace that have none.
#[derive(Clone, Debug, Default)]
pub struct ControllerPods {
    pub(super) numbers: Posting,
    /// How many are bound, and not on their way out.
    pub(super) running: u32,
    /// The Deployment that their ReplicaSet is named after.
    pub(super) deployment: Option<Owner>,
}

#[derive(Clone, Debug, Default)]
pub struct ByController {
    by_controller: CowMap<(Name, Option<Owner>), ControllerPods>,
    /// For each Deployment, the ReplicaSets that are named after it.
    replica_sets: CowMap<(Name, Owner), Arc<Vec<Owner>>>,
}

impl ByController {
    pub fn get(&self, namespace: &Name, controller: &Owner) -> Option<&ControllerPods> {
        self.by_controller.get(&(namespace.clone(), Some(controller.clone())))
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, Option<&Owner>, &ControllerPods)> {
        self.by_controller.iter().map(|((namespace, controller), owned)| (namespace, controller.as_ref(), owned))
    }

    pub fn replica_sets(&self, namespace: &Name, deployment: &Owner) -> &[Owner] {
        self.replica_sets.get(&(namespace.clone(), deployment.clone())).map_or(&[], |owners| owners.as_slice())
    }

    pub(super) fn add(&mut self, pod: &Pod, number: Slot) {
        let owned = self.by_controller.entry((pod.namespace.clone(), pod.owner.clone()));
        owned.numbers.insert(number);
        owned.running += u32::from(pod.is_running());
        if owned.deployment.is_none()
            && let Some(deployment) = deployment_of(pod)
        {
            owned.deployment = Some(deployment.clone());
            Arc::make_mut(self.replica_sets.entry((pod.namespace.clone(), deployment))).extend(pod.owner.clone());
        }
    }

    pub(super) fn remove(&mut self, pod: &Pod, number: Slot) {
        self.by_controller.shrink(&(pod.namespace.clone(), pod.owner.clone()), |owned| {
            owned.numbers.remove(number);
            owned.running -= u32::from(pod.is_running());
            if let Some(deployment) = owned.deployment.take_if(|_| owned.numbers.is_empty()) {
                self.replica_sets.shrink(&(pod.namespace.clone(), deployment), |owners| {
                    Arc::make_mut(owners).retain(|owner| Some(owner) != pod.owner.as_ref());
                    owners.is_empty()
                });
            }
            owned.numbers.is_empty()
        });
    }
}

/// A Deployment names each ReplicaSet after itself and the template's hash, so a dump of pods alone reveals it.
pub(super) fn deployment_of(pod: &Pod) -> Option<Owner> {
    pod.owner.as_ref()?.deployment(&pod.labels)
}
