//! The views of what is not running: Findings for a namespace or all, and that of one pod or workload.

use std::collections::BTreeSet;

use maud::{Markup, html};

use crate::advise::{self, Context, Error};
use crate::api::latest::{AuditRequest, AuditResponse, CheckResponse, ExplainRequest, Finding, WorkloadReport};
use crate::api::twins;
use crate::diagnose::Code;
use crate::render::html::parts::{empty, gaps, no_match};
use crate::render::html::{Visit, report, report_of_matches};
use crate::render::reports;

/// What has a line of its own is not told again among the findings.
const CAUSES: [Code; 7] = [
    Code::PendingPod,
    Code::PodsNotCreated,
    Code::PodsNotReady,
    Code::PodFailed,
    Code::JobFailed,
    Code::RolloutStalls,
    Code::WantsNoPods,
];

fn is_cause(finding: &Finding) -> bool {
    CAUSES.iter().any(|code| code.as_str() == finding.code)
}

/// A namespace with no workloads is an empty view, where to the command it is a slip.
pub(super) fn audit(context: Context<'_>, namespace: &str) -> Result<AuditResponse, Error> {
    match advise::audit(context, AuditRequest { namespace: namespace.to_owned(), ..AuditRequest::default() }) {
        Err(Error::NotFound(_)) => Ok(AuditResponse::default()),
        report => report,
    }
}

pub(super) fn explain(context: Context<'_>, visit: &Visit) -> Result<Markup, Error> {
    let refusal = || Error::Refused("write the pod as NAMESPACE/NAME, or a workload as NAMESPACE/KIND/NAME".to_owned());
    let (namespace, pod) = visit.get("pod").split_once('/').filter(|(_, pod)| !pod.is_empty()).ok_or_else(refusal)?;
    let request = ExplainRequest {
        namespace: namespace.to_owned(),
        pod: pod.to_owned(),
        share_answers: true,
        ..Default::default()
    };
    let answer = advise::explain(context, request)?;
    Ok(report(visit, "from", &|page| reports::explain(page, &answer, "It has no pods.")))
}

pub(super) fn findings(context: Context<'_>, visit: &Visit) -> Result<Markup, Error> {
    let namespace = visit.get("namespace");
    let mut audit = audit(context, namespace)?;
    if !namespace.is_empty() && audit.grid.is_empty() && audit.findings.is_empty() && audit.not_checked.is_empty() {
        return Ok(empty(
            &format!("Namespace {namespace:?} has no workloads."),
            "Check its spelling, or leave it out.",
        ));
    }
    let mut pending = not_running(context, visit)?;
    audit.findings.retain(|finding| !is_cause(finding));
    audit.findings.extend(pending.findings.extract_if(.., |finding| !is_cause(finding)));
    let nothing = |all_is_well: &str, advice: &str| match (visit.has("q"), audit.not_checked.is_empty()) {
        (true, _) => no_match(),
        (false, true) => empty(all_is_well, advice),
        (false, false) => empty("None that Berth can see.", "Some things could not be checked."),
    };
    Ok(html! {
        (gaps(visit, &audit.not_checked))
        h2 { "Not running" }
        @if pending.workloads.is_empty() { (nothing("No pod is Pending.", "Berth sees no workload that lacks pods.")) }
        @else { (report_of_matches(visit, "from", &|page| reports::explain(page, &pending, ""))) }
        h2 { "Findings" }
        @if audit.findings.is_empty() { (nothing("No findings.", "Berth sees nothing that is waiting to go wrong.")) }
        @else { (report(visit, "findings", &|page| reports::findings(page, &audit.findings))) }
    })
}

/// A report tells each cause once, so the search chooses the workloads before it is drawn.
fn not_running(context: Context<'_>, visit: &Visit) -> Result<CheckResponse, Error> {
    let request = ExplainRequest {
        namespace: visit.get("namespace").to_owned(),
        all_namespaces: !visit.has("namespace"),
        share_answers: true,
        ..Default::default()
    };
    let mut pending = match advise::explain(context, request) {
        // The pods are not known, which the audit says too.
        Err(Error::NotFound(_)) => CheckResponse::default(),
        pending => pending?,
    };
    if visit.has("q") {
        pending.workloads = twins::filtered(&pending.workloads, |row, first| {
            context.allowance.check().is_ok() && visit.finds(|| words_of(row, first))
        });
        let found = BTreeSet::from_iter(pending.workloads.iter().map(reports::owner));
        pending.findings.retain(|finding| !is_cause(finding) || found.contains(&finding.object));
    }
    Ok(pending)
}

/// What a search may find a row of an explain by.
fn words_of(pod: &WorkloadReport, first_twin: &WorkloadReport) -> String {
    let message = format!("{} {} {}", reports::owner(pod), pod.cause(), pod.scheduler_message());
    let mut words =
        format!("error {} {}/{}/{} {} {message}", pod.code(), pod.kind, pod.namespace, pod.name, pod.verdict);
    for pool in &first_twin.pools {
        words.extend(pool.reasons.iter().map(|reason| format!(" {} {}", pool.name, reason.message)));
    }
    words.extend(first_twin.fixes.iter().map(|fix| format!(" {} {}", fix.summary, fix.yaml())));
    words.extend(pod.not_checked.iter().map(|entry| format!(" {} {}", entry.rule, entry.message)));
    words
}
