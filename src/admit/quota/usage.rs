//! What each kind of object is charged, and which quotas it falls under.

use crate::index::Catalog;
use crate::kinds::{Kind, ResourceQuota, Service};
use crate::model::{
    CPU, ClaimSpec, EPHEMERAL_STORAGE, MEMORY, PODS, PodSpec, Quantity, Requirement, ResourceList, is_extended,
};

pub(super) const PRIORITY_CLASS: &str = "PriorityClass";
pub(super) const POD_COUNT: &str = "count/pods";

const SHORT_COUNTS: [&str; 5] = ["configmaps", "replicationcontrollers", "resourcequotas", "secrets", "services"];

/// Something that a quota may be charged for.
#[derive(Clone, Copy)]
pub enum Charge<'a> {
    /// The pod alone.
    Pod(&'a PodSpec),
    /// A pod that is past its grace period, and still counts as an object.
    PodExceptObject(&'a PodSpec),
    Claim(&'a ClaimSpec),
    /// What a claim grows by.
    Expansion(&'a ClaimSpec, Quantity),
    /// One more object of this resource.
    Object {
        plural: &'a str,
        group: &'a str,
    },
    /// Its load balancer and node ports.
    Service(&'a Service),
}

impl Charge<'_> {
    pub fn object(kind: Kind) -> Self {
        Self::Object { plural: kind.plural(), group: kind.group() }
    }

    pub(super) fn falls_under(self, quota: &ResourceQuota) -> bool {
        quota.scopes.iter().all(|scope| match self {
            Self::Pod(spec) | Self::PodExceptObject(spec) => is_in_scope(spec, scope),
            Self::Claim(claim) | Self::Expansion(claim, _) => {
                scope.key() == "VolumeAttributesClass" && scope.accepts(claim.attributes_class.as_deref())
            }
            Self::Object { .. } | Self::Service(_) => false,
        })
    }

    /// Adds to `total` those of its amounts that `quota` limits.
    pub(super) fn add_to(self, catalog: &Catalog, quota: &ResourceQuota, total: &mut ResourceList) {
        if !self.falls_under(quota) {
            return;
        }
        let (mut requests, mut limits) = (None, None);
        for resource in quota.hard.keys() {
            let amount = match self {
                Self::PodExceptObject(_) if resource == POD_COUNT => None,
                Self::Pod(_) | Self::PodExceptObject(_) if resource == PODS || resource == POD_COUNT => {
                    Some(Quantity::units(1))
                }
                Self::Pod(spec) | Self::PodExceptObject(spec) => match compute_resource(resource) {
                    Some((name, false)) => requests.get_or_insert_with(|| spec.requests()).get(name).copied(),
                    Some((name, true)) => limits.get_or_insert_with(|| spec.limits()).get(name).copied(),
                    None => None,
                },
                Self::Claim(claim) => of_claim(catalog, claim, resource, Some(Quantity::units(1)), claim.storage),
                Self::Expansion(claim, growth) => of_claim(catalog, claim, resource, None, Some(growth)),
                Self::Object { plural, group } => counts(resource, plural, group).then(|| Quantity::units(1)),
                Self::Service(service) => match resource.as_str() {
                    "services.loadbalancers" => Some(Quantity::units(service.is_load_balancer.into())),
                    "services.nodeports" => Some(Quantity::units(service.node_ports.into())),
                    _ => None,
                },
            };
            if let Some(amount) = amount.filter(|amount| amount.millis() > 0) {
                *total.entry(resource.clone()).or_default() += amount;
            }
        }
    }
}

fn is_in_scope(spec: &PodSpec, scope: &Requirement) -> bool {
    match scope.key() {
        "Terminating" => spec.has_deadline,
        "NotTerminating" => !spec.has_deadline,
        "BestEffort" => spec.is_best_effort(),
        "NotBestEffort" => !spec.is_best_effort(),
        "CrossNamespacePodAffinity" => spec.looks_across_namespaces,
        PRIORITY_CLASS => scope.accepts(spec.priority_class.as_deref()),
        _ => false,
    }
}

/// The resource of a pod that an entry of a quota is about, and whether it is about the limit.
pub(super) fn compute_resource(entry: &str) -> Option<(&str, bool)> {
    let is_standard = |name: &str| matches!(name, CPU | MEMORY | EPHEMERAL_STORAGE);
    if let Some(name) = entry.strip_prefix("limits.") {
        return is_standard(name).then_some((name, true));
    }
    let name = entry.strip_prefix("requests.").unwrap_or(entry);
    (is_standard(name) || name.starts_with("hugepages-") || (name != entry && is_extended(name)))
        .then_some((name, false))
}

fn of_claim(
    catalog: &Catalog,
    claim: &ClaimSpec,
    entry: &str,
    count: Option<Quantity>,
    size: Option<Quantity>,
) -> Option<Quantity> {
    let name = match entry.split_once(".storageclass.storage.k8s.io/") {
        Some((class, name)) => (catalog.class_of(claim) == class).then_some(name)?,
        None => entry,
    };
    match name {
        "persistentvolumeclaims" | "count/persistentvolumeclaims" => count,
        "requests.storage" => size,
        _ => None,
    }
}

/// Whether an entry of a quota counts the objects of a resource. The oldest resources have a short name too.
fn counts(entry: &str, plural: &str, group: &str) -> bool {
    match entry.strip_prefix("count/") {
        Some(resource) => resource.split_once('.').unwrap_or((resource, "")) == (plural, group),
        None => group.is_empty() && entry == plural && SHORT_COUNTS.contains(&entry),
    }
}
