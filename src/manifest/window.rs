//! The part of a long text that a parser is working on.

use std::borrow::Cow;

/// It is given the text in blocks, and forgets what has been passed.
pub(super) struct Window<'t> {
    text: Cow<'t, str>,
    /// Where the part that has not been passed begins.
    start: usize,
    /// The line that it begins in, from 1, and how many bytes of that line have been passed.
    line: u32,
    column: usize,
    blocks: Option<&'t mut dyn Iterator<Item = String>>,
}

impl<'t> Window<'t> {
    pub fn new(text: &'t str, blocks: Option<&'t mut dyn Iterator<Item = String>>) -> Self {
        Self { text: Cow::Borrowed(text), start: 0, line: 1, column: 0, blocks }
    }

    pub fn text(&self) -> &str {
        &self.text[self.start..]
    }

    pub fn line(&self) -> u32 {
        self.line
    }

    /// The line and the column at `offset`.
    pub fn position(&self, offset: usize) -> (u32, usize) {
        let passed = &self.text().as_bytes()[..offset];
        match memchr::memrchr(b'\n', passed) {
            Some(last) => (self.line + memchr::memchr_iter(b'\n', passed).count() as u32, offset - last - 1),
            None => (self.line, self.column + offset),
        }
    }

    pub fn pass(&mut self, length: usize) {
        (self.line, self.column) = self.position(length);
        self.start += length;
    }

    /// At least doubles the text, so that parsing it again after each call stays linear. Returns false at the end.
    pub fn grow(&mut self) -> bool {
        let had = self.text().len();
        while self.text().len() <= 2 * had {
            let Some(block) = self.blocks.as_mut().and_then(Iterator::next) else {
                self.blocks = None;
                break;
            };
            let text = self.text.to_mut();
            text.drain(..std::mem::take(&mut self.start));
            text.push_str(&block);
        }
        self.text().len() > had
    }

    /// The offset of the first byte from `offset` on that is not white space, and that byte.
    pub fn next_visible(&mut self, offset: usize) -> (usize, Option<u8>) {
        loop {
            let rest = &self.text().as_bytes()[offset..];
            if let Some(skipped) = rest.iter().position(|byte| !matches!(byte, b' ' | b'\t' | b'\r' | b'\n')) {
                return (offset + skipped, Some(rest[skipped]));
            }
            if !self.grow() {
                return (self.text().len(), None);
            }
        }
    }

    /// The line that begins at `offset`, with its break. It is empty at the end.
    pub fn line_at(&mut self, offset: usize) -> &str {
        loop {
            if let Some(length) = memchr::memchr(b'\n', &self.text().as_bytes()[offset..]) {
                return &self.text()[offset..=offset + length];
            }
            if !self.grow() {
                return &self.text()[offset..];
            }
        }
    }
}
