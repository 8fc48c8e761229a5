//! SARIF 2.1.0, which code-scanning services show beside the line at fault.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use crate::api::latest::{CheckResponse, Finding, WorkloadReport};
use crate::diagnose::Verdict;

/// The findings, and one more for each workload that does not plainly fit: SARIF has no other place for a verdict.
pub fn with_verdicts(report: &CheckResponse) -> Vec<Finding> {
    let finding = |workload: &WorkloadReport| {
        let reason = workload
            .pools
            .first()
            .and_then(|pool| Some(format!("pool {}: {}", pool.name, pool.reasons.first()?.message)));
        let why = reason.or_else(|| Some(format!("not checked: {}", workload.not_checked.first()?.message)));
        let fix = workload.fixes.first().map(|fix| format!("fix: {}", fix.summary));
        let parts: Vec<String> = (!workload.not_evaluated)
            .then(|| format!("{} of {} replicas are placeable", workload.placeable, workload.replicas))
            .into_iter()
            .chain(why)
            .chain(fix)
            .collect();
        Finding {
            code: workload.verdict.clone(),
            severity: if Verdict::of(workload) == Some(Verdict::Unknown) { "warning" } else { "error" }.to_owned(),
            message: parts.join("; "),
            object: format!("{}/{}/{}", workload.kind, workload.namespace, workload.name),
            file: workload.file.clone(),
            line: workload.line,
            ..Finding::default()
        }
    };
    let unsettled = report
        .workloads
        .iter()
        .filter(|workload| !matches!(Verdict::of(workload), Some(Verdict::Fits | Verdict::Invalid)));
    unsettled.map(finding).chain(report.findings.iter().cloned()).collect()
}

pub fn log(findings: &[Finding]) -> Json {
    let codes: BTreeSet<&str> = findings.iter().map(|finding| finding.code.as_str()).collect();
    let rules: Vec<Json> = codes
        .into_iter()
        .map(|code| json!({"id": code, "shortDescription": {"text": code.replace('-', " ")}}))
        .collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "berth", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "results": findings.iter().map(result).collect::<Vec<_>>(),
        }],
    })
}

fn result(finding: &Finding) -> Json {
    let mut location = json!({"logicalLocations": [{"fullyQualifiedName": finding.object}]});
    if let Some(file) = &finding.file {
        location["physicalLocation"] =
            json!({"artifactLocation": {"uri": uri(file)}, "region": {"startLine": finding.line.unwrap_or(1).max(1)}});
    }
    let text = if finding.object.is_empty() {
        finding.message.clone()
    } else {
        format!("{}: {}", finding.object, finding.message)
    };
    json!({"ruleId": finding.code, "level": finding.severity, "message": {"text": text}, "locations": [location]})
}

fn uri(path: &str) -> String {
    let segment =
        |segment: &str| form_urlencoded::byte_serialize(segment.as_bytes()).collect::<String>().replace('+', "%20");
    path.split('/').map(segment).collect::<Vec<_>>().join("/")
}
