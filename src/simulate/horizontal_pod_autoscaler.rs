//! Whether a workload could grow to the maximum that its autoscaler allows.

use std::sync::Arc;

use super::allowance::Cancelled;
use super::batch::{Batch, Stuck};
use super::branch::Branch;
use super::start::reserve;
use super::workloads::Deployed;
use crate::admit::quota;
use crate::model::{Name, Owner, Pod};
use crate::place::Rules;
use crate::place::certainty::surely_takes;

/// A maximum further off than this stands for "no limit".
const MOST_TRIED: u32 = 5000;

pub struct Shortfall {
    pub autoscaler: Owner,
    pub max: u32,
    /// How many replicas fit in all.
    pub reached: u32,
    pub stuck: Stuck,
}

/// `branch` holds the `running` pods of `workload`, and is left as it is. `next` makes one more.
pub fn shortfall(
    branch: &mut Branch<'_>,
    (namespace, workload): (&Name, &Owner),
    running: u32,
    next: impl FnOnce(&Branch<'_>) -> Option<Arc<Pod>>,
) -> Result<Option<Shortfall>, Cancelled> {
    let Some((autoscaler, bounds)) = branch.cluster().catalog().scale_bounds(namespace, workload) else {
        return Ok(None);
    };
    let max = bounds.max;
    let more = max.saturating_sub(running);
    if branch.rules == Rules::Node || more == 0 {
        return Ok(None);
    } else if more > MOST_TRIED {
        branch.allowance.reach_limit(format!("an HPA or a ScaledObject whose maximum is more than {MOST_TRIED} replicas away was taken to set none, and was not tried"));
        return Ok(None);
    }
    let Some(pod) = next(branch) else { return Ok(None) };
    let room = quota::room(branch.cluster(), namespace, &quota::charges_of(&pod));
    let fit = branch.fit(Arc::clone(&pod));
    if room >= more && !pod.spec.has_storage() && surely_takes(branch.cluster(), &fit, &fit.feasible(), more) {
        return Ok(None);
    }
    let reservation = reserve(branch, [Batch { is_created: false, ..Batch::probe(pod, more) }])?;
    let shortfall = reservation.batches[0].first_limit().map(|(added, limit)| Shortfall {
        autoscaler,
        max,
        reached: running + added as u32,
        stuck: Stuck { cluster: branch.cluster().clone(), limit },
    });
    reservation.undo(branch);
    Ok(shortfall)
}

/// For a workload as the cluster has it. `None` while it lacks some of its present replicas, which is reported instead.
pub fn shortfall_in_cluster(
    branch: &mut Branch<'_>,
    namespace: &Name,
    owner: &Owner,
) -> Result<Option<Shortfall>, Cancelled> {
    let cluster = branch.cluster();
    let Some(workload) = cluster
        .catalog()
        .scale_bounds(namespace, owner)
        .and_then(|_| cluster.catalog().workload(namespace, owner))
        .cloned()
    else {
        return Ok(None);
    };
    let deployed = Deployed::of(cluster, &workload);
    let running = deployed.running.len() as u32;
    if running < deployed.replicas {
        return Ok(None);
    }
    let next = |branch: &Branch<'_>| Some(deployed.create_pod(branch, &workload, running).pod);
    shortfall(branch, (namespace, owner), running, next)
}
