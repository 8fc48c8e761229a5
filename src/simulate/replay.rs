//! Pods leave their nodes. `replacements` has what their controllers and the scheduler then do.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::batch::{Attachment, Member, Phase};
use super::branch::Branch;
use super::disruption::{Budgets, Surveys};
use super::outcome::{Arrival, Departure, Diagnose, Doubt, Event, Fate, Outcome, Reason, Stranded};
use super::queue::Queue;
use super::readiness::Readiness;
use super::rollout::Settled;
use super::start::release;
use super::workloads::job::{Exit, FailedPods, Response};
use super::workloads::stateful_set;
use crate::index::{Cluster, IndexedPod, Slot, SlotSet};
use crate::kinds::Kind;
use crate::model::{Key, Name, Owner, Pod, Workload};

use crate::place::not_checked;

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

#[derive(Default)]
pub(super) struct Replacements {
    pub queue: Queue,
    pub readiness: Readiness,
    pub victims: HashSet<Key>,
    /// The departures that preemption has begun, or sent back to wait, since a drain last took them.
    pub setbacks: Vec<usize>,
    /// The doubt that every replacement has.
    pub common_doubt: Option<Doubt>,
    /// The departures that have been replaced, with the nodes. They are filed by node only once a victim is looked for.
    pub landings: Vec<(Slot, usize)>,
    pub landed_on: HashMap<Slot, Vec<usize>>,
}

pub(super) struct Replay<'a> {
    pub before: &'a Cluster,
    /// It differs from `before` in the `changed` nodes.
    pub after: Branch<'a>,
    pub changed: SlotSet,
    pub diagnose: Diagnose,
    pub departures: Vec<Departure<'a>>,
    /// This many of the first departures are from earlier steps.
    pub carried: usize,
    pub events: Vec<Event<'a>>,
    pub doubts: Vec<Doubt>,
    pub jobs: FailedPods,
    pub replacements: Replacements,
    shifts: Vec<(Name, Owner, i64)>,
    surveys: Arc<Surveys>,
}

impl<'a> Replay<'a> {
    pub fn new(before: &'a Cluster, after: Branch<'a>, diagnose: Diagnose, surveys: Arc<Surveys>) -> Self {
        let (changed, departures, carried, events, jobs, shifts) = Default::default();
        let doubts = Vec::from_iter(not_checked::of_cluster(before).into_iter().map(Doubt::NotChecked));
        let replacements = Replacements { common_doubt: doubts.first().cloned(), ..Replacements::default() };
        Self {
            before,
            after,
            changed,
            diagnose,
            departures,
            carried,
            events,
            doubts,
            jobs,
            replacements,
            shifts,
            surveys,
        }
    }

    /// Takes up the pods that left in earlier steps, whose replacements still have no node.
    pub fn carry(&mut self, unreplaced: &'a [Unreplaced], jobs: FailedPods) {
        (self.carried, self.jobs) = (unreplaced.len(), jobs);
        for Unreplaced { pod, pending } in unreplaced {
            self.replacements.readiness.record_departure(self.before, pod);
            let mut departure = Departure::new(pod, 0, Reason::Earlier);
            departure.pending = pending.clone().map(Box::new);
            if self.before.pods().get(&pod.key()).is_some_and(|stored| stored.is_terminating)
                && [Kind::StatefulSet, Kind::Job].iter().any(|kind| pod.is_owned_by(kind.as_str()))
            {
                departure.strand(Stranded::Terminating(None), false);
            }
            self.departures.push(departure);
        }
    }

