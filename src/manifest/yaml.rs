//! YAML to trees, with scalars typed as kubectl and helm type them (YAML 1.1).

use granit_parser::{Event, ScalarStyle, StructureStyle};
use smol_str::{SmolStr, ToSmolStr};

use super::builder::Builder;
use super::yaml_events::Events;
use super::{MAX_VALUES, SyntaxError, Tree, Value};

/// Where a text stands in its file.
#[derive(Clone, Copy)]
pub(super) struct Lines {
    pub first: u32,
    /// After this many of its lines, this many of the file's are left out.
    pub gap: (u32, u32),
}

impl Lines {
    pub fn from(first: u32) -> Self {
        Self { first, gap: (0, 0) }
    }

    fn in_file(self, line: usize) -> u32 {
        let (line, (before, skipped)) = (line as u32, self.gap);
        self.first + line + if line > before { skipped } else { 0 } - 1
    }
}

/// The one item of the list in `text`, unless it has a fault, or an anchor that later items may need.
pub(super) fn parse_item(text: &str, first_line: u32, builder: &mut Builder<'_>) -> Option<Tree> {
    let mut reader = Reader {
        events: Events::new(text),
        builder,
        lines: Lines::from(first_line),
        anchors: foldhash::HashMap::default(),
    };
    let (event, line) = std::iter::from_fn(|| reader.next().ok())
        .find(|(event, _)| !matches!(event, Event::StreamStart | Event::DocumentStart(..)))?;
    let Value::List(mut items) = reader.tree(event, line, 1, None).ok()?.value else { return None };
    let is_whole = matches!(reader.next().ok()?.0, Event::DocumentEnd) && reader.anchors.is_empty();
    items.pop().filter(|_| is_whole && items.is_empty())
}

pub(super) fn parse(text: &str, lines: Lines, builder: &mut Builder<'_>) -> Result<(), SyntaxError> {
    builder.copy_budget += text.len();
    let mut reader = Reader { events: Events::new(text), builder, lines, anchors: foldhash::HashMap::default() };
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(()),
            (Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _) => reader.anchors.clear(),
            (event, line) => {
                reader.builder.is_open_ended = matches!(
                    event,
                    Event::MappingStart(StructureStyle::Block, ..) | Event::SequenceStart(StructureStyle::Block, ..)
                );
                let tree = reader.tree(event, line, 0, None)?;
                reader.builder.finish(tree);
            }
        }
    }
}

struct Reader<'t, 'b, 'v> {
    events: Events<'t>,
    builder: &'b mut Builder<'v>,
    lines: Lines,
    anchors: foldhash::HashMap<usize, Anchored>,
}

struct Anchored {
    tree: Tree,
    size: usize,
    depth: usize,
}

