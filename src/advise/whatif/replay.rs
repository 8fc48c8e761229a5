//! The branch on which pods are evicted and their controllers replace them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::taint_eviction;
use crate::advise::fleet::{self, Successor};
use crate::advise::{Code, Context, Error, Severity, count, listing, not_checked, why};
use crate::api::v1::{AffectedPod, Eviction, Finding, WhatIfResponse, WorkloadChange};
use crate::index::{Cluster, Slot, SlotSet};
use crate::model::{Gap, Kind, Name, Owner, Pod};
use crate::place::{Order, Placer, Rules, gaps, preemption};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Rescheduled,
    Stranded,
    Lost,
    Unknown,
}

impl Outcome {
    fn as_str(self) -> &'static str {
        match self {
            Self::Rescheduled => "rescheduled",
            Self::Stranded => "stranded",
            Self::Lost => "lost",
            Self::Unknown => "unknown",
        }
    }
}

/// A pod that leaves its node, and what becomes of it.
pub(super) struct Departure {
    pub pod: Arc<Pod>,
    pub after_seconds: u32,
    pub reason: Arc<str>,
    pub outcome: Outcome,
    pub to: Option<Slot>,
    pub detail: Option<Arc<str>>,
    /// Its replacement has no node so far, and may yet get one.
    pub is_waiting: bool,
}

