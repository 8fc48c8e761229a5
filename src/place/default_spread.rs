//! The spread constraints of a pod that has none of its own.

use std::borrow::Cow;
use std::sync::Arc;

use crate::index::Cluster;
use crate::kinds::{Kind, SPREADING_KINDS, Service};
use crate::model::well_known::{HOSTNAME, IDENTITY_LABELS, REVISION_HASH, ZONE};
use crate::model::{LabelSelector, Owner, Pod, PodSpec, SpreadConstraint};

/// Its own, else its profile's for the pods of its Services and its controller.
pub fn constraints<'a>(cluster: &Cluster, pod: &'a Pod) -> Cow<'a, [SpreadConstraint]> {
    let Some(selector) =
        pod.spec.spread.is_empty().then(|| selector(cluster, pod)).filter(|selector| !selector.is_empty())
    else {
        return Cow::Borrowed(&pod.spec.spread);
    };
    let system = |(key, max_skew): (&str, i32)| SpreadConstraint {
        max_skew,
        topology_key: key.to_owned(),
        is_hard: false,
        selector: None,
        min_domains: None,
        honors_node_affinity: true,
        honors_taints: false,
        match_label_keys: Vec::new(),
    };
    let configured = cluster.profile_of(&pod.spec).default_spread.clone();
    let mut defaults = configured.unwrap_or_else(|| [(HOSTNAME, 3), (ZONE, 5)].map(system).into());
    for constraint in &mut defaults {
        constraint.selector = Some(selector.clone());
    }
    Cow::Owned(defaults)
}

/// `pod` with its profile's constraints written in, if any of those filters.
pub fn with_hard_defaults(cluster: &Cluster, pod: Arc<Pod>) -> Arc<Pod> {
    if cluster.profile_of(&pod.spec).has_hard_default_spread()
        && let Cow::Owned(spread) = constraints(cluster, &pod)
    {
        return Arc::new(Pod { spec: Arc::new(PodSpec { spread, ..PodSpec::clone(&pod.spec) }), ..Pod::clone(&pod) });
    }
    pod
}

/// Why the pods that its defaults count are not known for sure, unless they are.
pub fn why_unsure(cluster: &Cluster, pod: &Pod) -> Option<String> {
    let of_controller = || {
        let (kind, owner) = spreading_owner(pod).filter(|_| pod.controller_selector.is_none())?;
        cluster.why_unknown(kind).filter(|_| cluster.catalog().workload(&pod.namespace, owner).is_none())
    };
    cluster.why_withheld(Kind::Service).or_else(of_controller)
}

/// Upstream's DefaultSelector.
fn selector(cluster: &Cluster, pod: &Pod) -> LabelSelector {
    let mut selector = controller_selector(cluster, pod).unwrap_or_default();
    let mut services = Vec::from_iter(cluster.catalog().selecting::<Service>(pod));
    services.sort_unstable_by_key(|(key, _)| *key);
    for requirement in services.into_iter().flat_map(|(_, service)| &service.selector.labels) {
        if !selector.labels.contains(requirement) {
            selector.labels.push(requirement.clone());
        }
    }
    selector
}

fn spreading_owner(pod: &Pod) -> Option<(Kind, &Owner)> {
    let owner = pod.owner.as_ref()?;
    Some((SPREADING_KINDS.into_iter().find(|kind| kind.as_str() == owner.kind)?, owner))
}

fn controller_selector(cluster: &Cluster, pod: &Pod) -> Option<LabelSelector> {
    if let Some(selector) = &pod.controller_selector {
        return Some(LabelSelector::clone(selector));
    }
    let (kind, owner) = spreading_owner(pod)?;
    if let Some(controller) = cluster.catalog().workload(&pod.namespace, owner) {
        return controller.selector.clone();
    }
    // The files leave the controller out. It most likely selects by the labels that all its pods share.
    cluster.why_unknown(kind)?;
    let mut labels = (*pod.labels).clone();
    labels.retain(|key, _| key != REVISION_HASH && !IDENTITY_LABELS.contains(&key.as_str()));
    Some(LabelSelector::of_labels(&labels))
}
