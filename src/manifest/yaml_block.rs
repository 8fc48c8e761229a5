//! A fast reader for the YAML that kubectl writes: block maps and lists, and scalars. It gives up at anything else,
//! such as an anchor, a flow collection or a fault, and the whole parser then reads that part. Tests hold it to that one.

use smol_str::SmolStr;

use super::builder::Builder;
use super::tree::{Tree, Value};
use super::yaml::{self, plain_scalar};

/// Longer keys are not allowed on one line.
const MAX_KEY_BYTES: usize = 1000;

/// One document that is a block map or empty. `text` begins in `line`.
pub(super) fn document(text: &str, line: u32, builder: &mut Builder<'_>) -> Option<Tree> {
    read(text, line, builder, |reader| {
        if reader.line == "---" && reader.indent == 0 {
            reader.advance();
            reader.skip_blanks();
        }
        if reader.is_at_end {
            Some(Tree { line, value: Value::Null })
        } else {
            reader.map(0).filter(|_| reader.indent == 0)
        }
    })
}

/// The one item of the list in `text`.
pub(super) fn item(text: &str, line: u32, builder: &mut Builder<'_>) -> Option<Tree> {
    read(text, line, builder, |reader| reader.item(2))
}

fn read(
    text: &str,
    line: u32,
    builder: &mut Builder<'_>,
    parse: impl FnOnce(&mut Reader<'_, '_, '_>) -> Option<Tree>,
) -> Option<Tree> {
    let is_control = |byte: u8| (byte < b' ' && byte != b'\n' && byte != b'\r') | (byte == 0x7f);
    let has_lone_return =
        memchr::memchr_iter(b'\r', text.as_bytes()).any(|at| text.as_bytes().get(at + 1) != Some(&b'\n'));
    let is_odd =
        |c: char| matches!(c, '\u{80}'..='\u{a0}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if has_lone_return
        || text.bytes().fold(false, |found, byte| found | is_control(byte))
        || (!text.is_ascii() && text.contains(is_odd))
    {
        return None;
    }
    let checkpoint = builder.checkpoint();
    let mut reader = Reader { rest: text, line: "", indent: 0, number: line - 1, is_at_end: false, builder };
    reader.advance();
    reader.skip_blanks();
    let tree = parse(&mut reader).filter(|_| reader.is_at_end);
    if tree.is_none() {
        builder.return_to(checkpoint);
    }
    tree
}

struct Reader<'t, 'b, 'v> {
    rest: &'t str,
    /// What is left of the current line, and the column where that begins.
    line: &'t str,
    indent: usize,
    number: u32,
    is_at_end: bool,
    builder: &'b mut Builder<'v>,
}

impl<'t> Reader<'t, '_, '_> {
    fn advance(&mut self) {
        self.is_at_end = self.rest.is_empty();
        let end = memchr::memchr(b'\n', self.rest.as_bytes());
        let line = &self.rest[..end.unwrap_or(self.rest.len())];
        self.rest = end.map_or("", |end| &self.rest[end + 1..]);
        self.indent = line.bytes().take_while(|&byte| byte == b' ').count();
        self.line = line.strip_suffix('\r').unwrap_or(line).split_at(self.indent).1;
        self.number += 1;
    }

    fn skip_blanks(&mut self) {
        while !self.is_at_end && (self.line.is_empty() || self.line.starts_with('#')) {
            self.advance();
        }
    }

    fn is_at_item(&self) -> bool {
        self.line.starts_with("- ")
    }

    fn map(&mut self, depth: usize) -> Option<Tree> {
        let (indent, first) = (self.indent, self.number);
        self.builder.count(1, depth).ok()?;
        let mut entries: Vec<(SmolStr, Tree)> = Vec::new();
        while !self.is_at_end && self.indent == indent {
            let ((key, rest), line) = (split_key(self.line)?, self.number);
            let Value::Text(key) = plain_scalar(key) else { return None };
            self.builder.count(1, depth + 1).ok()?;
            let value =
                if rest.is_empty() { self.nested(indent, depth + 1)? } else { self.scalar(rest, indent, depth + 1)? };
            entries.push((key, Tree { line, value }));
        }
        (self.is_at_end || self.indent < indent).then(|| Tree { line: first, value: self.builder.map(entries, false) })
    }

    /// The value on the lines below a key that is in the column `indent`.
    fn nested(&mut self, indent: usize, depth: usize) -> Option<Value> {
        self.advance();
        self.skip_blanks();
        if self.is_at_item() && self.indent >= indent {
            let (column, mut items) = (self.indent, Vec::new());
            self.builder.count(1, depth).ok()?;
            while self.is_at_item() && self.indent == column {
                items.push(self.item(depth + 1)?);
            }
            Some(Value::List(items))
        } else if !self.is_at_end && self.indent > indent {
            Some(self.map(depth)?.value)
        } else {
            self.builder.count(1, depth).ok().map(|()| Value::Null)
        }
    }

    fn item(&mut self, depth: usize) -> Option<Tree> {
        let (indent, line, rest) = (self.indent, self.number, self.line.strip_prefix("- ")?);
        if split_key(rest).is_some() {
            (self.line, self.indent) = (rest, indent + 2);
            return self.map(depth);
        }
        // A block scalar's line is that of its text.
        Some(Tree { line, value: self.scalar(Some(rest).filter(|rest| !rest.starts_with('|'))?, indent, depth)? })
    }

    /// It begins with `text`, and its further lines are right of `indent`.
    fn scalar(&mut self, text: &'t str, indent: usize, depth: usize) -> Option<Value> {
        self.builder.count(1, depth).ok()?;
        let value = match text {
            "{}" | "[]" => {
                self.advance();
                if text == "{}" { Value::Map(Vec::new()) } else { Value::List(Vec::new()) }
            }
            "|" | "|-" => self.literal(indent, text == "|")?,
            _ if text.starts_with(['"', '\'']) => self.quoted(text, indent)?,
            _ => self.plain(text, indent)?,
        };
        self.skip_blanks();
        (self.is_at_end || self.indent <= indent).then_some(value)
    }

    fn goes_on(&self, indent: usize) -> bool {
        !self.line.is_empty() && self.indent > indent
    }

    fn plain(&mut self, text: &str, indent: usize) -> Option<Value> {
        self.advance();
        if !starts_plain(text) || !is_plain(text) {
            return None;
        }
        if !self.goes_on(indent) {
            return Some(plain_scalar(text));
        }
        let mut folded = text.to_owned();
        while self.goes_on(indent) {
            folded += " ";
            folded += Some(self.line).filter(|line| is_plain(line) && !line.starts_with('#'))?;
            self.advance();
        }
        Some(plain_scalar(&folded))
    }

    fn quoted(&mut self, text: &str, indent: usize) -> Option<Value> {
        let quote = &text[..1];
        self.advance();
        let inner = text[1..]
            .strip_suffix(quote)
            .filter(|inner| memchr::memchr2(quote.as_bytes()[0], b'\\', inner.as_bytes()).is_none());
        if let Some(inner) = inner {
            return Some(Value::Text(inner.into()));
        }
        // Escapes and folding are for the whole parser, which is given this scalar alone.
        let mut alone = format!("- {text}\n");
        while self.goes_on(indent) {
            alone += &format!("  {}\n", self.line);
            self.advance();
        }
        let checkpoint = self.builder.checkpoint();
        let value = yaml::parse_item(&alone, 1, self.builder).map(|tree| tree.value);
        self.builder.return_to(checkpoint);
        value.filter(|value| matches!(value, Value::Text(_)))
    }

    fn literal(&mut self, indent: usize, keeps_last_break: bool) -> Option<Value> {
        self.advance();
        let (column, mut text) = (self.indent, String::new());
        self.goes_on(indent).then_some(())?;
        while !self.is_at_end && (self.line.is_empty() || self.indent >= column) {
            text.extend(std::iter::repeat_n(' ', self.indent.saturating_sub(column)));
            text += self.line;
            text.push('\n');
            // Whether the very last line has a break is lost by now.
            (!self.rest.is_empty() || !keeps_last_break).then_some(())?;
            self.advance();
        }
        text.truncate(text.trim_end_matches('\n').len() + usize::from(keeps_last_break));
        Some(Value::Text(text.into()))
    }
}

/// A plain key, and what follows its colon and one space.
fn split_key(line: &str) -> Option<(&str, &str)> {
    let bytes = line.as_bytes();
    let colon = (0..bytes.len().min(MAX_KEY_BYTES))
        .find(|&at| bytes[at] == b' ' || (bytes[at] == b':' && bytes.get(at + 1).is_none_or(|&next| next == b' ')))?;
    let (key, rest) = (&line[..colon], line.get(colon + 2..).unwrap_or(""));
    (bytes[colon] == b':' && starts_plain(key) && key != "<<").then_some((key, rest))
}

fn starts_plain(text: &str) -> bool {
    match text.as_bytes() {
        [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => false,
        [b'-', next, ..] => *next != b' ',
        [first, ..] => first.is_ascii_alphanumeric() || !b"-?:,[]{}#&*!|>'\"%@` ".contains(first),
        [] => false,
    }
}

/// Whether nothing in one line of a plain scalar would end it.
fn is_plain(text: &str) -> bool {
    let bytes = text.as_bytes();
    let ends_it = |at: usize| bytes.get(at + 1) == Some(&b'#') || (at > 0 && bytes[at - 1] == b':');
    !text.ends_with([':', ' ']) && !memchr::memchr_iter(b' ', bytes).any(ends_it)
}
