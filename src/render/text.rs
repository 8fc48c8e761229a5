//! A page for a terminal.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use anstyle::{AnsiColor, Style};
use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};
use textwrap::core::display_width;
use textwrap::{Options, WordSeparator, WordSplitter};

use super::page::{Block, Page, Tone};
use crate::api::latest::Finding;
use crate::diagnose::Severity;

pub const ERROR: Style = AnsiColor::Red.on_default().bold();
const SCREEN_LINES: usize = 50;
/// Any narrower, and nothing could be read.
const LEAST_WIDTH: usize = 40;

/// With its lists cut so that it fits a screen, as far as cutting lists can.
pub fn screenful(draw: &dyn Fn(&mut Page), width: usize) -> String {
    let fits = |page: &Page| write(page, Some(width)).lines().count() <= SCREEN_LINES;
    write(&Page::whole().shrunk(100, draw, fits), Some(width))
}

/// With no `width`, no line is wrapped.
pub fn write(page: &Page, width: Option<usize>) -> String {
    let mut out = Writer { text: String::new(), width: width.map(|width| width.clamp(LEAST_WIDTH, u16::MAX.into())) };
    for block in &page.blocks {
        match block {
            Block::Gap => out.gap(),
            Block::Line { indent, tone, label, rest } => out.line(*indent, *tone, label, rest),
            Block::Table { indent, header, rows, .. } => out.table(*indent, header, rows),
            Block::Code { indent, lines } => {
                out.text.extend(lines.iter().map(|line| format!("{:indent$}{line}\n", "")));
            }
            Block::Finding(finding) => out.finding(finding),
            Block::More { indent, what } => {
                out.line(*indent, Tone::Plain, "", &format!("... and {what} (-o wide shows all)"));
            }
            Block::Timeline(_) | Block::Trial { .. } => {}
        }
    }
    if let Some((_, summary)) = &page.summary {
        out.line(0, Tone::Plain, "", summary);
    }
    out.text
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Good => AnsiColor::Green.on_default().bold(),
        Tone::Warning => AnsiColor::Yellow.on_default().bold(),
        Tone::Error => ERROR,
    }
}

struct Writer {
    text: String,
    width: Option<usize>,
}

impl Writer {
    fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    fn line(&mut self, indent: usize, tone: Tone, label: &str, rest: &str) {
        let (whole, style) = (format!("{label}{rest}"), style(tone));
        let options = Options::new(self.width.map_or(usize::MAX, |width| width - indent)).subsequent_indent("  ");
        // A name is kept whole, hyphens and all, so that it can be copied.
        let options = options.word_separator(WordSeparator::AsciiSpace).word_splitter(WordSplitter::NoHyphenation);
        for (index, line) in textwrap::wrap(&whole, options).iter().enumerate() {
            let (label, rest) = line.split_at_checked(if index == 0 { label.len() } else { 0 }).unwrap_or((line, ""));
            self.text += &format!("{:indent$}{style}{label}{style:#}{rest}\n", "");
        }
    }

    fn table(&mut self, indent: usize, header: &[String], rows: &[Vec<String>]) {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        if let Some(width) = self.width.map(|width| width - indent + 2) {
            table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width.min(u16::MAX.into()) as u16);
            let longest_word = |column: usize| {
                let cells = rows.iter().filter_map(|row| row.get(column)).chain(&header[column..=column]);
                cells.flat_map(|cell| cell.split(' ')).map(display_width).max().unwrap_or(0).max(1) + 2
            };
            let least = Vec::from_iter((0..header.len()).map(longest_word));
            // Columns would cut names in two, so each row runs on as a line.
            if least.iter().sum::<usize>() > width {
                self.line(indent, Tone::Strong, &header.join("  "), "");
                for row in rows {
                    self.line(indent, Tone::Plain, "", row.join("  ").trim_end());
                }
                return;
            }
            table.set_constraints(
                least.into_iter().map(|least| ColumnConstraint::LowerBoundary(Width::Fixed(least as u16))),
            );
        }
        for (index, line) in table.lines().enumerate() {
            let style = style(if index == 0 { Tone::Strong } else { Tone::Plain });
            self.text += &format!("{:indent$}{style}{}{style:#}\n", "", line.trim_end());
        }
    }

    fn finding(&mut self, finding: &Finding) {
        let (level, tone) = match Severity::of(finding) {
            Severity::Error => (Level::ERROR, Tone::Error),
            Severity::Warning => (Level::WARNING, Tone::Warning),
            Severity::Note => (Level::NOTE, Tone::Strong),
        };
        let object = if finding.object.is_empty() { String::new() } else { format!(": {}", finding.object) };
        let (label, title) =
            (format!("{}[{}]", finding.severity, finding.code), format!("{object}: {}", finding.message));
        let Some(((file, line), excerpt)) = finding.file.as_ref().zip(finding.line).zip(finding.excerpt.as_ref())
        else {
            return self.line(0, tone, &label, &title);
        };
        let span = excerpt.len() - excerpt.trim_start().len()..excerpt.len();
        let annotation = AnnotationKind::Primary.span(span);
        let snippet = Snippet::source(excerpt).line_start(line as usize).path(file).annotation(annotation);
        let mut group = Group::with_level(level).element(snippet);
        if let Some(template) = finding.source.as_ref().filter(|template| *template != file) {
            group = group.element(Level::NOTE.message(format!("rendered from {template}")));
        }
        self.gap();
        self.line(0, tone, &label, &title);
        self.text += &Renderer::styled().term_width(self.width.unwrap_or(200)).render(&[group]);
        self.text += "\n\n";
    }
}
