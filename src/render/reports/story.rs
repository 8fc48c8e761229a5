//! Why one workload fits or does not, and what would fix it.

use super::scale_up::draw_scale_up;
use crate::admit::queue::When;
use crate::api::latest::{
    DaemonCoverage, Fix, NodeGroup, NodeReport, PoolReport, Preemption, Reason, ScaleUp, Victim, WorkloadReport,
};
use crate::api::patch;
use crate::diagnose::fix::lines_of;
use crate::diagnose::scale_up::ScaleUpOutcome;
use crate::diagnose::{EvictionOutcome, Verdict, WorkloadOutcome};
use crate::model::Rule;
use crate::model::words::{count, listing};
use crate::render::page::{Block, Page, Tone};

const MOST_POOLS: usize = 5;
const MOST_REASONS: usize = 4;
const MOST_VICTIMS: usize = 10;
const MOST_FIXES: usize = 6;
/// A victim that the caller may not know of has no name.
const HIDDEN: &str = "(a pod of another namespace)";

pub(super) fn name(workload: &WorkloadReport) -> String {
    format!("{}/{}/{}", workload.kind, workload.namespace, workload.name)
}

/// The row of an explain is for a pod, and this is its workload.
pub fn owner(row: &WorkloadReport) -> String {
    row.owner.as_ref().map_or_else(|| name(row), |owner| format!("{}/{}/{}", owner.kind, row.namespace, owner.name))
}

/// The help with which it is sure to fit, if it needs some.
pub(super) fn sure_help(workload: &WorkloadReport) -> Option<&'static str> {
    let is_checked = workload.not_checked.iter().all(|entry| entry.rule == Rule::Scores.into_str());
    let will_scale_up = ScaleUpOutcome::of(&workload.scale_up) == Some(ScaleUpOutcome::Yes);
    match WorkloadOutcome::of(workload) {
        WorkloadOutcome::NeedsPreemption | WorkloadOutcome::NeedsEither if is_checked => Some("preemption"),
        WorkloadOutcome::NeedsScaleUp | WorkloadOutcome::NeedsEither if will_scale_up => Some("scale-up"),
        WorkloadOutcome::NeedsBoth if will_scale_up => Some("preemption and scale-up"),
        _ => None,
    }
}

pub(super) fn verdict(workload: &WorkloadReport) -> String {
    let verdict = &workload.verdict;
    match (sure_help(workload), &workload.preemption, &workload.scale_up) {
        (Some(help), ..) => format!("fits after {help}"),
        (_, Some(helped), _) if helped.placeable == workload.replicas => "unknown after preemption".to_owned(),
        (_, Some(helped), _) => format!("{verdict}; {} after preemption", helped.placeable),
        (_, _, Some(scaled)) if ScaleUpOutcome::parse(&scaled.outcome) == ScaleUpOutcome::Unknown => {
            format!("{verdict}; scale-up unknown")
        }
        (_, _, Some(scaled)) if scaled.placeable > workload.placeable => {
            format!("{verdict}; {} after scale-up", scaled.placeable)
        }
        _ => verdict.clone(),
    }
}

pub(super) fn fits(workload: &WorkloadReport) -> bool {
    matches!(WorkloadOutcome::of(workload), WorkloadOutcome::Fits | WorkloadOutcome::Displaced)
}

pub(super) fn tone(workload: &WorkloadReport) -> Tone {
    if Verdict::of(workload) == Some(Verdict::Fits) {
        Tone::Good
    } else if fits(workload) || sure_help(workload).is_some() {
        Tone::Warning
    } else {
        Tone::Error
    }
}

