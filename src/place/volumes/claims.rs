//! From a pod's volumes to their claims.

use crate::index::Cluster;
use crate::kinds::{Kind, PersistentVolumeClaim};
use crate::model::{ClaimSpec, Name, Pod, Volume};

/// A claim that exists, or that will be made with the pod.
#[derive(Clone)]
pub struct Claim<'a> {
    pub name: Name,
    pub volume: &'a Volume,
    pub spec: &'a ClaimSpec,
    /// `None` for one that each replica gets its own of.
    pub stored: Option<&'a PersistentVolumeClaim>,
}

impl Claim<'_> {
    /// Whether the controllers have yet to act on it.
    pub fn is_new(&self) -> bool {
        self.stored.is_none_or(|stored| stored.is_new)
    }
}

/// In the order of the pod's volumes. A claim that it names twice comes once.
pub fn claims<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = Claim<'a>> {
    let volumes = &pod.spec.volumes;
    let distinct = volumes.iter().enumerate().filter(|(position, volume)| !volumes[..*position].contains(volume));
    distinct.filter_map(|(_, volume)| {
        let name = volume.claim_name(&pod.name)?;
        if let Some(template) = volume.template().filter(|_| !pod.is_stored()) {
            return Some(Claim { name, volume, spec: &template.spec, stored: None });
        }
        let stored = cluster.catalog().get::<PersistentVolumeClaim>(&pod.namespace, &name)?;
        Some(Claim { name, volume, spec: &stored.spec, stored: Some(stored) })
    })
}

/// The claims that the pod names and that are known not to exist.
pub fn missing_claims<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Name> {
    pod.spec.claim_names().filter(|name| {
        cluster.catalog().get::<PersistentVolumeClaim>(&pod.namespace, name).is_none()
            && cluster.why_unknown(Kind::PersistentVolumeClaim).is_none()
    })
}
