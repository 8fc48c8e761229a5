//! Carries out a controller's actions until they change nothing more.

use std::sync::Arc;

use foldhash::HashSet;

use super::state::Rollout;
use crate::admit::{self, Refusal};
use crate::index::{Cluster, Slot};
use crate::kinds::VolumeState;
use crate::model::{Name, NotChecked, Pod, Strategy, Volume, Workload, WorkloadKind};
use crate::place::{Fit, Outvoted};
use crate::simulate::allowance::Cancelled;
use crate::simulate::batch::{
    Attachment, Batch, Limit, Member, Nodes, Phase, PodRequest, Started, are_scheduled_alike,
};
use crate::simulate::branch::{Branch, NewPod};
use crate::simulate::start::{release, retry, start};
use crate::simulate::workloads::daemon_set::{self, DaemonNodes, DaemonSet};
use crate::simulate::workloads::stateful_set;
use crate::simulate::workloads::stateful_set::StatefulSet;
use crate::simulate::workloads::{Action, Age, Controller, ReplicaSet, Revision, State};

/// What happened in one settling.
#[derive(Clone, Default)]
pub struct Settled {
    /// Where pods were bound, in order.
    pub slots: Vec<Slot>,
    /// The pods that began to run, and the running ones that were deleted.
    pub started: Vec<(Arc<Pod>, Slot)>,
    pub deleted: Vec<Arc<Pod>>,
    /// The fewest pods that were Ready at any time, if any was deleted.
    pub fewest_ready: Option<u32>,
    /// Why the API server refuses the first pod that the controller still tries to make.
    pub refusals: Vec<Refusal>,
    /// The worst that a shared disk meant for a pod.
    pub attachment: Attachment,
    /// How many pods run may depend on the nodes that the scheduler picks.
    pub depends_on_order: bool,
    pub not_checked: Vec<NotChecked>,
    pub outvoted: Vec<Outvoted>,
    /// As the last batch left it.
    pub(super) last_fit: Option<Fit>,
}

impl Rollout {
    /// Lets the workload's controller and the scheduler go as far as they can.
    pub fn settle(&mut self, branch: &mut Branch<'_>) -> Result<Settled, Cancelled> {
        let (latest, cluster) = (self.revisions.latest.clone(), branch.cluster());
        if let Some(mut deployment) = self.deployment.take() {
            let settled = self.run(branch, &mut deployment);
            self.deployment = Some(deployment);
            return settled;
        }
        let mut controller: Box<dyn Controller> = match self.workload.kind {
            WorkloadKind::StatefulSet => {
                Box::new(StatefulSet::new(cluster, latest, self.revisions.previous.clone(), self.heeds_max_unavailable))
            }
            WorkloadKind::DaemonSet => {
                Box::new(DaemonSet::new(cluster.nodes(), latest, self.daemon_nodes(cluster), branch.order, &self.pods))
            }
            _ => Box::new(ReplicaSet { revision: latest, replicas: self.deployed.replicas }),
        };
        self.run(branch, &mut *controller)
    }

    pub(super) fn daemon_nodes(&self, cluster: &Cluster) -> DaemonNodes {
        self.daemon_nodes.clone().unwrap_or_else(|| DaemonNodes::new(cluster.nodes(), &self.workload.template.spec))
    }

    fn run(&mut self, branch: &mut Branch<'_>, controller: &mut dyn Controller) -> Result<Settled, Cancelled> {
        let (log, made) = Default::default();
        let mut turn = Turn { rollout: self, branch, log, made, may_retry: true, has_changed: false };
        turn.retry_waiting()?;
        loop {
            turn.branch.go_on()?;
            turn.has_changed = false;
            turn.log.refusals.clear();
            turn.carry_out(controller.sync(&turn.rollout.pods))?;
            if !turn.has_changed {
                break;
            }
        }
        let log = turn.log;
        self.status = controller.status(&self.pods);
        Ok(log)
    }