pub(super) fn story(page: &mut Page, workload: &WorkloadReport) {
    if let Some(queue) = workload.queue.as_ref().filter(|queue| queue.admitted == When::Now.into_str()) {
        page.line(2, &queue.message);
    }
    if let Some(message) = workload.scheduler_message.as_ref().filter(|message| !message.is_empty()) {
        page.line(2, message);
    }
    match &workload.daemon_set {
        Some(coverage) => daemon_set(page, coverage),
        None if fits(workload) => open_pools(page, &workload.pools),
        // Where new nodes come, the old ones are beside the point.
        None if workload.scale_up.as_ref().is_some_and(|scale_up| scale_up.placeable > workload.placeable) => {
            closed_pools(page, &workload.pools, 1);
        }
        None => closed_pools(page, &workload.pools, MOST_POOLS),
    }
    if !workload.best_nodes.is_empty() {
        let most = page.room_for(6).max(3);
        page.styled(2, Tone::Strong, "best by all scores", &format!(": {}", listing(&workload.best_nodes, most)));
    }
    if let Some(helped) = &workload.preemption {
        preemption(page, helped, workload.replicas);
    }
    // Where preemption makes all the room, no pool is asked, and there is nothing to add.
    let is_told = |scale_up: &&ScaleUp| {
        workload.preemption.is_none()
            || !scale_up.pools.is_empty()
            || ScaleUpOutcome::parse(&scale_up.outcome) != ScaleUpOutcome::Yes
    };
    if let Some(scale_up) = workload.scale_up.as_ref().filter(is_told) {
        draw_scale_up(page, 2, scale_up, &count(workload.replicas, "replica"));
    }
    let fixes = fixes(workload, page.is_wide());
    for (&(fix, node), number) in page.some_of(&fixes, MOST_FIXES).iter().zip(1..) {
        self::fix(page, &owner(workload), fix, number, &outcome(workload, fix, node));
    }
    page.and_more(2, &fixes, MOST_FIXES, "alternative");
    page.not_checked(2, &workload.not_checked);
    if !workload.nodes.is_empty() {
        let rows = workload.nodes.iter().map(|node| node_row(page, node, !workload.best_nodes.is_empty()));
        page.table(2, &["NODE", "SCORE", "REASONS"], Vec::from_iter(rows));
    }
}

/// Each with what its `feasible_nodes` count. A workload that only waits for its nodes needs no fix, and one that a pool
/// nearly serves needs few others, unless the page `is_wide`.
pub(super) fn fixes(workload: &WorkloadReport, is_wide: bool) -> Vec<(&Fix, &'static str)> {
    let mut fixes =
        Vec::from_iter(workload.scale_up.iter().flat_map(|scale_up| &scale_up.fixes).map(|fix| (fix, "new node")));
    let most = match ScaleUpOutcome::of(&workload.scale_up) {
        _ if is_wide => usize::MAX,
        Some(ScaleUpOutcome::Yes) => 0,
        _ if fixes.iter().any(|(fix, _)| fix.placeable == workload.replicas) => 1,
        _ => usize::MAX,
    };
    // Correcting a slip comes before all that takes new nodes.
    let leads = workload.fixes.first().is_some_and(|fix| fix.is_correction);
    for (position, fix) in workload.fixes.iter().take(most).enumerate() {
        if position == 0 && leads {
            fixes.retain(|(known, _)| !known.is_same_change(fix));
            fixes.insert(0, (fix, "feasible node"));
        } else if fixes.iter().all(|(known, _)| !known.is_same_change(fix)) {
            fixes.push((fix, "feasible node"));
        }
    }
    fixes
}

pub(super) fn outcome(workload: &WorkloadReport, fix: &Fix, node: &str) -> String {
    let nodes = count(fix.feasible_nodes, node);
    // The row of an explain is for one pod, and its fixes are for the whole workload.
    if workload.owner.is_some() {
        nodes
    } else {
        format!("{} of {} placeable, on {nodes}", fix.placeable, workload.replicas)
    }
}

