//! The ResourceQuota admission plugin. What it demands of every pod is judged here, once. Whether there is room for one
//! more depends on the pods before it, so whoever makes pods asks `refusal` for each.

mod ledger;
mod usage;

pub use ledger::{charge, charge_pod, charges_of, excess, needed, room, used};
pub use usage::Charge;

use self::ledger::WITH_STATUS;
use self::usage::{PRIORITY_CLASS, compute_resource};
use super::review::{Ground, Refusal, Review};
use crate::index::{Cluster, Coverage};
use crate::kinds::{Kind, ResourceQuota};
use crate::model::{CPU, MEMORY, Name, NotChecked, Platform, Pod, PodSpec, Problem, Rule, Volume};

/// Why one more pod like `pod` would not be made now.
pub fn refusal(cluster: &Cluster, pod: &Pod) -> Option<Refusal> {
    refusal_in_place_of(cluster, pod, None)
}

/// The same, once `old` has gone.
pub fn refusal_in_place_of(cluster: &Cluster, pod: &Pod, old: Option<&Pod>) -> Option<Refusal> {
    if !cluster.catalog().has(Kind::ResourceQuota, &pod.namespace) {
        return None;
    }
    let given_back = old.map(charges_of).unwrap_or_default();
    let message = excess(cluster, &pod.namespace, &charges_of(pod), &given_back)?;
    let is_ephemeral = |volume: &Volume| matches!(volume, Volume::Ephemeral(_));
    let is_made = pod.spec.volumes.iter().any(is_ephemeral)
        && excess(cluster, &pod.namespace, &[Charge::Pod(&pod.spec)], &given_back).is_none();
    Some(Refusal {
        problem: Problem::invalid("", message),
        ground: if is_made { Ground::EphemeralClaim } else { Ground::Quota },
    })
}

/// A quota that would count the CPU or memory of one more container in `pod`.
pub fn on_containers<'a>(cluster: &'a Cluster, pod: &Pod) -> Option<&'a Name> {
    let counts = |quota: &ResourceQuota| {
        quota.hard.keys().any(|entry| matches!(compute_resource(entry), Some((CPU | MEMORY, _))))
    };
    let mut quotas = cluster.catalog().list::<ResourceQuota>(&pod.namespace).into_iter();
    quotas.find(|(_, quota)| counts(quota) && Charge::Pod(&pod.spec).falls_under(quota)).map(|(name, _)| name)
}

pub(super) fn validate(cluster: &Cluster, namespace: &Name, spec: &PodSpec, review: &mut Review) {
    let quotas = cluster.catalog().list::<ResourceQuota>(namespace);
    for (name, quota) in &quotas {
        if let Some(why) = why_use_unknown(cluster, quota) {
            let message = format!("ResourceQuota {name} may refuse the pods: {why}");
            review.not_checked.push(NotChecked::new(Rule::ResourceQuota, message));
        }
        if Charge::Pod(spec).falls_under(quota)
            && let Some((field, missing)) = unspecified(spec, quota)
        {
            review.refuse_on(Ground::QuotaDemand, field, format!("failed quota: {name}: must specify {missing}"));
        }
    }
    if cluster.nodes().platform() == Some(Platform::Gke) {
        require_critical_quota(cluster, namespace, spec, &quotas, review);
    }
}

fn why_use_unknown(cluster: &Cluster, quota: &ResourceQuota) -> Option<String> {
    cluster.why_fields_unknown(Kind::ResourceQuota, WITH_STATUS).or_else(|| {
        let mut uncounted = quota.hard.keys().filter(|resource| !quota.used.contains_key(*resource));
        uncounted.find_map(|resource| match resource.as_str() {
            name if name.ends_with("persistentvolumeclaims") || name.ends_with("requests.storage") => {
                cluster.why_withheld(Kind::PersistentVolumeClaim)
            }
            _ => cluster.why_unknown(Kind::Pod).filter(|_| !cluster.has_only_own_pods()),
        })
    })
}

/// The first container at fault, and the API server's list of what each lacks.
fn unspecified(spec: &PodSpec, quota: &ResourceQuota) -> Option<(String, String)> {
    if spec.has_pod_level_resources() {
        return None;
    }
    let (mut first, mut missing) = (None, Vec::new());
    for entry in quota.hard.keys() {
        let Some((resource @ (CPU | MEMORY), is_limit)) = compute_resource(entry) else { continue };
        let mut names = Vec::new();
        for (field, containers) in [("containers", &spec.containers), ("initContainers", &spec.init_containers)] {
            for (index, container) in containers.iter().enumerate() {
                if !if is_limit { &container.resources.limits } else { &container.resources.requests }
                    .contains_key(resource)
                {
                    first.get_or_insert_with(|| format!("{field}[{index}].resources"));
                    names.push(container.name.as_str());
                }
            }
        }
        names.sort_unstable();
        missing.extend((!names.is_empty()).then(|| format!("{entry} for: {}", names.join(","))));
    }
    Some((first?, missing.join("; ")))
}

/// GKE lists the system priority classes under `limitedResources`, so they need a quota that is scoped to them.
fn require_critical_quota(
    cluster: &Cluster,
    namespace: &str,
    spec: &PodSpec,
    quotas: &[(&Name, &ResourceQuota)],
    review: &mut Review,
) {
    let Some(class @ ("system-cluster-critical" | "system-node-critical")) = spec.priority_class.as_deref() else {
        return;
    };
    let mut scopes = quotas.iter().flat_map(|(_, quota)| quota.scopes.iter());
    if scopes.any(|scope| scope.key() == PRIORITY_CLASS && scope.accepts(Some(class))) {
        return;
    }
    let rule = format!("GKE admits {class} only where a ResourceQuota is scoped to it");
    match cluster.why_unknown(Kind::ResourceQuota) {
        None => review.refuse_on(
            Ground::QuotaDemand,
            "priorityClassName",
            format!("{rule}, and namespace {namespace} has none; add one, or use a class of your own"),
        ),
        // GKE gives its own namespaces one.
        Some(_)
            if namespace == "kube-system"
                || namespace.starts_with("gke-")
                || cluster.coverage(Kind::ResourceQuota) == Coverage::Skipped => {}
        Some(why) => review.not_checked.push(NotChecked::new(Rule::ResourceQuota, format!("{rule}: {why}"))),
    }
}
