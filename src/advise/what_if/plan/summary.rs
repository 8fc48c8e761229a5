//! A plan as a whole: its start against its end, and what went wrong on the way.

use super::ending::{Ending, WorkloadId};
use super::journal::{Journal, id_text};
use super::player::{Extra, Player};
use crate::api::latest::{MoreNodes, MovedPod, PlanResponse, PlanStep, PlanWorkload, WhatIfResponse};
use crate::diagnose::impact::{Shortage, grade, serving};
use crate::diagnose::is_problem;
use crate::diagnose::{Code, Finding, Impact, Location, Severity, reports};
use crate::index::{Cluster, Coverage};
use crate::kinds::Kind;
use crate::model::words::{count, listing};
use crate::model::{NotChecked, Rule};
use crate::simulate::disruption::Budgets;

/// The response without its findings, and those. `others` are the endings in other orders.
pub(super) fn summary(
    player: Player<'_>,
    journal: Journal<'_>,
    ending: &Ending,
    end: &Cluster,
    others: &[Ending],
) -> (PlanResponse, Vec<Finding>) {
    let Journal {
        mut steps,
        lowest,
        moves,
        faults: mut findings,
        mut losses,
        wants,
        first_wants,
        unsure,
        mut not_checked,
        ..
    } = journal;
    not_checked.extend(ending.not_checked.iter().cloned());
    findings.extend(ending.remarks.iter().cloned());
    let is_checked = not_checked.is_empty();
    for (position, step) in steps.iter_mut().enumerate() {
        step.exact =
            is_checked && others.iter().all(|other| other.blocked.get(position) == Some(&ending.blocked[position]));
    }
    steps.extend(ending.skipped.iter().map(skipped));
    let mut workloads = Vec::new();
    for (id @ (namespace, owner), &after) in &ending.replicas {
        let before = player.start.cluster().running_pods_of(namespace, owner);
        let (fewest, line) = lowest.get(id).copied().unwrap_or((before.min(after), 0));
        workloads.push(PlanWorkload {
            kind: owner.kind.to_string(),
            namespace: namespace.to_string(),
            name: owner.name.to_string(),
            before,
            after,
            lowest: fewest,
            lowest_line: (line > 0).then_some(line),
            impact: if unsure.contains(id) { Impact::Unknown } else { Impact::None }.word(),
            impact_on_the_way: String::new(),
            is_short: wants.contains_key(id) || ending.lost_for_good.contains(id),
            exact: is_checked && others.iter().all(|other| other.replicas.get(id).copied().unwrap_or(before) == after),
        });
    }
    add_impacts(player.start.cluster(), end, ending, &mut workloads);
    workloads.sort_by_key(|row| {
        let impacts = [&row.impact, &row.impact_on_the_way].map(|word| Impact::parse(word));
        (impacts, !row.is_short, row.kind == "DaemonSet", i64::from(row.after) - i64::from(row.before))
    });
    // In another order, a step may touch a workload that this one leaves alone.
    let is_same = |id: &WorkloadId, after: u32| {
        ending.replicas.contains_key(id) || after == player.start.cluster().running_pods_of(&id.0, &id.1)
    };
    let is_exact = steps.iter().all(|step| step.exact || step.status == "skipped")
        && workloads.iter().all(|workload| workload.exact)
        && others.iter().flat_map(|other| &other.replicas).all(|(id, after)| is_same(id, *after));
    let unlike = others.iter().filter(|other| other.is_well() != ending.is_well()).count();
    if unlike > 0 {
        let verb = if ending.is_well() { "badly" } else { "well" };
        let message = format!(
            "it ends {verb} in {unlike} of {} other orders in which the scheduler and controllers could act",
            others.len()
        );
        findings.push(Code::OrderDependent.about("", &message));
        not_checked.push(NotChecked::new(Rule::SchedulingOrder, message));
    }

    for finding in findings.iter_mut().filter(|finding| finding.code == Code::EvictionLoop && ending.loops.is_empty()) {
        finding.severity = Severity::Warning;
        finding.message += ", until a later step ends that";
    }
    losses.retain(|id, _| ending.lost_for_good.contains(id));
    let has_waited = first_wants.iter().filter(|(id, _)| !wants.contains_key(id) && !losses.contains_key(id));
    let waits = Vec::from_iter(has_waited.map(|(id, place)| {
        Code::PodsWait.about(id_text(id), "some of its pods have no node from this step until a later one").at(place)
    }));
    findings.extend(losses.into_values().chain(wants.into_values()).chain(waits));
    findings.sort_by_key(|finding| (finding.severity, finding.location.as_ref().map(|place| place.line)));
    let moved_again = Vec::from_iter(moves.into_values().filter(|pod| pod.lines.len() > 1));
    findings.extend(moves_twice(player, &steps, &moved_again));
    let first_problem = steps.iter().find(|step| is_problem(step));
    let is_unknown = end.why_unknown(Kind::Pod).is_some()
        || not_checked.iter().any(|gap| {
            gap.rule == Rule::PodDisruptionBudget && end.coverage(Kind::PodDisruptionBudget) != Coverage::Absent
        });
    let floor = if is_unknown || !ending.loops.is_empty() { Impact::Unknown } else { Impact::None };
    let impact = workloads.iter().map(|row| Impact::parse(&row.impact)).fold(floor, Impact::min).word();
    let impact_on_the_way =
        workloads.iter().map(|row| Impact::parse(&row.impact_on_the_way)).fold(floor, Impact::min).word();
    let (first_problem_line, not_checked) = (first_problem.map(|step| step.line), reports::not_checked(not_checked));
    let response =
        PlanResponse { first_problem_line, steps, workloads, moved_again, not_checked, impact, ..Default::default() };
    let response = PlanResponse { ends_well: ending.is_well(), exact: is_exact, impact_on_the_way, ..response };
    (response, findings)
}

