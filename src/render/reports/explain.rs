//! The report of an explain: a line for each workload with its cause, and then each cause once, with its fix.

use std::collections::{BTreeMap, BTreeSet};

use super::check::check;
use super::findings;
use super::story::{self, sure_help};
use crate::api::latest::{CheckResponse, Finding, WorkloadReport};
use crate::diagnose::{Severity, Verdict};
use crate::model::words::{count, listing};
use crate::render::page::grouped;
use crate::render::{Page, Tone};

/// The table is the last thing that a short screen gives up.
const MOST_ROWS: usize = 160;
const MOST_ALIKE: usize = 60;
const MOST_STORIES: usize = 40;
const COMMANDS_TOGETHER: usize = 20;

/// One workload that is not running as it should.
struct Line<'r> {
    id: String,
    /// The first of its rows that have this cause.
    row: &'r WorkloadReport,
    cause: String,
    severity: Severity,
}

pub fn explain(page: &mut Page, report: &CheckResponse, if_none: &str) {
    let lines = lines(report);
    if lines.is_empty() {
        return check(page, report, if_none);
    }
    let groups = grouped(&lines, |line| (line.severity.into_str(), &line.cause));
    table(page, &groups);
    let has_one_workload = lines.iter().all(|line| line.id == lines[0].id);
    let is_asked_for = report.workloads.iter().any(|row| !row.nodes.is_empty() || !row.best_nodes.is_empty());
    let is_whole = has_one_workload || is_asked_for || page.is_wide() || page.is_html;
    let has_more = |row: &WorkloadReport| {
        !story::fixes(row, false).is_empty() || (is_whole && !(row.pools.is_empty() && row.not_checked.is_empty()))
    };
    let stories = Vec::from_iter(groups.iter().filter(|alike| has_more(alike[0].row) || is_asked_for));
    for alike in page.some_of(&stories, MOST_STORIES) {
        tell(page, alike, is_whole);
    }
    page.gap();
    page.and_more(0, &stories, MOST_STORIES, "explanation");
    if page.is_html && page.is_wide() {
        pods(page, report);
    }
    // A finding that a line has told in the same words is not told again.
    let mut told: BTreeMap<&str, Vec<&Line<'_>>> = BTreeMap::new();
    for line in &lines {
        told.entry(&line.id).or_default().push(line);
    }
    let is_told = |finding: &Finding| {
        let is_cause = |line: &Line<'_>| {
            let advice = finding.message.strip_prefix(line.row.cause());
            advice.is_some_and(|advice| advice.is_empty() || !line.row.fixes.is_empty())
                || !(has_one_workload || page.is_wide())
        };
        let about_it = told.get(finding.object.as_str()).map_or(&[][..], Vec::as_slice);
        about_it.iter().any(|line| line.row.code() == finding.code) && about_it.iter().any(|line| is_cause(line))
    };
    let untold = Vec::from_iter(report.findings.iter().filter(|finding| !is_told(finding)));
    findings::all(page, untold);
    page.gap();
    page.admission(None, report.admission.as_ref(), &report.absent_kinds);
    page.scheduler(report.scheduler.as_ref());
    sum_up(page, report, &lines, is_whole);
}

/// The worst first, and of equals those that have the smallest share of their pods.
fn lines(report: &CheckResponse) -> Vec<Line<'_>> {
    let severities =
        report.findings.iter().map(|finding| ((finding.code.as_str(), finding.object.clone()), Severity::of(finding)));
    let (severities, mut seen, mut lines) = (BTreeMap::from_iter(severities), BTreeSet::new(), Vec::new());
    for row in &report.workloads {
        let Some(cause) = row.cause.as_ref().filter(|_| row.owner.is_some()) else { continue };
        let id = story::owner(row);
        if !seen.insert((id.clone(), row.code())) {
            continue;
        }
        let of_finding = severities.get(&(row.code(), id.clone())).copied();
        let (severity, cause) = match (sure_help(row), Verdict::of(row)) {
            (Some(help), _) => (Severity::Warning, format!("it fits after {help}; for now {cause}")),
            (None, Some(Verdict::Fits | Verdict::Unknown)) => (of_finding.unwrap_or(Severity::Warning), cause.clone()),
            (None, _) => (Severity::Error, cause.clone()),
        };
        lines.push(Line { id, row, cause, severity });
    }
    let share = |line: &Line<'_>| {
        line.row
            .owner
            .as_ref()
            .map(|owner| (u64::from(owner.ready) * 1000).checked_div(owner.wanted.into()).unwrap_or(1000))
    };
    lines.sort_by(|left, right| (left.severity, share(left), &left.id).cmp(&(right.severity, share(right), &right.id)));
    lines
}

fn tone(severity: Severity) -> Tone {
    match severity {
        Severity::Error => Tone::Error,
        Severity::Warning => Tone::Warning,
        Severity::Note => Tone::Plain,
    }
}