    /// What keeps it from its spec, on the branch where it has just `settled`.
    pub fn limit(&self, branch: &mut Branch<'_>, settled: &Settled) -> Option<Limit> {
        if self.status.is_met() {
            return None;
        }
        if let Some(refusal) = settled.refusals.first() {
            return Some(Limit::Refused(refusal.problem.clone()));
        }
        // A Deployment's newest pods are in its last group.
        let waiting = self.pods.by_group(Age::Latest, State::Waiting);
        let next = if self.deployment.is_some() { waiting.last_key_value() } else { waiting.first_key_value() };
        // An old pod that is Pending leaves once a new one is Ready, so it is the new one that holds the update up.
        if let Some(newest) = self.deployment.as_ref().map(|deployment| deployment.newest_group())
            && next.is_some_and(|(&group, _)| group != newest)
            && let Some((.., member)) = self.pods.iter(&[State::NotReady]).find(|(_, group, _)| *group == newest)
        {
            return Some(Limit::Awaits { member: member.clone(), is_outdated: false });
        }
        match (next, &settled.attachment) {
            (Some((_, members)), Attachment::Blocked(disk)) if members[0].phase == Phase::AwaitsDisk => {
                Some(Limit::Disk(disk.clone()))
            }
            (Some((&group, members)), _) => Some(Limit::NoNode(Box::new(self.fit_of(branch, group, &members[0])))),
            (None, _) => self.awaited().map(|(age, member)| {
                // Below a partition, a pod that is deleted comes back as it was.
                let partition = self.workload.rolling_update.as_ref().and_then(|update| update.partition).unwrap_or(0);
                let is_outdated =
                    age == Age::Outdated && stateful_set::index(&self.workload, member.name()) >= partition;
                Limit::Awaits { member: member.clone(), is_outdated }
            }),
        }
    }

    pub(super) fn fit_of(&self, branch: &mut Branch<'_>, group: u32, member: &Member) -> Fit {
        if self.workload.kind == WorkloadKind::DaemonSet {
            return branch.fit(daemon_set::pinned(&member.pod, Some(branch.cluster().nodes().name(group))));
        }
        // The Pending pods of a batch share its first, and each has claims that are named after itself.
        let is_misnamed = self.workload.kind == WorkloadKind::StatefulSet && member.pod.name != *member.name();
        if is_misnamed {
            return branch.fit(self.deployed.create_revision(branch, &self.workload, group, self.hash()).pod);
        }
        branch.fit(Arc::clone(&member.pod))
    }

    fn awaited(&self) -> Option<(Age, &Member)> {
        let by_group = |(_, group, _): &(Age, u32, &Member)| *group;
        let ignores_terminating = self.deployment.is_some() && self.workload.strategy != Strategy::Replace;
        let awaited = if self.workload.starts_in_order {
            self.pods.iter(State::UNAVAILABLE).min_by_key(by_group)
        } else {
            let terminating =
                self.pods.iter(&[State::Terminating]).max_by_key(by_group).filter(|_| !ignores_terminating);
            terminating.or_else(|| self.pods.iter(State::BROKEN).max_by_key(by_group))
        };
        awaited.map(|(age, _, member)| (age, member))
    }
}

struct Turn<'r, 'a> {
    rollout: &'r mut Rollout,
    branch: &'r mut Branch<'a>,
    log: Settled,
    /// By the name of its controller, the pod that stands for all replicas where they are equal.
    made: Vec<(Name, NewPod)>,
    /// Something has happened that could let a waiting pod start.
    may_retry: bool,
    has_changed: bool,
}

impl Turn<'_, '_> {
    fn carry_out(&mut self, actions: Vec<Action>) -> Result<(), Cancelled> {
        let mut creations = Vec::new();
        for action in actions {
            match action {
                Action::Delete { age, group, count } => (0..count).for_each(|_| self.delete(age, group)),
                Action::Create { revision, age, groups } => creations.push((revision, age, groups)),
            }
        }
        // Chance decides whose pods the scheduler sees first.
        let order = self.branch.order;
        creations.sort_by_key(|(revision, ..)| order.rank_of(&revision.hash));
        if order.rank_of(&self.rollout.workload.name).is_multiple_of(2) {
            self.retry_waiting()?;
        }
        for (revision, age, groups) in creations {
            self.create(&revision, age, &groups)?;
        }
        self.retry_waiting()
    }

    fn delete(&mut self, age: Age, group: u32) {
        let Some(member) = self.rollout.pods.take_least(age, group) else { return };
        self.has_changed = true;
        self.may_retry |= member.slot.is_some();
        self.note_deletion(&member);
        if self.rollout.has_no_kubelet(self.branch.cluster(), &member) {
            let pod = Arc::new(Pod { is_terminating: true, is_ready: false, ..Pod::clone(&member.pod) });
            release(self.branch, &member);
            self.branch.put_pod(Arc::clone(&pod));
            self.rollout.pods.add(age, group, Member { pod, phase: Phase::Terminating, ..member });
        } else {
            release(self.branch, &member);
        }
    }

