//! The cases of `--each`.

use std::collections::{BTreeMap, BTreeSet};

use super::{findings, impact};
use crate::api::latest::{Case, EachResponse, FailureCause, NotChecked, WorkloadChange};
use crate::diagnose::scale_up::ScaleUpOutcome;
use crate::diagnose::{Impact, Severity};
use crate::model::words::{count, listing};
use crate::render::page::{Page, Tone};

const MOST_GROUPS: usize = 10;
const MOST_CAUSES: usize = 4;

/// Each case is a `noun` that is `verb`: a node that is drained. With `is_partial`, it may have only some of its nodes.
pub fn each(page: &mut Page, report: &EachResponse, noun: &str, verb: &str, is_partial: bool) {
    let tally = Tally::new(report);
    lead(page, &tally, noun, verb);
    if is_partial {
        page.line(0, format!("Only the chosen nodes of each {noun} are {verb}, and its others stay."));
    }
    losses(page, report);
    // Causes that fail the very same cases are one story.
    let impacts = BTreeMap::from_iter(report.cases.iter().map(|case| (&case.name, Impact::parse(&case.impact))));
    let mut causes = Vec::from_iter(&report.causes);
    causes.sort_by_cached_key(|cause| {
        let worst = cause.cases.iter().filter_map(|name| impacts.get(name)).min();
        (worst, std::cmp::Reverse(cause.cases.len()), &cause.cases)
    });
    let groups: Vec<&[&FailureCause]> = causes.chunk_by(|a, b| a.cases == b.cases).collect();
    for group in page.some_of(&groups, MOST_GROUPS) {
        let cases = &group[0].cases;
        page.gap();
        let names = listing(cases, page.room_for(6).max(3));
        page.styled(0, Tone::Strong, &count(cases.len(), noun), &format!(": {}", names));
        for cause in page.some_of(group, MOST_CAUSES) {
            let example = if cases.len() > 1 { format!("for {}, ", cases[0]) } else { String::new() };
            page.line(2, format!("{}: {example}{}", cause.object, cause.message));
        }
        page.and_more(2, group, MOST_CAUSES, "workload");
    }
    page.gap();
    page.and_more(0, &groups, MOST_GROUPS, "cause");
    let is_helped = |case: &&Case| {
        !case.survives && case.blocked == 0 && ScaleUpOutcome::of(&case.scale_up) == Some(ScaleUpOutcome::Yes)
    };
    let helped = report.cases.iter().filter(is_helped).count();
    if helped > 0 && !report.accepts_scale_up {
        page.line(0, format!("In {helped} of those an autoscaler would bring nodes; --accept scale-up counts them."));
    }
    let unsure = Vec::from_iter(
        report
            .cases
            .iter()
            .filter(|case| case.survives && Impact::parse(&case.impact) == Impact::Unknown)
            .map(|case| &case.name),
    );
    if !unsure.is_empty() {
        let message = format!(
            "For {} the outcome of some pod is unknown: {}",
            count(unsure.len(), noun),
            page.listing(&unsure, 6)
        );
        page.line(0, message);
    }
    warnings(page, report, noun);
    if page.is_wide() {
        let row = |case: &Case| {
            let numbers =
                [case.nodes.len() as u32, case.evicted, case.unplaced, case.blocked].map(|number| number.to_string());
            [case.name.clone(), if case.survives { "yes" } else { "no" }.to_owned(), case.impact.clone()]
                .into_iter()
                .chain(numbers)
                .collect()
        };
        page.gap();
        page.table(
            0,
            &["CASE", "SURVIVES", "IMPACT", "NODES", "EVICTED", "UNPLACED", "BLOCKED"],
            report.cases.iter().map(row),
        );
        page.badges(2, report.cases.iter().map(|case| impact::tone(&case.impact)));
        details(page, report, noun);
    }
    findings::all(page, &report.findings);
    let (all, mut seen) =
        (report.cases.iter().flat_map(|case| &case.not_checked).chain(&report.not_checked), BTreeSet::new());
    let gaps: Vec<NotChecked> = all.filter(|gap| seen.insert((&gap.rule, &gap.message))).cloned().collect();
    page.gap();
    page.not_checked(0, &gaps);
    page.admission(None, report.admission.as_ref(), &report.absent_kinds);
    page.scheduler(report.scheduler.as_ref());
    let mut rest = String::new();
    if tally.degraded > 0 {
        rest += &format!(", and {} with fewer replicas", tally.degraded);
    }
    if tally.unknown > 0 {
        rest += &format!("; for {} it is not known", tally.unknown);
    }
    let (total, unharmed) =
        (count(report.cases.len(), noun), if tally.degraded > 0 { " with no lasting harm" } else { "" });
    page.sum_up(
        tally.tone(),
        format!(
            "{} of {total} can be {verb}{unharmed}, each by itself{rest}. The cluster was not changed.",
            tally.safe
        ),
    );
}

/// A cause is told for its first case and with a few pods. Here a search finds each pod that does not simply move.
fn details(page: &mut Page, report: &EachResponse, noun: &str) {
    for case in &report.cases {
        if !case.findings.is_empty() {
            page.heading(Tone::Strong, &format!("Findings for {noun} {}", case.name));
            findings::all(page, &case.findings);
        }
        if !case.unknown_pods.is_empty() {
            page.heading(Tone::Warning, &format!("Not known for {noun} {}", case.name));
            page.line(2, page.listing(&case.unknown_pods, 0));
        }
    }
    page.gap();
    page.line(0, format!("Pods that get another node are only counted. A what-if of one {noun} lists them."));
}

