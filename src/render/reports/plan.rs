//! A plan.

use super::findings::{self, warnings};
use super::{impact, timeline};
use crate::api::latest::{MovedPod, PlanResponse, PlanStep, PlanWorkload, PoolUpgrade};
use crate::diagnose::{Code, Impact, Severity, is_problem};
use crate::model::Rule;
use crate::model::words::{count, listing};
use crate::render::page::{Page, Tone};

const MOST_ROWS: usize = 20;
const MOST_WARNED_STEPS: usize = 3;
const LONGEST_COMMAND: usize = 70;

pub fn plan(page: &mut Page, report: &PlanResponse) {
    let unit = if report.upgrades.is_empty() { "Line" } else { "Step" };
    lead(page, report, unit);
    let (remedies, others): (Vec<_>, Vec<_>) =
        report.findings.iter().partition(|finding| page.is_html && finding.code == Code::MoreNodes.as_str());
    // A terminal is read from its end, and a page from its top.
    page.blocks.extend(remedies.into_iter().map(|remedy| findings::block(&[remedy], false)));
    outages(page, report);
    upgrades(page, report);
    if page.is_html {
        timeline::of_plan(page, &report.steps, unit);
    } else {
        steps(page, report, unit);
    }
    if !report.workloads.is_empty() {
        page.gap();
        let rows =
            page.some_of(&report.workloads, MOST_ROWS).iter().map(|workload| workload_row(report, workload, unit));
        page.table(0, &["WORKLOAD", "BEFORE", "LOWEST", "AFTER", ""], rows);
        page.and_more(0, &report.workloads, MOST_ROWS, "workload");
    }
    if !report.moved_again.is_empty() {
        let row = |pod: &MovedPod| {
            let lines = Vec::from_iter(pod.lines.iter().map(u32::to_string));
            vec![format!("{}/{}", pod.namespace, pod.name), pod.nodes.join(" > "), lines.join(", ")]
        };
        page.heading(Tone::Strong, "Moved more than once");
        let shown = page.some_of(&report.moved_again, MOST_ROWS / 2);
        page.table(2, &["POD", "LIKELY NODES", &format!("{}S", unit.to_uppercase())], shown.iter().map(row));
        page.and_more(2, &report.moved_again, MOST_ROWS / 2, "pod");
    }
    findings::all(page, others);
    findings_of_steps(page, &report.steps, unit);
    page.gap();
    page.not_checked(0, &report.not_checked);
    page.admission(report.dry_run.as_ref(), report.admission.as_ref(), &report.absent_kinds);
    page.scheduler(report.scheduler.as_ref());
    page.gap();
    let may_be_helped = report.not_checked.iter().any(|gap| gap.rule == Rule::ScaleUp.into_str())
        && report.steps.iter().all(|step| step.status != "blocked" || step.is_handled);
    let end = if report.ends_well {
        "ends well"
    } else if may_be_helped {
        "ends well only if more nodes come, which is not known"
    } else if Impact::parse(&report.impact) == Impact::Degraded
        && !report.steps.iter().any(|step| is_problem(step) && step.status != "strands")
    {
        "ends with fewer replicas, and no lasting outage"
    } else {
        "ends badly"
    };
    let passing: usize = report.steps.iter().map(warnings).sum();
    let on_the_way =
        if passing == 0 { String::new() } else { format!(", and {} on the way", count(passing, "warning")) };
    let tone = match findings::worst(&report.findings) {
        _ if !report.ends_well => Tone::Error,
        Tone::Good if passing > 0 || report.first_problem_line.is_some() => Tone::Warning,
        tone => tone,
    };
    page.sum_up(
        tone,
        format!(
            "The {} of {} {end}; {}{on_the_way}. Nothing was run.",
            if report.upgrades.is_empty() { "plan" } else { "upgrade" },
            count(report.steps.len(), "step"),
            findings::tally(&report.findings)
        ),
    );
}

