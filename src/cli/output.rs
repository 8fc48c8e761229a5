//! Writing results to standard output.

use std::io::Write;

/// Writes a result, in colour only on a terminal. A reader that has gone, as `head` does, changes no exit status.
pub(super) fn print(bytes: &[u8]) -> anyhow::Result<()> {
    ignoring_broken_pipe(anstream::stdout().write_all(bytes))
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
    let json = serde_json::to_string_pretty(report)? + "\n";
    ignoring_broken_pipe(std::io::stdout().write_all(json.as_bytes()))
}

pub(super) fn warn(message: &str) {
    writeln!(std::io::stderr(), "warning: {}", super::render::plain(message)).ok();
}
