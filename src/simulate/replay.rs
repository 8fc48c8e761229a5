//! Pods leave their nodes, and their controllers and the scheduler replace them.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::allowance::Cancelled;
use super::autoscaler;
use super::branch::Branch;
use super::controllers::daemon_set;
use super::controllers::disruption::{Budgets, Surveys};
use super::controllers::job::{Exit, FailedPods, Response};
use super::controllers::stateful_set::{self, Wait};
use super::outcome::{Arrival, Departure, Diagnose, Doubt, Event, Fate, Outcome, Reason, Stranded};
use super::preempted::Preemptions;
use super::queue::Queue;
use super::record::{Progress, Record};
use super::scaled::Answer;
use super::scheduler::{Attachment, Scheduler};
use super::successor::{self, Successor};
use crate::admit::quota;
use crate::index::{Cluster, IndexedPod, Slot, SlotSet};
use crate::kinds::Kind;
use crate::model::{Key, Name, Owner, Pod};
use crate::place::not_checked;

/// Twins that leave together, for one reason. Later steps read only the first, which spares them most cache misses.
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
            carried: 0,
            surveys,
        }
    }

    /// Takes up the pods that left in earlier steps, whose replacements still have no node.
    pub fn carry(&mut self, owed: &'a [Arc<Pod>], jobs: FailedPods) {
        (self.carried, self.jobs) = (owed.len(), jobs);
        for pod in owed {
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

    /// As they are before the change.
    pub fn budgets(&self) -> Budgets {
        Budgets::sharing(Arc::clone(&self.surveys))
    }

    /// Those of this change.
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

    /// Gives `departures` their last word.
    pub fn settle(&mut self, departures: &[usize], fate: &Fate) {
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
                    *victim = Arc::new(Pod { name: format!("{}#next", old.name).into(), ..Pod::clone(victim) });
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
                owned.sort_by_cached_key(|(pod, _)| stateful_set::ordinal(pod));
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
                self.settle(run, &Fate::Stranded(Stranded::Refused(Arc::new(problem))));
                return Ok(());
            }
            Successor::None(loss) => {
                self.settle(run, &Fate::Lost(loss));
                return Ok(());
            }
        };
        Arc::make_mut(&mut next).share_with(old);
        if old.is_owned_by(Kind::DaemonSet.as_str()) {
            return self.replace_daemons(run, &next, doubts);
        }
        let (order, names_pods) = (self.after.order(), self.after.names_pods());
        let mut scheduler = Scheduler::new(&mut self.after, next, order);
        let doubt = self.record.take_doubts(doubts, not_checked::of_pod(scheduler.cluster(), scheduler.fit()));
        let may_return = scheduler.fit().allowed().intersects(&self.record.changed);
        let (mut stranded, mut refused) = (None, Vec::new());
        for (position, &index) in run.iter().enumerate() {
            let old = self.record.departures[index].pod;
            let doubt = match self.record.readiness.wait_for(old) {
                None => doubt.clone(),
                Some(Wait::Certain(lower)) => {
                    self.record.set(index, Fate::Stranded(Stranded::BehindOrdinal(lower)), true);
                    continue;
                }
                Some(Wait::Possible(doubt)) => self.record.take_doubts(vec![doubt], Vec::new()),
            };
            // Either may be lifted by a pod that leaves later.
            if let Some(stranded) = held_back(&scheduler) {
                self.record.set(index, Fate::Stranded(stranded), true);
                continue;
            }
            let feasible = (may_return && index >= self.carried).then(|| scheduler.feasible().clone());
            // A replica that finds no node changes nothing, so the next finds none either.
            let pending = (run.len() - position) as u32;
            if let Some(to) = if stranded.is_none() {
                autoscaler::schedule(&mut scheduler, names_pods.then(|| successor::name_after(old)), None, pending)
            } else {
                None
            } {
                if let Some(feasible) = feasible {
                    self.record.note_return(scheduler.cluster(), old, scheduler.fit().pod(), &feasible);
                }
                match scheduler.latest_attachment().clone() {
                    Attachment::Sure => self.record.replaced(index, to, doubt),
                    Attachment::Lucky(disk) => {
                        let doubt = self.record.take_doubts(vec![Doubt::MayMissDisk(disk)], Vec::new());
                        self.record.replaced(index, to, doubt);
                    }
                    Attachment::Blocked(disk) => {
                        self.record.set(index, Fate::Stranded(Stranded::DiskIsHeld(disk)), false);
                    }
                }
            } else {
                let fate =
                    stranded.get_or_insert_with(|| self.record.no_node(scheduler.cluster(), scheduler.fit())).clone();
                // No pod that comes or goes later changes what the node rules and its volumes allow.
                self.record.set(index, fate, !scheduler.fit().allowed().is_empty());
                refused.push(index);
            }
        }
        if let Some(answers) = self.after.take_refusal().map(Arc::<[Answer]>::from) {
            self.refusals.extend(refused.into_iter().map(|index| (index, Arc::clone(&answers))));
        }
        Ok(())
    }

    /// Each replacement is for the node of the pod that it replaces.
    fn replace_daemons(&mut self, run: &[usize], next: &Arc<Pod>, doubts: Vec<Doubt>) -> Result<(), Cancelled> {
        let fit = self.after.fit(Arc::clone(next));
        let doubt = self.record.take_doubts(doubts, not_checked::of_pod(self.after.cluster(), &fit));
        let homes: Vec<(usize, Slot)> = run
            .iter()
            .filter_map(|&index| Some((index, self.before.slot_under(self.departures()[index].pod)?)))
            .collect();
        let (record, mut turns, mut pending) = (&mut self.record, homes.iter(), Vec::new());
        daemon_set::for_each_node(&mut self.after, next, homes.iter().map(|(_, slot)| *slot), |scheduler, slot| {
            let Some(&(index, _)) = turns.next() else { return };
            let old = record.departures[index].pod;
            if let Some(refusal) = quota::refusal(scheduler.cluster(), next) {
                record.set(index, Fate::Stranded(Stranded::Refused(Arc::new(refusal.problem))), true);
            } else if daemon_set::bind(scheduler, slot, || Some(format!("{}#next", old.name).into())) {
                record.note_return(scheduler.cluster(), old, next, &scheduler.cluster().nodes().set_of([slot]));
                record.replaced(index, slot, doubt.clone());
            } else {
                pending.push((index, slot));
            }
        })?;
        for (index, slot) in pending {
            let fit = self.after.fit(daemon_set::pinned(next, Some(&self.before.nodes().node(slot).name)));
            let fate = self.record.no_node(self.after.cluster(), &fit);
            self.record.set(index, fate, !fit.allowed().is_empty());
        }
        Ok(())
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

/// Why the next replica would not run, whichever feasible node it got.
fn held_back(scheduler: &Scheduler<'_, '_>) -> Option<Stranded> {
    if let Some(refusal) = quota::refusal(scheduler.cluster(), scheduler.fit().pod()) {
        return Some(Stranded::Refused(Arc::new(refusal.problem)));
    }
    scheduler
        .contested_disk()
        .filter(|disk| !scheduler.feasible().contains(disk.node))
        .cloned()
        .map(Stranded::DiskIsHeld)
}
