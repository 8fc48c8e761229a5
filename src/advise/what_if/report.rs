//! From the outcome of a change to its report.

use super::{scale_up, words};
use crate::api::latest::{AffectedPod, Eviction, WhatIfResponse, WorkloadChange};
use crate::diagnose::impact::{Shortage, grade, serving};
use crate::diagnose::{Code, EvictionOutcome, Finding, Impact, doubt_entry, fates, reports, require_pods};
use crate::index::{Cluster, Coverage, NodeIndex};
use crate::kinds::Kind;
use crate::model::words::{count, listing};
use crate::model::{Name, Node, NotChecked, Owner, Pod, Rule};
use crate::simulate::disruption::Budgets;
use crate::simulate::{Arrival, Blocker, Branch, Departure, Doubt, Event, Fate, Outcome, Reason, Stay};

/// Some replicas that a workload gains or loses.
struct Shift {
    workload: (Name, Owner),
    replicas: i64,
    /// The positions of those departures among them whose replacements got no node.
    unplaced: Vec<usize>,
    /// How many pods more or fewer serve.
    serving: i64,
    /// How many Ready pods leave without waiting for a budget.
    leaving: usize,
    /// What it comes to at least, whatever the numbers say.
    impact: Impact,
}

impl Shift {
    /// `position` is that of its eviction.
    fn add(&mut self, departure: &Departure<'_>, position: usize) {
        self.leaving +=
            usize::from(departure.pod.is_ready && !matches!(departure.reason, Reason::Drain { round: 1.. }));
        match fates::outcome(departure) {
            EvictionOutcome::Rescheduled => {}
            EvictionOutcome::Unknown => self.impact = Impact::Unknown,
            _ => {
                self.serving -= i64::from(!departure.pod.fails_readiness);
                self.impact = self.impact.min(Impact::Degraded);
            }
        }
        if departure.to().is_none() {
            self.replicas -= 1;
            self.unplaced.push(position);
        }
    }

    fn new(namespace: &Name, owner: Owner, replicas: i64) -> Self {
        Self {
            workload: (namespace.clone(), owner),
            replicas,
            unplaced: Vec::new(),
            serving: replicas,
            leaving: 0,
            impact: Impact::None,
        }
    }
}

/// The response without its findings, and those: the losses, then `notices`, then what happened in order.
pub(super) fn report(
    before: &Branch<'_>,
    budgets: &mut Budgets,
    outcome: &Outcome<'_>,
    notices: Vec<Finding>,
) -> (WhatIfResponse, Vec<Finding>) {
    let named = with_nodes_of(before, outcome.after.cluster().nodes());
    let (before, (carried, departures)) =
        (named.as_ref().unwrap_or(before).cluster(), outcome.departures.split_at(outcome.carried));
    let shift = |(namespace, owner, replicas): &(Name, Owner, i64)| Shift::new(namespace, owner.clone(), *replicas);
    let mut shifts = Vec::from_iter(outcome.shifts.iter().map(shift));
    let mut arriving = Vec::new();
    for (pod, slot) in carried.iter().filter_map(|departure| Some((departure.pod, departure.to()?))) {
        shifts.push(Shift::new(&pod.namespace, before.top_owner(pod), 1));
        arriving.push(affected(pod, Some(before.nodes().name(slot)), "its replacement had no node, and can now run"));
    }
    for event in &outcome.events {
        if let Event::Stays(pod, Stay::ToleratesLostNode) = event {
            let shift = Shift::new(&pod.namespace, before.top_owner(pod), 0);
            shifts.push(Shift { impact: Impact::Degraded, ..shift });
        }
    }
    let evictions = evictions(before, departures, &mut shifts);
    let (workloads, mut findings) = workloads(before, budgets, &shifts, &evictions);
    let impact = worst_impact(before, outcome, workloads.iter().map(|change| &change.impact)).word();
    findings.extend(notices);

    let not_checked = reports::not_checked(not_checked(before, outcome));
    let mut response =
        WhatIfResponse { evictions, workloads, not_checked, arriving, impact, ..WhatIfResponse::default() };
    for event in &outcome.events {
        words::add_findings(before, &outcome.departures, event, &mut findings);
        match event {
            Event::Stays(pod, stay) => response.staying.push(affected(pod, pod.node.as_ref(), words::stay(*stay))),
            Event::Blocks(pod, blocker) => {
                response.blocked.push(affected(pod, pod.node.as_ref(), words::blocker(blocker)));
            }
            Event::Arrives(pod, slot, arrival) => {
                let mut entry = affected(pod, Some(before.nodes().name(*slot)), words::arrival(*arrival));
                if let (Arrival::DaemonSet, Some(daemon_set)) = (arrival, pod.made_for()) {
                    entry.name = daemon_set.to_string();
                }
                response.arriving.push(entry);
            }
            _ => {}
        }
    }
    findings.extend(words::preemptions(before, &outcome.events));
    findings.extend(words::inheritances(before, &outcome.events));
    (response, findings)
}

