//! From a finished replay to its report.

use super::replay::{Departure, Replay};
use crate::advise::{Code, count, listing, not_checked};
use crate::api::v1::{Eviction, Finding, WhatIfResponse, WorkloadChange};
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
    let Replay { before, after, mut departures, mut shifts, .. } = replay;
    departures.sort_by_key(|Departure { after_seconds, pod, .. }| (*after_seconds, &pod.namespace, &pod.name));
    let mut evictions = Vec::with_capacity(departures.len());
    for siblings in departures
        .chunk_by(|a, b| a.pod.owner.is_some() && (&a.pod.namespace, &a.pod.owner) == (&b.pod.namespace, &b.pod.owner))
    {
        let positions = evictions.len()..evictions.len() + siblings.len();
        let unplaced: Vec<usize> = positions.filter(|&position| departures[position].to.is_none()).collect();
        let workload = (siblings[0].pod.namespace.clone(), before.top_owner(siblings[0].pod));
        shifts.push(Shift { workload, replicas: -(unplaced.len() as i64), unplaced });
        evictions.extend(siblings.iter().map(|departure| eviction(after.nodes(), departure)));
    }

    shifts.sort_by(|a, b| a.workload.cmp(&b.workload));
    let outcome = |shifts: &[Shift]| {
        let change = workload_change(before, &shifts[0].workload, shifts.iter().map(|shift| shift.replicas).sum());
        let unplaced: Vec<_> =
            shifts.iter().flat_map(|shift| &shift.unplaced).map(|&position| &departures[position]).collect();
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
    let pods = cluster.pods_of(namespace, owner);
    let before = pods.iter().filter(|pod| pod.node.is_some() && !pod.is_terminating).count() as i64;
    let (kind, namespace, name) = (owner.kind.to_string(), namespace.to_string(), owner.name.to_string());
    WorkloadChange { kind, namespace, name, before: before as u32, after: (before + shift).max(0) as u32 }
}

fn loss(change: &WorkloadChange, unplaced: &[&Departure<'_>]) -> Option<Finding> {
    let cause = unplaced.first()?.detail.as_deref().unwrap_or("");
    let extent = match change.after {
        0 => "all its replicas".to_owned(),
        _ => format!("{} of {}", unplaced.len(), count(change.before, "replica")),
    };
    let message =
        format!("loses {extent} ({}): {cause}", listing(unplaced.iter().map(|departure| &departure.pod.name), 3));
    Some(Code::LosesReplicas.about(format!("{}/{}/{}", change.kind, change.namespace, change.name), message))
}
