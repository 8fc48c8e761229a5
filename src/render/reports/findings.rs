//! Findings, the worst first and alike ones as one.

use crate::api::latest::CheckResponse;
use crate::api::latest::{Finding, PlanStep};
use crate::diagnose::Severity;
use crate::model::words::{count, listing, plain};
use crate::render::page::{Block, Page, Tone, grouped};

/// Of one code.
const MOST_ALIKE: usize = 10;

pub fn lint(page: &mut Page, CheckResponse { findings, skipped, skipped_kinds, .. }: &CheckResponse) {
    all(page, findings);
    page.gap();
    page.sum_up(worst(findings), format!("{}{}", tally(findings), skipped_note(page, *skipped, skipped_kinds)));
}

pub(super) fn skipped_note(page: &Page, skipped: u32, kinds: &[String]) -> String {
    if skipped == 0 {
        String::new()
    } else {
        format!("; {} skipped ({})", count(skipped, "other object"), page.listing(kinds, 8))
    }
}

pub(super) fn tally(findings: &[Finding]) -> String {
    let of = |severity: Severity| findings.iter().filter(|finding| Severity::of(finding) == severity).count();
    format!("{}, {}", count(of(Severity::Error), "error"), count(of(Severity::Warning), "warning"))
}

pub(super) fn warnings(step: &PlanStep) -> usize {
    let findings = step.report.iter().flat_map(|report| &report.findings);
    findings.filter(|finding| Severity::of(finding) == Severity::Warning).count()
}

pub(super) fn worst(findings: &[Finding]) -> Tone {
    match findings.iter().map(Severity::of).min() {
        Some(Severity::Error) => Tone::Error,
        Some(Severity::Warning) => Tone::Warning,
        Some(Severity::Note) | None => Tone::Good,
    }
}

pub fn all<'f>(page: &mut Page, findings: impl IntoIterator<Item = &'f Finding>) {
    page.gap();
    let mut sorted = Vec::from_iter(findings);
    sorted.sort_by_key(|finding| Severity::of(finding));
    for of_code in grouped(sorted, |finding| (&finding.severity, &finding.code)) {
        // A finding that points at a line is never grouped, and in wide output none is.
        let is_wide = page.is_wide();
        let alike = grouped(of_code, |finding| {
            (&finding.message, place(finding), is_wide.then_some((&finding.object, &finding.names)))
        });
        let shown = page.some_of(&alike, MOST_ALIKE);
        page.blocks.extend(shown.iter().map(|alike| block(alike, is_wide)));
        let hidden = alike[shown.len()..].iter().map(Vec::len).sum();
        page.left_out(0, hidden, &format!("{} finding", plain(&alike[0][0].code)));
    }
}

/// A remark on a whole object has nothing to point at but its first line.
fn place(finding: &Finding) -> Option<(&String, u32, &String)> {
    let excerpt = finding.excerpt.as_ref().filter(|line| !line.trim().is_empty() && !line.starts_with("apiVersion"))?;
    Some((finding.file.as_ref()?, finding.line?, excerpt))
}

pub(super) fn block(alike: &[&Finding], is_wide: bool) -> Block {
    let (first, place) = (alike[0], place(alike[0]));
    let mut message = first.message.clone();
    if is_wide && !first.names.is_empty() {
        message += &format!(". All of them: {}", first.names.join(", "));
    }
    Block::Finding(Box::new(Finding {
        code: plain(&first.code),
        severity: plain(&first.severity),
        message: plain(&message),
        names: Vec::new(),
        object: plain(&listing(alike.iter().map(|finding| &finding.object), 3)),
        file: place.map(|(file, ..)| plain(file)),
        line: first.line,
        excerpt: place.map(|(.., excerpt)| plain(&excerpt.replace('\t', " "))),
        source: first.source.as_deref().map(plain),
        existing: first.existing,
    }))
}