/// Each case is counted once.
#[derive(Default)]
struct Tally {
    down: usize,
    blocked: usize,
    below_budget: usize,
    /// They fail in some other way, as by an eviction loop.
    failing: usize,
    unknown: usize,
    degraded: usize,
    safe: usize,
    /// Whatever else they come to, they take a workload down for a while.
    dips: usize,
    has_gaps: bool,
}

impl Tally {
    fn new(report: &EachResponse) -> Self {
        let mut tally = Self::default();
        for case in &report.cases {
            *match Impact::parse(&case.impact) {
                Impact::Down => &mut tally.down,
                _ if case.blocked > 0 => &mut tally.blocked,
                Impact::BelowBudget => &mut tally.below_budget,
                Impact::Unknown => &mut tally.unknown,
                Impact::Degraded => &mut tally.degraded,
                Impact::None if case.survives => &mut tally.safe,
                Impact::None => &mut tally.failing,
            } += 1;
            tally.dips += usize::from(case.workloads.iter().any(|workload| workload.is_down_for_a_while));
            tally.has_gaps |= !case.not_checked.is_empty();
        }
        tally
    }

    fn harmful(&self) -> usize {
        self.down + self.blocked + self.below_budget + self.failing
    }

    fn tone(&self) -> Tone {
        if self.harmful() > 0 {
            Tone::Error
        } else if self.has_gaps || self.unknown + self.degraded + self.dips > 0 {
            Tone::Warning
        } else {
            Tone::Good
        }
    }
}

fn lead(page: &mut Page, tally: &Tally, noun: &str, verb: &str) {
    let total = count(tally.harmful() + tally.unknown + tally.degraded + tally.safe, noun);
    let harms = [
        (tally.down, "would take a workload down"),
        (tally.below_budget, "would take one below its budget"),
        (tally.blocked, "would block the drain"),
    ];
    let harms = listing(harms.iter().filter(|(cases, _)| *cases > 0).map(|(cases, harm)| format!("{cases} {harm}")), 3);
    let (lead, mut rest) = if tally.harmful() > 0 {
        let colon = if harms.is_empty() { "" } else { ": " };
        (format!("{} of {total} cannot be {verb}", tally.harmful()), format!("{colon}{harms}."))
    } else if tally.unknown > 0 {
        (
            format!("{} of {total} may not be {verb}", tally.unknown),
            ": what would come of that is not known.".to_owned(),
        )
    } else if tally.degraded > 0 {
        (format!("Any one of {total} can be {verb} with no lasting outage"), ".".to_owned())
    } else if tally.has_gaps {
        (format!("None of {total} is known to fail"), ", but some things could not be checked.".to_owned())
    } else {
        (format!("Any one of {total} can be {verb}"), ".".to_owned())
    };
    if tally.harmful() > 0 && tally.unknown > 0 {
        rest += &format!(" For {} more it is not known.", tally.unknown);
    }
    if tally.degraded > 0 {
        rest += &format!(" {} would only leave workloads with fewer replicas.", count(tally.degraded, noun));
    }
    if tally.dips > 0 {
        rest += &format!(" {} would take a workload down for a while.", count(tally.dips, noun));
    }
    page.styled(0, tally.tone(), &lead, &rest);
}

/// Each case that has some workloads which are hit, with them.
fn suffering(report: &EachResponse, is_hit: impl Fn(&WorkloadChange) -> bool) -> Vec<(&str, Vec<String>)> {
    let mut cases = Vec::new();
    for case in &report.cases {
        let hit = case.workloads.iter().filter(|workload| is_hit(workload));
        let names =
            Vec::from_iter(hit.map(|workload| format!("{}/{}/{}", workload.kind, workload.namespace, workload.name)));
        if !names.is_empty() {
            cases.push((case.name.as_str(), names));
        }
    }
    cases
}

fn losses(page: &mut Page, report: &EachResponse) {
    let [down, short] =
        [Impact::Down, Impact::BelowBudget].map(|impact| suffering(report, |own| Impact::parse(&own.impact) == impact));
    if !down.is_empty() {
        page.heading(Tone::Error, "Down");
    }
    for (case, workloads) in down {
        impact::outages(page, 2, Tone::Plain, case, &workloads);
    }
    let for_a_while = suffering(report, |own| own.is_down_for_a_while);
    for (tone, heading, cases) in
        [(Tone::Error, "Below their budgets", short), (Tone::Warning, "Down for a while", for_a_while)]
    {
        if !cases.is_empty() {
            page.heading(tone, heading);
        }
        for (case, workloads) in page.some_of(&cases, MOST_GROUPS) {
            page.line(2, format!("{case}: {}", listing(workloads, page.room_for(MOST_GROUPS))));
        }
        page.and_more(2, &cases, MOST_GROUPS, "case");
    }
}

/// Only `--strict` heeds them, and then it must be clear why it fails.
fn warnings(page: &mut Page, report: &EachResponse, noun: &str) {
    let mut by_code = BTreeMap::<&str, BTreeSet<&str>>::new();
    for case in &report.cases {
        for finding in case.findings.iter().filter(|finding| finding.severity == Severity::Warning.into_str()) {
            by_code.entry(&finding.code).or_default().insert(&case.name);
        }
    }
    for (code, cases) in by_code {
        page.line(
            0,
            format!("The warning {code} is given for {}: {}", count(cases.len(), noun), page.listing(&cases, 3)),
        );
    }
}
