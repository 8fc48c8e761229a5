//! From a pod's volumes to their claims, for the filters that look at storage.

use crate::index::Cluster;
use crate::kinds::{Kind, PersistentVolume, PersistentVolumeClaim};
use crate::model::{Name, Pod, Volume};

/// The pod's claims that exist, each with its name.
pub fn claims<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = (&'a Name, &'a PersistentVolumeClaim)> {
    pod.spec.claim_names().filter_map(|name| Some((name, cluster.catalog().get(&pod.namespace, name)?)))
}

/// The volumes that the pod's claims are bound to, each with the name of its claim.
pub fn bound_volumes<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = (&'a Name, &'a PersistentVolume)> {
    claims(cluster, pod).filter_map(|(name, claim)| Some((name, cluster.catalog().get("", claim.volume.as_ref()?)?)))
}

/// The claims that the pod names and that are known not to exist.
pub fn missing_claims<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Name> {
    let named =
        pod.spec.volumes.iter().filter_map(|volume| if let Volume::Claim(name) = volume { Some(name) } else { None });
    named.filter(|name| {
        cluster.catalog().get::<PersistentVolumeClaim>(&pod.namespace, name).is_none()
            && cluster.why_unknown(Kind::PersistentVolumeClaim).is_none()
    })
}