fn table(page: &mut Page, groups: &[Vec<&Line<'_>>]) {
    let (mut rows, mut tones) = (Vec::new(), Vec::new());
    let shown_groups = page.some_of(groups, MOST_ROWS);
    let most = page.room_for(MOST_ALIKE).min((page.room_for(MOST_ROWS) / groups.len()).max(1));
    for alike in shown_groups {
        let (shown, rest) = alike.split_at(most.min(alike.len()));
        for (position, line) in shown.iter().enumerate() {
            let ready =
                line.row.owner.as_ref().map(|owner| format!("{}/{}", owner.ready, owner.wanted)).unwrap_or_default();
            rows.push(vec![
                line.id.clone(),
                ready,
                // A search may show a row without the one above it.
                if position == 0 || (page.is_html && page.is_wide()) {
                    line.cause.clone()
                } else {
                    "the same".to_owned()
                },
            ]);
        }
        if !rest.is_empty() {
            let mut by_namespace = BTreeMap::<&str, usize>::new();
            for line in rest {
                *by_namespace.entry(&line.row.namespace).or_default() += 1;
            }
            let places = listing(by_namespace.iter().map(|(namespace, number)| format!("{number} in {namespace}")), 12);
            rows.push(vec![
                format!("and {}", count(rest.len(), "more workload")),
                String::new(),
                format!("the same: {places}"),
            ]);
        }
        tones.resize(rows.len(), tone(alike[0].severity));
    }
    page.table(0, &["WORKLOAD", "READY", "CAUSE"], rows);
    page.badges(1, tones.into_iter());
    page.left_out(0, groups[shown_groups.len()..].iter().map(Vec::len).sum(), "workload");
}

/// A line is for a workload, and someone may search for one of its pods.
fn pods(page: &mut Page, report: &CheckResponse) {
    let pods = report.workloads.iter().filter(|row| row.kind == "Pod");
    let row = |pod: &WorkloadReport| {
        let state = pod.cause.clone().unwrap_or_else(|| "nothing keeps it from running".to_owned());
        vec![format!("{}/{}", pod.namespace, pod.name), story::owner(pod), state]
    };
    let rows = Vec::from_iter(pods.map(row));
    if !rows.is_empty() {
        page.heading(Tone::Strong, "Pods");
        page.table(2, &["POD", "WORKLOAD", "CAUSE"], rows);
    }
}

/// The story of the first of some workloads that have one cause, or unless it `is_whole`, only its first fix.
fn tell(page: &mut Page, alike: &[&Line<'_>], is_whole: bool) {
    let Line { id, row, severity, .. } = alike[0];
    let pod = if row.kind == "Pod" && !id.starts_with("Pod/") && is_whole {
        format!(", by its pod {}", row.name)
    } else {
        String::new()
    };
    let others =
        if alike.len() > 1 { format!(", the first of {} with this cause", alike.len()) } else { String::new() };
    page.gap();
    page.styled(0, tone(*severity), id, &format!("{others}{pod}"));
    if is_whole {
        story::story(page, row);
    } else if let Some((fix, node)) = story::fixes(row, false).first() {
        story::fix(page, id, fix, 1, &story::outcome(row, fix, node));
    }
    let first_command = |line: &&Line<'_>| story::fixes(line.row, false).first()?.0.command.clone();
    let mut seen = BTreeSet::from_iter(first_command(&alike[0]));
    let commands =
        Vec::from_iter(alike[1..].iter().filter_map(first_command).filter(|command| seen.insert(command.clone())));
    if !commands.is_empty() && (page.is_wide() || page.is_html) {
        page.styled(2, Tone::Good, "fix 1 of each of the others", "");
        for some in page.some_of(&commands, MOST_ALIKE).chunks(COMMANDS_TOGETHER) {
            page.code(6, &some.join("\n"));
        }
        page.and_more(2, &commands, MOST_ALIKE, "command");
    }
}

fn sum_up(page: &mut Page, report: &CheckResponse, lines: &[Line<'_>], is_whole: bool) {
    let mut worst = BTreeMap::new();
    for line in lines {
        worst.entry(&line.id).or_insert(line.severity);
    }
    let mut parts = Vec::new();
    for (severity, state) in [
        (Severity::Error, "stuck"),
        (Severity::Warning, "waiting"),
        (Severity::Note, "starting, short of pods or idle"),
    ] {
        let number = worst.values().filter(|other| **other == severity).count();
        parts.extend((number > 0).then(|| format!("{} {state}", count(number, "workload"))));
    }
    let errors = report.findings.iter().filter(|finding| Severity::of(finding) == Severity::Error).count();
    let has_other_errors = errors > 0 && lines[0].severity != Severity::Error;
    parts.extend(has_other_errors.then(|| count(errors, "error")));
    let advice = if is_whole { "" } else { ". Name one for all its reasons and fixes, or use -o wide" };
    page.sum_up(if has_other_errors { Tone::Error } else { tone(lines[0].severity) }, parts.join(", ") + advice);
}
