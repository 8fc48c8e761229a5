//! A what-if.

use super::scale_up::draw_scale_up;
use super::{findings, impact, timeline};
use crate::api::latest::{AffectedPod, Eviction, WhatIfResponse, WorkloadChange};
use crate::diagnose::scale_up::ScaleUpOutcome;
use crate::diagnose::{Code, EvictionOutcome, Impact};
use crate::model::Rule;
use crate::model::words::{count, listing};
use crate::render::page::{Page, Tone, grouped};

const MOST_ROWS: usize = 12;
const MOST_NAMED: usize = 3;

pub fn what_if(page: &mut Page, report: &WhatIfResponse) {
    pods(page, Tone::Error, "Blocked", &report.blocked);
    let (moved, unplaced): (Vec<&Eviction>, Vec<&Eviction>) =
        report.evictions.iter().partition(|eviction| eviction.to_node.is_some());
    evictions(page, Tone::Error, "Left without a node", &unplaced);
    if let Some(scale_up) = &report.scale_up {
        page.gap();
        draw_scale_up(page, 0, scale_up, &count(report.evictions.len(), "evicted pod"));
    }
    if page.is_html && !report.evictions.is_empty() {
        timeline::of_change(page, report);
    }
    workloads(page, &report.workloads);
    if !page.is_html {
        evictions(page, Tone::Strong, "Moved", &moved);
    }
    pods(page, Tone::Strong, "Staying", &report.staying);
    pods(page, Tone::Strong, "Arriving", &report.arriving);
    // The tables have said that already.
    let is_wide = page.is_wide() && !page.is_html;
    let shown = report.findings.iter().filter(|finding| is_wide || finding.code != Code::LosesReplicas.as_str());
    findings::all(page, shown);
    page.gap();
    page.not_checked(0, &report.not_checked);
    page.admission(report.dry_run.as_ref(), report.admission.as_ref(), &report.absent_kinds);
    page.scheduler(report.scheduler.as_ref());
    page.gap();
    sum_up(page, report, !unplaced.is_empty());
}

fn sum_up(page: &mut Page, report: &WhatIfResponse, is_any_unplaced: bool) {
    let with = |outcome: EvictionOutcome| {
        (
            report.evictions.iter().filter(|eviction| EvictionOutcome::of(eviction) == Some(outcome)).count(),
            outcome.into_str(),
        )
    };
    let outcomes = EvictionOutcome::ALL.map(with).into_iter().chain([(report.blocked.len(), "blocked")]);
    let outcomes: String =
        outcomes.filter(|(pods, _)| *pods > 0).map(|(pods, outcome)| format!(", {pods} {outcome}")).collect();
    let knows_pods = report.not_checked.iter().all(|gap| gap.rule != Rule::Pods.into_str());
    let caveat = if knows_pods { "" } else { ", of those that Berth could see" };
    let tone = match findings::worst(&report.findings) {
        _ if is_any_unplaced || !report.blocked.is_empty() => Tone::Error,
        Tone::Good if !report.not_checked.is_empty() => Tone::Warning,
        tone => tone,
    };
    let (mut nodes, pods) = (listing(&report.nodes, MOST_NAMED), count(report.evictions.len(), "pod"));
    if page.is_wide() && report.nodes.len() > MOST_NAMED {
        nodes = count(report.nodes.len(), "node");
        page.heading(Tone::Strong, &nodes);
        page.line(2, report.nodes.join(", "));
        page.gap();
    }
    page.sum_up(tone, format!("{nodes}: {pods} evicted{outcomes}{caveat}. The cluster was not changed."));
}

fn workloads(page: &mut Page, workloads: &[WorkloadChange]) {
    let mut changed = Vec::from_iter(workloads.iter().filter(|workload| workload.after != workload.before));
    changed.sort_by_key(|workload| (Impact::parse(&workload.impact), workload.kind == "DaemonSet"));
    let row = |workload: &&WorkloadChange| {
        let remark = if workload.after == 0 { "loses every replica" } else { impact::remark(&workload.impact) };
        let name = format!("{}/{}/{}", workload.kind, workload.namespace, workload.name);
        vec![name, workload.before.to_string(), workload.after.to_string(), remark.to_owned()]
    };
    if !changed.is_empty() {
        page.heading(Tone::Strong, "Replicas");
        page.table(2, &["WORKLOAD", "BEFORE", "AFTER", ""], page.some_of(&changed, MOST_ROWS).iter().map(row));
        page.and_more(2, &changed, MOST_ROWS, "workload");
    }
}

