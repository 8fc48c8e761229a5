//! Whether a workload could grow to the maximum that its autoscaler allows.

use std::sync::Arc;

use crate::admit::quota;
use crate::model::{Name, Owner, Pod, Problem};
use crate::place::Rules;
use crate::place::certainty::surely_takes;
use crate::place::volumes::SharedDisk;
use crate::simulate::allowance::Cancelled;
use crate::simulate::autoscaler;
use crate::simulate::branch::Branch;
use crate::simulate::controllers::deployed::Deployed;
use crate::simulate::order::Order;
use crate::simulate::outcome::{Diagnose, Diagnosis};
use crate::simulate::scheduler::{Attachment, Scheduler};

/// A maximum further off than this stands for "no limit".
const MOST_TRIED: u32 = 5000;

pub struct Shortfall {
    pub autoscaler: Owner,
    pub max: u32,
    /// How many replicas fit in all.
    pub reached: u32,
    pub limit: Limit,
}

/// What stops the next replica.
#[derive(Clone)]
pub enum Limit {
    Quota(Problem),
    NoNode(Diagnosis),
    Disk(SharedDisk),
}

/// `branch` holds the `running` pods of `workload`, and is left as it is. `next` makes one more.
pub fn shortfall(
    branch: &mut Branch<'_>,
    (namespace, workload): (&Name, &Owner),
    running: u32,
    next: impl FnOnce(&Branch<'_>) -> Option<Arc<Pod>>,
    diagnose: Diagnose,
) -> Result<Option<Shortfall>, Cancelled> {
    let Some((autoscaler, bounds)) = branch.cluster().catalog().scale_bounds(namespace, workload) else {
        return Ok(None);
    };
    let more = bounds.max.saturating_sub(running);
    if branch.rules() == Rules::Node || !(1..=MOST_TRIED).contains(&more) {
        return Ok(None);
    }
    let Some(pod) = next(branch) else { return Ok(None) };
    let room = quota::room(branch.cluster(), namespace, &quota::charges_of(&pod));
    let fit = branch.fit(Arc::clone(&pod));
    if room >= more && !pod.spec.has_storage() && surely_takes(branch.cluster(), &fit, &fit.feasible(), more) {
        return Ok(None);
    }
    let mut fork = branch.fork();
    let mut scheduler = Scheduler::new(&mut fork, Arc::clone(&pod), Order::Likely);
    for added in 0..more {
        scheduler.branch().go_on()?;
        let limit = if added == room
            && let Some(refusal) = quota::refusal(scheduler.cluster(), &pod)
        {
            Limit::Quota(refusal.problem)
        } else if autoscaler::schedule(&mut scheduler, None, None, more.min(room).saturating_sub(added)).is_none() {
            Limit::NoNode(diagnose(scheduler.cluster(), scheduler.fit()))
        } else if let Attachment::Blocked(disk) = scheduler.latest_attachment() {
            Limit::Disk(disk.clone())
        } else {
            continue;
        };
        return Ok(Some(Shortfall { autoscaler, max: bounds.max, reached: running + added, limit }));
    }
    Ok(None)
}

/// For a workload as the cluster has it. One with Pending pods has a nearer problem.
pub fn shortfall_in_cluster(
    branch: &mut Branch<'_>,
    namespace: &Name,
    owner: &Owner,
    diagnose: Diagnose,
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
    shortfall(branch, (namespace, owner), running, next, diagnose)
}