impl<'t> Reader<'t, '_, '_> {
    fn next(&mut self) -> Result<(Event<'t>, u32), SyntaxError> {
        match self.events.next() {
            Some(Ok((event, span))) => Ok((event, self.lines.in_file(span.start.line()))),
            Some(Err(error)) => Err(SyntaxError {
                line: self.lines.in_file(error.marker().line()),
                message: format!("invalid YAML at column {}: {}", error.marker().col() + 1, error.info()),
            }),
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    /// Reads the value that starts with `event`. `list_head` is set for the `items` of a document.
    fn tree(
        &mut self,
        event: Event<'t>,
        line: u32,
        depth: usize,
        list_head: Option<&[(SmolStr, Tree)]>,
    ) -> Result<Tree, SyntaxError> {
        let fail = |message: String| SyntaxError { line, message };
        self.builder.count(1, depth).map_err(fail)?;
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let is_text = match tag.as_ref().and_then(|tag| tag.core_suffix()) {
                    Some(suffix) => suffix == "str",
                    None => style != ScalarStyle::Plain,
                };
                (if is_text { Value::Text(text.as_ref().into()) } else { plain_scalar(&text) }, anchor)
            }
            Event::SequenceStart(_, anchor, _) => (self.list(depth, list_head)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.map(depth)?, anchor),
            Event::Alias(anchor) => (self.alias(anchor, depth).map_err(fail)?, 0),
            _ => return Err(fail("invalid YAML: the document ends too early".into())),
        };
        let tree = Tree { line, value };
        if anchor != 0 {
            let (size, depth) = measure(&tree);
            self.spend(size).map_err(fail)?;
            self.anchors.insert(anchor, Anchored { tree: tree.clone(), size, depth });
        }
        Ok(tree)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, String> {
        let anchored =
            self.anchors.get(&anchor).ok_or("an alias must follow the end of its anchor, in the same document")?;
        let (size, inner_depth) = (anchored.size, anchored.depth);
        self.spend(size)?;
        self.builder.count(size, depth + inner_depth).map_err(|cause| format!("with its aliases expanded, {cause}"))?;
        Ok(self.anchors[&anchor].tree.value.clone())
    }

    fn spend(&mut self, size: usize) -> Result<(), String> {
        let left = self.builder.copy_budget.checked_sub(size);
        self.builder.copy_budget =
            left.ok_or_else(|| format!("aliases expand to more than the limit of {MAX_VALUES} values"))?;
        Ok(())
    }

    fn list(&mut self, depth: usize, head: Option<&[(SmolStr, Tree)]>) -> Result<Value, SyntaxError> {
        let mut items = Vec::new();
        loop {
            let (event, line) = self.next()?;
            if matches!(event, Event::SequenceEnd) {
                return Ok(Value::List(items));
            }
            let item = self.tree(event, line, depth + 1, None)?;
            match head {
                Some(head) => self.builder.item(item, head, &mut items),
                None => items.push(item),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        let mut entries: Vec<(SmolStr, Tree)> = Vec::new();
        let mut has_merges = false;
        loop {
            let (event, line) = self.next()?;
            if matches!(event, Event::MappingEnd) {
                return Ok(self.builder.map(entries, has_merges));
            }
            let is_merge = matches!(&event, Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<");
            let key = match self.tree(event, line, depth + 1, None)?.value {
                Value::Text(key) | Value::Number(key) => key,
                Value::Bool(flag) => flag.to_smolstr(),
                _ => return Err(SyntaxError { line, message: "invalid YAML: a key must be a string".into() }),
            };
            let (event, value_line) = self.next()?;
            let list_head = (depth == 0 && key == "items").then_some(entries.as_slice());
            let value = self.tree(event, value_line, depth + 1, list_head)?.value;
            if is_merge {
                has_merges = true;
                merge(&mut entries, Tree { line, value }, true)?;
            } else {
                entries.push((key, Tree { line, value }));
            }
        }
    }
}

/// As in kubectl, merged keys override those written before the `<<`, and in a list the first map wins.
fn merge(entries: &mut Vec<(SmolStr, Tree)>, source: Tree, may_be_list: bool) -> Result<(), SyntaxError> {
    match source.value {
        Value::Map(more) => entries.extend(more),
        Value::List(maps) if may_be_list => maps.into_iter().rev().try_for_each(|map| merge(entries, map, false))?,
        _ => {
            return Err(SyntaxError {
                line: source.line,
                message: "invalid YAML: << needs a map or a list of maps".into(),
            });
        }
    }
    Ok(())
}

/// The size of a tree, with long strings counting for more, and its depth.
fn measure(tree: &Tree) -> (usize, usize) {
    let own = 1
        + tree.as_text().map_or(0, |text| text.len() / 32)
        + tree.entries().iter().map(|(key, _)| key.len() / 32).sum::<usize>();
    let children = tree.items().iter().chain(tree.entries().iter().map(|(_, child)| child));
    children.map(measure).fold((own, 0), |(size, depth), (more, below)| (size + more, depth.max(below + 1)))
}

pub(super) fn plain_scalar(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Value::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Value::Bool(false),
        _ => number(text).map_or_else(|| Value::Text(text.into()), Value::Number),
    }
}

fn number(text: &str) -> Option<SmolStr> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
        return None;
    }
    let text = text.replace('_', "");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    if let Some(magnitude) = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+')) {
        let sign = if text.starts_with('-') { -1 } else { 1 };
        return Some((i128::from(magnitude) * sign).to_smolstr());
    }
    text.parse::<f64>().ok().filter(|float| float.is_finite()).map(|float| float.to_smolstr())
}