    /// Gives up on a departure, and returns its replacement if that is Pending. One that awaits a disk is deleted.
    pub fn hand_over(&mut self, departure: usize) -> Option<Member> {
        self.departures[departure].is_waiting = false;
        let member = *self.departures[departure].pending.take()?;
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

    /// Whether the scheduler has evicted it already.
    pub fn is_victim(&self, pod: &Pod) -> bool {
        !self.replacements.victims.is_empty() && self.replacements.victims.contains(&pod.key())
    }

    /// Notes that a workload gains or loses replicas, other than by a departure.
    pub fn shift(&mut self, namespace: &Name, workload: Owner, replicas: i64) {
        self.shifts.push((namespace.clone(), workload, replicas));
    }

    /// Notes that a pod of `workload` has been bound which replaces none.
    pub fn arrive(&mut self, pod: &Arc<Pod>, workload: Owner, slot: Slot, arrival: Arrival) {
        self.replacements.readiness.record_ready(pod);
        self.shift(&pod.namespace, workload, 1);
        self.events.push(Event::Arrives(Arc::clone(pod), slot, arrival));
    }

    /// Notes what the controller of `workload` has done by itself.
    pub fn note_settled(&mut self, workload: &Workload, settled: &Settled, arrival: Arrival) {
        if !settled.deleted.is_empty() {
            self.shift(&workload.namespace, workload.as_owner(), -(settled.deleted.len() as i64));
        }
        for (pod, slot) in &settled.started {
            self.arrive(pod, workload.as_owner(), *slot, arrival);
        }
        self.doubts.extend(settled.not_checked.iter().cloned().map(Doubt::NotChecked));
        if let Attachment::ByChance(disk) = &settled.attachment {
            self.doubts.push(Doubt::MayMissDisk(disk.clone()));
        }
    }

    /// Deletes `pod`. Its replacement waits for `replace_waiting`.
    pub fn evict(&mut self, pod: &'a Pod, after_seconds: u32, reason: Reason, exit: Exit) {
        self.after.evict(&pod.key());
        self.depart(Departure::new(pod, after_seconds, reason), exit);
    }

    /// Deletes pods from nodes whose kubelets never confirm it, so that they stay Terminating.
    pub fn abandon(&mut self, EvictionBatch { pods, reason }: &EvictionBatch<'a>, after_seconds: u32) {
        self.after.abandon(pods);
        for (position, &pod) in pods.iter().enumerate() {
            let departure = Departure::new(pod, after_seconds, reason.clone());
            self.depart(Departure { follows_a_twin: position > 0, ..departure }, Exit::Abandoned);
        }
    }

    /// Like `abandon` for one pod, which a later change can then find Terminating.
    pub fn leave_terminating(&mut self, pod: &'a Pod, reason: Reason) {
        self.after.put_pod(Arc::new(Pod { is_terminating: true, is_ready: false, ..pod.clone() }));
        self.depart(Departure::new(pod, 0, reason), Exit::Abandoned);
    }

    /// Removes a pod that is Terminating. Only a StatefulSet has yet to replace it.
    pub fn finish_deleting(&mut self, pod: &'a Pod, reason: Reason) {
        self.after.evict(&pod.key());
        if let Some(carried) = self.departures[..self.carried].iter_mut().find(|left| left.pod.key() == pod.key()) {
            carried.strand(Stranded::Queued, true);
        } else if stateful_set::is_wanted(self.before, pod) {
            // It did not count as running, so its departure costs the workload nothing.
            self.shift(&pod.namespace, self.before.top_owner(pod), 1);
            self.depart(Departure::new(pod, 0, reason), Exit::Evicted);
        }
    }

    pub fn depart(&mut self, mut departure: Departure<'a>, exit: Exit) {
        // A StatefulSet needs the name, which stays taken.
        if exit == Exit::Abandoned && departure.pod.is_stateful() {
            departure.strand(Stranded::Terminating(None), false);
        }
        match self.jobs.record(self.before, departure.pod, exit) {
            Response::Replaces => {}
            Response::Waits => departure.strand(Stranded::Terminating(None), false),
            Response::GivesUp(loss) | Response::Fails(loss) => {
                (departure.fate, departure.is_waiting) = (Fate::Lost(loss), false);
            }
            Response::Unknown(doubt) => {
                departure.doubt = Some(Arc::new(doubt.clone()));
                self.doubts.push(doubt);
            }
        }
        if departure.is_waiting {
            self.replacements.readiness.record_departure(self.before, departure.pod);
        }
        self.departures.push(departure);
    }

    /// Sets the fate of `departures`, which are not tried again.
    pub fn conclude(&mut self, departures: &[usize], fate: &Fate) {
        for &index in departures {
            (self.departures[index].fate, self.departures[index].is_waiting) = (fate.clone(), false);
        }
    }

    /// The positions of the departures whose replacements do not run.
    pub fn stranded(&self) -> Vec<usize> {
        (0..self.departures.len()).filter(|&index| matches!(self.departures[index].fate, Fate::Stranded(_))).collect()
    }

    pub fn finish(mut self) -> Outcome<'a> {
        self.end_failed_jobs();
        let Self { after, changed, departures, carried, events, shifts, doubts, .. } = self;
        Outcome { after, changed, departures, carried, events, shifts, doubts }
    }

    /// A Job that fails deletes the pods that it has left, earlier replacements too.
    fn end_failed_jobs(&mut self) {
        let failed = &self.jobs.failed_jobs;
        if failed.is_empty() {
            return;
        }
        let mut gone = HashSet::default();
        for departure in &mut self.departures {
            let pod = departure.pod;
            if let Some(&loss) = pod.owner.clone().and_then(|owner| failed.get(&(pod.namespace.clone(), owner))) {
                departure.fate = Fate::Lost(loss);
                gone.insert(pod.key());
            }
        }
        for (namespace, job) in failed.keys() {
            for pod in self.before.pods_of(namespace, job) {
                if pod.is_running() && !gone.contains(&pod.key()) {
                    self.shifts.push((namespace.clone(), self.before.top_owner(&pod), -1));
                }
            }
        }
    }
}
