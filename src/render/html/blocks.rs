//! The blocks of a page, as HTML.

use maud::{Markup, html};

use super::parts::{badge, class_of};
use crate::api::latest::Finding;
use crate::diagnose::Severity;
use crate::render::page::{Block, Moment, Page, Tone};

/// A browser would break a short name at its hyphens to make room for the sentence beside it.
const LONGEST_UNWRAPPED: usize = 32;

pub(super) fn report(page: &Page) -> Markup {
    let blocks = Vec::from_iter(page.blocks.iter().filter(|block| !matches!(block, Block::Gap)));
    let is_inside = |block: &Block| match block {
        Block::Line { indent, .. }
        | Block::Table { indent, .. }
        | Block::Code { indent, .. }
        | Block::More { indent, .. } => *indent > 0,
        Block::Timeline(_) => true,
        Block::Finding(_) | Block::Gap => false,
    };
    html! {
        @if let Some((tone, summary)) = &page.summary { p.summary.(class_of(*tone)) role="status" { (summary) } }
        @for part in blocks.chunk_by(|_, next| is_inside(next)) {
            @match part {
                [Block::Line { tone, label, rest, .. }, inside @ ..] if !label.is_empty() && !inside.is_empty() => {
                    section.card.(class_of(*tone)) {
                        h2 { span.label { (label) } (rest) }
                        @for block in inside { (draw_block(block)) }
                    }
                }
                _ => @for block in part { (draw_block(block)) },
            }
        }
    }
}

fn draw_block(block: &Block) -> Markup {
    let depth = |indent: &usize| format!("in{}", (indent / 2).min(3));
    html! {
        @match block {
            Block::Line { indent, tone, label, rest } => {
                p.line.(depth(indent)) { @if !label.is_empty() { strong.(class_of(*tone)) { (label) } } (rest) }
            }
            Block::Table { header, rows, badges, .. } => (table(header, rows, badges.as_ref())),
            Block::Code { lines, .. } => div.code { pre { code { (lines.join("\n")) } } button.copy type="button" hidden { "Copy" } },
            Block::Finding(finding) => (draw_finding(finding)),
            Block::More { indent, what } => p.more.(depth(indent)) { "… and " (what) ", which the command line shows with -o html" },
            Block::Timeline(moments) => ol.timeline { @for moment in moments { (draw_moment(moment)) } },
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
                p.excerpt { span.muted { (finding.source.as_ref().unwrap_or(file)) ":" (line) } " " code { mark { (excerpt.trim()) } } }
            }
        }
    }
}

fn draw_moment(moment: &Moment) -> Markup {
    html! {
        li.(class_of(moment.tone)) {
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
            @if moment.left_out > 0 { p.more { "… and " (moment.left_out) " more" } }
        }
    }
}
