//! How many more replicas fit.

use super::findings;
use crate::api::latest::{CapacityResponse, Reason, WorkloadCapacity};
use crate::model::words::{count, listing};
use crate::render::page::{Page, Tone};

const MOST_WORKLOADS: usize = 20;

pub fn capacity(page: &mut Page, report: &CapacityResponse) {
    let name = |workload: &WorkloadCapacity| format!("{}/{}/{}", workload.kind, workload.namespace, workload.name);
    let has_scale_up = report.workloads.iter().any(|workload| workload.scale_up.is_some());
    let row = |workload: &WorkloadCapacity| {
        let more = format!("{}{}", if workload.exact { "" } else { "~" }, workload.more);
        let scaled = workload
            .scale_up
            .as_ref()
            .map(|scale_up| format!("{}{}", if scale_up.is_lower_bound { "at least " } else { "" }, scale_up.more));
        let limit = workload.limited_by.first().map(|reason| reason.rule.clone()).unwrap_or_default();
        [name(workload), workload.running.to_string(), more, limit].into_iter().chain(scaled).collect()
    };
    let header = ["WORKLOAD", "RUNNING", "MORE", "LIMITED BY", "WITH A SCALE-UP"];
    if report.workloads.is_empty() {
        page.line(0, "The input has no workload whose replicas could be raised.");
    } else {
        page.table(
            0,
            &header[..if has_scale_up { 5 } else { 4 }],
            page.some_of(&report.workloads, 2 * MOST_WORKLOADS).iter().map(row),
        );
        page.and_more(0, &report.workloads, 2 * MOST_WORKLOADS, "workload");
    }
    for workload in page.some_of(&report.workloads, MOST_WORKLOADS) {
        page.gap();
        page.styled(0, Tone::Strong, &name(workload), &format!(": room for {}", count(workload.more, "more replica")));
        if !workload.pools.is_empty() {
            let pools = workload.pools.iter().map(|pool| format!("{} in {}", pool.more, pool.name));
            page.line(2, listing(pools, page.room_for(6).max(3)));
        }
        limits(page, 2, &workload.limited_by);
        if let Some(scale_up) = &workload.scale_up {
            let used = scale_up.pools.iter().filter(|pool| pool.new_nodes > 0);
            let nodes =
                page.listing(used.map(|pool| format!("{} in {}", count(pool.new_nodes, "new node"), pool.name)), 6);
            page.line(
                2,
                format!(
                    "with a scale-up: {} more, with {}",
                    scale_up.more,
                    if nodes.is_empty() { "no new node" } else { &nodes }
                ),
            );
            limits(page, 4, &scale_up.limited_by);
        }
        page.not_checked(2, &workload.not_checked);
    }
    page.and_more(0, &report.workloads, MOST_WORKLOADS, "explanation");
    findings::all(page, &report.findings);
    page.gap();
    page.admission(None, report.admission.as_ref(), &report.absent_kinds);
    page.scheduler(report.scheduler.as_ref());
    page.sum_up(
        findings::worst(&report.findings),
        format!(
            "Each workload was measured alone; {}{}",
            findings::tally(&report.findings),
            findings::skipped_note(page, report.skipped, &report.skipped_kinds)
        ),
    );
}

fn limits(page: &mut Page, indent: usize, reasons: &[Reason]) {
    for reason in reasons {
        let place = reason.nodes.map(|nodes| format!("on {}, ", count(nodes, "node"))).unwrap_or_default();
        page.line(indent, format!("then: {place}{}", reason.message));
    }
}
