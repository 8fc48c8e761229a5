//! Whether a controller can get from a workload's old pods to its new ones. The end may fit and the way there not.

use std::sync::Arc;

use super::afresh::Placed;
use super::revisions::Renewal;
use super::state::Rollout;
use crate::model::{Amount, NotChecked, Strategy, Workload, WorkloadKind};
use crate::place::Rules;
use crate::simulate::allowance::Cancelled;
use crate::simulate::batch::{Attachment, Limit, Member, Phase, Stuck};
use crate::simulate::branch::Branch;
use crate::simulate::order::Order;
use crate::simulate::preempted::Preempted;
use crate::simulate::workloads::Deployed;
use crate::simulate::workloads::{Deployment, State, Status};

/// An update that is about to begin. It can be run many times.
pub struct Update<'a> {
    start: Branch<'a>,
    rollout: Rollout,
    /// The input starts it. If not, it is the one that the next change to the template will start.
    pub is_due: bool,
}

pub struct UpdateEnd {
    pub status: Status,
    /// The pods that have a node and have started there, old and new.
    pub running: u32,
    /// `None` if it gets through.
    pub stuck: Option<Stuck>,
    /// The pods of others that it evicts on the way.
    pub preempted: Vec<Preempted>,
    /// It rests on nothing that is in doubt, though another order may still end otherwise.
    pub is_sure: bool,
}

impl<'a> Update<'a> {
    /// What applying the input does to the pods that the cluster has. `branch` holds those of `placed` in their stead.
    /// `None` where the controller only makes or deletes pods, as it did for `placed`.
    pub fn due(branch: &Branch<'a>, placed: &Placed) -> Option<Self> {
        let Rollout { workload, deployed, .. } = &placed.rollout;
        let stored = branch.cluster().stored(workload)?;
        let is_followed = match workload.kind {
            WorkloadKind::Deployment | WorkloadKind::StatefulSet | WorkloadKind::DaemonSet => !stored.digest.is_empty(),
            WorkloadKind::ReplicaSet | WorkloadKind::ReplicationController => true,
            _ => false,
        };
        let cluster = branch.cluster();
        let is_healthy =
            deployed.pods.iter().all(|pod| pod.is_running() && pod.is_ready && !cluster.is_on_unreachable_node(pod));
        let is_plain = deployed.pods.is_empty() || (deployed.is_current && is_healthy);
        if !is_followed || is_plain || branch.rules == Rules::Node || placed.rollout.refusal.is_some() {
            return None;
        }
        let mut start = branch.fork();
        placed.rollout.clone().withdraw(&mut start, |_| true);
        for pod in &deployed.pods {
            start.put_pod(Arc::clone(pod));
        }
        let renewal = deployed.is_changed.then(|| Renewal::Template("new".into()));
        let rollout = Rollout::new(start.cluster(), workload, renewal, None);
        Some(Self { start, rollout, is_due: true })
    }

    /// The update that a workload of the cluster is in the middle of, if any.
    pub fn under_way(branch: &Branch<'a>, stored: &Workload) -> Option<Self> {
        let rolls =
            matches!(stored.kind, WorkloadKind::Deployment | WorkloadKind::StatefulSet | WorkloadKind::DaemonSet);
        if !rolls
            || stored.digest.is_empty()
            || stored.is_suspended
            || Deployed::of(branch.cluster(), stored).is_current
        {
            return None;
        }
        Some(Self { start: branch.fork(), rollout: Rollout::new(branch.cluster(), stored, None, None), is_due: true })
    }

    /// The update after this one, from the pods of `placed`, which `branch` holds. Only a surge needs more room than they have.
    pub fn next(branch: &Branch<'a>, placed: &Placed) -> Option<Self> {
        let workload = &placed.rollout.workload;
        if branch.rules == Rules::Node || !placed.is_complete() || placed.replicas == 0 || !workload.strategy.surges() {
            return None;
        }
        if !placed.rollout.deployed.create_revision(branch, workload, 0, "next").refusals.is_empty() {
            return None;
        }
        let (mut start, mut rollout) = (branch.fork(), placed.rollout.clone());
        rollout.edit(|workload| workload.is_suspended = false);
        rollout.renew(Renewal::Restart("next".into()));
        for (.., member) in std::mem::take(&mut rollout.pods).take_if(State::ALL, |_| true) {
            rollout.adopt(&mut start, Member { phase: Phase::Ready, ..member });
        }
        Some(Self { start, rollout, is_due: false })
    }

    pub fn workload(&self) -> &Workload {
        &self.rollout.workload
    }

    pub fn pods_at_start(&self) -> u32 {
        if self.is_due { self.rollout.deployed.pods.len() as u32 } else { self.rollout.deployed.replicas }
    }

    pub fn doubt(&self) -> Option<NotChecked> {
        self.rollout.doubt()
    }

    pub fn run(&self, order: Order) -> Result<UpdateEnd, Cancelled> {
        self.run_as(self.rollout.clone(), order)
    }

    /// How it ends as the scheduler and the controllers might just as well choose.
    pub fn in_other_orders(&self) -> impl Iterator<Item = Result<UpdateEnd, Cancelled>> {
        Order::others(self.start.cluster().nodes().len()).map(|order| self.run(order))
    }

    fn run_as(&self, mut rollout: Rollout, order: Order) -> Result<UpdateEnd, Cancelled> {
        let mut branch = self.start.preempting().in_order(order);
        if self.is_due {
            rollout.list_pods(&mut branch);
        }
        let settled = rollout.settle(&mut branch)?;
        let mut limit = rollout.limit(&mut branch, &settled);
        // Nothing steers a surge pod to the node that has its disk, and on any other it never starts.
        if let Attachment::ByChance(disk) = &settled.attachment
            && self.max_unavailable().is_some()
        {
            limit = Some(Limit::Disk(disk.clone()));
        }
        Ok(UpdateEnd {
            status: rollout.status,
            running: rollout.pods.total(State::RUNNING),
            stuck: limit.map(|limit| Stuck { cluster: branch.cluster().clone(), limit }),
            preempted: branch.take_preemptions().done,
            is_sure: settled.attachment == Attachment::Sure && settled.not_checked.is_empty() && self.doubt().is_none(),
        })
    }

    /// For a Deployment that rolls.
    pub fn max_unavailable(&self) -> Option<u32> {
        let rolls = self.rollout.deployment.is_some() && self.workload().strategy != Strategy::Replace;
        rolls.then(|| Deployment::fenceposts(self.workload()).1)
    }

    /// A higher `maxUnavailable` that would get a Deployment through.
    pub fn enough_unavailable(&self) -> Result<Option<u32>, Cancelled> {
        let (Some(too_few), replicas) = (self.max_unavailable(), self.rollout.deployed.replicas) else {
            return Ok(None);
        };
        let mut tried = too_few;
        while tried < replicas {
            tried = if tried == too_few { tried + 1 } else { tried.saturating_mul(2).min(replicas) };
            let mut rollout = self.rollout.clone();
            rollout.edit(|workload| {
                if let Strategy::Rolling { max_unavailable, .. } = &mut workload.strategy {
                    *max_unavailable = Amount::Count(tried);
                }
            });
            if self.run_as(rollout, Order::Likely)?.stuck.is_none() {
                return Ok(Some(tried));
            }
        }
        Ok(None)
    }
}

impl Rollout {
    /// Changes the spec, but not the template.
    fn edit(&mut self, edit: impl FnOnce(&mut Workload)) {
        edit(Arc::make_mut(&mut self.workload));
        self.deployment = self.deployment.take().map(|deployment| deployment.with_spec(Arc::clone(&self.workload)));
    }
}