pub(super) struct Replay<'a> {
    pub context: Context<'a>,
    pub before: &'a Cluster,
    pub after: Cluster,
    pub changed: SlotSet,
    pub departures: Vec<Departure>,
    pub blocked: Vec<AffectedPod>,
    pub staying: Vec<AffectedPod>,
    pub arriving: Vec<AffectedPod>,
    pub findings: Vec<Finding>,
    pub gaps: Vec<Gap>,
    /// The replicas that each workload gains or loses, besides through departures.
    shifts: BTreeMap<(Name, Owner), i64>,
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
            gaps: gaps::of_cluster(before),
            shifts: BTreeMap::new(),
        }
    }

    /// The pods that were on a node and not already leaving it, sorted.
    pub fn residents(&self, slot: Slot) -> Vec<&'a Arc<Pod>> {
        let pods = self.before.pods().on_node(&self.before.nodes().node(slot).name);
        let mut pods: Vec<&Arc<Pod>> = pods.iter().filter(|pod| !pod.is_terminating).collect();
        pods.sort_unstable_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        pods
    }

    pub fn shift(&mut self, namespace: &Name, owner: Owner, replicas: i64) {
        *self.shifts.entry((namespace.clone(), owner)).or_default() += replicas;
    }

    /// Deletes `pod`; its replacement waits for `replace_waiting`.
    pub fn evict(&mut self, pod: &Arc<Pod>, after_seconds: u32, reason: Arc<str>) -> &mut Departure {
        self.after.remove_pod(&pod.key());
        self.departures.push_mut(Departure {
            pod: Arc::clone(pod),
            after_seconds,
            reason,
            outcome: Outcome::Stranded,
            to: None,
            detail: None,
            is_waiting: true,
        })
    }

    /// Gives each waiting replacement a node if there is one, the most important first, as the scheduler's queue does.
    pub fn replace_waiting(&mut self) -> Result<(), Error> {
        let mut waiting: Vec<usize> =
            (0..self.departures.len()).filter(|&index| self.departures[index].is_waiting).collect();
        // One replacement can let another in: by raising a spread's minimum, or by being the company that it seeks.
        loop {
            let pod = |index: &usize| &self.departures[*index].pod;
            waiting.sort_by_key(|index| {
                (std::cmp::Reverse(pod(index).priority()), &pod(index).namespace, &pod(index).owner)
            });
            let runs: Vec<&[usize]> = waiting.chunk_by(|a, b| fleet::are_alike(self.before, pod(a), pod(b))).collect();
            for run in runs {
                self.context.cancel.check()?;
                self.replace(run);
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

    /// `run` are departures with one successor.
    fn replace(&mut self, run: &[usize]) {
        let pod = Arc::clone(&self.departures[run[0]].pod);
        let (next, mut gaps, outcome) = match fleet::successor(&self.after, &pod) {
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
        let mut placer = Placer::new(&self.after, next, Rules::All, self.context.policy, Order::Likely);
        gaps.extend(gaps::of_fit(&self.after, placer.fit()));
        // A replacement takes the place of its predecessor in any quota, and on its volumes.
        gaps.retain(|gap| !matches!(gap.rule, "ResourceQuota" | "VolumeRestrictions"));
        let is_unsure = gaps.iter().any(|gap| {
            matches!(
                gap.rule,
                "VolumeBinding" | "DynamicResources" | "SchedulerName" | "UnknownOperator" | "RuntimeClass"
            )
        });
        let doubt = match (outcome, &pod.owner) {
            (Outcome::Unknown, Some(owner)) => {
                Some(format!("only its controller, {} {}, knows whether it is replaced", owner.kind, owner.name))
            }
            _ => gaps.iter().find(|gap| is_unsure && gap.rule != "Controller").map(|gap| gap.message.clone()),
        };
        let doubt: Option<Arc<str>> = doubt.map(Into::into);

        let mut unplaced = Vec::new();
        for &index in run {
            let departure = &self.departures[index];
            let (old, home) = (Arc::clone(&departure.pod), self.before.slot_under(&departure.pod));
            let feasible = placer.fit().feasible();
            let name = smol_str::format_smolstr!("{}#next", old.name);
            let to = match old.is_owned_by(Kind::DaemonSet.as_str()) {
                true => home
                    .filter(|&slot| feasible.contains(slot))
                    .inspect(|&slot| placer.bind(&mut self.after, name, slot)),
                false => placer.place(&mut self.after, name, None),
            };
            let Some(slot) = to else {
                unplaced.push(index);
                continue;
            };
            self.note_return(&old, placer.fit().pod(), &feasible);
            let departure = &mut self.departures[index];
            (departure.to, departure.is_waiting, departure.detail) = (Some(slot), false, doubt.clone());
            departure.outcome = if doubt.is_some() { Outcome::Unknown } else { Outcome::Rescheduled };
        }
        if !unplaced.is_empty() {
            let detail: Arc<str> = why::nearest_miss(&self.after, placer.fit()).into();
            gaps.extend(preemption::gap(&self.after, placer.fit()));
            unplaced.into_iter().for_each(|index| self.departures[index].detail = Some(Arc::clone(&detail)));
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
        let back = feasible.and(&self.changed);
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

    pub fn finish(mut self) -> WhatIfResponse {
        let mut departures = std::mem::take(&mut self.departures);
        departures.sort_by(|a, b| {
            (a.after_seconds, &a.pod.namespace, &a.pod.name).cmp(&(b.after_seconds, &b.pod.namespace, &b.pod.name))
        });
        let mut losses: BTreeMap<(Name, Owner), Vec<&Departure>> = BTreeMap::new();
        for siblings in departures.chunk_by(|a, b| {
            a.pod.owner.is_some() && (&a.pod.namespace, &a.pod.owner) == (&b.pod.namespace, &b.pod.owner)
        }) {
            let key = (siblings[0].pod.namespace.clone(), self.before.top_owner(&siblings[0].pod));
            let gone = siblings.iter().filter(|departure| departure.to.is_none());
            *self.shifts.entry(key.clone()).or_default() -= gone.clone().count() as i64;
            losses.entry(key).or_default().extend(gone);
        }
        let mut workloads: Vec<WorkloadChange> = self
            .shifts
            .iter()
            .map(|((namespace, owner), shift)| self.workload_change(namespace, owner, *shift))
            .collect();
        workloads.sort_by_key(|change| (change.after > 0, i64::from(change.after) - i64::from(change.before)));
        let loss = |change: &WorkloadChange| {
            let gone = losses.get(&(
                change.namespace.as_str().into(),
                Owner { kind: change.kind.as_str().into(), name: change.name.as_str().into() },
            ))?;
            let extent = if change.after == 0 {
                "all its replicas".to_owned()
            } else {
                format!("{} of {}", gone.len(), count(change.before, "replica"))
            };
            let message = format!(
                "loses {extent} ({}): {}",
                listing(gone.iter().map(|departure| &departure.pod.name), 3),
                gone.first()?.detail.as_deref().unwrap_or("")
            );
            Some(Code::LosesReplicas.about(format!("{}/{}/{}", change.kind, change.namespace, change.name), message))
        };
        let findings = workloads.iter().filter_map(loss).chain(std::mem::take(&mut self.findings)).collect();
        let eviction = |departure: &Departure| Eviction {
            namespace: departure.pod.namespace.to_string(),
            name: departure.pod.name.to_string(),
            node: departure.pod.node.as_deref().unwrap_or("").to_owned(),
            after_seconds: departure.after_seconds,
            outcome: departure.outcome.as_str().to_owned(),
            reason: departure.reason.to_string(),
            to_node: departure.to.map(|slot| self.after.nodes().node(slot).name.to_string()),
            detail: departure.detail.as_deref().map(str::to_owned),
        };
        WhatIfResponse {
            evictions: departures.iter().map(eviction).collect(),
            blocked: self.blocked,
            workloads,
            findings,
            not_checked: not_checked(self.gaps),
            staying: self.staying,
            arriving: self.arriving,
            ..WhatIfResponse::default()
        }
    }

    fn workload_change(&self, namespace: &Name, owner: &Owner, shift: i64) -> WorkloadChange {
        let before = self
            .before
            .pods_of(namespace, owner)
            .iter()
            .filter(|pod| pod.node.is_some() && !pod.is_terminating)
            .count() as i64;
        let (kind, namespace, name) = (owner.kind.to_string(), namespace.to_string(), owner.name.to_string());
        WorkloadChange { kind, namespace, name, before: before as u32, after: (before + shift).max(0) as u32 }
    }
}
