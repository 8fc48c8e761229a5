//! From a line of an input to its file and Helm template.

use super::{Input, ShownWords};

const SOURCE_COMMENT: &str = "# Source: ";
const MAX_EXCERPT_CHARS: usize = 160;

/// An input with its lines indexed, to say where a finding is.
#[derive(Debug)]
pub struct SourceMap {
    input: Input,
    line_starts: Vec<usize>,
    /// The lines that hold a `# Source:` comment, which helm writes above each object, or a `---`, which ends its reach.
    markers: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub file: &'a str,
    pub line: u32,
    pub template: Option<&'a str>,
}

impl SourceMap {
    pub fn new(input: Input) -> Self {
        let breaks = memchr::memchr_iter(b'\n', input.text.as_bytes());
        let line_starts: Vec<usize> = std::iter::once(0).chain(breaks.map(|offset| offset + 1)).collect();
        let is_marker =
            |start: usize| [SOURCE_COMMENT, "---"].iter().any(|marker| input.text[start..].starts_with(marker));
        let markers = (1..).zip(&line_starts).filter(|(_, start)| is_marker(**start)).map(|(line, _)| line).collect();
        Self { input, line_starts, markers }
    }

    pub fn input(&self) -> &Input {
        &self.input
    }

    /// Helm's output on a pipe is in no file that anyone can open, so there the template stands for the file,
    /// and lines count from the top of what it rendered.
    pub fn place(&self, line: u32) -> Place<'_> {
        let marker = self.markers[..self.markers.partition_point(|&marker| marker < line)].last().copied();
        let template = marker.and_then(|marker| self.line(marker).strip_prefix(SOURCE_COMMENT)).map(str::trim);
        match template.zip(marker).filter(|_| self.input.name.starts_with('<')) {
            Some((file, marker)) => Place { file, line: line - marker, template },
            None => Place { file: &self.input.name, line, template },
        }
    }

    /// The start of `line`, with no more of it than may be shown.
    pub fn excerpt(&self, line: u32, shown: &ShownWords) -> String {
        let start: String = self.line(line).chars().take(MAX_EXCERPT_CHARS).collect();
        shown.mask(line, start.trim_end())
    }

    fn line(&self, line: u32) -> &str {
        let start = |line: u32| {
            self.line_starts.get((line as usize).saturating_sub(1)).copied().unwrap_or(self.input.text.len())
        };
        &self.input.text[start(line)..start(line + 1)]
    }
}
