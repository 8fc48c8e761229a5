//! An audit, as text.

use super::{Page, findings};
use crate::api::latest::{AuditResponse, GridRow};

const MOST_ROWS: usize = 40;
/// With more pools than this, or longer names, the columns are numbered.
const MAX_HEADER_CHARS: usize = 70;

pub fn audit(page: &mut Page, report: &AuditResponse) {
    if !report.grid.is_empty() {
        grid(page, report);
    }
    findings::all(page, &report.findings);
    page.gap();
    page.not_checked(0, &report.not_checked);
    page.gap();
    page.admission(report.admission.as_ref());
    page.scheduler(report.scheduler.as_ref());
    page.line(0, findings::tally(&report.findings));
}

fn grid(page: &mut Page, report: &AuditResponse) {
    let name = |row: &GridRow| format!("{}/{}/{}", row.kind, row.namespace, row.name);
    let rows = page.some_of(&report.grid, MOST_ROWS);
    if report.pools.iter().map(|pool| pool.len() + 2).sum::<usize>() <= MAX_HEADER_CHARS {
        let header: Vec<&str> = ["WORKLOAD"].into_iter().chain(report.pools.iter().map(String::as_str)).collect();
        page.table(
            0,
            &header,
            rows.iter().map(|row| [name(row)].into_iter().chain(cells(row).into_iter().map(String::from)).collect()),
        );
    } else {
        let in_tens = |cells: Vec<char>| cells.chunks(10).map(String::from_iter).collect::<Vec<_>>().join(" ");
        let ruler = in_tens((0..report.pools.len()).map(|index| char::from(b'0' + (index % 10) as u8)).collect());
        page.table(0, &["WORKLOAD", &ruler], rows.iter().map(|row| vec![name(row), in_tens(cells(row))]));
        let key: Vec<String> = report.pools.iter().enumerate().map(|(index, pool)| format!("{index} {pool}")).collect();
        key.chunks(5).for_each(|some| page.line(0, some.join("  ")));
    }
    page.and_more(0, &report.grid, MOST_ROWS, "workload");
    let has_scale_up = rows.iter().any(|row| !row.after_scale_up.is_empty());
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
