//! The files of a pasted text, and their lines that an answer points at.

use std::collections::BTreeSet;

use maud::{Markup, html};

use crate::api::latest::{Document, Finding};
use crate::diagnose::Severity;
use crate::manifest::{Input, InputError, ShownWords, SourceMap, for_each_document};
use crate::model::words::plain;

/// The page's script puts this line before each file that is dropped. To YAML it starts a document.
const FILE_LINE: &str = "--- # File: ";
/// As for a pipe, the brackets make helm's templates stand for the file.
const PASTED: &str = "<manifest>";
const MOST_FAULTS: usize = 20;
const MOST_MARKED: usize = 12;
const LINES_AROUND: usize = 2;
const LONGEST_LINE: usize = 160;

/// The text of the box, as the files that it came from.
pub fn documents(text: &str) -> Vec<Document> {
    let mut documents = vec![Document { name: PASTED.to_owned(), text: String::new() }];
    for line in text.split_inclusive('\n') {
        match (line.strip_prefix(FILE_LINE), documents.last_mut()) {
            (None, Some(document)) => document.text.push_str(line),
            (name, _) => {
                let name = name.unwrap_or_default().trim().chars().take(LONGEST_LINE).collect();
                documents.push(Document { name, text: String::new() });
            }
        }
    }
    documents.retain(|document| document.name != PASTED || !document.text.trim().is_empty());
    documents
}

/// The lines that errors and warnings point at, with no more of their words than a report may show.
pub fn of_findings(documents: &[Document], findings: &[Finding]) -> Markup {
    let faults = findings.iter().filter(|finding| Severity::of(finding) != Severity::Note && finding.line.is_some());
    let faults = Vec::from_iter(faults.take(MOST_FAULTS));
    let mut listings = Vec::new();
    for Document { name, text } in documents {
        if name != PASTED && faults.iter().all(|fault| fault.file() != name) {
            continue;
        }
        let (source, mut shown) = (SourceMap::new(Input::new(name, text.clone())), ShownWords::default());
        // The text was checked, so it parses. If it did not, more of it would be left out.
        for_each_document(&source.input().text, &mut |document| shown.add(&document.tree)).ok();
        let (lines, mut marked) = (Vec::from_iter(source.input().text.lines()), BTreeSet::new());
        for fault in &faults {
            // A template may render several objects, in each of which the lines count from 1.
            let is_meant = |&line: &u32| {
                let place = source.place(line);
                (place.line, place.file) == (fault.line(), fault.file())
                    && (place.file == name || source.excerpt(line, &shown) == fault.excerpt())
            };
            if let Some(line) = (fault.line().max(1)..=lines.len() as u32).find(is_meant) {
                marked.extend(field_at(&lines, line as usize - 1));
            }
        }
        let place = |line: u32| (source.place(line).file.to_owned(), source.place(line).line);
        listings.push(runs(&lines, &marked, &place, &|line, text| shown.mask(line, text)));
    }
    card(&listings)
}

/// For a text that could not be read, so that nothing tells which of its words are private. Its box has them all anyway.
pub fn of_error(documents: &[Document], error: &InputError) -> Markup {
    let document = documents.iter().find(|document| document.name == error.file);
    let Some((document, line)) = document.zip(error.line) else { return html! {} };
    let lines = Vec::from_iter(document.text.lines());
    // A parser may miss something only at the very end.
    let marked = BTreeSet::from([(line as usize).min(lines.len()).saturating_sub(1)]);
    card(&[runs(&lines, &marked, &|line| (document.name.clone(), line), &|_, text| text.to_owned())])
}

/// The positions of the lines of the field that starts at `first`, since a finding points at a field and the slip may be anywhere in it.
fn field_at(lines: &[&str], first: usize) -> std::ops::Range<usize> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let (own, opens_list) = (indent(lines[first]), lines[first].trim_end().ends_with(':'));
    let is_item = |line: &str| line.trim_start().starts_with("- ");
    let is_inside = |line: &&&str| {
        indent(line) > own || (opens_list && indent(line) == own && is_item(line) && !is_item(lines[first]))
    };
    let inside = lines[first + 1..].iter().take(MOST_MARKED).take_while(is_inside).count();
    // To mark all of a long field would point at nothing.
    first..first + 1 + if inside < MOST_MARKED { inside } else { 0 }
}

/// Each run of `marked` lines among its neighbours. `place` and `mask` take a line's number in `lines`.
fn runs(
    lines: &[&str],
    marked: &BTreeSet<usize>,
    place: &dyn Fn(u32) -> (String, u32),
    mask: &dyn Fn(u32, &str) -> String,
) -> Markup {
    let mut near = BTreeSet::new();
    for &position in marked {
        let (file, number) = place(position as u32 + 1);
        for other in position.saturating_sub(LINES_AROUND)..lines.len().min(position + LINES_AROUND + 1) {
            let (other_file, other_number) = place(other as u32 + 1);
            if other_file == file && other_number as usize + position == number as usize + other {
                near.insert((other, other_file, other_number));
            }
        }
    }
    let near = Vec::from_iter(near);
    html! { @for run in near.chunk_by(|a, b| (a.0 + 1, &a.1, a.2 + 1) == (b.0, &b.1, b.2)) {
        p.muted.file { (plain(&run[0].1)) }
        pre.listing tabindex="0" { @for (position, _, number) in run {
            @let start = String::from_iter(lines[*position].replace('\t', " ").chars().take(LONGEST_LINE));
            @let line = plain(&mask(*position as u32 + 1, &start));
            @if marked.contains(position) { mark { (format!("▶{number:>4}  ")) (line) } } @else { span.muted { (format!(" {number:>4}  ")) } (line) }
            "\n"
        } }
    } }
}

fn card(listings: &[Markup]) -> Markup {
    html! { @if listings.iter().any(|listing| !listing.0.is_empty()) {
        section.card { h2 { "The lines at fault" } @for listing in listings { (listing) } }
    } }
}
