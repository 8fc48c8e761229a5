//! Applying the objects of an input that are not pods: admission may refuse them, and quotas count them.

use std::sync::Arc;

use super::deployed::Deployed;
use crate::admit::quota::{self, Charge};
use crate::admit::{self, Ground, Refusal};
use crate::kinds::{HorizontalPodAutoscaler, Kind, Object, PersistentVolumeClaim, ResourceQuota};
use crate::model::{Key, Problem, Quantity, Workload, WorkloadKind};
use crate::simulate::branch::Branch;

/// Stores an object that workloads may need. Only a claim is ever refused.
pub fn store(branch: &mut Branch<'_>, kind: Kind, key: &Key, mut object: Object) -> Result<(), Refusal> {
    let cluster = branch.cluster();
    let old = cluster.catalog().object(kind, &key.namespace, &key.name).cloned();
    match (&mut object, old) {
        (Object::PersistentVolumeClaim(claim), _) => return store_claim(branch, key, claim),
        // Applying a volume again leaves it bound as it is.
        (Object::PersistentVolume(_), Some(_)) => return Ok(()),
        (Object::PersistentVolume(volume), None) => Arc::make_mut(volume).is_new = true,
        (Object::StorageClass(class), Some(Object::StorageClass(old))) => {
            Arc::make_mut(class).created.clone_from(&old.created)
        }
        (Object::StorageClass(class), _) => Arc::make_mut(class).is_new = true,
        (Object::HorizontalPodAutoscaler(new), Some(Object::HorizontalPodAutoscaler(old))) => {
            let HorizontalPodAutoscaler(bounds) = Arc::make_mut(new);
            bounds.desired = old.0.desired;
        }
        (Object::ResourceQuota(new), old) => {
            let new: &mut ResourceQuota = Arc::make_mut(new);
            new.used = match old {
                Some(Object::ResourceQuota(old)) if old.scopes == new.scopes => old.used.clone(),
                _ => Default::default(),
            };
            if cluster.why_unknown(Kind::Pod).is_none() {
                new.used = quota::used(cluster, &key.namespace, new).into_owned();
            }
        }
        _ => {}
    }
    branch.put_object(kind, key, object);
    Ok(())
}

/// Applying a claim again leaves it bound as it is, and can only make it larger.
fn store_claim(branch: &mut Branch<'_>, key: &Key, claim: &PersistentVolumeClaim) -> Result<(), Refusal> {
    let cluster = branch.cluster();
    let old = cluster.catalog().get::<PersistentVolumeClaim>(&key.namespace, &key.name).cloned();
    let charge = match &old {
        // The files may have left out a claim that the quota already counts.
        None if cluster.why_withheld(Kind::PersistentVolumeClaim).is_some() => None,
        None => Some(Charge::Claim(&claim.spec)),
        Some(old) => claim.spec.storage.zip(old.spec.storage).filter(|(new, old)| new > old).map(
            |(mut growth, had): (Quantity, Quantity)| {
                growth += had.times(-1);
                Charge::Expansion(&old.spec, growth)
            },
        ),
    };
    if let Some(charge) = charge {
        let refusal =
            |message: String, ground: Ground| Refusal { problem: Problem::invalid("spec.resources", message), ground };
        if let Some(breach) = admit::claim_refusal(cluster, &key.namespace, &claim.spec) {
            return Err(refusal(breach, Ground::Field));
        }
        if let Some(excess) = quota::excess(cluster, &key.namespace, &[charge], &[]) {
            return Err(refusal(excess, Ground::Quota));
        }
        branch.charge_quota(&key.namespace, &[charge], 1);
    }
    if old.is_none() {
        let new = PersistentVolumeClaim { is_new: true, ..claim.clone() };
        branch.put_object(Kind::PersistentVolumeClaim, key, Object::PersistentVolumeClaim(Arc::new(new)));
    }
    Ok(())
}

/// Charges the quotas that count workloads, or says which has no room for this one or for its new ReplicaSet.
pub(super) fn store_workload(branch: &mut Branch<'_>, workload: &Workload, deployed: &Deployed) -> Option<Refusal> {
    if !branch.cluster().catalog().has(Kind::ResourceQuota, &workload.namespace) {
        return None;
    }
    let own = workload
        .kind
        .api_version()
        .and_then(|_| Kind::named(workload.kind.as_str()))
        .filter(|kind| *kind != Kind::Pod && !deployed.exists);
    let makes_replica_set = workload.kind == WorkloadKind::Deployment && (!deployed.exists || deployed.is_changed);
    let charges: Vec<Charge<'_>> =
        own.into_iter().chain(makes_replica_set.then_some(Kind::ReplicaSet)).map(Charge::Object).collect();
    if let Some(excess) = quota::excess(branch.cluster(), &workload.namespace, &charges, &[]) {
        return Some(Refusal { problem: Problem::invalid("", excess), ground: Ground::Quota });
    }
    branch.charge_quota(&workload.namespace, &charges, 1);
    None
}
