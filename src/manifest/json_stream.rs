//! JSON values one after another, and the items of a list one at a time.

use smol_str::SmolStr;

use super::builder::{Builder, SyntaxError};
use super::json;
use super::tree::{Tree, Value};
use super::window::Window;

pub(super) struct Failure {
    pub error: SyntaxError,
    /// Nothing of the failed document has been handed over, and the window still begins with it.
    pub may_be_yaml: bool,
}

pub(super) fn parse(window: &mut Window<'_>, builder: &mut Builder<'_>) -> Result<(), Failure> {
    while window.next_visible(0).1.is_some() {
        let (line, handed_over) = (window.line(), builder.handed_over);
        let mut reader = Reader { window, builder, offset: 0, line, handed_over };
        let tree = reader.document()?;
        let length = reader.offset;
        window.pass(length);
        builder.finish(tree);
    }
    Ok(())
}

/// Reads the outermost map or list itself, and leaves each value in it to `json`.
struct Reader<'r, 't, 'v> {
    window: &'r mut Window<'t>,
    builder: &'r mut Builder<'v>,
    /// How far it has read, and the line there.
    offset: usize,
    line: u32,
    /// The builder's count before this document.
    handed_over: usize,
}

impl Reader<'_, '_, '_> {
    fn document(&mut self) -> Result<Tree, Failure> {
        match self.peek() {
            Some(b'{') => self.map(),
            Some(b'[') => self.list(None),
            _ => self.value(0),
        }
    }

    fn map(&mut self) -> Result<Tree, Failure> {
        let (mut entries, line): (Vec<(SmolStr, Tree)>, u32) = (Vec::new(), self.line);
        self.offset += 1;
        let mut has_more = !self.take(b'}');
        while has_more {
            let Some(Tree { line, value: Value::Text(key) }) =
                (self.peek() == Some(b'"')).then(|| self.value(1)).transpose()?
            else {
                return Err(self.unexpected("key must be a string", "an object"));
            };
            if !self.take(b':') {
                return Err(self.unexpected("expected `:`", "an object"));
            }
            let value =
                if key == "items" && self.peek() == Some(b'[') { self.list(Some(&entries))? } else { self.value(1)? };
            entries.push((key, Tree { line, value: value.value }));
            has_more = self.separator(b'}', "an object")?;
        }
        let line = entries.first().map_or(line, |(_, first)| first.line);
        Ok(Tree { line, value: self.builder.map(entries, false) })
    }

    /// `head` has the fields before `items`, unless the list is the document itself.
    fn list(&mut self, head: Option<&[(SmolStr, Tree)]>) -> Result<Tree, Failure> {
        let (mut held, line) = (Vec::new(), self.line);
        self.offset += 1;
        let mut has_more = !self.take(b']');
        while has_more {
            let item = self.value(1 + usize::from(head.is_some()))?;
            if head.is_some() || item.is_map() {
                self.builder.item(item, head.unwrap_or_default(), &mut held);
            } else {
                held.push(item);
            }
            if self.builder.handed_over > self.handed_over {
                self.window.pass(std::mem::take(&mut self.offset));
            }
            has_more = self.separator(b']', "a list")?;
        }
        Ok(Tree { line, value: Value::List(held) })
    }

    /// Whether another entry follows.
    fn separator(&mut self, closing: u8, inside: &str) -> Result<bool, Failure> {
        if self.take(closing) {
            Ok(false)
        } else if !self.take(b',') {
            Err(self.unexpected(&format!("expected `,` or `{}`", char::from(closing)), inside))
        } else if self.peek() == Some(closing) {
            Err(self.unexpected("trailing comma", inside))
        } else {
            Ok(true)
        }
    }

    fn value(&mut self, depth: usize) -> Result<Tree, Failure> {
        let checkpoint = self.builder.checkpoint();
        loop {
            let text = &self.window.text()[self.offset..];
            let (parsed, available) = (json::parse_first(text, self.line, depth, self.builder), text.len());
            // A number that ends with the window may go on after it.
            let may_go_on = parsed.as_ref().map_or_else(serde_json::Error::is_eof, |(_, length)| *length == available);
            if may_go_on && self.window.grow() {
                self.builder.return_to(checkpoint);
                continue;
            }
            let (tree, length) = parsed.map_err(|error| {
                self.failure(json::syntax_error(&error, self.window.position(self.offset)), error.is_syntax())
            })?;
            self.advance_to(self.offset + length);
            return Ok(tree);
        }
    }

    fn advance_to(&mut self, offset: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.window.text().as_bytes()[self.offset..offset]).count() as u32;
        self.offset = offset;
    }

    fn peek(&mut self) -> Option<u8> {
        let (offset, byte) = self.window.next_visible(self.offset);
        self.advance_to(offset);
        byte
    }

    fn take(&mut self, byte: u8) -> bool {
        let is_there = self.peek() == Some(byte);
        self.offset += usize::from(is_there);
        is_there
    }

    fn unexpected(&mut self, expected: &str, inside: &str) -> Failure {
        let is_syntax = self.peek().is_some();
        let cause = if is_syntax { expected.to_owned() } else { format!("EOF while parsing {inside}") };
        let (line, column) = self.window.position(self.offset);
        self.failure(
            SyntaxError {
                line,
                message: format!("invalid JSON at column {}: {cause}", column + usize::from(is_syntax)),
            },
            is_syntax,
        )
    }

    fn failure(&self, error: SyntaxError, is_syntax: bool) -> Failure {
        Failure { error, may_be_yaml: is_syntax && self.builder.handed_over == self.handed_over }
    }
}
