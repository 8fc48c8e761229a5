//! How much of each quota is used, as the quota controller keeps count, and whether there is room for more.

use std::borrow::Cow;
use std::sync::Arc;

use super::usage::Charge;
use crate::index::Cluster;
use crate::kinds::{Kind, Object, PersistentVolumeClaim, ResourceQuota, Service};
use crate::model::well_known::UNREACHABLE;
use crate::model::{Key, Name, Pod, Quantity, ResourceList, format_quantity};

/// The revision of a snapshot's quotas from which they say how much is used.
pub(super) const WITH_STATUS: u8 = 2;

/// The pod, and the claims that are made for it alone.
pub fn charges_of(pod: &Pod) -> Vec<Charge<'_>> {
    let claims = pod.spec.volumes.iter().filter_map(|volume| Some(Charge::Claim(&volume.template()?.spec)));
    claims.chain([Charge::Pod(&pod.spec)]).collect()
}

fn quotas<'a>(cluster: &'a Cluster, namespace: &Name) -> Vec<(&'a Name, &'a ResourceQuota)> {
    if cluster.field_revision(Kind::ResourceQuota) < WITH_STATUS {
        Vec::new()
    } else {
        cluster.catalog().list(namespace)
    }
}

fn total(cluster: &Cluster, quota: &ResourceQuota, charges: &[Charge<'_>]) -> ResourceList {
    let mut total = ResourceList::new();
    for charge in charges {
        charge.add_to(cluster.catalog(), quota, &mut total);
    }
    total
}

/// What the status says, and for what it lacks, what the controller will count.
pub fn used<'a>(cluster: &Cluster, namespace: &Name, quota: &'a ResourceQuota) -> Cow<'a, ResourceList> {
    if quota.hard.keys().all(|resource| quota.used.contains_key(resource)) {
        return Cow::Borrowed(&quota.used);
    }
    let pods = cluster.pods_in(namespace).filter(|pod| !has_stopped_counting(cluster, pod));
    let mut charges: Vec<Charge<'_>> = pods.map(|pod| Charge::Pod(&pod.spec)).collect();
    let claims = cluster.catalog().list::<PersistentVolumeClaim>(namespace);
    charges.extend(claims.into_iter().map(|(_, claim)| Charge::Claim(&claim.spec)));
    charges
        .extend(cluster.catalog().list::<Service>(namespace).into_iter().map(|(_, service)| Charge::Service(service)));
    let controllers = [
        Kind::Deployment,
        Kind::ReplicaSet,
        Kind::StatefulSet,
        Kind::DaemonSet,
        Kind::Job,
        Kind::ReplicationController,
    ];
    for kind in controllers.into_iter().chain([
        Kind::Service,
        Kind::ServiceAccount,
        Kind::HorizontalPodAutoscaler,
        Kind::PodDisruptionBudget,
    ]) {
        charges.extend(
            cluster.catalog().of_kind(kind).filter(|(scope, ..)| *scope == namespace).map(|_| Charge::object(kind)),
        );
    }
    let mut used: ResourceList = quota.hard.keys().map(|resource| (resource.clone(), Quantity::default())).collect();
    used.extend(total(cluster, quota, &charges));
    used.extend(quota.used.clone());
    Cow::Owned(used)
}

/// A pod that stays Terminating on a node with no kubelet is long past its grace period.
fn has_stopped_counting(cluster: &Cluster, pod: &Pod) -> bool {
    let is_unreachable = |slot| cluster.nodes().node(slot).taints.iter().any(|taint| taint.key == UNREACHABLE);
    pod.is_terminating && cluster.slot_under(pod).is_none_or(is_unreachable)
}

/// Charges the quotas of `namespace` this many `times`, or gives back if that is negative. Call it before the objects come or go.
pub fn charge(cluster: &mut Cluster, namespace: &Name, charges: &[Charge<'_>], times: i64) {
    let mut changed = Vec::new();
    for (name, quota) in quotas(cluster, namespace) {
        let amounts = total(cluster, quota, charges);
        if amounts.is_empty() {
            continue;
        }
        let mut used = used(cluster, namespace, quota).into_owned();
        for (resource, amount) in amounts {
            let entry = used.entry(resource).or_default();
            *entry += amount.times(times);
            *entry = (*entry).max(Quantity::default());
        }
        let (hard, scopes) = (Arc::clone(&quota.hard), Arc::clone(&quota.scopes));
        changed.push((name.clone(), ResourceQuota { hard, scopes, used }));
    }
    for (name, quota) in changed {
        let key = Key { namespace: namespace.clone(), name };
        cluster.assume(Kind::ResourceQuota, &key, Some(Object::ResourceQuota(Arc::new(quota))));
    }
}

/// `charge`, for a pod.
pub fn charge_pod(cluster: &mut Cluster, pod: &Pod, times: i64) {
    if cluster.catalog().has(Kind::ResourceQuota, &pod.namespace) && !has_stopped_counting(cluster, pod) {
        charge(cluster, &pod.namespace, &charges_of(pod), times);
    }
}

/// How many more times the quotas of `namespace` can be charged.
pub fn room(cluster: &Cluster, namespace: &Name, charges: &[Charge<'_>]) -> u32 {
    let mut room = u32::MAX;
    for (_, quota) in quotas(cluster, namespace) {
        let amounts = total(cluster, quota, charges);
        if amounts.is_empty() {
            continue;
        }
        let used = used(cluster, namespace, quota);
        for (resource, amount) in amounts {
            let left = (quota.hard[&resource].millis() - used[&resource].millis()).max(0);
            room = room.min((left / amount.millis()).try_into().unwrap_or(u32::MAX));
        }
    }
    room
}

/// For each quota that has too little room to be charged this many `times`: the limits that would do.
pub fn needed<'a>(
    cluster: &'a Cluster,
    namespace: &Name,
    charges: &[Charge<'_>],
    times: u32,
) -> Vec<(&'a Name, ResourceList)> {
    let mut needed = Vec::new();
    for (name, quota) in quotas(cluster, namespace) {
        let (mut limits, used) = (total(cluster, quota, charges), used(cluster, namespace, quota));
        for (resource, amount) in &mut limits {
            *amount = amount.times(times.into());
            *amount += used[resource];
        }
        limits.retain(|resource, amount| *amount > quota.hard[resource]);
        needed.extend((!limits.is_empty()).then_some((name, limits)));
    }
    needed
}

/// The API server's words, if some quota has no room for `charges` even once `given_back` is.
pub fn excess(
    cluster: &Cluster,
    namespace: &Name,
    charges: &[Charge<'_>],
    given_back: &[Charge<'_>],
) -> Option<String> {
    quotas(cluster, namespace).into_iter().find_map(|(name, quota)| {
        let mut requested = total(cluster, quota, charges);
        if requested.is_empty() {
            return None;
        }
        let mut used = used(cluster, namespace, quota);
        for (resource, amount) in total(cluster, quota, given_back) {
            *used.to_mut().entry(resource).or_default() += amount.times(-1);
        }
        requested.retain(|resource, amount| {
            used[resource].millis().saturating_add(amount.millis()) > quota.hard[resource].millis()
        });
        let show = |amounts: &ResourceList| {
            let entries =
                requested.keys().map(|resource| format!("{resource}={}", format_quantity(resource, amounts[resource])));
            entries.collect::<Vec<_>>().join(",")
        };
        (!requested.is_empty()).then(|| {
            format!(
                "exceeded quota: {name}, requested: {}, used: {}, limited: {}",
                show(&requested),
                show(&used),
                show(&quota.hard)
            )
        })
    })
}
