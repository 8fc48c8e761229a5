//! Findings, as text with the lines that they point at.

use std::collections::BTreeMap;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::{ERROR, HEADING, Page, WARNING, plain};
use crate::api::latest::Finding;
use crate::diagnose::Severity;
use crate::model::words::count;

/// Of one code, when it is not an error.
const MOST_ALIKE: usize = 10;

pub fn lint(page: &mut Page, findings: &[Finding], skipped: u32) {
    all(page, findings);
    page.gap();
    page.line(0, format!("{}{}", tally(findings), skipped_note(skipped)));
}

pub(super) fn skipped_note(skipped: u32) -> String {
    if skipped == 0 { String::new() } else { format!("; {} skipped", count(skipped, "other object")) }
}

pub(super) fn tally(findings: &[Finding]) -> String {
    let of = |severity: Severity| findings.iter().filter(|finding| Severity::of(finding) == severity).count();
    format!("{}, {}", count(of(Severity::Error), "error"), count(of(Severity::Warning), "warning"))
}

pub(super) fn all(page: &mut Page, findings: &[Finding]) {
    page.gap();
    let mut seen: BTreeMap<&str, usize> = BTreeMap::new();
    for finding in findings {
        let alike = seen.entry(&finding.code).or_default();
        *alike += 1;
        if *alike <= MOST_ALIKE || page.is_wide {
            one(page, finding);
        }
    }
    for (code, alike) in seen.into_iter().filter(|(_, alike)| *alike > MOST_ALIKE && !page.is_wide).collect::<Vec<_>>()
    {
        page.line(0, format!("... and {} more {code} findings (-o wide shows all)", alike - MOST_ALIKE));
    }
}

fn one(page: &mut Page, finding: &Finding) {
    let (level, style) = match Severity::of(finding) {
        Severity::Error => (Level::ERROR, ERROR),
        Severity::Warning => (Level::WARNING, WARNING),
        Severity::Note => (Level::NOTE, HEADING),
    };
    let title = if finding.object.is_empty() {
        finding.message.clone()
    } else {
        format!("{}: {}", finding.object, finding.message)
    };
    let place = finding.file.as_ref().zip(finding.line).zip(finding.excerpt.as_ref());
    // A remark on a whole object has nothing to point at but its first line.
    let Some(((file, line), excerpt)) =
        place.filter(|(_, excerpt)| !excerpt.trim().is_empty() && !excerpt.starts_with("apiVersion"))
    else {
        return page.styled(0, style, &format!("{}[{}]", finding.severity, finding.code), &format!(": {title}"));
    };
    let (excerpt, file) = (plain(&excerpt.replace('\t', " ")), plain(file));
    let span = excerpt.len() - excerpt.trim_start().len()..excerpt.len();
    let snippet =
        Snippet::source(&excerpt).line_start(line as usize).path(&file).annotation(AnnotationKind::Primary.span(span));
    let mut report = level.primary_title(plain(&title)).id(plain(&finding.code)).element(snippet);
    if let Some(template) = finding.source.as_ref().filter(|template| Some(*template) != finding.file.as_ref()) {
        report = report.element(Level::NOTE.message(format!("rendered from {}", plain(template))));
    }
    page.gap();
    page.text += &Renderer::styled().term_width(200).render(&[report]);
    page.text += "\n\n";
}
