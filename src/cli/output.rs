//! Writing results to standard output.

use std::io::Write;

use super::args::{Format, OutputArgs};
use crate::render::{Page, html, markdown, text};

/// For a log or a file, which has no width of its own.
const PIPED_WIDTH: usize = 160;

/// Writes a result, in colour only on a terminal. A reader that has gone, as `head` does, changes no exit status.
pub(super) fn print(bytes: &[u8]) -> anyhow::Result<()> {
    ignoring_broken_pipe(anstream::stdout().write_all(bytes))
}

/// In any of the formats for people.
pub(super) fn print_page(output: &OutputArgs, draw: &dyn Fn(&mut Page)) -> anyhow::Result<()> {
    let columns = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let width = terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into()).or(columns);
    let written = match output.format {
        Format::Html => html::file(&output.origin, draw),
        Format::Markdown => markdown::comment(draw),
        Format::Wide => {
            let mut page = Page::whole();
            draw(&mut page);
            text::write(&page, width)
        }
        Format::Table | Format::Json | Format::Sarif => text::screenful(draw, width.unwrap_or(PIPED_WIDTH)),
    };
    print(written.as_bytes())
}

pub(super) fn ignoring_broken_pipe(written: std::io::Result<()>) -> anyhow::Result<()> {
    match written {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write the result"))
        }
        _ => Ok(()),
    }
}

pub(super) fn print_json(report: &impl serde::Serialize) -> anyhow::Result<()> {
    let mut out = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    let written = serde_json::to_writer_pretty(&mut out, report).map_err(std::io::Error::from);
    ignoring_broken_pipe(written.and_then(|()| writeln!(out)).and_then(|()| out.flush()))
}

pub(super) fn warn(message: &str) {
    writeln!(std::io::stderr(), "warning: {}", crate::model::words::plain(message)).ok();
}

pub(super) fn note(message: &str) {
    writeln!(std::io::stderr(), "note: {message}").ok();
}
