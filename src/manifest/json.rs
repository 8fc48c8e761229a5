//! JSON to trees, through serde_json. A string that it lends points into the text, which gives the line.

use std::fmt;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use smol_str::{SmolStr, ToSmolStr};

use super::builder::Builder;
use super::{SyntaxError, Tree, Value};

/// One JSON value, whole.
pub fn parse(text: &str) -> Result<Tree, SyntaxError> {
    let mut ignore = |_| {};
    let mut builder = Builder::new(&mut ignore);
    let mut parser = Parser { text, offset: 0, line: 1, builder: &mut builder };
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let tree = Seed { parser: &mut parser, depth: 0 }.deserialize(&mut deserializer);
    tree.and_then(|tree| deserializer.end().map(|()| tree)).map_err(|error| syntax_error(&error, (1, 0)))
}

/// The value that `text` begins with, and its length. `text` begins in `line`.
pub(super) fn parse_first(
    text: &str,
    line: u32,
    depth: usize,
    builder: &mut Builder<'_>,
) -> serde_json::Result<(Tree, usize)> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let tree = Seed { parser: &mut Parser { text, offset: 0, line, builder }, depth }.deserialize(&mut deserializer)?;
    Ok((tree, deserializer.into_iter::<IgnoredAny>().byte_offset()))
}

/// For a text that began at this line and column.
pub(super) fn syntax_error(error: &serde_json::Error, (line, column): (u32, usize)) -> SyntaxError {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    let column = error.column() + if error.line() <= 1 { column } else { 0 };
    SyntaxError {
        line: line + (error.line() as u32).saturating_sub(1),
        message: format!("invalid JSON at column {column}: {cause}"),
    }
}

struct Parser<'t, 'b, 'v> {
    text: &'t str,
    offset: usize,
    line: u32,
    builder: &'b mut Builder<'v>,
}

impl Parser<'_, '_, '_> {
    fn advance_to(&mut self, lent: &str) {
        let offset = lent.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        if let Some(passed) = self.text.as_bytes().get(self.offset..offset) {
            self.line += passed.iter().filter(|&&byte| byte == b'\n').count() as u32;
            self.offset = offset;
        }
    }
}

struct Seed<'p, 't, 'b, 'v> {
    parser: &'p mut Parser<'t, 'b, 'v>,
    depth: usize,
}

impl<'t, 'b, 'v> Seed<'_, 't, 'b, 'v> {
    fn child(&mut self) -> Seed<'_, 't, 'b, 'v> {
        Seed { parser: self.parser, depth: self.depth + 1 }
    }

    fn leaf<E>(self, value: Value) -> Result<Tree, E> {
        Ok(Tree { line: self.parser.line, value })
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_, '_, '_, '_> {
    type Value = Tree;

    fn deserialize<D: serde::Deserializer<'de>>(self, deserializer: D) -> Result<Tree, D::Error> {
        self.parser.builder.count(1, self.depth).map_err(D::Error::custom)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seed<'_, '_, '_, '_> {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        self.leaf(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Tree, E> {
        self.leaf(Value::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Tree, E> {
        self.leaf(Value::Number(number.to_smolstr()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Tree, E> {
        self.leaf(Value::Number(number.to_smolstr()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Tree, E> {
        self.leaf(Value::Number(number.to_smolstr()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Tree, E> {
        self.leaf(Value::Text(text.into()))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Tree, E> {
        self.parser.advance_to(text);
        self.leaf(Value::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut access: A) -> Result<Tree, A::Error> {
        let line = self.parser.line;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self.child())? {
            items.push(item);
        }
        Ok(Tree { line, value: Value::List(items) })
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut access: A) -> Result<Tree, A::Error> {
        let mut entries: Vec<(SmolStr, Tree)> = Vec::new();
        while let Some(Tree { line, value: Value::Text(key) }) = access.next_key_seed(self.child())? {
            if key == "managedFields" {
                access.next_value::<IgnoredAny>()?;
                continue;
            }
            let value = access.next_value_seed(self.child())?.value;
            entries.push((key, Tree { line, value }));
        }
        let line = entries.first().map_or(self.parser.line, |(_, first)| first.line);
        Ok(Tree { line, value: self.parser.builder.map(entries, false) })
    }
}
