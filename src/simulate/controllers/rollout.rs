//! Whether a rolling update can get from the old pods to the new ones. The end state may fit and the way there not.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashSet;

use super::daemon_set;
use super::horizontal_pod_autoscaler::Limit;
use super::replicas::Placed;
use crate::admit::quota;
use crate::model::{Key, Pod, Problem, Strategy, Workload, WorkloadKind};
use crate::place::Rules;
use crate::simulate::allowance::Cancelled;
use crate::simulate::autoscaler;
use crate::simulate::branch::Branch;
use crate::simulate::order::Order;
use crate::simulate::outcome::Diagnose;
use crate::simulate::preempted::Preempted;
use crate::simulate::scheduler::Scheduler;

pub enum Stall {
    /// On this many nodes, a DaemonSet's surge pod does not fit beside the old one.
    Crowded(usize),
    /// A quota has no room for a DaemonSet's surge pod.
    OverQuota(Problem),
    /// A Deployment's surge pod does not run, and no old pod may leave.
    NoSurge {
        limit: Limit,
        max_unavailable: u32,
        /// A higher `maxUnavailable` that would get it through.
        enough: Option<u32>,
    },
    /// It gets through, by evicting the pods of others.
    Preempts(Vec<Preempted>),
}

/// `branch` holds the pods of `placed`. If the input changes the template, the old pods are the running ones. If not,
/// the next change will find those of `placed`.
pub fn stall(
    branch: &Branch<'_>,
    workload: &Workload,
    placed: &Placed,
    diagnose: Diagnose,
) -> Result<Option<Stall>, Cancelled> {
    let Strategy::Rolling { max_surge, max_unavailable } = workload.strategy else { return Ok(None) };
    if branch.rules() == Rules::Node || !placed.is_complete() || placed.replicas == 0 {
        return Ok(None);
    }
    let new = placed.deployed.create_revision(branch, workload, 0, "next");
    if !new.refusals.is_empty() {
        return Ok(None);
    }
    let mut start = branch.fork();
    let mut old: Vec<Arc<Pod>> =
        placed.pods.iter().filter_map(|key| branch.cluster().pods().get(key)).cloned().collect();
    if placed.deployed.is_updated() {
        for pod in std::mem::replace(&mut old, placed.deployed.running.clone()) {
            start.evict(&pod.key());
        }
        for pod in &old {
            start.put_pod(Arc::clone(pod));
        }
    }
    if workload.kind == WorkloadKind::DaemonSet {
        return match quota::refusal(start.cluster(), &new.pod) {
            _ if max_surge.is_zero() => Ok(None),
            Some(refusal) => Ok(Some(Stall::OverQuota(refusal.problem))),
            None => crowded_nodes(&mut start.preempting(), &old, &new.pod),
        };
    }
    let surge = max_surge.rounded_up(placed.replicas);
    let max_unavailable = max_unavailable.rounded_down(placed.replicas).max(u32::from(surge == 0));
    let rollout = Rollout { start, old, new: new.pod, replicas: placed.replicas, surge };
    let mut stuck = match rollout.run(max_unavailable)? {
        End::Stuck(branch) => branch,
        End::Done(preempted) => return Ok(evicting_others(preempted, &rollout.old)),
    };
    let scheduler = Scheduler::new(&mut stuck, Arc::clone(&rollout.new), Order::Likely);
    let limit = match (quota::refusal(scheduler.cluster(), &rollout.new), scheduler.contested_disk()) {
        (Some(refusal), _) => Limit::Quota(refusal.problem),
        (None, Some(disk)) => Limit::Disk(disk.clone()),
        (None, None) => Limit::NoNode(diagnose(scheduler.cluster(), scheduler.fit())),
    };
    Ok(Some(Stall::NoSurge { limit, max_unavailable, enough: rollout.enough(max_unavailable)? }))
}

fn crowded_nodes(branch: &mut Branch<'_>, old: &[Arc<Pod>], new: &Pod) -> Result<Option<Stall>, Cancelled> {
    let hosts = branch.cluster().nodes().set_of(old.iter().filter_map(|pod| branch.cluster().slot_under(pod)));
    // The controller makes no surge pod for a node that the new template does not take.
    let hosts = hosts.intersection(branch.fit(daemon_set::pinned(new, None)).allowed());
    let mut crowded = 0;
    daemon_set::for_each_node(branch, new, hosts.iter(), |scheduler, slot| {
        crowded += usize::from(!daemon_set::has_room(scheduler, slot));
    })?;
    Ok(if crowded > 0 { Some(Stall::Crowded(crowded)) } else { evicting_others(branch.take_preemptions().done, old) })
}

/// A new pod may outrank the `old` ones, which were to go anyway.
fn evicting_others(mut preempted: Vec<Preempted>, old: &[Arc<Pod>]) -> Option<Stall> {
    let old: HashSet<Key> = old.iter().filter(|_| !preempted.is_empty()).map(|pod| pod.key()).collect();
    for one in &mut preempted {
        one.victims.retain(|victim| !old.contains(&victim.key()));
    }
    preempted.retain(|one| !one.victims.is_empty());
    (!preempted.is_empty()).then_some(Stall::Preempts(preempted))
}

enum End<'a> {
    Done(Vec<Preempted>),
    Stuck(Box<Branch<'a>>),
}

struct Rollout<'a> {
    start: Branch<'a>,
    old: Vec<Arc<Pod>>,
    new: Arc<Pod>,
    replicas: u32,
    surge: u32,
}

impl<'a> Rollout<'a> {
    fn enough(&self, too_few: u32) -> Result<Option<u32>, Cancelled> {
        let doublings = std::iter::successors(too_few.checked_add(1), |more| more.checked_mul(2));
        for more in doublings.take_while(|more| *more <= self.replicas) {
            if matches!(self.run(more)?, End::Done(_)) {
                return Ok(Some(more));
            }
        }
        Ok(None)
    }

    /// Does what the Deployment controller would.
    fn run(&self, unavailable: u32) -> Result<End<'a>, Cancelled> {
        let (mut branch, mut preempted) = (self.start.preempting(), Vec::new());
        let (mut old, mut updated) = (VecDeque::from_iter(&self.old), 0_u32);
        loop {
            let mut scheduler = Scheduler::new(&mut branch, Arc::clone(&self.new), Order::Likely);
            let allowed = self.replicas.min(self.replicas.saturating_add(self.surge).saturating_sub(old.len() as u32));
            // Nothing steers a surge pod to the node that has its disk, and on any other it never starts.
            while updated < allowed
                && scheduler.contested_disk().is_none()
                && quota::refusal(scheduler.cluster(), &self.new).is_none()
                && autoscaler::schedule(&mut scheduler, None, None, allowed - updated).is_some()
            {
                scheduler.branch().go_on()?;
                updated += 1;
            }
            let (latest, count) = (branch.take_preemptions().done, old.len());
            if !latest.is_empty() {
                old.retain(|pod| branch.cluster().pods().get(&pod.key()).is_some());
                preempted.extend(latest);
            }
            if updated == self.replicas || old.is_empty() {
                return Ok(End::Done(preempted));
            }
            let spare = (old.len() as u32 + updated).saturating_sub(self.replicas.saturating_sub(unavailable));
            for pod in old.drain(..old.len().min(spare as usize)) {
                branch.evict(&pod.key());
            }
            if old.len() == count {
                return Ok(End::Stuck(Box::new(branch)));
            }
        }
    }
}
