//! Workloads by pools, and what one cell of that opens.

use maud::{Markup, html};

use super::parts::{Pager, empty, gaps, no_match, paged};
use super::visit::Visit;
use crate::advise::Cell;
use crate::api::latest::{AuditResponse, GridRow};
use crate::diagnose::scale_up::ScaleUpOutcome;
use crate::model::words::count;
use crate::render::page::{Page, Tone};
use crate::render::reports;

const MOST_ROWS: usize = 50;
const MOST_COLUMNS: usize = 24;
/// Up to this many columns, a cell has room for its words.
const MOST_IN_WORDS: usize = 8;

/// A class, a sign and the words, for each state of a cell.
const STATES: [(&str, &str, &str); 4] = [
    ("runs", "●", "runs here"),
    ("could", "○", "could run"),
    ("grows", "+", "after a scale-up"),
    ("cannot", "–", "cannot"),
];

fn state(row: &GridRow, column: usize) -> usize {
    match row.cells.as_bytes().get(column) {
        Some(b'R') => 0,
        Some(b'c') if row.after_scale_up.contains(&(column as u32)) => 2,
        Some(b'c') => 1,
        _ => 3,
    }
}

pub fn grid(visit: &Visit, report: &AuditResponse) -> Markup {
    let id = |row: &GridRow| format!("{}/{}/{}", row.kind, row.namespace, row.name);
    let words = |row: &GridRow| {
        let open = report.pools.iter().zip(row.cells.bytes()).filter(|(_, cell)| *cell != b'-');
        open.fold(id(row), |words, (pool, _)| words + " " + pool)
    };
    let mut rows = Vec::from_iter(report.grid.iter().filter(|row| visit.finds(|| words(row))));
    // Workloads that run nowhere come first.
    rows.sort_by_key(|row| row.cells.contains('R'));
    let pools = Pager::new(visit, "pools", &report.pools, MOST_COLUMNS, |_| 0);
    let columns = &pools.shown;
    let has_words = columns.len() <= MOST_IN_WORDS;
    let row = |row: &&GridRow| {
        html! {
            tr {
                th scope="row" {
                    a href=(visit.link("explain", &[("pod", &format!("{}/{}/{}", row.namespace, row.kind, row.name))])) { (row.name) }
                    span.muted { (row.kind) " in " (row.namespace) }
                }
                @for column in columns.clone() {
                    @let (class, sign, words) = STATES[state(row, column)];
                    td { a.(class) href=(visit.link("why", &[("workload", &id(row)), ("pool", &report.pools[column])])) title=[(!has_words).then_some(words)] {
                        (sign) @if has_words { " " (words) }
                    } }
                }
            }
        }
    };
    let (shown, more) = paged(visit, "from", &rows, MOST_ROWS, "workloads", row);
    html! {
        (gaps(visit, &report.not_checked))
        @if report.grid.is_empty() && !report.not_checked.is_empty() { (empty("None that Berth can see.", "Some things could not be checked.")) }
        @else if report.grid.is_empty() { (empty("There are no workloads.", "To try one before it is deployed, use Check.")) }
        @else if rows.is_empty() { (no_match()) }
        @else {
            p.legend {
                @for (class, sign, words) in STATES { span.(class) { (sign) " " (words) } }
                span.muted { "By taints, labels and the size of nodes, however full they are. A cell opens the reason and the fix." }
            }
            (pools.links("pools"))
            div.scroll { table.grid.dense[!has_words] {
                thead { tr { th scope="col" { "Workload" } @for pool in &report.pools[columns.clone()] { th scope="col" title=(pool) { span { a href=(visit.link("./", &[("q", pool)])) { (pool) } } } } } }
                tbody { (shown) }
            } }
            (more)
        }
    }
}

pub fn cell(page: &mut Page, workload: &str, pool: &str, cell: &Cell) {
    let is_coming = cell.scale_ups.iter().any(|(outcome, _)| *outcome == ScaleUpOutcome::Yes);
    let room = || format!("{} of the pool's {} would take another pod now", cell.feasible, count(cell.nodes, "node"));
    let room = cell.not_made.clone().unwrap_or_else(room);
    match (cell.running, cell.allowed) {
        (0, _) if is_coming && (cell.allowed == 0 || cell.is_too_small) => {
            page.sum_up(Tone::Warning, format!("It could run in {pool} after a scale-up."));
        }
        (0, _) if cell.is_too_small => {
            page.sum_up(Tone::Error, format!("It cannot run in {pool}: no node there has all that it requests."));
        }
        (0, 0) => page.sum_up(Tone::Error, format!("It cannot run in {pool}.")),
        (0, _) if cell.feasible > 0 && cell.not_made.is_none() => {
            page.sum_up(Tone::Good, format!("It could run in {pool}: {room}."));
        }
        (0, _) => page.sum_up(Tone::Warning, format!("Taints and labels allow it in {pool}, but {room}.")),
        (pods, 0) => page
            .sum_up(Tone::Warning, format!("It has {} in {pool}, which could not go there now.", count(pods, "pod"))),
        (pods, _) => page.sum_up(Tone::Good, format!("It has {} in {pool}: {room}.", count(pods, "pod"))),
    }
    if !cell.refusals.is_empty() {
        page.heading(Tone::Strong, if cell.feasible == 0 { "Why not" } else { "Why the other nodes would not" });
        let mut hinted = Vec::new();
        for group in page.some_of(&cell.refusals, 2) {
            page.styled(
                2,
                Tone::Strong,
                &count(group.nodes.len(), "node"),
                &format!(": {}", page.listing(&group.nodes, 4)),
            );
            reports::reasons(page, &group.reasons, 0, &mut hinted);
        }
        page.and_more(2, &cell.refusals, 2, "group");
    }
    if !cell.scale_ups.is_empty() {
        page.heading(Tone::Strong, "New nodes");
    }
    for (outcome, reason) in &cell.scale_ups {
        let (tone, label) = match outcome {
            ScaleUpOutcome::Yes => (Tone::Good, "The autoscaler's nodes would take it"),
            ScaleUpOutcome::Unknown => (Tone::Warning, "Whether one would come for it is not known"),
            ScaleUpOutcome::No => (Tone::Error, "None will come for it"),
        };
        page.styled(2, tone, label, &reason.as_ref().map(|reason| format!(": {}", reason.message)).unwrap_or_default());
    }
    if !cell.fixes.is_empty() {
        page.heading(Tone::Strong, "What would let it in");
        if cell.is_too_full {
            let why = ": no node of the pool has room for what it requests.";
            page.styled(2, Tone::Warning, "It would still wait", why);
        }
    }
    for (fix, number) in cell.fixes.iter().zip(1..) {
        reports::fix(
            page,
            workload,
            fix,
            number,
            &format!("{} would then allow it", count(fix.feasible_nodes, "node")),
        );
    }
    page.not_checked(0, &cell.not_checked);
}