fn outages(page: &mut Page, report: &PlanResponse) {
    let is = |word: &str, impact: Impact| Impact::parse(word) == impact;
    let names = |is_hit: &dyn Fn(&PlanWorkload) -> bool| {
        Vec::from_iter(report.workloads.iter().filter(|workload| is_hit(workload)).map(id))
    };
    impact::outages(page, 0, Tone::Error, "Down in the end", &names(&|own| is(&own.impact, Impact::Down)));
    let for_a_while = names(&|own| is(&own.impact_on_the_way, Impact::Down) && !is(&own.impact, Impact::Down));
    impact::outages(page, 0, Tone::Warning, "Down for a while", &for_a_while);
    let short = names(&|own| is(&own.impact_on_the_way, Impact::BelowBudget));
    if !short.is_empty() {
        page.styled(
            0,
            Tone::Warning,
            "Below their budgets",
            &format!(": {}", listing(&short, page.room_for(MOST_ROWS))),
        );
    }
}

fn upgrades(page: &mut Page, report: &PlanResponse) {
    if report.upgrades.is_empty() {
        return;
    }
    let was_given_up = report.findings.iter().any(|finding| finding.message.contains("the least surge"));
    match report.least_surge {
        Some(0) => page.line(0, "The least surge that ends well is 0, with which pods may have to wait for a node."),
        Some(surge) => page.line(0, format!("The least surge that ends well is {surge}.")),
        None if was_given_up => {}
        None => page.line(0, "No surge makes it end well."),
    }
    let row = |pool: &PoolUpgrade| {
        let at_budget = match pool.wait_minutes {
            Some(minutes) if pool.deletes_held_pods => format!("deletes the pods after {minutes} min"),
            Some(minutes) => format!("fails after {minutes} min"),
            None => "waits for ever".to_owned(),
        };
        let platform = if pool.platform.is_empty() { "-" } else { &pool.platform };
        let [nodes, surge, unavailable] =
            [pool.nodes, pool.max_surge, pool.max_unavailable].map(|number| number.to_string());
        vec![pool.pool.clone(), platform.to_owned(), nodes, surge, unavailable, at_budget]
    };
    page.gap();
    let header = ["POOL", "PLATFORM", "NODES", "SURGE", "UNAVAILABLE", "IF A BUDGET HOLDS"];
    page.table(0, &header, page.some_of(&report.upgrades, MOST_ROWS).iter().map(row));
    page.and_more(0, &report.upgrades, MOST_ROWS, "pool");
}

fn steps(page: &mut Page, report: &PlanResponse, unit: &str) {
    let is_short = report.steps.len() <= page.room_for(MOST_ROWS);
    let shown = Vec::from_iter(report.steps.iter().filter(|step| is_short || step.status != "ok"));
    if !shown.is_empty() {
        let rows = Vec::from_iter(page.some_of(&shown, MOST_ROWS).iter().map(|step| step_row(step, page.is_wide())));
        page.gap();
        page.table(
            0,
            &[&unit.to_uppercase(), if report.upgrades.is_empty() { "STEP" } else { "ACTION" }, "OUTCOME", "EVICTED"],
            rows,
        );
        page.badges(2, page.some_of(&shown, MOST_ROWS).iter().map(|step| super::timeline::step_tone(step)));
        page.and_more(0, &shown, MOST_ROWS, "step");
    }
    page.left_out(0, report.steps.len() - shown.len(), "good step");
}

/// Where room is short, only their warnings: the plan's own findings have the errors that last.
fn findings_of_steps(page: &mut Page, steps: &[PlanStep], unit: &str) {
    let is_wide = page.is_wide();
    let mut found = Vec::new();
    for step in steps {
        let all = step.report.iter().flat_map(|report| &report.findings);
        let shown = Vec::from_iter(all.filter(|finding| is_wide || Severity::of(finding) == Severity::Warning));
        if !shown.is_empty() {
            found.push((step, shown));
        }
    }
    for (step, shown) in page.some_of(&found, MOST_WARNED_STEPS) {
        page.heading(Tone::Strong, &format!("{unit} {}: {}", step.line, step.command));
        findings::all(page, shown.iter().copied());
    }
    page.and_more(0, &found, MOST_WARNED_STEPS, "warned step");
}