/// What is blocked or not known is never harmless.
fn worst_impact<'w>(before: &Cluster, outcome: &Outcome<'_>, of_workloads: impl Iterator<Item = &'w String>) -> Impact {
    let of_blocks = outcome.events.iter().filter_map(|event| match event {
        Event::Blocks(_, Blocker::Budget { .. }) => Some(Impact::BelowBudget),
        Event::Blocks(..) => Some(Impact::Unknown),
        _ => None,
    });
    let hides_outcome = |doubt: &Doubt| match doubt {
        Doubt::BudgetsUnknown => before.coverage(Kind::PodDisruptionBudget) == Coverage::Forbidden,
        doubt => matches!(doubt, Doubt::OperatorLifts(..) | Doubt::MayStillBeAwaited(..)),
    };
    let is_unknown = before.why_unknown(Kind::Pod).is_some() || outcome.doubts.iter().any(hides_outcome);
    let floor = if is_unknown { Impact::Unknown } else { Impact::None };
    of_workloads.map(|word| Impact::parse(word)).chain(of_blocks).fold(floor, Impact::min)
}

pub(super) fn not_checked(before: &Cluster, outcome: &Outcome<'_>) -> Vec<NotChecked> {
    let doubts = outcome.doubts.iter().filter_map(|doubt| doubt_entry(before, doubt));
    doubts.chain(require_pods(before)).chain(scale_up::doubts(outcome)).collect()
}

/// The cluster as it was, with the nodes that have come since in the slots that they have, so that those can be named.
/// `None` if none has come.
fn with_nodes_of<'a>(before: &Branch<'a>, nodes: &NodeIndex) -> Option<Branch<'a>> {
    let old = before.cluster().nodes();
    let mut gone = old.all().without(nodes.all());
    // A node that an autoscaler brings may have the slot of one that was deleted.
    if before.scaling().is_some() {
        gone.extend(
            old.all().intersection(nodes.all()).iter().filter(|&slot| old.node(slot).name != nodes.node(slot).name),
        );
    }
    let new = nodes.all().without(&old.all().without(&gone));
    (!new.is_empty()).then(|| {
        let mut named = before.fork();
        // Each takes the lowest slot that is free. A node may have come before or after another was deleted.
        let reused = new.intersection(&gone);
        named.put_nodes(new.without(&reused).iter().map(|slot| Node::clone(nodes.node(slot))));
        named.delete_nodes(&reused);
        named.put_nodes(reused.iter().map(|slot| Node::clone(nodes.node(slot))));
        named
    })
}

fn affected(pod: &Pod, node: Option<&Name>, reason: impl Into<String>) -> AffectedPod {
    let node = node.map(Name::to_string).unwrap_or_default();
    AffectedPod { namespace: pod.namespace.to_string(), name: pod.name.to_string(), node, reason: reason.into() }
}