    fn note_deletion(&mut self, member: &Member) {
        if member.is_running() {
            let ready = self.rollout.pods.total(&[State::Ready]);
            self.log.fewest_ready = Some(self.log.fewest_ready.map_or(ready, |fewest| fewest.min(ready)));
            self.log.deleted.push(Arc::clone(&member.pod));
        }
    }

    fn nodes(&self) -> Nodes {
        if self.rollout.workload.kind == WorkloadKind::DaemonSet { Nodes::Pinned } else { Nodes::Any }
    }

    fn retry_waiting(&mut self) -> Result<(), Cancelled> {
        if !std::mem::take(&mut self.may_retry) {
            return Ok(());
        }
        let waiting = self.rollout.pods.take_if(&[State::Waiting], |member| !member.pod.spec.has_scheduling_gates);
        let are_alike = |left: &Member, right: &Member| {
            left.slot.is_none() && right.slot.is_none() && are_scheduled_alike(&left.pod, &right.pod)
        };
        for alike in waiting.chunk_by(|(.., left), (.., right)| are_alike(left, right)) {
            let mut members = Vec::from_iter(alike.iter().map(|(.., member)| member.clone()));
            if self.nodes() == Nodes::Pinned {
                members.iter_mut().zip(alike).for_each(|(member, (_, slot, _))| member.request.node = Some(*slot));
            }
            let preemptions = self.branch.preemption.log.done.len();
            let started = retry(self.branch, &members, self.nodes())?;
            self.has_changed |= started.slots().next().is_some();
            self.record(started, alike.iter().map(|&(age, group, _)| (age, group)), preemptions);
        }
        Ok(())
    }

    fn create(&mut self, revision: &Revision, age: Age, groups: &[u32]) -> Result<(), Cancelled> {
        let workload = &revision.workload;
        let indexes = match workload.kind {
            WorkloadKind::StatefulSet => groups.to_vec(),
            _ => Vec::from_iter((self.rollout.pods.total(State::ACTIVE)..).take(groups.len())),
        };
        let lengths = self.batch_lengths(workload, &indexes);
        let peers = (lengths.len() > 1).then_some(self.rollout.deployed.replicas);
        let mut first = 0;
        for length in lengths {
            let (indexes, groups) = (&indexes[first..first + length], &groups[first..first + length]);
            first += length;
            let new = self.new_pod(revision, indexes[0]);
            let requests = indexes.iter().zip(groups).map(|(&index, &group)| self.request(index, group)).collect();
            let nodes = self.nodes();
            let batch = Batch { nodes, starts_in_order: workload.starts_in_order, peers, ..Batch::new(new, requests) };
            let preemptions = self.branch.preemption.log.done.len();
            let started = start(self.branch, batch)?;
            let is_held_up = workload.starts_in_order && started.slots().count() < length;
            self.has_changed |= !started.members.is_empty();
            self.record(started, groups.iter().map(|&group| (age, group)), preemptions);
            if is_held_up {
                break;
            }
        }
        Ok(())
    }

    /// Splits the replicas into runs that the scheduler cannot tell apart.
    fn batch_lengths(&self, workload: &Workload, indexes: &[u32]) -> Vec<usize> {
        let cluster = self.branch.cluster();
        let is_told_apart = self.branch.reads_identity && workload.has_indexed_pods();
        if is_told_apart || admit::has_own_placement(cluster, workload) {
            return vec![1; indexes.len()];
        }
        // A volume may be kept for the very claim that a pod would get.
        let reserved = reserved_claims(cluster, workload);
        let has_claims = |index: u32| {
            let name = admit::stateful_name(workload, index);
            self.rollout.deployed.claim_holder(index).is_some()
                || admit::stateful_claims(cluster, workload, &name).any(|volume| {
                    matches!(volume, Volume::Claim(_))
                        || volume.claim_name(&name).is_some_and(|claim| reserved.contains(&claim))
                })
        };
        let may_differ = !workload.claim_templates.is_empty();
        let stands_alone = Vec::from_iter(indexes.iter().map(|&index| may_differ && has_claims(index)));
        stands_alone.chunk_by(|left, right| !left && !right).map(<[bool]>::len).collect()
    }

