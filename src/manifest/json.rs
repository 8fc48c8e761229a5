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
    let tree = Seed { parser: &mut parser, depth: 0, role: Role::Plain }.deserialize(&mut deserializer);
    tree.and_then(|tree| deserializer.end().map(|()| tree)).map_err(|error| syntax_error(&error))
}

pub(super) struct Failure {
    pub error: SyntaxError,
    /// Where the failed document starts, if nothing of it has been handed over.
    pub resume_at: Option<usize>,
}

pub(super) fn parse_stream(text: &str, builder: &mut Builder<'_>) -> Result<(), Failure> {
    let mut parser = Parser { text, offset: 0, line: 1, builder };
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let mut documents = 0;
    while deserializer.end().is_err() {
        let handed_over = parser.builder.handed_over;
        match (Seed { parser: &mut parser, depth: 0, role: Role::Document }).deserialize(&mut deserializer) {
            Ok(tree) => parser.builder.finish(tree),
            Err(error) => {
                let untouched = handed_over == parser.builder.handed_over && error.is_syntax();
                return Err(Failure {
                    error: syntax_error(&error),
                    resume_at: untouched.then(|| end_of(text, documents)),
                });
            }
        }
        documents += 1;
    }
    Ok(())
}

/// The offset just past the first `documents` values.
fn end_of(text: &str, documents: usize) -> usize {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    stream.by_ref().take(documents).for_each(drop);
    stream.byte_offset()
}

fn syntax_error(error: &serde_json::Error) -> SyntaxError {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    SyntaxError { line: error.line() as u32, message: format!("invalid JSON at column {}: {cause}", error.column()) }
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

#[derive(Clone, Copy)]
enum Role<'h> {
    Document,
    /// The `items` of a document, with the fields before them.
    Items(&'h [(SmolStr, Tree)]),
    Plain,
}

struct Seed<'p, 't, 'b, 'v> {
    parser: &'p mut Parser<'t, 'b, 'v>,
    depth: usize,
    role: Role<'p>,
}

impl<'t, 'b, 'v> Seed<'_, 't, 'b, 'v> {
    fn child<'c>(&'c mut self, role: Role<'c>) -> Seed<'c, 't, 'b, 'v> {
        Seed { parser: self.parser, depth: self.depth + 1, role }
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
        while let Some(item) = access.next_element_seed(self.child(Role::Plain))? {
            match self.role {
                Role::Items(head) => self.parser.builder.item(item, head, &mut items),
                Role::Document if item.is_map() => self.parser.builder.item(item, &[], &mut items),
                _ => items.push(item),
            }
        }
        Ok(Tree { line, value: Value::List(items) })
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut access: A) -> Result<Tree, A::Error> {
        let mut entries: Vec<(SmolStr, Tree)> = Vec::new();
        while let Some(Tree { line, value: Value::Text(key) }) = access.next_key_seed(self.child(Role::Plain))? {
            if key == "managedFields" {
                access.next_value::<IgnoredAny>()?;
                continue;
            }
            let is_items = matches!(self.role, Role::Document) && key == "items";
            let role = if is_items { Role::Items(&entries) } else { Role::Plain };
            let value = access.next_value_seed(self.child(role))?.value;
            entries.push((key, Tree { line, value }));
        }
        let line = entries.first().map_or(self.parser.line, |(_, first)| first.line);
        Ok(Tree { line, value: self.parser.builder.map(entries, false) })
    }
}
