//! Pods leave their nodes, and their controllers and the scheduler replace them.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::allowance::Cancelled;
use super::batch::{Attachment, Batch, Member, Nodes, Phase, PodRequest, Started};
use super::branch::Branch;
use super::disruption::{Budgets, Surveys};
use super::outcome::{Arrival, Departure, Diagnose, Doubt, Event, Fate, Outcome, Reason, Stranded};
use super::preempted::Preemptions;
use super::queue::Queue;
use super::readiness::Wait;
use super::record::{Progress, Record};
use super::rollout::Settled;
use super::scaled::Answer;
use super::start::{release, start};
use super::workloads::job::{Exit, FailedPods, Response};
use super::workloads::successor::{self, Successor};
use super::workloads::{daemon_set, stateful_set};
use crate::index::{Cluster, IndexedPod, Slot, SlotSet};
use crate::kinds::Kind;
use crate::model::{Key, Name, Owner, Pod, Workload};

/// A pod that left in an earlier step of a plan, and whose replacement does not run.
#[derive(Clone)]
pub(super) struct Unreplaced {
    pub pod: Arc<Pod>,
    /// The replacement, if it has been made and is Pending.
    pub pending: Option<Member>,
}

/// Pods with one controller, spec and labels that leave for one reason. Reading only the first spares most cache misses.
pub(super) struct EvictionBatch<'a> {
    pub pods: Vec<&'a IndexedPod>,
    pub reason: Reason,
}

pub(super) struct Replay<'a> {
    before: &'a Cluster,
    after: Branch<'a>,
    record: Record<'a>,
    jobs: FailedPods,
    queue: Queue,
    victims: HashSet<Key>,
    /// The departures that preemption has begun, or sent back to wait, since they were last taken.
    setbacks: Vec<usize>,
    refusals: HashMap<usize, Arc<[Answer]>>,
    /// By departure: its replacement, while that is Pending or awaits a disk.
    waiting_pods: HashMap<usize, Member>,
    carried: usize,
    surveys: Arc<Surveys>,
}

impl<'a> Replay<'a> {
    /// `after` differs from `before` in the `changed` nodes.
    pub fn new(
        before: &'a Cluster,
        after: Branch<'a>,
        changed: SlotSet,
        diagnose: Diagnose,
        surveys: Arc<Surveys>,
    ) -> Self {
        let record = Record::new(before, changed, diagnose);
        Self {
            before,
            after,
            record,
            jobs: FailedPods::default(),
            queue: Queue::new(),
            victims: HashSet::default(),
            setbacks: Vec::new(),
            refusals: HashMap::default(),
            waiting_pods: HashMap::default(),
            carried: 0,
            surveys,
        }
    }

    /// Takes up the pods that left in earlier steps, whose replacements still have no node.
    pub fn carry(&mut self, unreplaced: &'a [Unreplaced], jobs: FailedPods) {
        (self.carried, self.jobs) = (unreplaced.len(), jobs);
        for (index, Unreplaced { pod, pending }) in unreplaced.iter().enumerate() {
            self.waiting_pods.extend(pending.clone().map(|member| (index, member)));
            self.record.readiness.record_departure(self.before, pod);
            let lingers = self.before.pods().get(&pod.key()).is_some_and(|own| own.is_terminating)
                && [Kind::StatefulSet, Kind::Job].iter().any(|kind| pod.is_owned_by(kind.as_str()));
            self.record.progress.push(Progress { is_waiting: !lingers, doubt: None, follows_a_twin: false });
            self.record.departures.push(Departure {
                pod,
                after_seconds: 0,
                reason: Reason::Earlier,
                fate: Fate::Stranded(if lingers { Stranded::Terminating(None) } else { Stranded::Queued }),
            });
        }
    }

    pub fn failed_pods(&self) -> &FailedPods {
        &self.jobs
    }

