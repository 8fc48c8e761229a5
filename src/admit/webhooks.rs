//! What mutating webhooks add. Without a dry run, that is read off the pods that a workload already has.

use std::sync::Arc;

use super::plugins;
use super::review::Review;
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::words::listing;
use crate::model::{
    Container, Name, NodeTerm, Pod, PodSpec, Quantity, ResourceList, Resources, Strategy, Toleration, Workload,
    WorkloadKind,
};

/// What a pod has that neither its template nor the built-in plugins gave it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Injected {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    /// The template's own containers that have larger requests, each with those and their limits.
    raised: Vec<(Name, Resources)>,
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
        // A default of a LimitRange that has changed since is nobody's doing.
        for (name, raised) in &mut injected.raised {
            let asked = |spec: &PodSpec, resource: &Name| {
                spec.all_containers().any(|container| {
                    container.name == *name
                        && [&container.resources.requests, &container.resources.limits]
                            .iter()
                            .any(|side| side.contains_key(resource))
                })
            };
            raised
                .requests
                .retain(|resource, _| asked(&workload.template.spec, resource) || !asked(&expected, resource));
        }
        injected.raised.retain(|(_, raised)| !raised.requests.is_empty());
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

    /// What a dry run has added to the pod of `workload`.
    pub fn of_dry_run(workload: &Workload) -> Option<Self> {
        let mutation = workload.dry_run.as_ref()?.mutation.as_ref()?;
        Some(Self::between(&mutation.expected, &mutation.returned, workload)).filter(|injected| !injected.is_empty())
    }

    fn between(template: &PodSpec, pod: &PodSpec, workload: &Workload) -> Self {
        let extra = |containers: &[Container]| {
            let is_extra =
                |container: &&Container| !template.all_containers().any(|other| other.name == container.name);
            containers.iter().filter(is_extra).cloned().collect()
        };
        let (before, after) = (&template.steering, &pod.steering);
        let is_added = |toleration: &&Toleration| {
            !toleration.key.starts_with("node.kubernetes.io/") && !before.tolerations.contains(toleration)
        };
        let is_unselected = |(key, _): &&(String, String)| !before.node_selector.iter().any(|(other, _)| other == key);
        let may_gain_terms = before.required.is_none() && workload.kind != WorkloadKind::DaemonSet;
        Self {
            raised: pod.all_containers().filter_map(|container| raised(template, container)).collect(),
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

    /// Without the containers of an injector that a template opts out of by one of these `keys`.
    pub fn unless_declined(mut self, keys: &[Name]) -> Option<Self> {
        let is_wanted = |container: &Container| {
            let injector = container.name.split('-').next().unwrap_or("");
            !keys.iter().any(|key| key.split(['.', '/']).any(|word| word == injector))
        };
        self.containers.retain(is_wanted);
        self.init_containers.retain(is_wanted);
        (!self.is_empty()).then_some(self)
    }

    pub fn adds_selector(&self, key: &str) -> bool {
        self.node_selector.iter().any(|(selected, _)| selected == key)
    }

    pub fn adds_node_affinity(&self) -> bool {
        self.required.is_some()
    }

    /// What the new template says itself stays as it is.
    pub(super) fn add_to(&self, spec: &mut PodSpec) {
        let lacks = |container: &&Container| !spec.all_containers().any(|other| other.name == container.name);
        let [containers, init_containers] = [&self.containers, &self.init_containers]
            .map(|added| added.iter().filter(lacks).cloned().collect::<Vec<_>>());
        spec.containers.extend(containers);
        spec.init_containers.extend(init_containers);
        for (name, raised) in &self.raised {
            let Some(own) =
                spec.containers.iter_mut().chain(&mut spec.init_containers).find(|container| container.name == *name)
            else {
                continue;
            };
            for (resource, amount) in &raised.requests {
                let request = own.resources.requests.entry(resource.clone()).or_default();
                *request = (*request).max(*amount);
                if let Some(limit) = own.resources.limits.get_mut(resource) {
                    *limit = (*limit).max(raised.limits.get(resource).copied().unwrap_or(*amount));
                }
            }
        }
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
        let containers = self.containers.iter().chain(&self.init_containers);
        let mut parts: Vec<String> = containers.map(|container| format!("the container {}", container.name)).collect();
        parts.extend(self.raised.iter().map(|(name, _)| format!("larger requests for {name}")));
        for Toleration { key, .. } in &self.tolerations {
            parts.push(format!("a toleration of {}", if key.is_empty() { "every taint" } else { key }));
        }
        parts.extend(self.node_selector.iter().map(|(key, value)| format!("the nodeSelector {key}={value}")));
        parts.extend(self.required.as_ref().map(|_| "a required node affinity".to_owned()));
        parts.extend(self.scheduler_name.as_ref().map(|name| format!("the scheduler {name}")));
        listing(parts, 6)
    }
}

/// The requests that `container` has above those of its namesake in `template`, as a VerticalPodAutoscaler sets them.
fn raised(template: &PodSpec, container: &Container) -> Option<(Name, Resources)> {
    let asked = &template.all_containers().find(|written| written.name == container.name)?.resources;
    let is_above = |(resource, amount): &(&Name, &Quantity)| {
        asked.requests.get(*resource).or(asked.limits.get(*resource)) < Some(*amount)
    };
    let above = container.resources.requests.iter().filter(is_above);
    let requests: ResourceList = above.map(|(resource, amount)| (resource.clone(), *amount)).collect();
    (!requests.is_empty())
        .then(|| (container.name.as_str().into(), Resources { requests, limits: container.resources.limits.clone() }))
}

/// The controller of `pod`, or where that is not known, the one above it.
pub fn controller_of<'a>(cluster: &'a Cluster, pod: &Pod) -> Option<&'a Workload> {
    let known = |owner| cluster.catalog().workload(&pod.namespace, owner).map(|workload| &**workload);
    known(pod.owner.as_ref()?)
        .or_else(|| cluster.catalog().workload(&pod.namespace, &cluster.top_owner(pod)).map(|workload| &**workload))
}

/// Whether `pod` surely comes from the template that `workload` has now. `None` if there are signs that it does not.
pub(super) fn is_made_from(workload: &Workload, pod: &Pod, siblings: &[Arc<Pod>]) -> Option<bool> {
    let is_uniform = siblings.iter().all(|other| other.revision() == pod.revision());
    match workload.kind {
        // The template of a Job cannot change, and neither does that of a Deployment's ReplicaSet.
        WorkloadKind::Job => Some(true),
        WorkloadKind::ReplicaSet => {
            Some(workload.owner.as_ref().is_some_and(|owner| owner.kind == Kind::Deployment.as_str()))
        }
        WorkloadKind::StatefulSet if let Some(latest) = workload.revision.as_deref() => {
            (pod.revision() == Some(latest)).then_some(true)
        }
        WorkloadKind::DaemonSet => {
            is_uniform.then_some(workload.strategy != Strategy::Replace && pod.revision().is_some())
        }
        _ => is_uniform.then_some(false),
    }
}
