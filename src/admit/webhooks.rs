//! What mutating webhooks add. Berth calls none, so it reads that off the pods that a workload already has.

use std::sync::Arc;

use super::plugins;
use super::review::Review;
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::words::listing;
use crate::model::{Container, Name, NodeTerm, Pod, PodSpec, Strategy, Toleration, Workload, WorkloadKind};

/// What a pod has that neither its template nor the built-in plugins gave it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Injected {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    tolerations: Vec<Toleration>,
    node_selector: Vec<(String, String)>,
    required: Option<Vec<NodeTerm>>,
    scheduler_name: Option<Name>,
}

impl Injected {
    pub fn of(cluster: &Cluster, pod: &Pod) -> Option<Self> {
        let workload = controller_of(cluster, pod)?;
        // Most pods have nothing more than their template, and are spared a second admission.
        if Self::between(&workload.template.spec, &pod.spec, workload).is_empty() {
            return None;
        }
        let mut expected = workload.template.spec.clone();
        expected.apply_defaults();
        plugins::mutate(cluster, &pod.namespace, &mut expected, None, &mut Review::default());
        let mut injected = Self::between(&expected, &pod.spec, workload);
        let mut siblings = cluster.pods_of(&pod.namespace, &workload.as_owner());
        siblings.retain(|other| other.owner.is_some());
        if !is_made_from(workload, pod, &siblings)? {
            // Counting a container that is no longer wanted only wastes room, where the rest could open a node.
            injected =
                Self { containers: injected.containers, init_containers: injected.init_containers, ..Self::default() };
        }
        // Anyone may add a toleration to one running pod.
        injected.tolerations.retain(|added| siblings.iter().all(|other| other.steering().tolerations.contains(added)));
        (!injected.is_empty()).then_some(injected)
    }

    fn between(template: &PodSpec, pod: &PodSpec, workload: &Workload) -> Self {
        let extra = |containers: &[Container]| {
            let is_extra = |own: &&Container| !template.all_containers().any(|other| other.name == own.name);
            containers.iter().filter(is_extra).cloned().collect()
        };
        let (before, after) = (&template.steering, &pod.steering);
        let is_added =
            |own: &&Toleration| !own.key.starts_with("node.kubernetes.io/") && !before.tolerations.contains(own);
        let is_unselected = |(key, _): &&(String, String)| !before.node_selector.iter().any(|(other, _)| other == key);
        let may_gain_terms = before.required.is_none() && workload.kind != WorkloadKind::DaemonSet;
        Self {
            containers: extra(&pod.containers),
            init_containers: extra(&pod.init_containers),
            tolerations: after.tolerations.iter().filter(is_added).cloned().collect(),
            node_selector: after.node_selector.iter().filter(is_unselected).cloned().collect(),
            required: may_gain_terms.then(|| after.required.clone()).flatten(),
            scheduler_name: pod.scheduler_name.clone().filter(|_| template.scheduler_name.is_none()),
        }
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn adds_selector(&self, key: &str) -> bool {
        self.node_selector.iter().any(|(own, _)| own == key)
    }

    pub fn adds_node_affinity(&self) -> bool {
        self.required.is_some()
    }

    /// What the new template says itself stays as it is.
    pub(super) fn add_to(&self, spec: &mut PodSpec) {
        let lacks = |own: &&Container| !spec.all_containers().any(|other| other.name == own.name);
        let [containers, init_containers] = [&self.containers, &self.init_containers]
            .map(|added| added.iter().filter(lacks).cloned().collect::<Vec<_>>());
        spec.containers.extend(containers);
        spec.init_containers.extend(init_containers);
        let steering = &mut spec.steering;
        for toleration in &self.tolerations {
            if !steering.tolerations.contains(toleration) {
                steering.tolerations.push(toleration.clone());
            }
        }
        for entry in &self.node_selector {
            if !steering.node_selector.iter().any(|(key, _)| *key == entry.0) {
                steering.node_selector.push(entry.clone());
            }
        }
        steering.required = steering.required.take().or_else(|| self.required.clone());
        spec.scheduler_name = spec.scheduler_name.take().or_else(|| self.scheduler_name.clone());
    }

    /// `the container istio-proxy, a toleration of spot`.
    pub fn summary(&self) -> String {
        let mut parts: Vec<String> = self
            .containers
            .iter()
            .chain(&self.init_containers)
            .map(|own| format!("the container {}", own.name))
            .collect();
        for Toleration { key, .. } in &self.tolerations {
            parts.push(format!("a toleration of {}", if key.is_empty() { "every taint" } else { key }));
        }
        parts.extend(self.node_selector.iter().map(|(key, value)| format!("the nodeSelector {key}={value}")));
        parts.extend(self.required.as_ref().map(|_| "a required node affinity".to_owned()));
        parts.extend(self.scheduler_name.as_ref().map(|name| format!("the scheduler {name}")));
        listing(parts, 6)
    }
}

/// The controller of `pod`, or where that is not known, the one above it.
pub fn controller_of<'a>(cluster: &'a Cluster, pod: &Pod) -> Option<&'a Workload> {
    let known = |owner| cluster.catalog().workload(&pod.namespace, owner).map(|workload| &**workload);
    known(pod.owner.as_ref()?)
        .or_else(|| cluster.catalog().workload(&pod.namespace, &cluster.top_owner(pod)).map(|workload| &**workload))
}

/// Whether `pod` surely comes from the template that `workload` has now. `None` if there are signs that it does not.
fn is_made_from(workload: &Workload, pod: &Pod, siblings: &[Arc<Pod>]) -> Option<bool> {
    let is_uniform = siblings.iter().all(|other| other.revision() == pod.revision());
    match workload.kind {
        // The template of a Job cannot change, and neither does that of a Deployment's ReplicaSet.
        WorkloadKind::Job => Some(true),
        WorkloadKind::ReplicaSet => {
            Some(workload.owner.as_ref().is_some_and(|owner| owner.kind == Kind::Deployment.as_str()))
        }
        WorkloadKind::StatefulSet
            if let Some(latest) = workload.rolling_update.as_ref().and_then(|own| own.update_revision.as_deref()) =>
        {
            (pod.revision() == Some(latest)).then_some(true)
        }
        WorkloadKind::DaemonSet => {
            is_uniform.then_some(workload.strategy != Strategy::Replace && pod.revision().is_some())
        }
        _ => is_uniform.then_some(false),
    }
}
