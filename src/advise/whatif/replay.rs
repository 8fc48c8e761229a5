//! The branch on which pods are evicted and their controllers replace them.

use std::cmp::Reverse;
use std::sync::Arc;

use super::jobs::{Exit, FailedPods, Fate};
use super::queue::Queue;
use super::report::Shift;
use super::taint_eviction::{self, Wave};
use crate::advise::successor::{self, Successor};
use crate::advise::{Code, Context, Error, Severity, order, why};
use crate::api::latest::{AffectedPod, Finding};
use crate::index::{Cluster, Slot, SlotSet};
use crate::kinds::Kind;
use crate::model::{Name, NotChecked, Owner, Pod, Rule};
use crate::place::{Fitter, Order, Placer, not_checked, preemption};

/// The nodes searched for victims, for each workload that is stranded.
const PREEMPTION_NODES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Rescheduled,
    Stranded,
    Lost,
    Unknown,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rescheduled => "rescheduled",
            Self::Stranded => "stranded",
            Self::Lost => "lost",
            Self::Unknown => "unknown",
        }
    }
}

/// A pod that leaves its node, and what becomes of it.
pub(super) struct Departure<'a> {
    pub pod: &'a Pod,
    pub after_seconds: u32,
    pub reason: Arc<str>,
    pub outcome: Outcome,
    pub to: Option<Slot>,
    pub detail: Option<Arc<str>>,
    /// Its replacement has no node so far, and may yet get one.
    pub is_waiting: bool,
    /// Its controller replaces it only once it has stopped, which a lost node never reports.
    pub is_awaited: bool,
    /// Why its controller may not replace it at all.
    doubt: Option<Arc<str>>,
    /// The departure before it is known to be of a twin.
    follows_a_twin: bool,
}

impl<'a> Departure<'a> {
    fn new(pod: &'a Pod, after_seconds: u32, reason: Arc<str>) -> Self {
        Self {
            pod,
            after_seconds,
            reason,
            outcome: Outcome::Stranded,
            to: None,
            detail: None,
            is_waiting: true,
            is_awaited: false,
            doubt: None,
            follows_a_twin: false,
        }
    }
}

pub(super) struct Replay<'a> {
    pub context: Context<'a>,
    pub before: &'a Cluster,
    pub after: Cluster,
    pub changed: SlotSet,
    pub departures: Vec<Departure<'a>>,
    pub blocked: Vec<AffectedPod>,
    pub staying: Vec<AffectedPod>,
    pub arriving: Vec<AffectedPod>,
    pub findings: Vec<Finding>,
    pub gaps: Vec<NotChecked>,
    /// The replicas that each workload gains or loses, besides through departures.
    pub shifts: Vec<Shift>,
    /// The gaps that every replacement has.
    unreadable: Vec<NotChecked>,
    jobs: FailedPods,
    fitter: Fitter,
    queue: Queue,
    /// Preemption is named once, however many workloads it might help.
    may_preempt: bool,
}

pub(super) fn affected(pod: &Pod, node: &str, reason: impl Into<String>) -> AffectedPod {
    AffectedPod {
        namespace: pod.namespace.to_string(),
        name: pod.name.to_string(),
        node: node.to_owned(),
        reason: reason.into(),
    }
}

pub(super) fn pod_id(pod: &Pod) -> String {
    format!("Pod/{}", pod.key())
}

impl<'a> Replay<'a> {
    pub fn new(context: Context<'a>, before: &'a Cluster, after: Cluster, changed: &[Slot]) -> Self {
        Self {
            context,
            before,
            changed: after.nodes().set_of(changed.iter().copied()),
            after,
            departures: Vec::new(),
            blocked: Vec::new(),
            staying: Vec::new(),
            arriving: Vec::new(),
            findings: Vec::new(),
            gaps: not_checked::of_cluster(before),
            unreadable: not_checked::of_cluster(before),
            shifts: Vec::new(),
            jobs: FailedPods::default(),
            fitter: Fitter::default(),
            queue: Queue::new(),
            may_preempt: false,
        }
    }

