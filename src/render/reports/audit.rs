//! An audit.

use super::findings;
use crate::api::latest::{AuditResponse, GridRow};
use crate::model::words::listing;
use crate::render::page::{Page, grouped};

const MOST_ROWS: usize = 24;
/// With more pools than this, or longer names, the columns are numbered.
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
    page.admission(report.admission.as_ref());
    page.scheduler(report.scheduler.as_ref());
    page.sum_up(findings::worst(&report.findings), findings::tally(&report.findings));
}

fn grid(page: &mut Page, report: &AuditResponse) {
    let is_wide = page.is_wide();
    let groups = grouped(&report.grid, |row| (cells(row), is_wide.then_some((&row.kind, &row.namespace, &row.name))));
    let name =
        |alike: &[&GridRow]| listing(alike.iter().map(|row| format!("{}/{}/{}", row.kind, row.namespace, row.name)), 1);
    let rows = page.some_of(&groups, MOST_ROWS);
    if page.is_html || report.pools.iter().map(|pool| pool.len() + 2).sum::<usize>() <= MAX_HEADER_CHARS {
        let header: Vec<&str> = ["WORKLOAD"].into_iter().chain(report.pools.iter().map(String::as_str)).collect();
        page.table(
            0,
            &header,
            rows.iter().map(|row| [name(row)].into_iter().chain(cells(row[0]).into_iter().map(String::from)).collect()),
        );
    } else {
        let in_tens = |cells: Vec<char>| cells.chunks(10).map(String::from_iter).collect::<Vec<_>>().join(" ");
        let ruler = in_tens((0..report.pools.len()).map(|index| char::from(b'0' + (index % 10) as u8)).collect());
        page.table(0, &["WORKLOAD", &ruler], rows.iter().map(|row| vec![name(row), in_tens(cells(row[0]))]));
        let key: Vec<String> = report.pools.iter().enumerate().map(|(index, pool)| format!("{index} {pool}")).collect();
        page.line(0, page.some_of(&key, 60).join("  "));
        page.and_more(0, &key, 60, "pool");
    }
    page.left_out(0, groups[rows.len()..].iter().map(Vec::len).sum(), "workload");
    let has_scale_up = rows.iter().any(|row| !row[0].after_scale_up.is_empty());
    let scale_up = if has_scale_up { "s could after a scale-up, " } else { "" };
    page.line(0, format!("R runs here, c could run here, {scale_up}- cannot"));
}

fn cells(row: &GridRow) -> Vec<char> {
    row.cells
        .chars()
        .zip(0..)
        .map(|(cell, column)| if row.after_scale_up.contains(&column) { 's' } else { cell })
        .collect()
}