    fn new_pod(&mut self, revision: &Revision, index: u32) -> NewPod {
        if let Some((_, new)) = self.made.iter().find(|(name, _)| *name == revision.owner.name) {
            return new.clone();
        }
        let workload = &revision.workload;
        let mut new = self.rollout.deployed.create_revision(self.branch, workload, index, &revision.hash);
        new.refusals.extend(self.rollout.refusal.clone());
        // The cluster has no such controller for a workload of an input, unless a plan has stored it.
        if workload.kind != WorkloadKind::Pod && (self.branch.names_pods || !workload.is_submitted) {
            Arc::make_mut(&mut new.pod).owner = Some(revision.owner.clone());
        }
        if !workload.has_indexed_pods() && workload.claim_templates.is_empty() {
            self.made.push((revision.owner.name.clone(), new.clone()));
        }
        new
    }

    fn request(&mut self, index: u32, group: u32) -> PodRequest {
        let workload = &self.rollout.workload;
        let name = match workload.kind {
            WorkloadKind::StatefulSet => admit::stateful_name(workload, index),
            WorkloadKind::Pod if self.branch.names_pods => workload.name.clone(),
            _ if self.branch.names_pods => self.branch.new_pod_name(workload),
            _ => self.branch.unique_name(&workload.name),
        };
        let node = if self.nodes() == Nodes::Pinned { Some(group) } else { self.rollout.vacated.pop() };
        PodRequest { name: Some(name), origin: None, node }
    }

    /// Files the pods of a batch, each in its place. The branch had this many `preemptions` before the batch.
    fn record(&mut self, started: Started, places: impl Iterator<Item = (Age, u32)>, preemptions: usize) {
        self.forget_own_victims(preemptions);
        let log = &mut self.log;
        // A pod can let another in, by raising a spread's minimum or by meeting its affinity.
        self.may_retry |= started.slots().next().is_some()
            && self.rollout.pods.total(&[State::Waiting]) > 0
            && started.fit.pod().spec.pod_selectors().next().is_some();
        for (member, (age, group)) in started.members.into_iter().zip(places) {
            log.slots.extend(member.slot);
            if let Some(slot) = member.slot.filter(|_| member.is_running()) {
                log.started.push((Arc::clone(&member.pod), slot));
            }
            self.rollout.file(self.branch.cluster(), age, group, member);
        }
        if log.refusals.is_empty() {
            log.refusals = started.refusals;
        }
        if !log.not_checked.ends_with(&started.not_checked) {
            log.not_checked.extend(started.not_checked);
        }
        log.attachment.keep_worse(started.attachment);
        log.depends_on_order |= !started.is_order_free;
        log.outvoted.extend(started.outvoted);
        log.last_fit = Some(started.fit);
    }

    /// A new pod may outrank the old ones. Their own controller replaces those, so they are no victims to follow.
    fn forget_own_victims(&mut self, first: usize) {
        let victims = self.branch.preemption.log.done[first..].iter().flat_map(|preempted| &preempted.victims);
        let keys = HashSet::from_iter(
            victims.filter(|pod| pod.namespace == self.rollout.workload.namespace).map(|pod| pod.key()),
        );
        if keys.is_empty() {
            return;
        }
        let evicted = self.rollout.pods.take_if(State::RUNNING, |member| keys.contains(&member.key()));
        for (.., member) in &evicted {
            self.note_deletion(member);
        }
        self.branch.forget_victims(first, |victim| evicted.iter().any(|(.., member)| member.key() == victim.key()));
    }
}

/// The claims in the workload's namespace that volumes of its classes are kept for.
fn reserved_claims<'a>(cluster: &'a Cluster, workload: &Workload) -> HashSet<&'a Name> {
    let (catalog, mut claims) = (cluster.catalog(), HashSet::default());
    for template in &workload.claim_templates {
        for (_, volume) in catalog.storage().unbound_volumes(&catalog.class_of(&template.spec)) {
            if let VolumeState::Reserved(holder) = &volume.state
                && holder.0.namespace == workload.namespace
            {
                claims.insert(&holder.0.name);
            }
        }
    }
    claims
}