    /// The pods that were on a node, sorted.
    pub fn residents(&self, slot: Slot) -> Vec<&'a Arc<Pod>> {
        let mut pods: Vec<&Arc<Pod>> = self.before.pods().on_node(slot).collect();
        pods.sort_unstable_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        pods
    }

    pub fn shift(&mut self, namespace: &Name, owner: Owner, replicas: i64) {
        self.shifts.push(Shift::new(namespace, owner, replicas));
    }

    /// Deletes `pod`; its replacement waits for `replace_waiting`.
    pub fn evict(&mut self, pod: &'a Pod, after_seconds: u32, reason: Arc<str>, exit: Exit) {
        self.after.remove_pod(&pod.key());
        self.depart(Departure::new(pod, after_seconds, reason), exit);
    }

    /// Deletes pods from nodes whose kubelets never confirm it, so that they stay Terminating.
    pub fn abandon(&mut self, Wave { pods, reason }: &Wave<'a>, after_seconds: u32) {
        self.after.terminate(pods[0], pods.iter().filter_map(|pod| pod.slot));
        // A StatefulSet needs the name, which stays taken.
        let is_awaited = pods[0].is_owned_by(Kind::StatefulSet.as_str());
        for (position, &pod) in pods.iter().enumerate() {
            let departure = Departure::new(pod, after_seconds, Arc::clone(reason));
            self.depart(
                Departure { is_waiting: !is_awaited, is_awaited, follows_a_twin: position > 0, ..departure },
                Exit::Abandoned,
            );
        }
    }

    fn depart(&mut self, mut departure: Departure<'a>, exit: Exit) {
        match self.jobs.record(self.before, departure.pod, exit) {
            Fate::Replaced => {}
            Fate::Awaited => (departure.is_waiting, departure.is_awaited) = (false, true),
            Fate::Lost(cause) | Fate::JobFails(cause) => {
                (departure.outcome, departure.detail, departure.is_waiting) =
                    (Outcome::Lost, Some(cause.into()), false);
            }
            Fate::Unknown(gap) => {
                departure.doubt = Some(gap.message.as_str().into());
                self.gaps.push(gap);
            }
        }
        self.departures.push(departure);
    }

    /// A Job that fails deletes the pods that it has left, earlier replacements too.
    pub fn end_failed_jobs(&mut self) {
        let failed = std::mem::take(&mut self.jobs.failed_jobs);
        if failed.is_empty() {
            return;
        }
        let mut gone = foldhash::HashSet::default();
        for departure in &mut self.departures {
            let pod = departure.pod;
            if let Some(cause) = pod.owner.clone().and_then(|owner| failed.get(&(pod.namespace.clone(), owner))) {
                (departure.outcome, departure.to, departure.detail) =
                    (Outcome::Lost, None, Some(cause.as_str().into()));
                gone.insert(pod.key());
            }
        }
        for (namespace, job) in failed.keys() {
            for pod in self.before.pods_of(namespace, job) {
                if pod.is_running() && !gone.contains(&pod.key()) {
                    self.shift(namespace, self.before.top_owner(&pod), -1);
                }
            }
        }
    }

    /// Tries the replacements of the latest departures, and older ones whose turn it is.
    pub fn replace_waiting(&mut self) -> Result<(), Error> {
        let turn = self.queue.take_turn(self.departures.len());
        self.try_placing(&turn)?;
        self.queue.put_back(turn.into_iter().filter(|&index| self.departures[index].is_waiting));
        Ok(())
    }

    /// Once all have left: makes up for any retry that was put off.
    pub fn retry_stuck(&mut self) -> Result<(), Error> {
        let overdue = self.queue.take_overdue();
        self.try_placing(&overdue)
    }

    /// Gives each of `departures` that waits a node if there is one, the most important first, as the scheduler does.
    pub fn try_placing(&mut self, departures: &[usize]) -> Result<(), Error> {
        let mut waiting: Vec<usize> =
            departures.iter().copied().filter(|&index| self.departures[index].is_waiting).collect();
        // One replacement can let another in: by raising a spread's minimum, or by being the company that it seeks.
        loop {
            for run in self.runs(&waiting) {
                self.context.cancel.check()?;
                self.replace(&run);
            }
            let count = waiting.len();
            waiting.retain(|&index| self.departures[index].is_waiting);
            let looks_at_others = |index: &usize| self.departures[*index].pod.spec.pod_selectors().next().is_some();
            if waiting.len() == count || !waiting.iter().any(looks_at_others) {
                return Ok(());
            }
            waiting.retain(looks_at_others);
        }
    }

    /// Groups departures that have one successor, the highest priority first.
    pub fn runs(&self, departures: &[usize]) -> Vec<Vec<usize>> {
        let pod = |index: usize| self.departures[index].pod;
        let waves = departures.chunk_by(|&a, &b| b == a + 1 && self.departures[b].follows_a_twin);
        let sorted = order::by_scope_and_name(
            waves.map(|wave| (pod(wave[0]), wave)),
            |&(pod, _)| (Reverse(pod.priority()), &pod.namespace, pod.owner.as_ref().map(|owner| &owner.kind)),
            |(pod, _)| pod.owner.as_ref().map_or("", |owner| &owner.name),
        );
        let waves: Vec<&[usize]> = sorted.map(|(_, wave)| wave).collect();
        waves.chunk_by(|a, b| successor::are_alike(self.before, pod(a[0]), pod(b[0]))).map(<[_]>::concat).collect()
    }

    /// `run` are departures with one successor.
    fn replace(&mut self, run: &[usize]) {
        let pod = self.departures[run[0]].pod;
        let (mut next, mut gaps, outcome) = match successor::of(&self.after, pod) {
            Successor::Made(next, gaps) => (next, gaps, Outcome::Rescheduled),
            Successor::Perhaps(next) => (next, Vec::new(), Outcome::Unknown),
            Successor::Refused(cause) => {
                return self.settle(
                    run,
                    Outcome::Stranded,
                    &format!("the API server would refuse its replacement: {cause}"),
                );
            }
            Successor::None(cause) => return self.settle(run, Outcome::Lost, cause),
        };
        Arc::make_mut(&mut next).share_with(pod);
        let fit = self.fitter.fit(&mut self.after, next);
        let mut placer = Placer::of_fit(&self.after, fit, self.context.policy, Order::Likely);
        gaps.extend(not_checked::of_pod(&self.after, placer.fit()));
        // A replacement takes the place of its predecessor on its volumes.
        gaps.retain(|gap| gap.rule != Rule::VolumeRestrictions);
        let doubt = match (outcome, &pod.owner) {
            (Outcome::Unknown, Some(owner)) => {
                Some(format!("only its controller, {} {}, knows whether it is replaced", owner.kind, owner.name))
            }
            _ => gaps.iter().chain(&self.unreadable).find(|gap| gap.rule.casts_doubt()).map(|gap| gap.message.clone()),
        };
        let doubt: Option<Arc<str>> = doubt.map(Into::into);

        let may_return = placer.fit().allowed().intersects(&self.changed);
        let mut unplaced = Vec::new();
        for &index in run {
            let old = self.departures[index].pod;
            let feasible = may_return.then(|| placer.feasible().clone());
            let to = match pod.is_owned_by(Kind::DaemonSet.as_str()) {
                true => self
                    .before
                    .slot_under(old)
                    .filter(|&slot| placer.feasible().contains(slot))
                    .inspect(|&slot| placer.bind(&mut self.after, Some(format!("{}#next", old.name).into()), slot)),
                // A replica that finds no node changes nothing, so the next finds none either.
                false => unplaced.is_empty().then(|| placer.place(&mut self.after, None, None)).flatten(),
            };
            let Some(slot) = to else {
                unplaced.push(index);
                continue;
            };
            feasible.inspect(|feasible| self.note_return(old, placer.fit().pod(), feasible));
            let departure = &mut self.departures[index];
            (departure.to, departure.is_waiting) = (Some(slot), false);
            departure.detail = departure.doubt.clone().or_else(|| doubt.clone());
            departure.outcome = if departure.detail.is_some() { Outcome::Unknown } else { Outcome::Rescheduled };
        }
        if !unplaced.is_empty() {
            let detail: Arc<str> = why::nearest_miss(&self.after, placer.fit()).into();
            if !self.may_preempt
                && let Some(gap) = preemption::gap_within(&self.after, placer.fit(), PREEMPTION_NODES)
            {
                self.may_preempt = true;
                gaps.push(gap);
            }
            // No pod that comes or goes later changes what the node rules and its volumes allow.
            let is_waiting = !placer.fit().allowed().is_empty();
            for index in unplaced {
                let departure = &mut self.departures[index];
                (departure.detail, departure.is_waiting) = (Some(Arc::clone(&detail)), is_waiting);
            }
        }
        self.gaps.extend(gaps);
    }

    pub fn settle(&mut self, departures: &[usize], outcome: Outcome, detail: &str) {
        let detail: Arc<str> = detail.into();
        for &index in departures {
            let departure = &mut self.departures[index];
            (departure.outcome, departure.detail, departure.is_waiting) = (outcome, Some(Arc::clone(&detail)), false);
        }
    }

    /// Remarks on a replacement that may land on one of the very nodes that are being cleared.
    fn note_return(&mut self, old: &Pod, next: &Pod, feasible: &SlotSet) {
        let nodes = self.after.nodes();
        let back = feasible.intersection(&self.changed);
        let Some(&slot) = nodes.first_by_name(&back, 1).first() else { return };
        let node = nodes.node(self.before.slot_under(old).filter(|&home| back.contains(home)).unwrap_or(slot));
        let is_certain = back == *feasible || old.is_owned_by(Kind::DaemonSet.as_str());
        let will = if is_certain { "will" } else { "may" };
        let finding = match taint_eviction::delay(next.steering(), node) {
            Some(delay) => {
                let message = format!(
                    "the replacement of {} {will} land on {} again and be evicted after {} s, in a loop",
                    old.name, node.name, delay.seconds
                );
                let severity = if is_certain { Severity::Error } else { Severity::Warning };
                Finding { severity: severity.as_str().to_owned(), ..Code::EvictionLoop.about(pod_id(old), message) }
            }
            None => Code::ComesBack.about(
                pod_id(old),
                format!(
                    "the replacement of {} {will} come back to {}, which it tolerates or names",
                    old.name, node.name
                ),
            ),
        };
        self.findings.push(finding);
    }
}