/// `rows` are those of the ending's workloads, in its order.
fn add_impacts(start: &Cluster, end: &Cluster, ending: &Ending, rows: &mut [PlanWorkload]) {
    let mut budgets = Budgets::new(start);
    let mut short = Vec::from_iter(ending.replicas.keys().zip(rows.iter_mut()).filter(|(_, row)| row.is_short));
    let shortages =
        Vec::from_iter(short.iter().map(|&(workload, _)| Shortage { workload, left: serving(end, workload) }));
    for ((_, row), impact) in short.iter_mut().zip(grade(start, &mut budgets, &shortages)) {
        row.impact = Impact::parse(&row.impact).min(impact).word();
    }
    for (workload, row) in ending.replicas.keys().zip(rows) {
        // It is no loss to be scaled down, or for a DaemonSet's pod to go with its node.
        let dips = row.lowest_line.is_some() && row.lowest < row.before.min(row.after) && row.kind != "DaemonSet";
        let at_lowest =
            if dips { grade(start, &mut budgets, &[Shortage { workload, left: row.lowest }])[0] } else { Impact::None };
        row.impact_on_the_way = Impact::parse(&row.impact).min(at_lowest).word();
    }
}

fn skipped((line, command): &(u32, String)) -> PlanStep {
    let report = Some(WhatIfResponse::default());
    PlanStep { line: *line, command: command.clone(), status: "skipped".to_owned(), report, ..PlanStep::default() }
}

fn place(player: Player<'_>, step: &PlanStep) -> Location {
    Location { file: player.file.to_owned(), line: step.line, excerpt: step.command.clone(), template: None }
}

fn moves_twice(player: Player<'_>, steps: &[PlanStep], pods: &[MovedPod]) -> Option<Finding> {
    let line = pods.iter().map(|pod| pod.lines[1]).min().filter(|_| !player.file.is_empty())?;
    let all = pods.iter().map(|pod| format!("{}/{}", pod.namespace, pod.name));
    let names = listing(all.clone(), 3);
    let message = format!(
        "{} would likely land on a node that a later step clears, and move again ({names}); cordon all those nodes first",
        count(pods.len(), "pod")
    );
    Some(
        Code::MovesTwice
            .about("", message)
            .naming(all)
            .at(&place(player, steps.iter().find(|step| step.line == line)?)),
    )
}

pub(super) fn more_nodes(
    player: Player<'_>,
    steps: &[PlanStep],
    ending: &Ending,
    extra: &Extra,
) -> (MoreNodes, Finding) {
    let (step, nodes) = (&steps[extra.step.min(steps.len() - 1)], count(extra.count, "more node"));
    let (like, message) = match (&extra.model, ending.adds.iter().find(|(own, ..)| *own == extra.step)) {
        (None, Some((_, added, like))) => {
            (like.clone(), format!("{nodes} would mend it: add {} here in place of {added}", added + extra.count))
        }
        (model, _) => {
            let model = model.as_deref().unwrap_or_default();
            (
                model.to_owned(),
                format!("{nodes} like {model} would mend it, added before this step and left alone by the rest"),
            )
        }
    };
    (
        MoreNodes { count: extra.count, like, line: step.line },
        Code::MoreNodes.about("", message).at(&place(player, step)),
    )
}