/// By time and name. Adds to `shifts` what they cost each workload.
fn evictions(before: &Cluster, departures: &[Departure<'_>], shifts: &mut Vec<Shift>) -> Vec<Eviction> {
    let mut sorted = Vec::from_iter(departures);
    sorted.sort_by_key(|departure| (departure.after_seconds, &departure.pod.namespace, &departure.pod.name));
    let mut evictions: Vec<Eviction> = Vec::with_capacity(departures.len());
    let (mut previous_controller, mut previous_reason): (_, Option<&Reason>) = (None, None);
    for departure in sorted {
        let pod = departure.pod;
        let controller = pod.owner.as_ref().map(|owner| (&pod.namespace, owner));
        if std::mem::replace(&mut previous_controller, controller) != controller || controller.is_none() {
            shifts.push(Shift::new(&pod.namespace, before.top_owner(pod), 0));
        }
        if let Some(shift) = shifts.last_mut() {
            shift.add(departure, evictions.len());
        }
        // Most have the reason of the one before, and copying it costs less than wording it.
        let is_repeated = previous_reason.replace(&departure.reason) == Some(&departure.reason);
        let reason = match evictions.last().filter(|_| is_repeated) {
            Some(previous) => previous.reason.clone(),
            None => words::reason(&departure.reason),
        };
        evictions.push(eviction(before, departure, reason));
    }
    evictions
}

fn eviction(cluster: &Cluster, departure: &Departure<'_>, reason: String) -> Eviction {
    let outcome = fates::outcome(departure);
    Eviction {
        namespace: departure.pod.namespace.as_str().to_owned(),
        name: departure.pod.name.as_str().to_owned(),
        node: departure.pod.node.as_deref().unwrap_or("").to_owned(),
        after_seconds: departure.after_seconds,
        outcome: outcome.into_str().to_owned(),
        reason,
        round: if let Reason::Drain { round: later @ 1.. } = departure.reason { Some(later + 1) } else { None },
        to_node: departure.to().map(|slot| cluster.nodes().name(slot).as_str().to_owned()),
        detail: fates::detail(cluster, departure),
        scale_up: None,
        not_checked: match &departure.fate {
            Fate::Replaced { doubt: Some(doubt), .. } => {
                Some(doubt_entry(cluster, doubt).map_or(Rule::Controller, |entry| entry.rule).into_str().to_owned())
            }
            _ => None,
        },
    }
}

/// The worst first, and a finding for each that loses replicas.
fn workloads(
    before: &Cluster,
    budgets: &mut Budgets,
    shifts: &[Shift],
    evictions: &[Eviction],
) -> (Vec<WorkloadChange>, Vec<Finding>) {
    let mut shifts = Vec::from_iter(shifts);
    shifts.sort_by_key(|shift| (&shift.workload.0, &shift.workload.1));
    let outcome = |shifts: &[&Shift]| {
        let change = workload_change(before, &shifts[0].workload, shifts.iter().map(|shift| shift.replicas).sum());
        let unplaced: Vec<_> =
            shifts.iter().flat_map(|shift| &shift.unplaced).map(|&position| &evictions[position]).collect();
        let loss = loss(&change, &unplaced);
        (change, loss)
    };
    let by_workload = Vec::from_iter(shifts.chunk_by(|a, b| a.workload == b.workload));
    let mut outcomes = Vec::from_iter(by_workload.iter().copied().map(outcome));
    for (((change, _), impact), shifts) in
        outcomes.iter_mut().zip(impacts(before, budgets, &by_workload)).zip(&by_workload)
    {
        let ((namespace, owner), leaving) = (&shifts[0].workload, shifts.iter().map(|shift| shift.leaving).sum());
        change.impact = impact.word();
        change.is_down_for_a_while = impact != Impact::Down
            && leaving > 0
            && change.after > 0
            && before.ready_pods_of(namespace, owner).nth(leaving).is_none();
    }
    outcomes.sort_by_cached_key(|(change, _)| {
        (Impact::parse(&change.impact), change.after > 0, i64::from(change.after) - i64::from(change.before))
    });
    let (workloads, losses): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
    (workloads, losses.into_iter().flatten().collect())
}

fn impacts(before: &Cluster, budgets: &mut Budgets, by_workload: &[&[&Shift]]) -> Vec<Impact> {
    let (mut impacts, mut shortages, mut positions) = (Vec::new(), Vec::new(), Vec::new());
    for (position, shifts) in by_workload.iter().enumerate() {
        let (workload, change) = (&shifts[0].workload, shifts.iter().map(|shift| shift.serving).sum::<i64>());
        impacts.push(shifts.iter().map(|shift| shift.impact).fold(Impact::None, Impact::min));
        if impacts[position] != Impact::None && change < 0 {
            let left = (i64::from(serving(before, workload)) + change).max(0) as u32;
            shortages.push(Shortage { workload, left });
            positions.push(position);
        }
    }
    for (position, impact) in positions.into_iter().zip(grade(before, budgets, &shortages)) {
        impacts[position] = impacts[position].min(impact);
    }
    impacts
}

fn workload_change(cluster: &Cluster, (namespace, owner): &(Name, Owner), shift: i64) -> WorkloadChange {
    let before = cluster.running_pods_of(namespace, owner);
    let (kind, namespace, name) = (owner.kind.to_string(), namespace.to_string(), owner.name.to_string());
    WorkloadChange {
        kind,
        namespace,
        name,
        before,
        after: (i64::from(before) + shift).max(0) as u32,
        ..WorkloadChange::default()
    }
}

fn loss(change: &WorkloadChange, unplaced: &[&Eviction]) -> Option<Finding> {
    let cause = unplaced.first()?.detail.as_deref().unwrap_or("");
    let extent = match change.after {
        0 => "all its replicas".to_owned(),
        _ => format!("{} of {}", unplaced.len(), count(change.before, "replica")),
    };
    let names = unplaced.iter().map(|eviction| &eviction.name);
    let message = format!("loses {extent} ({}): {cause}", listing(names.clone(), 3));
    Some(
        Code::LosesReplicas
            .about(format!("{}/{}/{}", change.kind, change.namespace, change.name), message)
            .naming(names),
    )
}
