//! A what-if, as text.

use super::scale_up::scale_up;
use super::{Page, findings};
use crate::api::latest::{AffectedPod, Eviction, WhatIfResponse, WorkloadChange};
use crate::diagnose::EvictionOutcome;
use crate::diagnose::scale_up::Outcome;
use crate::model::words::{count, listing};

const MOST_ROWS: usize = 30;

pub fn what_if(page: &mut Page, report: &WhatIfResponse) {
    let changed: Vec<&WorkloadChange> =
        report.workloads.iter().filter(|workload| workload.after != workload.before).collect();
    if !changed.is_empty() {
        let row = |workload: &&WorkloadChange| {
            let remark = if workload.after == 0 { "loses every replica" } else { "" };
            vec![
                format!("{}/{}/{}", workload.kind, workload.namespace, workload.name),
                workload.before.to_string(),
                workload.after.to_string(),
                remark.to_owned(),
            ]
        };
        page.table(0, &["WORKLOAD", "BEFORE", "AFTER", ""], page.some_of(&changed, MOST_ROWS).iter().map(row));
        page.and_more(0, &changed, MOST_ROWS, "workload");
    }
    pods(page, "Blocked", &report.blocked);
    if !report.evictions.is_empty() {
        page.heading("Evicted");
        page.table(
            2,
            &["AFTER", "POD", "FROM", "OUTCOME", "WHY"],
            page.some_of(&report.evictions, MOST_ROWS).iter().map(eviction),
        );
        page.and_more(2, &report.evictions, MOST_ROWS, "pod");
    }
    if let Some(own) = &report.scale_up {
        page.gap();
        scale_up(page, 0, own, &count(report.evictions.len(), "evicted pod"));
    }
    pods(page, "Staying", &report.staying);
    pods(page, "Arriving", &report.arriving);
    findings::all(page, &report.findings);
    page.gap();
    page.not_checked(0, &report.not_checked);
    page.admission(report.admission.as_ref());
    page.scheduler(report.scheduler.as_ref());
    page.gap();
    let with = |outcome: EvictionOutcome| {
        (
            report.evictions.iter().filter(|eviction| EvictionOutcome::of(eviction) == Some(outcome)).count(),
            outcome.as_str(),
        )
    };
    let outcomes = EvictionOutcome::ALL.map(with).into_iter().chain([(report.blocked.len(), "blocked")]);
    let outcomes: String =
        outcomes.filter(|(pods, _)| *pods > 0).map(|(pods, outcome)| format!(", {pods} {outcome}")).collect();
    page.line(
        0,
        format!(
            "{}: {} evicted{outcomes}. The cluster was not changed.",
            listing(&report.nodes, 3),
            count(report.evictions.len(), "pod")
        ),
    );
}

fn eviction(eviction: &Eviction) -> Vec<String> {
    let after =
        if eviction.after_seconds == 0 { "at once".to_owned() } else { format!("{} s", eviction.after_seconds) };
    let outcome = eviction
        .to_node
        .as_ref()
        .map_or_else(|| eviction.outcome.clone(), |node| format!("{} ({node})", eviction.outcome));
    let outcome = match eviction.scale_up.as_ref().filter(|_| eviction.to_node.is_none()) {
        Some(own) if Outcome::parse(&own.outcome) == Outcome::Yes => {
            format!("{outcome} until {} scales up", own.pool.as_deref().unwrap_or("a pool"))
        }
        Some(own) if Outcome::parse(&own.outcome) == Outcome::Unknown => format!("{outcome}; scale-up unknown"),
        _ => outcome,
    };
    vec![
        after,
        format!("{}/{}", eviction.namespace, eviction.name),
        eviction.node.clone(),
        outcome,
        eviction.reason.clone(),
    ]
}

fn pods(page: &mut Page, heading: &str, pods: &[AffectedPod]) {
    if !pods.is_empty() {
        page.heading(heading);
        let row =
            |pod: &AffectedPod| vec![format!("{}/{}", pod.namespace, pod.name), pod.node.clone(), pod.reason.clone()];
        page.table(2, &["POD", "NODE", "WHY"], page.some_of(pods, MOST_ROWS).iter().map(row));
        page.and_more(2, pods, MOST_ROWS, "pod");
    }
}
