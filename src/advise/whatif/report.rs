//! From a finished replay to its report.

use super::replay::{Departure, Replay};
use crate::advise::{Code, count, listing, not_checked, order};
use crate::api::latest::{Eviction, Finding, WhatIfResponse, WorkloadChange};
use crate::index::{Cluster, NodeIndex};
use crate::model::{Name, Owner};

/// Some replicas that a workload gains or loses.
pub(super) struct Shift {
    workload: (Name, Owner),
    replicas: i64,
    /// The positions of those departures among them whose replacements got no node.
    unplaced: Vec<usize>,
}

impl Shift {
    pub fn new(namespace: &Name, owner: Owner, replicas: i64) -> Self {
        Self { workload: (namespace.clone(), owner), replicas, unplaced: Vec::new() }
    }
}

pub(super) fn report(replay: Replay<'_>) -> WhatIfResponse {
    let Replay { before, after, departures, mut shifts, .. } = replay;

    let sorted = order::by_scope_and_name(
        &departures,
        |departure| (departure.after_seconds, &departure.pod.namespace),
        |departure| &departure.pod.name,
    );
    let (mut evictions, mut previous) = (Vec::with_capacity(departures.len()), None);
    for departure in sorted {
        let Departure { pod, to, .. } = departure;
        let controller = pod.owner.as_ref().map(|owner| (&pod.namespace, owner));
        if std::mem::replace(&mut previous, controller) != controller || controller.is_none() {
            shifts.push(Shift::new(&pod.namespace, before.top_owner(pod), 0));
        }
        if let Some(shift) = shifts.last_mut().filter(|_| to.is_none()) {
            shift.replicas -= 1;
            shift.unplaced.push(evictions.len());
        }
        evictions.push(eviction(after.nodes(), departure));
    }

    let shifts: Vec<&Shift> = order::by_scope_and_name(
        &shifts,
        |shift| (&shift.workload.0, &shift.workload.1.kind),
        |shift| &shift.workload.1.name,
    )
    .collect();
    let outcome = |shifts: &[&Shift]| {
        let change = workload_change(before, &shifts[0].workload, shifts.iter().map(|shift| shift.replicas).sum());
        let unplaced: Vec<_> =
            shifts.iter().flat_map(|shift| &shift.unplaced).map(|&position| &evictions[position]).collect();
        let loss = loss(&change, &unplaced);
        (change, loss)
    };
    let mut outcomes: Vec<_> = shifts.chunk_by(|a, b| a.workload == b.workload).map(outcome).collect();
    outcomes.sort_by_cached_key(|(change, _)| (change.after > 0, i64::from(change.after) - i64::from(change.before)));
    let (workloads, losses): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
    WhatIfResponse {
        evictions,
        blocked: replay.blocked,
        workloads,
        findings: losses.into_iter().flatten().chain(replay.findings).collect(),
        not_checked: not_checked(replay.gaps),
        staying: replay.staying,
        arriving: replay.arriving,
        ..WhatIfResponse::default()
    }
}

fn eviction(nodes: &NodeIndex, departure: &Departure<'_>) -> Eviction {
    Eviction {
        namespace: departure.pod.namespace.as_str().to_owned(),
        name: departure.pod.name.as_str().to_owned(),
        node: departure.pod.node.as_deref().unwrap_or("").to_owned(),
        after_seconds: departure.after_seconds,
        outcome: departure.outcome.as_str().to_owned(),
        reason: str::to_owned(&departure.reason),
        to_node: departure.to.map(|slot| nodes.node(slot).name.as_str().to_owned()),
        detail: departure.detail.as_deref().map(str::to_owned),
    }
}

fn workload_change(cluster: &Cluster, (namespace, owner): &(Name, Owner), shift: i64) -> WorkloadChange {
    let before = cluster.running_pods_of(namespace, owner);
    let (kind, namespace, name) = (owner.kind.to_string(), namespace.to_string(), owner.name.to_string());
    WorkloadChange { kind, namespace, name, before, after: (i64::from(before) + shift).max(0) as u32 }
}

fn loss(change: &WorkloadChange, unplaced: &[&Eviction]) -> Option<Finding> {
    let cause = unplaced.first()?.detail.as_deref().unwrap_or("");
    let extent = match change.after {
        0 => "all its replicas".to_owned(),
        _ => format!("{} of {}", unplaced.len(), count(change.before, "replica")),
    };
    let message = format!("loses {extent} ({}): {cause}", listing(unplaced.iter().map(|eviction| &eviction.name), 3));
    Some(Code::LosesReplicas.about(format!("{}/{}/{}", change.kind, change.namespace, change.name), message))
}
