//! What each controller adds to its template.

use std::sync::Arc;

use super::webhooks::Injected;
use crate::index::Cluster;
use crate::kinds::{PersistentVolumeClaim, SPREADING_KINDS};
use crate::model::well_known::{
    COMPLETION_INDEX, DISK_PRESSURE, JOB_NAME_LABELS, JOB_UID_LABELS, MEMORY_PRESSURE, NETWORK_UNAVAILABLE, NOT_READY,
    PID_PRESSURE, POD_INDEX, POD_NAME, REVISION_HASH, TEMPLATE_HASH, UNREACHABLE, UNSCHEDULABLE,
};
use crate::model::{
    Effect, LabelSelector, Labels, NAME_FIELD, Name, NodeTerm, Operator, Owner, Pod, PodSpec, Requirement, Steering,
    Toleration, Volume, Workload, WorkloadKind,
};

/// Which of a workload's pods to make.
#[derive(Clone, Copy, Debug)]
pub struct Replica<'a> {
    /// From 0; only the pods of a StatefulSet or an Indexed Job differ by it.
    pub index: u32,
    /// Stands for the hash that the controller would give this template.
    pub revision: &'a str,
    /// What webhooks are taken to add.
    pub injected: Option<&'a Injected>,
    /// The pod that it replaces, which may have left the cluster by now.
    pub predecessor: Option<&'a Pod>,
}

impl Replica<'_> {
    pub const FIRST: Self = Self { index: 0, revision: "new", injected: None, predecessor: None };
}

pub(super) fn instantiate(cluster: &Cluster, workload: &Workload, replica: Replica<'_>) -> (Name, Labels, PodSpec) {
    let mut name = workload.name.clone();
    let mut labels = workload.template.labels.clone();
    let mut spec = workload.template.spec.clone();
    let mut label = |key: &str, value: &str| drop(labels.insert(key.to_owned(), value.to_owned()));
    match workload.kind {
        WorkloadKind::Deployment => label(TEMPLATE_HASH, replica.revision),
        WorkloadKind::DaemonSet => {
            label(REVISION_HASH, replica.revision);
            spec.steering = daemon_steering(&spec);
        }
        WorkloadKind::StatefulSet => {
            name = stateful_name(workload, replica.index);
            label(REVISION_HASH, replica.revision);
            label(POD_NAME, &name);
            label(POD_INDEX, &name[workload.name.len() + 1..]);
            spec.volumes.extend(stateful_claims(cluster, workload, &name));
        }
        WorkloadKind::Job | WorkloadKind::CronJob => {
            for key in JOB_NAME_LABELS.into_iter().chain(JOB_UID_LABELS) {
                // A generated name is known only by its start, which may end in a dash.
                label(key, name.trim_end_matches(['-', '.']));
            }
            if workload.has_indexed_pods() {
                label(COMPLETION_INDEX, &replica.index.to_string());
            }
        }
        WorkloadKind::Custom(_) => {
            spec.volumes.extend(workload.claim_templates.iter().cloned().map(Volume::FutureClaim));
        }
        _ => {}
    }
    (name, labels, spec)
}

/// That of the controller which would own a pod with `labels`, if the scheduler spreads by it.
pub(super) fn selector(cluster: &Cluster, workload: &Workload, labels: &Labels) -> Option<LabelSelector> {
    if workload.kind == WorkloadKind::Pod {
        let spreads = |owner: &&Owner| SPREADING_KINDS.iter().any(|kind| kind.as_str() == owner.kind);
        let owner = workload.owner.as_ref().filter(spreads)?;
        return cluster.catalog().workload(&workload.namespace, owner)?.selector.clone();
    }
    let mut selector = workload.selector.clone().filter(|_| workload.kind != WorkloadKind::DaemonSet)?;
    if workload.kind == WorkloadKind::Deployment {
        selector.require_own(&[TEMPLATE_HASH.to_owned()], &Operator::In, labels);
    }
    Some(selector)
}

pub fn stateful_name(workload: &Workload, index: u32) -> Name {
    format!("{}-{}", workload.name, u64::from(workload.first_ordinal) + u64::from(index)).into()
}

/// The claims that a StatefulSet makes for its pod of this name, or finds already there.
pub fn stateful_claims<'a>(
    cluster: &'a Cluster,
    workload: &'a Workload,
    pod_name: &'a str,
) -> impl Iterator<Item = Volume> {
    workload.claim_templates.iter().map(move |template| {
        let future = Volume::FutureClaim(Arc::clone(template));
        let exists = |name: &Name| cluster.catalog().get::<PersistentVolumeClaim>(&workload.namespace, name).is_some();
        future.claim_name(pod_name).filter(exists).map_or(future, Volume::Claim)
    })
}

/// Whether a workload's pods may differ in where they can go, so that each must be judged by itself.
pub fn has_own_placement(cluster: &Cluster, workload: &Workload) -> bool {
    workload.has_indexed_pods()
        && (workload.template.spec.reads_identity() || cluster.occupancy().neighbours.has_anti_affinity_by_identity())
}

/// A DaemonSet's template with the tolerations that its controller adds: all that decides which nodes it covers.
pub fn daemon_steering(spec: &PodSpec) -> Steering {
    let always = [NOT_READY, UNREACHABLE].map(|key| (key, Effect::NoExecute)).into_iter();
    let pressures = [DISK_PRESSURE, MEMORY_PRESSURE, PID_PRESSURE, UNSCHEDULABLE].into_iter();
    let pressures =
        pressures.chain(spec.host_network.then_some(NETWORK_UNAVAILABLE)).map(|key| (key, Effect::NoSchedule));
    let mut steering = spec.steering.clone();
    for (key, effect) in always.chain(pressures) {
        let added = Toleration::exists(key, effect);
        let is_twin = |toleration: &&mut Toleration| Toleration { seconds: None, ..(**toleration).clone() } == added;
        match steering.tolerations.iter_mut().find(is_twin) {
            Some(toleration) => toleration.seconds = None,
            None => steering.tolerations.push(added),
        }
    }
    steering
}

/// Replaces the required terms with the one by which a DaemonSet's pod names its node.
pub fn pin_to_node(steering: &mut Steering, node: &str) {
    steering.required =
        Some(vec![NodeTerm { expressions: Vec::new(), fields: vec![Requirement::equals(NAME_FIELD, node)] }]);
}
