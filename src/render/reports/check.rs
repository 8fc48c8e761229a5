//! The report of a check, and of an explain that finds nothing wrong.

use std::collections::BTreeSet;

use super::findings;
use super::story::{fits, name, story, sure_help, tone, verdict};
use crate::api::latest::{CheckResponse, WorkloadReport};
use crate::diagnose::Verdict;
use crate::model::words::{count, listing};
use crate::render::page::{Page, Tone};

const MOST_ROWS: usize = 24;
const MOST_STORIES: usize = 10;
/// The `rank` of a workload that has room, and whose update stalls.
const STALLS: u8 = 2;

pub fn check(page: &mut Page, report: &CheckResponse, if_none: &str) {
    if report.workloads.is_empty() {
        findings::all(page, &report.findings);
        let tone = findings::worst(&report.findings);
        return page
            .sum_up(tone, if tone == Tone::Good { if_none.to_owned() } else { findings::tally(&report.findings) });
    }
    let mut workloads = Vec::from_iter(&report.workloads);
    let stalling = report.updates.iter().filter(|update| update.stalls);
    let stalling = BTreeSet::from_iter(stalling.map(|update| (&update.kind, &update.namespace, &update.name)));
    let stalls = |workload: &WorkloadReport| {
        fits(workload) && stalling.contains(&(&workload.kind, &workload.namespace, &workload.name))
    };
    workloads.sort_by_key(|workload| if stalls(workload) { STALLS } else { rank(workload) });
    let shows_fine = page.is_wide() || page.is_html;
    let (rows, fine) =
        workloads.split_at(workloads.partition_point(|workload| shows_fine || stalls(workload) || !is_fine(workload)));
    table(page, rows, &stalls);
    if !fine.is_empty() {
        page.line(0, one_line(fine));
    }
    let is_alone = report.workloads.len() == 1;
    let has_story = |workload: &WorkloadReport| {
        let is_asked_for = !workload.best_nodes.is_empty() || !workload.nodes.is_empty();
        (Verdict::of(workload) != Some(Verdict::Invalid) || !workload.fixes.is_empty())
            && (!is_fine(workload) || is_asked_for || page.is_wide() || (page.is_html && is_alone))
    };
    let stories = Vec::from_iter(workloads.iter().filter(|workload| has_story(workload)));
    let most =
        if report.workloads.iter().any(|workload| !workload.nodes.is_empty()) { usize::MAX } else { MOST_STORIES };
    for workload in page.some_of(&stories, most) {
        let placeable = format!(": {} of {} placeable", workload.placeable, count(workload.replicas, "replica"));
        page.gap();
        page.styled(0, tone(workload), &name(workload), if workload.not_evaluated { "" } else { &placeable });
        story(page, workload);
    }
    page.gap();
    page.and_more(0, &stories, most, "explanation");
    findings::all(page, &report.findings);
    page.gap();
    page.admission(report.dry_run.as_ref(), report.admission.as_ref(), &report.absent_kinds);
    page.scheduler(report.scheduler.as_ref());
    sum_up(page, report);
}

/// There is nothing to say of it. Of a queued one, the flavor is worth a line.
fn is_fine(workload: &WorkloadReport) -> bool {
    is_sure_to_fit(workload) && workload.queue.is_none()
}

/// A workload that fits may still lose its room to another that preempts.
fn is_sure_to_fit(workload: &WorkloadReport) -> bool {
    Verdict::of(workload) == Some(Verdict::Fits)
        && workload.preemption.is_none()
        && workload.scale_up.is_none()
        && workload.not_checked.is_empty()
}

/// The worst has the lowest.
fn rank(workload: &WorkloadReport) -> u8 {
    match Verdict::of(workload) {
        _ if is_sure_to_fit(workload) => 5,
        _ if fits(workload) => 4,
        _ if sure_help(workload).is_some() => 3,
        Some(Verdict::Partial) => 2,
        Some(Verdict::Unschedulable) => 1,
        _ => 0,
    }
}

fn replicas(workload: &WorkloadReport) -> String {
    let about = if workload.placeable_exact || workload.placeable == 0 { "" } else { "~" };
    format!("{about}{}/{}", workload.placeable, workload.replicas)
}

pub(super) fn table(page: &mut Page, rows: &[&WorkloadReport], stalls: &dyn Fn(&WorkloadReport) -> bool) {
    let row = |workload: &&WorkloadReport| {
        let verdict = verdict(workload) + if stalls(workload) { ", but stalls" } else { "" };
        let mut cells = [name(workload), verdict, "not checked".to_owned(), "-".to_owned()];
        if !workload.not_evaluated {
            (cells[2], cells[3]) =
                (replicas(workload), format!("{}/{}", workload.feasible_nodes, workload.total_nodes));
        }
        cells.into_iter().chain(workload.source.clone()).collect()
    };
    let (shown, header) = (page.some_of(rows, MOST_ROWS), ["WORKLOAD", "VERDICT", "REPLICAS", "NODES", "SOURCE"]);
    if !shown.is_empty() {
        let has_sources = shown.iter().any(|workload| workload.source.is_some());
        page.table(0, &header[..if has_sources { 5 } else { 4 }], shown.iter().map(row));
        page.badges(1, shown.iter().map(|workload| if stalls(workload) { Tone::Error } else { tone(workload) }));
        page.and_more(0, rows, MOST_ROWS, "workload");
    }
}

fn one_line(fine: &[&WorkloadReport]) -> String {
    let [only] = fine else {
        return format!("{} fit: {}", fine.len(), listing(fine.iter().map(|workload| name(workload)), 3));
    };
    let pools = if only.pools.is_empty() {
        String::new()
    } else {
        format!(", in {}", listing(only.pools.iter().map(|pool| &pool.name), 3))
    };
    let (feasible, total) = (only.feasible_nodes, only.total_nodes);
    format!("{} fits: {} replicas, {feasible}/{total} nodes{pools}", name(only), replicas(only))
}

fn sum_up(page: &mut Page, report: &CheckResponse) {
    let with =
        |test: &dyn Fn(&WorkloadReport) -> bool| report.workloads.iter().filter(|workload| test(workload)).count();
    let after = |help: &str| (with(&|workload| sure_help(workload) == Some(help)), format!("more after {help}"));
    let unknown = (with(&|workload| Verdict::of(workload) == Some(Verdict::Unknown)), "unknown".to_owned());
    let others = [after("preemption"), after("scale-up"), after("preemption and scale-up"), unknown];
    let others = String::from_iter(
        others.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!(", {number} {what}")),
    );
    let tone = match (report.workloads.iter().map(rank).min(), findings::worst(&report.findings)) {
        (Some(..=2), _) => Tone::Error,
        (Some(3 | 4), Tone::Good) => Tone::Warning,
        (_, tone) => tone,
    };
    let stalled = report.updates.iter().filter(|update| update.stalls).count();
    let others = if stalled > 0 { format!("{others}; {} would stall", count(stalled, "update")) } else { others };
    let (fitting, all) =
        (with(&|workload| Verdict::of(workload) == Some(Verdict::Fits)), count(report.workloads.len(), "workload"));
    let (tally, skipped) =
        (findings::tally(&report.findings), findings::skipped_note(page, report.skipped, &report.skipped_kinds));
    if fitting == report.workloads.len() && tone == Tone::Error {
        page.sum_up(tone, format!("{tally}, though {fitting} of {all} would have room{others}{skipped}"));
    } else {
        page.sum_up(tone, format!("{fitting} of {all} fit{others}; {tally}{skipped}"));
    }
}