fn preemption(page: &mut Page, helped: &Preemption, replicas: u32) {
    let how = match &helped.node {
        Some(node) if helped.exact => format!("starting on {node}"),
        Some(node) => format!("starting on {node} or a node like it"),
        None => "once the workloads before it have evicted their victims".to_owned(),
    };
    page.styled(2, Tone::Warning, "with preemption", &format!(": {} of {replicas} placeable, {how}", helped.placeable));
    victims(page, "VICTIM", &helped.victims);
    victims(page, "EVICTED BY A REPLACEMENT", &helped.later_victims);
}

pub(super) fn eviction_tone(outcome: &str) -> Tone {
    match outcome.parse().ok() {
        Some(EvictionOutcome::Rescheduled) => Tone::Good,
        Some(EvictionOutcome::Stranded | EvictionOutcome::Lost | EvictionOutcome::Looping) => Tone::Error,
        Some(EvictionOutcome::Unknown) | None => Tone::Warning,
    }
}

fn victims(page: &mut Page, heading: &str, victims: &[Victim]) {
    let row = |victim: &Victim| {
        let outcome = victim.outcome.as_deref().unwrap_or("terminating");
        let outcome = victim.to_node.as_ref().map_or_else(|| outcome.to_owned(), |node| format!("{outcome} ({node})"));
        vec![
            match &victim.made_for {
                Some(workload) => format!("a new pod of {}/{workload}", victim.namespace),
                None if victim.name.is_empty() => HIDDEN.to_owned(),
                None => format!("{}/{}", victim.namespace, victim.name),
            },
            victim.node.clone(),
            outcome,
            victim.detail.clone().unwrap_or_default(),
        ]
    };
    if !victims.is_empty() {
        let shown = page.some_of(victims, MOST_VICTIMS);
        page.table(4, &[heading, "FROM", "OUTCOME", ""], shown.iter().map(row));
        page.badges(2, shown.iter().map(|victim| eviction_tone(victim.outcome.as_deref().unwrap_or_default())));
        page.and_more(4, victims, MOST_VICTIMS, "victim");
    }
}

/// `lists_scores` gives a feasible node's scores by plugin, in place of the reasons that it lacks.
fn node_row(page: &Page, node: &NodeReport, lists_scores: bool) -> Vec<String> {
    let score = if node.feasible { node.scores.values().sum::<u32>().to_string() } else { "-".to_owned() };
    let mut parts = Vec::from_iter(node.reasons.iter().map(|reason| reason.message.clone()));
    let scores = node.scores.iter().filter(|(_, score)| lists_scores && **score > 0);
    parts.extend(scores.map(|(plugin, score)| format!("{plugin} {score}")));
    if !node.victims.is_empty() {
        parts.push(format!(
            "could evict {}",
            page.listing(
                node.victims.iter().map(|victim| if victim.name.is_empty() { HIDDEN } else { &victim.name }),
                3
            )
        ));
    }
    vec![node.name.clone(), score, parts.join("; ")]
}

fn open_pools(page: &mut Page, pools: &[PoolReport]) {
    let row = |pool: &PoolReport| {
        let nodes = format!("{}/{}", pool.feasible_nodes, pool.nodes);
        vec![pool.name.clone(), nodes, pool.score.unwrap_or(0).to_string(), page.listing(&pool.preferences, 4)]
    };
    if !pools.is_empty() {
        page.table(
            2,
            &["POOL", "NODES", "SCORE", "WHY"],
            Vec::from_iter(page.some_of(pools, 2 * MOST_POOLS).iter().map(row)),
        );
        page.and_more(2, pools, 2 * MOST_POOLS, "pool");
    }
}

