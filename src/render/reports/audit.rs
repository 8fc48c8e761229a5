//! An audit.

use super::findings;
use crate::api::latest::{AuditResponse, GridRow};
use crate::model::words::listing;
use crate::render::page::{Page, grouped};

const MOST_ROWS: usize = 24;
/// With more pools than this, or longer names, each row lists its pools in place of a column for each.
const MAX_HEADER_CHARS: usize = 70;

pub fn audit(page: &mut Page, report: &AuditResponse) {
    findings::all(page, &report.findings);
    page.gap();
    if !report.grid.is_empty() {
        grid(page, report);
    }
    page.gap();
    page.not_checked(0, &report.not_checked);
    page.gap();
    page.admission(None, report.admission.as_ref(), &report.absent_kinds);
    page.scheduler(report.scheduler.as_ref());
    page.sum_up(findings::worst(&report.findings), findings::tally(&report.findings));
}

fn grid(page: &mut Page, report: &AuditResponse) {
    let is_wide = page.is_wide();
    let groups = grouped(&report.grid, |row| (cells(row), is_wide.then_some((&row.kind, &row.namespace, &row.name))));
    let name =
        |alike: &[&GridRow]| listing(alike.iter().map(|row| format!("{}/{}/{}", row.kind, row.namespace, row.name)), 1);
    let rows = page.some_of(&groups, MOST_ROWS);
    let has_scale_up = rows.iter().any(|row| !row[0].after_scale_up.is_empty());
    let has_columns = page.is_html || report.pools.iter().map(|pool| pool.len() + 2).sum::<usize>() <= MAX_HEADER_CHARS;
    if has_columns {
        let header: Vec<&str> = ["WORKLOAD"].into_iter().chain(report.pools.iter().map(String::as_str)).collect();
        let cells_of =
            |row: &Vec<&GridRow>| [name(row)].into_iter().chain(cells(row[0]).into_iter().map(String::from)).collect();
        page.table(0, &header, rows.iter().map(cells_of));
    } else {
        let pools = |row: &GridRow, wanted: char| {
            let pools = report.pools.iter().zip(cells(row)).filter(|(_, cell)| *cell == wanted);
            listing(pools.map(|(pool, _)| pool), if is_wide { usize::MAX } else { 2 })
        };
        page.table(
            0,
            &["WORKLOAD", "RUNS IN", "COULD RUN IN", if has_scale_up { "AFTER A SCALE-UP" } else { "" }],
            rows.iter().map(|row| vec![name(row), pools(row[0], 'R'), pools(row[0], 'c'), pools(row[0], 's')]),
        );
    }
    page.left_out(0, groups[rows.len()..].iter().map(Vec::len).sum(), "workload");
    if has_columns {
        let scale_up = if has_scale_up { "s could after a scale-up, " } else { "" };
        page.line(0, format!("R runs here, c could run here, {scale_up}- cannot"));
    }
}

fn cells(row: &GridRow) -> Vec<char> {
    row.cells
        .chars()
        .zip(0..)
        .map(|(cell, column)| if row.after_scale_up.contains(&column) { 's' } else { cell })
        .collect()
}