    /// Gives up on a departure, and returns its replacement if that is Pending. One that awaits a disk is deleted.
    pub fn hand_over(&mut self, departure: usize) -> Option<Member> {
        self.record.progress[departure].is_waiting = false;
        let member = self.waiting_pods.remove(&departure)?;
        if member.phase == Phase::AwaitsDisk {
            release(&mut self.after, &member);
            return None;
        }
        Some(member)
    }

    /// The budgets as they are before the change.
    pub fn budgets(&self) -> Budgets {
        Budgets::sharing(Arc::clone(&self.surveys))
    }

    /// Without the departures that are carried over from earlier steps.
    pub fn own_departures(&self) -> &[Departure<'a>] {
        &self.record.departures[self.carried..]
    }

    pub fn before(&self) -> &'a Cluster {
        self.before
    }

    pub fn after(&self) -> &Branch<'a> {
        &self.after
    }

    pub fn after_mut(&mut self) -> &mut Branch<'a> {
        &mut self.after
    }

    pub fn changed(&self) -> &SlotSet {
        &self.record.changed
    }

    pub fn diagnose(&self) -> Diagnose {
        self.record.diagnose
    }

    pub fn departures(&self) -> &[Departure<'a>] {
        &self.record.departures
    }

    pub fn is_waiting(&self, departure: usize) -> bool {
        self.record.progress[departure].is_waiting
    }

    /// Whether the scheduler has evicted it already.
    pub fn is_victim(&self, pod: &Pod) -> bool {
        !self.victims.is_empty() && self.victims.contains(&pod.key())
    }

    pub fn take_setbacks(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.setbacks)
    }

    pub fn note(&mut self, event: Event<'a>) {
        self.record.events.push(event);
    }

    pub fn doubt(&mut self, doubt: Doubt) {
        self.record.doubts.push(doubt);
    }

    /// Notes that a workload gains or loses replicas, other than by a departure.
    pub fn shift(&mut self, namespace: &Name, workload: Owner, replicas: i64) {
        self.record.shifts.push((namespace.clone(), workload, replicas));
    }

    /// Notes that a pod of `workload` has been bound which replaces none.
    pub fn arrive(&mut self, pod: &Arc<Pod>, workload: Owner, slot: Slot, arrival: Arrival) {
        self.record.readiness.record_ready(pod);
        self.shift(&pod.namespace, workload, 1);
        self.note(Event::Arrives(Arc::clone(pod), slot, arrival));
    }

    /// Notes what the controller of `workload` has done by itself.
    pub fn note_settled(&mut self, workload: &Workload, settled: &Settled, arrival: Arrival) {
        if !settled.deleted.is_empty() {
            self.shift(&workload.namespace, workload.as_owner(), -(settled.deleted.len() as i64));
        }
        for (pod, slot) in &settled.started {
            self.arrive(pod, workload.as_owner(), *slot, arrival);
        }
        self.record.doubts.extend(settled.not_checked.iter().cloned().map(Doubt::NotChecked));
        if let Attachment::ByChance(disk) = &settled.attachment {
            self.doubt(Doubt::MayMissDisk(disk.clone()));
        }
    }

    /// Deletes `pod`. Its replacement waits for `replace_waiting`.
    pub fn evict(&mut self, pod: &'a Pod, after_seconds: u32, reason: Reason, exit: Exit) {
        self.after.evict(&pod.key());
        self.depart(Departure { pod, after_seconds, reason, fate: Fate::Stranded(Stranded::Queued) }, exit, false);
    }

    /// Deletes pods from nodes whose kubelets never confirm it, so that they stay Terminating.
    pub fn abandon(&mut self, EvictionBatch { pods, reason }: &EvictionBatch<'a>, after_seconds: u32) {
        self.after.abandon(pods);
        // A StatefulSet needs the name, which stays taken.
        let is_awaited = pods[0].is_owned_by(Kind::StatefulSet.as_str());
        for (position, &pod) in pods.iter().enumerate() {
            let fate = Fate::Stranded(if is_awaited { Stranded::Terminating(None) } else { Stranded::Queued });
            self.depart(Departure { pod, after_seconds, reason: reason.clone(), fate }, Exit::Abandoned, position > 0);
        }
    }

    /// Like `abandon` for one pod, which a later change can then find Terminating.
    pub fn leave_terminating(&mut self, pod: &'a Pod, reason: Reason) {
        self.after.put_pod(Arc::new(Pod { is_terminating: true, is_ready: false, ..pod.clone() }));
        let stranded =
            if pod.is_owned_by(Kind::StatefulSet.as_str()) { Stranded::Terminating(None) } else { Stranded::Queued };
        self.depart(
            Departure { pod, after_seconds: 0, reason, fate: Fate::Stranded(stranded) },
            Exit::Abandoned,
            false,
        );
    }

    /// Removes a pod that is Terminating. Only a StatefulSet has yet to replace it.
    pub fn finish_deleting(&mut self, pod: &'a Pod, reason: Reason) {
        self.after.evict(&pod.key());
        let carried = self.departures()[..self.carried].iter().position(|own| own.pod.key() == pod.key());
        if let Some(index) = carried {
            self.record.set(index, Fate::Stranded(Stranded::Queued), true);
        } else if stateful_set::is_wanted(self.before, pod) {
            // It did not count as running, so its departure costs the workload nothing.
            self.shift(&pod.namespace, self.before.top_owner(pod), 1);
            self.depart(
                Departure { pod, after_seconds: 0, reason, fate: Fate::Stranded(Stranded::Queued) },
                Exit::Evicted,
                false,
            );
        }
    }

    fn depart(&mut self, mut departure: Departure<'a>, exit: Exit, follows_a_twin: bool) {
        let mut doubt = None;
        match self.jobs.record(self.before, departure.pod, exit) {
            Response::Replaces => {}
            Response::Waits => departure.fate = Fate::Stranded(Stranded::Terminating(None)),
            Response::GivesUp(loss) | Response::Fails(loss) => departure.fate = Fate::Lost(loss),
            Response::Unknown(unknown) => {
                doubt = Some(Arc::new(unknown.clone()));
                self.doubt(unknown);
            }
        }
        let is_waiting = matches!(departure.fate, Fate::Stranded(Stranded::Queued));
        if is_waiting {
            self.record.readiness.record_departure(self.before, departure.pod);
        }
        self.record.progress.push(Progress { is_waiting, doubt, follows_a_twin });
        self.record.departures.push(departure);
    }

    /// Sets the fate of `departures`, which are not tried again.
    pub fn conclude(&mut self, departures: &[usize], fate: &Fate) {
        for &index in departures {
            self.record.set(index, fate.clone(), false);
        }
    }

    /// Tries the replacements of the latest departures, and older ones whose turn it is.
    pub fn replace_waiting(&mut self) -> Result<(), Cancelled> {
        self.after.restore_budgets();
        let turn = self.queue.take_turn(self.departures().len());
        self.try_placing(&turn)?;
        self.queue.put_back(turn.into_iter().filter(|&index| self.record.progress[index].is_waiting));
        Ok(())
    }

    /// Once all have left: makes up for any retry that was put off.
    pub fn retry_stuck(&mut self) -> Result<(), Cancelled> {
        let overdue = self.queue.take_overdue();
        self.try_placing(&overdue)
    }

    /// Gives each of `departures` that waits a node if there is one, the most important first, as the scheduler does.
    pub fn try_placing(&mut self, departures: &[usize]) -> Result<(), Cancelled> {
        let mut waiting: Vec<usize> = departures.iter().copied().filter(|&index| self.is_waiting(index)).collect();
        // One replacement can let another in: by raising a spread's minimum, or by being the company that it seeks.
        loop {
            self.place_by_priority(&mut waiting)?;
            let count = waiting.len();
            waiting.retain(|&index| self.is_waiting(index));
            let looks_at_others = |index: &usize| {
                let spec = &self.departures()[*index].pod.spec;
                spec.pod_selectors().next().is_some() || self.before.profile_of(spec).has_hard_default_spread()
            };
            if waiting.len() == count || !waiting.iter().any(looks_at_others) {
                return Ok(());
            }
            waiting.retain(looks_at_others);
        }
    }

    /// Tries each of `waiting` once. Victims join them, and have their turn with the others of their priority.
    fn place_by_priority(&mut self, waiting: &mut Vec<usize>) -> Result<(), Cancelled> {
        waiting.sort_unstable();
        waiting.dedup();
        let mut runs = VecDeque::from(self.runs(waiting));
        while let Some(run) = runs.pop_front() {
            self.after.go_on()?;
            self.replace(&run)?;
            let priority = |run: &[usize]| self.departures()[run[0]].pod.priority();
            if runs.front().is_some_and(|next| priority(next) == priority(&run)) {
                continue;
            }
            let victims = self.follow_preemptions();
            if !victims.is_empty() {
                waiting.extend(&victims);
                runs = self.runs(&runs.into_iter().flatten().chain(victims).collect::<Vec<_>>()).into();
            }
        }
        Ok(())
    }

    /// Replaces the victims of pods that were bound outside this replay.
    pub fn replace_victims(&mut self) -> Result<(), Cancelled> {
        let victims = self.follow_preemptions();
        self.try_placing(&victims)
    }

    /// Makes a departure of each new victim, and returns those that wait for a node.
    fn follow_preemptions(&mut self) -> Vec<usize> {
        let (Preemptions { done, doubt }, mut waiting) = (self.after.take_preemptions(), Vec::new());
        self.record.doubts.extend(doubt.map(Doubt::NotChecked));
        let (before, after_seconds) = (self.before, self.departures().last().map_or(0, |latest| latest.after_seconds));
        for mut preempted in done {
            let reason =
                Reason::Preempted(Arc::new((preempted.pod.namespace.clone(), before.top_owner(&preempted.pod))));
            for victim in preempted.victims.iter_mut() {
                let real = before.pods().get(&victim.key()).filter(|pod| Arc::ptr_eq(pod, victim));
                if let Some(pod) = real {
                    self.victims.insert(pod.key());
                    if !pod.is_terminating {
                        waiting.push(self.departures().len());
                        let fate = Fate::Stranded(Stranded::Queued);
                        self.depart(
                            Departure { pod, after_seconds, reason: reason.clone(), fate },
                            Exit::Evicted,
                            false,
                        );
                    }
                } else if let Some(index) = self.record.replaced_by(victim, preempted.slot) {
                    // It is a replacement, so the pod that it replaced needs another.
                    let old = self.departures()[index].pod;
                    self.record.readiness.record_departure(before, old);
                    self.record.set(index, Fate::Stranded(Stranded::Queued), true);
                    self.queue.put_back(std::iter::once(index));
                    waiting.push(index);
                    let PodRequest { name, origin, .. } = successor::named_after(old);
                    let (name, origin) = (name.unwrap_or_default(), origin.unwrap_or_default());
                    *victim = Arc::new(Pod { name, origin, ..Pod::clone(victim) });
                } else {
                    self.shift(&victim.namespace, before.top_owner(victim), -1);
                }
            }
            self.note(Event::Preempts(preempted));
        }
        self.setbacks.extend(&waiting);
        waiting.retain(|&index| self.is_waiting(index));
        waiting
    }

    /// Groups departures that have one successor: the highest priority first, and a StatefulSet's by ordinal.
    pub fn runs(&self, departures: &[usize]) -> Vec<Vec<usize>> {
        let pod = |index: usize| self.departures()[index].pod;
        let batches = departures.chunk_by(|&a, &b| b == a + 1 && self.record.progress[b].follows_a_twin);
        let mut batches: Vec<(&Pod, &[usize])> = batches.map(|batch| (pod(batch[0]), batch)).collect();
        let turn = |pod: &Pod| self.after.order().rank_of(pod.owner.as_ref().map_or(&pod.name, |owner| &owner.name));
        batches.sort_by_key(|&(pod, _)| (Reverse(pod.priority()), turn(pod), &pod.namespace, &pod.owner));
        for owned in batches.chunk_by_mut(|(a, _), (b, _)| (&a.owner, &a.namespace) == (&b.owner, &b.namespace)) {
            if owned[0].0.is_owned_by(Kind::StatefulSet.as_str()) {
                owned.sort_by_cached_key(|(pod, _)| stateful_set::ordinal(&pod.name));
            }
        }
        let runs = batches.chunk_by(|(a, _), (b, _)| successor::are_alike(self.before, a, b));
        runs.map(|run| run.iter().flat_map(|(_, batch)| batch.iter().copied()).collect()).collect()
    }

    /// `run` are departures with one successor.
    fn replace(&mut self, run: &[usize]) -> Result<(), Cancelled> {
        let old = self.departures()[run[0]].pod;
        let (mut next, doubts) = match successor::of(&self.after, old) {
            Successor::Made(next, doubts, injected) => {
                self.record.events.extend(injected.map(|injected| Event::Inherits(old, injected)));
                (next, doubts)
            }
            Successor::Refused(problem) => {
                self.conclude(run, &Fate::Stranded(Stranded::Refused(Arc::new(problem))));
                return Ok(());
            }
            Successor::None(loss) => {
                self.conclude(run, &Fate::Lost(loss));
                return Ok(());
            }
        };
        Arc::make_mut(&mut next).share_with(old);
        // Under `OrderedReady`, a pod that is down between two ordinals holds back the higher one.
        let is_ordered = self.record.readiness.is_ordered(old);
        let ordinal = |index: usize| stateful_set::ordinal(&self.departures()[index].pod.name);
        let batches =
            Vec::from_iter(run.chunk_by(|&lower, &higher| !is_ordered || ordinal(lower) + 1 == ordinal(higher)));
        for departures in batches {
            let lowest = self.departures()[departures[0]].pod;
            if let Some(Wait::Certain(lower)) = self.record.readiness.wait_for(lowest) {
                for &index in departures {
                    self.record.set(index, Fate::Stranded(Stranded::BehindOrdinal(lower.clone())), true);
                }
                continue;
            }
            let nodes = if old.is_owned_by(Kind::DaemonSet.as_str()) { Nodes::Pinned } else { Nodes::Any };
            let requests = departures.iter().map(|&index| self.request(index, nodes)).collect();
            let watched = Some(self.record.changed.clone());
            let batch =
                Batch { nodes, starts_in_order: is_ordered, watched, ..Batch::new(Arc::clone(&next), requests) };
            let started = start(&mut self.after, batch)?;
            self.record_fates(departures, started, doubts.clone());
        }
        Ok(())
    }

    /// Asks for the replacement of a departure, in place of any that waits.
    fn request(&mut self, departure: usize, nodes: Nodes) -> PodRequest {
        let old = self.departures()[departure].pod;
        let mut request = if self.after.names_pods() { successor::named_after(old) } else { PodRequest::default() };
        if let Some(waiting) = self.waiting_pods.remove(&departure) {
            release(&mut self.after, &waiting);
            request.node = waiting.slot;
        }
        if nodes == Nodes::Pinned {
            request.node = self.before.slot_under(old);
        }
        request
    }

    /// `started` has the replacements of `departures`, in their order.
    fn record_fates(&mut self, departures: &[usize], started: Started, doubts: Vec<Doubt>) {
        let Started { members, refusals, fit, attachment, not_checked, choices, .. } = started;
        let doubt = self.record.take_doubts(doubts, not_checked);
        let answers = self.after.take_refusal().map(Arc::<[Answer]>::from);
        let refusal = refusals.into_iter().next().map(|refusal| Arc::new(refusal.problem));
        let (mut members, mut choices, mut no_node) = (members.into_iter(), choices.into_iter().peekable(), None);
        for (position, &index) in departures.iter().enumerate() {
            let (old, member) = (self.departures()[index].pod, members.next());
            let feasible = choices.next_if(|(chosen, _)| *chosen == position).map(|(_, feasible)| feasible);
            let wait = self.record.readiness.wait_for(old);
            let Some(member) = member else {
                // A pod that leaves later may free the quota, or the lower ordinal's node.
                let stranded = match (wait, &refusal) {
                    (Some(Wait::Certain(lower)), _) => Stranded::BehindOrdinal(lower),
                    (_, Some(problem)) => Stranded::Refused(Arc::clone(problem)),
                    _ => Stranded::Queued,
                };
                self.record.set(index, Fate::Stranded(stranded), true);
                continue;
            };
            let mut doubt = match wait {
                Some(Wait::Possible(doubt)) => self.record.take_doubts(vec![doubt], Vec::new()),
                _ => doubt.clone(),
            };
            let is_pinned = old.is_owned_by(Kind::DaemonSet.as_str());
            match (member.slot, member.phase, &attachment) {
                (None, ..) => {
                    let pin =
                        member.request.node.filter(|_| is_pinned).map(|slot| &self.before.nodes().node(slot).name);
                    let pinned_fit = pin.map(|node| self.after.fit(daemon_set::pinned(fit.pod(), Some(node))));
                    if no_node.is_none() || pinned_fit.is_some() {
                        no_node = Some(self.record.no_node(self.after.cluster(), pinned_fit.as_ref().unwrap_or(&fit)));
                    }
                    // No pod that comes or goes later changes what the node rules and its volumes allow.
                    let may_fit_later = !pinned_fit.as_ref().unwrap_or(&fit).allowed().is_empty();
                    self.record.set(index, no_node.clone().unwrap_or(Fate::Stranded(Stranded::Queued)), may_fit_later);
                    self.refusals.extend(answers.clone().map(|answers| (index, answers)));
                    self.waiting_pods.insert(index, member);
                }
                (_, Phase::AwaitsDisk, Attachment::Blocked(disk)) => {
                    self.record.set(index, Fate::Stranded(Stranded::DiskIsHeld(disk.clone())), true);
                    self.waiting_pods.insert(index, member);
                }
                (Some(to), ..) => {
                    let feasible = if is_pinned { Some(self.before.nodes().set_of([to])) } else { feasible };
                    if let Some(feasible) = feasible.filter(|_| index >= self.carried) {
                        self.record.note_return(self.after.cluster(), old, fit.pod(), &feasible);
                    }
                    if let Attachment::ByChance(disk) = &attachment {
                        doubt = self.record.take_doubts(vec![Doubt::MayMissDisk(disk.clone())], Vec::new());
                    }
                    self.record.replaced(index, to, doubt);
                }
            }
        }
    }

    pub fn finish(mut self) -> Outcome<'a> {
        self.end_failed_jobs();
        let Record { changed, departures, events, shifts, doubts, .. } = self.record;
        Outcome {
            after: self.after,
            changed,
            departures,
            events,
            shifts,
            doubts,
            refusals: self.refusals,
            carried: self.carried,
        }
    }

    /// A Job that fails deletes the pods that it has left, earlier replacements too.
    fn end_failed_jobs(&mut self) {
        let failed = self.jobs.failed_jobs();
        if failed.is_empty() {
            return;
        }
        let mut gone = HashSet::default();
        for departure in &mut self.record.departures {
            let pod = departure.pod;
            if let Some(&loss) = pod.owner.clone().and_then(|owner| failed.get(&(pod.namespace.clone(), owner))) {
                departure.fate = Fate::Lost(loss);
                gone.insert(pod.key());
            }
        }
        for (namespace, job) in failed.keys() {
            for pod in self.before.pods_of(namespace, job) {
                if pod.is_running() && !gone.contains(&pod.key()) {
                    self.record.shifts.push((namespace.clone(), self.before.top_owner(&pod), -1));
                }
            }
        }
    }
}