/// Pods that fare alike, for the same reason and at the same time, share a row.
fn evictions(page: &mut Page, tone: Tone, heading: &str, evictions: &[&Eviction]) {
    let is_wide = page.is_wide();
    let why = |eviction: &Eviction| match &eviction.detail {
        Some(detail) if is_wide => format!("{detail} ({})", eviction.reason),
        detail => detail.as_ref().unwrap_or(&eviction.reason).clone(),
    };
    let groups = grouped(evictions.iter().copied(), |eviction| {
        (
            eviction.after_seconds,
            outcome(eviction),
            why(eviction),
            is_wide.then_some((&eviction.namespace, &eviction.name)),
        )
    });
    let row = |alike: &Vec<&Eviction>| {
        let (first, to) = (alike[0], nodes(alike.iter().filter_map(|eviction| eviction.to_node.as_ref())));
        vec![
            if first.after_seconds == 0 { "at once".to_owned() } else { format!("{} s", first.after_seconds) },
            listing(
                alike.iter().map(|eviction| format!("{}/{}", eviction.namespace, eviction.name)),
                if alike.len() == 2 { 2 } else { 1 },
            ),
            nodes(alike.iter().map(|eviction| &eviction.node)),
            if to.is_empty() { outcome(first) } else { format!("{} ({to})", outcome(first)) },
            why(first),
        ]
    };
    if !groups.is_empty() {
        let shown = page.some_of(&groups, MOST_ROWS);
        page.heading(tone, heading);
        page.table(2, &["AFTER", "POD", "FROM", "OUTCOME", "WHY"], shown.iter().map(row));
        page.badges(3, shown.iter().map(|alike| super::story::eviction_tone(&alike[0].outcome)));
        page.left_out(2, groups[shown.len()..].iter().map(Vec::len).sum(), "pod");
    }
}

fn outcome(eviction: &Eviction) -> String {
    let outcome = &eviction.outcome;
    match eviction.scale_up.as_ref().filter(|_| eviction.to_node.is_none()) {
        Some(scale_up) if ScaleUpOutcome::parse(&scale_up.outcome) == ScaleUpOutcome::Yes => {
            format!("{outcome} until {} scales up", scale_up.pool.as_deref().unwrap_or("a pool"))
        }
        Some(scale_up) if ScaleUpOutcome::parse(&scale_up.outcome) == ScaleUpOutcome::Unknown => {
            format!("{outcome}; scale-up unknown")
        }
        _ => outcome.clone(),
    }
}

/// One or two by name, and more by their number.
fn nodes<'n>(nodes: impl Iterator<Item = &'n String>) -> String {
    let nodes = std::collections::BTreeSet::from_iter(nodes);
    if nodes.len() <= 2 { listing(nodes, 2) } else { count(nodes.len(), "node") }
}

fn pods(page: &mut Page, tone: Tone, heading: &str, pods: &[AffectedPod]) {
    let is_wide = page.is_wide();
    let groups = grouped(pods, |pod| (&pod.reason, is_wide.then_some((&pod.namespace, &pod.name, &pod.node))));
    let row = |alike: &Vec<&AffectedPod>| {
        let names = listing(alike.iter().map(|pod| format!("{}/{}", pod.namespace, pod.name)), 2);
        vec![names, nodes(alike.iter().map(|pod| &pod.node)), alike[0].reason.clone()]
    };
    if !groups.is_empty() {
        let shown = page.some_of(&groups, MOST_ROWS);
        page.heading(tone, heading);
        page.table(2, &["POD", "NODE", "WHY"], shown.iter().map(row));
        page.left_out(2, groups[shown.len()..].iter().map(Vec::len).sum(), "pod");
    }
}