fn closed_pools(page: &mut Page, pools: &[PoolReport], most: usize) {
    let mut alike: Vec<Vec<&PoolReport>> = Vec::new();
    let is_uniform = |pool: &PoolReport| pool.reasons.iter().all(|reason| reason.nodes == Some(pool.nodes));
    let is_alike = |a: &PoolReport, b: &PoolReport| {
        is_uniform(a) && is_uniform(b) && a.reasons.iter().map(|r| &r.message).eq(b.reasons.iter().map(|r| &r.message))
    };
    for pool in pools {
        match alike.iter_mut().take(100).find(|group| is_alike(group[0], pool)) {
            Some(group) => group.push(pool),
            None => alike.push(vec![pool]),
        }
    }
    let mut hinted = Vec::new();
    for group in page.some_of(&alike, most) {
        let (first, nodes) = (group[0], group.iter().map(|pool| pool.nodes).sum::<u32>());
        let examples = format!(
            "{}{}",
            first.examples.join(", "),
            if nodes as usize > first.examples.len() { ", ..." } else { "" }
        );
        let names = page.listing(group.iter().map(|pool| &pool.name), 3);
        page.styled(2, Tone::Strong, &names, &format!("  {}: {examples}", count(nodes, "node")));
        reasons(page, &first.reasons, first.nodes, &mut hinted);
    }
    page.left_out(2, alike[page.some_of(&alike, most).len()..].iter().map(Vec::len).sum(), "pool");
}

/// `hinted` are the hints shown already.
pub fn reasons<'r>(page: &mut Page, reasons: &'r [Reason], nodes: u32, hinted: &mut Vec<&'r String>) {
    for reason in page.some_of(reasons, MOST_REASONS) {
        let share =
            reason.nodes.filter(|some| *some < nodes).map(|some| format!(" ({some} of {nodes})")).unwrap_or_default();
        page.line(4, format!("{}{share}", reason.message));
        if let Some(hint) = reason.hint.as_ref().filter(|hint| !hinted.contains(hint)) {
            page.line(6, hint);
            hinted.push(hint);
        }
    }
    page.and_more(4, reasons, MOST_REASONS, "reason");
}

fn daemon_set(page: &mut Page, coverage: &DaemonCoverage) {
    let covered = format!(" {}{}", count(coverage.covered.len(), "node"), names(page, &coverage.covered));
    page.styled(2, Tone::Strong, "covers", &covered);
    let mut hinted = Vec::new();
    for (verb, groups) in [("stays Pending on", &coverage.pending), ("skips", &coverage.skipped)] {
        for NodeGroup { nodes, reasons: why } in page.some_of(groups, MOST_POOLS) {
            page.styled(2, Tone::Strong, verb, &format!(" {}{}", count(nodes.len(), "node"), names(page, nodes)));
            reasons(page, why, 0, &mut hinted);
        }
        page.and_more(2, groups, MOST_POOLS, "group");
    }
}

fn names(page: &Page, nodes: &[String]) -> String {
    if nodes.is_empty() { String::new() } else { format!(": {}", page.listing(nodes, 3)) }
}

/// `outcome` says what comes of it for `workload`.
pub fn fix(page: &mut Page, workload: &str, fix: &Fix, number: usize, outcome: &str) {
    page.styled(2, Tone::Good, &format!("fix {number}"), &format!(": {} ({outcome})", fix.headline(page.most(3))));
    if let Some(caution) = &fix.caution {
        page.styled(4, Tone::Warning, "caution", &format!(": {caution}"));
    }
    let shows_patch = number == 1 || page.is_wide() || page.is_html;
    let has_patch = fix.patch.is_some() || !fix.json_patch.is_empty();
    if let Some(command) = fix.command.as_ref().filter(|_| shows_patch || !has_patch) {
        page.code(6, command);
    } else if shows_patch && let Some(yaml) = &fix.yaml {
        page.code(6, yaml);
    } else if shows_patch && !fix.json_patch.is_empty() {
        let operations = fix.json_patch.iter().map(|operation| format!("- {}\n", patch::to_json(operation)));
        page.code(6, &format!("# A JSON patch, as for kubectl patch --type=json\n{}", String::from_iter(operations)));
    }
    if page.is_html {
        page.blocks.extend(lines_of(fix).map(|lines| Block::Trial { workload: workload.to_owned(), lines }));
    }
}
