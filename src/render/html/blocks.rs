//! The blocks of a page, as HTML.

use maud::{Markup, html};

use super::parts::{badge, class_of};
use super::visit::Visit;
use crate::api::latest::Finding;
use crate::diagnose::Severity;
use crate::render::page::{Block, Moment, Page, Tone};

/// A browser would break a short name at its hyphens to make room for the sentence beside it.
const LONGEST_UNWRAPPED: usize = 32;
/// Of what an address holds.
const LONGEST_SEARCH: usize = 200;
const LONGEST_TRIAL: usize = 4000;

#[derive(Clone, Copy)]
pub(super) enum Place<'v> {
    File,
    /// With the field that says where the report's page starts.
    View(&'v Visit, &'v str),
}

impl Place<'_> {
    /// Leads to all that `words` find, or with none to all of the report.
    fn more(self, what: &str, words: &str) -> Markup {
        let label = format!("… and {what}");
        match self {
            Self::File => html! { (label) },
            Self::View(visit, _) if (1..=LONGEST_SEARCH).contains(&words.len()) => {
                visit.control("q", words, "link", &label)
            }
            Self::View(visit, field) => visit.control(field, "0", "link", &label),
        }
    }

    fn trial(self, workload: &str, lines: &str) -> Markup {
        const LABEL: &str = "Try this fix";
        html! { @if let Self::View(visit, _) = self && lines.len() <= LONGEST_TRIAL { p.trial {
            @if visit.path == "check" { (visit.control("fixes", lines, "button", LABEL)) }
            @else { a.button href={(visit.link("check", &[("workload", workload), ("fixes", lines)])) "#live"} { (LABEL) } }
        } } }
    }
}

pub(super) fn summary(page: &Page) -> Markup {
    html! { @if let Some((tone, summary)) = &page.summary { p.summary.(class_of(*tone)) role="status" { (summary) } } }
}

pub(super) fn draw(blocks: &[Block], place: Place<'_>) -> Markup {
    let blocks = Vec::from_iter(blocks.iter().filter(|block| !matches!(block, Block::Gap)));
    let (mut drawn, mut code) = (Vec::new(), "");
    for part in blocks.chunk_by(|_, next| next.indent() > 0) {
        drawn.push(match part {
            [Block::Line { tone, label, rest, .. }, inside @ ..] if !label.is_empty() && !inside.is_empty() => html! {
                section.card.(class_of(*tone)) { h2 { span.label { (label) } (rest) } (draw_items(inside, place, label)) }
            },
            _ => draw_items(part, place, code),
        });
        code = if let [Block::Finding(finding)] = part { &finding.code } else { "" };
    }
    html! { @for part in drawn { (part) } }
}

/// A line and what is indented under it are one item, which the search of a file shows or hides whole.
fn draw_items(blocks: &[&Block], place: Place<'_>, heading: &str) -> Markup {
    let (mut drawn, mut rest) = (Vec::new(), blocks);
    while let [first, after @ ..] = rest {
        let is_under = |other: &&&Block| matches!(first, Block::Line { .. }) && other.indent() > first.indent();
        let item;
        (item, rest) = rest.split_at(1 + after.iter().take_while(is_under).count());
        let blocks = html! { @for block in item { (draw_block(block, place, heading)) } };
        drawn.push(if matches!(first, Block::Line { .. }) {
            html! { div.item { (blocks) } }
        } else {
            blocks
        });
    }
    html! { @for item in drawn { (item) } }
}

/// A search for `heading` finds all that the block's list leaves out.
fn draw_block(block: &Block, place: Place<'_>, heading: &str) -> Markup {
    let depth = |indent: &usize| format!("in{}", (indent / 2).min(3));
    html! {
        @match block {
            Block::Line { indent, tone, label, rest } => {
                p.line.(depth(indent)) { @if !label.is_empty() { strong.(class_of(*tone)) { (label) } } (rest) }
            }
            Block::Table { header, rows, badges, .. } => (table(header, rows, badges.as_ref())),
            Block::Code { lines, .. } => div.code { pre { code { (lines.join("\n")) } } button.copy type="button" hidden { "Copy" } },
            Block::Trial { workload, lines } => (place.trial(workload, lines)),
            Block::Finding(finding) => (draw_finding(finding)),
            Block::More { indent, what } => p.more.(depth(indent)) { (place.more(what, heading)) },
            Block::Timeline(moments) => ol.timeline { @for moment in moments { (draw_moment(moment, place)) } },
            Block::Gap => {}
        }
    }
}

fn table(header: &[String], rows: &[Vec<String>], badges: Option<&(usize, Vec<Tone>)>) -> Markup {
    let tone = |row: usize, column: usize| badges.filter(|(badged, _)| *badged == column)?.1.get(row).copied();
    html! {
        div.scroll tabindex="0" { table.report {
            thead { tr { @for title in header { th scope="col" { (title) } } } }
            tbody { @for (position, row) in rows.iter().enumerate() {
                tr.item { @for (column, cell) in row.iter().enumerate() {
                    td.short[cell.len() <= LONGEST_UNWRAPPED] data-column=[header.get(column)] {
                        @if let Some(tone) = tone(position, column) { (badge(tone, cell)) } @else { (cell) }
                    }
                } }
            } }
        } }
    }
}

fn draw_finding(finding: &Finding) -> Markup {
    let tone = match Severity::of(finding) {
        Severity::Error => Tone::Error,
        Severity::Warning => Tone::Warning,
        Severity::Note => Tone::Plain,
    };
    html! {
        article.finding.item.(class_of(tone)) {
            header { (badge(tone, &finding.severity)) " " strong { (finding.object) } " " code.muted { (finding.code) } }
            p { (finding.message) }
            @if let Some(((file, line), excerpt)) = finding.file.as_ref().zip(finding.line).zip(finding.excerpt.as_ref()) {
                p.excerpt {
                    span.muted { (file) ":" (line) @if let Some(template) = finding.source.as_ref().filter(|own| *own != file) { ", from " (template) } }
                    " " code { mark { (excerpt.trim()) } }
                }
            }
        }
    }
}

fn draw_moment(moment: &Moment, place: Place<'_>) -> Markup {
    html! {
        li.moment.(class_of(moment.tone)) {
            h3 { (moment.when) " " span.muted { (moment.what) } }
            ul { @for moved in &moment.moves {
                li.move.item {
                    span.pod { (moved.pod) } " "
                    span.route {
                        @if !moved.from.is_empty() { span.place { (moved.from) } } span aria-label="to" { " → " }
                        @if matches!(moved.tone, Tone::Good | Tone::Plain) { span.place { (moved.to) } } @else { (badge(moved.tone, &moved.to)) }
                    } " "
                    span.muted { (moved.why) }
                }
            } }
            @if moment.left_out > 0 { p.more { (place.more(&format!("{} more", moment.left_out), &moment.when)) } }
        }
    }
}
