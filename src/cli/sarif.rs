//! SARIF 2.1.0, which code-scanning services show beside the line at fault.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use crate::api::latest::{CheckResponse, Finding, ScaleUp, WorkloadReport};
use crate::diagnose::Verdict;

/// The findings, and one more for each workload that does not plainly fit: SARIF has no other place for a verdict.
pub fn with_verdicts(report: &CheckResponse) -> Vec<Finding> {
    let finding = |workload: &WorkloadReport| {
        let reason = workload
            .pools
            .first()
            .and_then(|pool| Some(format!("pool {}: {}", pool.name, pool.reasons.first()?.message)));
        let why = reason.or_else(|| Some(format!("not checked: {}", workload.not_checked.first()?.message)));
        let fix = workload.fixes.first().map(|fix| format!("fix: {}", fix.headline(3)));
        let placeable = format!("{} of {} replicas are placeable", workload.placeable, workload.replicas);
        let parts =
            [(!workload.not_evaluated).then_some(placeable), why, workload.scale_up.as_ref().map(scale_up), fix];
        let parts = Vec::from_iter(parts.into_iter().flatten());
        Finding {
            code: workload.verdict.clone(),
            severity: if Verdict::of(workload) == Some(Verdict::Unknown) { "warning" } else { "error" }.to_owned(),
            message: parts.join("; "),
            object: format!("{}/{}/{}", workload.kind, workload.namespace, workload.name),
            file: workload.file.clone(),
            line: workload.line,
            existing: workload.existing.map(|is_existing| {
                is_existing
                    || (Verdict::of(workload) == Some(Verdict::Unknown)
                        && workload.not_checked.iter().all(|gap| gap.existing()))
            }),
            ..Finding::default()
        }
    };
    let is_settled =
        |workload: &WorkloadReport| matches!(Verdict::of(workload), Some(Verdict::Fits | Verdict::Invalid));
    let unsettled = report.workloads.iter().filter(|workload| !is_settled(workload));
    unsettled.map(finding).chain(report.findings.iter().cloned()).collect()
}

fn scale_up(scale_up: &ScaleUp) -> String {
    let nearest = scale_up.pools.first().map(|pool| match pool.reasons.first() {
        Some(reason) => format!(" (pool {}: {})", pool.name, reason.message),
        None => format!(" (pool {})", pool.name),
    });
    format!("scale-up: {}{}", scale_up.outcome, nearest.unwrap_or_default())
}

/// Where the files of a run are. Code scanning refuses a whole log over one result that has no file.
#[derive(Clone, Default)]
pub struct Files {
    /// The first that was given, which stands for findings about no file.
    pub first: Option<PathBuf>,
    /// The folder of `--chart`. Helm names a template by the chart's name in its place.
    pub chart: Option<PathBuf>,
}

impl Files {
    fn uri(&self, finding: &Finding) -> String {
        let file = finding.file.as_deref().filter(|file| !file.starts_with(['<', '-']));
        let in_chart = || {
            let template = self.chart.as_ref()?.join(file?.split_once('/')?.1);
            // A subchart that is packed or has an alias has no such file.
            if template.exists() {
                Some(template)
            } else {
                self.first.clone().filter(|_| !file.is_some_and(|file| Path::new(file).exists()))
            }
        };
        let path = in_chart().or(file.map(PathBuf::from)).or(self.first.clone()).unwrap_or_else(|| "cluster".into());
        let relative = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok()).unwrap_or(&path);
        uri(&relative.strip_prefix(".").unwrap_or(relative).to_string_lossy())
    }
}

pub fn log(findings: &[Finding], files: &Files) -> Json {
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
            "results": findings.iter().map(|finding| result(finding, files)).collect::<Vec<_>>(),
        }],
    })
}

fn result(finding: &Finding, files: &Files) -> Json {
    let place = json!({"artifactLocation": {"uri": files.uri(finding)}, "region": {"startLine": finding.line.unwrap_or(1).max(1)}});
    let location = json!({"logicalLocations": [{"fullyQualifiedName": finding.object}], "physicalLocation": place});
    let text = if finding.object.is_empty() {
        finding.message.clone()
    } else {
        format!("{}: {}", finding.object, finding.message)
    };
    let mut result =
        json!({"ruleId": finding.code, "level": finding.severity, "message": {"text": text}, "locations": [location]});
    if let Some(is_existing) = finding.existing {
        result["baselineState"] = if is_existing { "unchanged" } else { "new" }.into();
    }
    result
}

fn uri(path: &str) -> String {
    let segment =
        |segment: &str| form_urlencoded::byte_serialize(segment.as_bytes()).collect::<String>().replace('+', "%20");
    path.split('/').map(segment).collect::<Vec<_>>().join("/")
}