fn lead(page: &mut Page, report: &PlanResponse, unit: &str) {
    // Pods that wait for a later step matter less than a step that fails.
    let problems = || report.steps.iter().filter(|step| is_problem(step));
    let Some(step) = problems().find(|step| step.status != "strands").or_else(|| problems().next()) else {
        if !report.not_checked.is_empty() {
            let lead = "No step is known to go wrong";
            return page.styled(0, Tone::Warning, lead, ", but some things could not be checked.");
        }
        let lead = if report.steps.iter().any(|step| step.is_handled) {
            "No step fails but as the script expects"
        } else {
            "Every step goes through"
        };
        return page.styled(0, Tone::Good, lead, ", and every pod that moves has a node.");
    };
    let what = match step.status.as_str() {
        "blocked" => "is blocked",
        "forced" => "breaks a budget",
        _ if report.ends_well => "leaves pods without a node for a while",
        _ => "leaves pods without a node",
    };
    page.styled(
        0,
        if report.ends_well { Tone::Warning } else { Tone::Error },
        &format!("{unit} {} {what}", step.line),
        &format!(": {}", step.command),
    );
    let Some(report) = &step.report else { return };
    let held = report.blocked.iter().map(|pod| format!("{}/{}: {}", pod.namespace, pod.name, pod.reason));
    let errors = report.findings.iter().filter(|finding| {
        Severity::of(finding) == Severity::Error && !Code::named(&finding.code).is_some_and(Code::is_about_drain)
    });
    let causes = Vec::from_iter(held.chain(
        errors.map(|finding| format!("{}: {}", finding.object, finding.message).trim_start_matches(": ").to_owned()),
    ));
    for cause in page.some_of(&causes, 5) {
        page.line(2, cause);
    }
    page.and_more(2, &causes, 5, "cause");
}

fn step_row(step: &PlanStep, is_wide: bool) -> Vec<String> {
    let mut command = step.command.clone();
    if let Some((end, _)) = command.char_indices().nth(LONGEST_COMMAND).filter(|_| !is_wide) {
        command.replace_range(end.., "...");
    }
    let (evicted, warnings) = (step.report.as_ref().map_or(0, |report| report.evictions.len()), warnings(step));
    let outcome =
        if warnings == 0 { step.status.clone() } else { format!("{}, {}", step.status, count(warnings, "warning")) };
    vec![step.line.to_string(), command, outcome, if evicted == 0 { "-".to_owned() } else { evicted.to_string() }]
}

fn id(workload: &PlanWorkload) -> String {
    format!("{}/{}/{}", workload.kind, workload.namespace, workload.name)
}

fn workload_row(report: &PlanResponse, workload: &PlanWorkload, unit: &str) -> Vec<String> {
    let id = id(workload);
    let stalls =
        report.findings.iter().any(|finding| finding.code == Code::RolloutStalls.as_str() && finding.object == id);
    let remark = match workload.lowest_line {
        _ if stalls => "its update stalls".to_owned(),
        _ if workload.is_short => format!("ends {}", impact::remark(&workload.impact)),
        Some(line) if Impact::parse(&workload.impact_on_the_way) <= Impact::BelowBudget => {
            format!("may be {} at {} {line}", impact::remark(&workload.impact_on_the_way), unit.to_lowercase())
        }
        _ => impact::remark(&workload.impact).to_owned(),
    };
    let after = format!("{}{}", if workload.exact { "" } else { "~" }, workload.after);
    vec![id, workload.before.to_string(), workload.lowest.to_string(), after, remark]
}
