//! From the API server's protobuf to the tree that its JSON would give, for the fields that a schema names.

use k8s_openapi::jiff::Timestamp;
use prost::encoding::{WireType, decode_key, decode_varint};
use smol_str::{SmolStr, ToSmolStr};

use super::{Tree, Value};

const MAGIC: &[u8] = b"k8s\0";
/// The number of `runtime.Unknown.raw`.
const RAW: u32 = 2;

pub type Schema = &'static [(u32, &'static str, Shape)];

#[derive(Clone, Copy)]
pub enum Shape {
    Text,
    Number,
    Flag,
    Quantity,
    Time,
    Message(Schema),
    /// Its fields stand among those of the message that holds it.
    Inline(Schema),
    /// Protobuf writes every field that is no pointer in Go, so a zero one of those is left out, as in JSON. This one is kept.
    Pointer(&'static Shape),
    List(&'static Shape),
    Map(&'static Shape),
}

/// The bytes end inside a field, or are no protobuf at all.
#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

/// A field's value on the wire.
#[derive(Clone, Copy)]
enum Wire<'b> {
    Number(u64),
    Bytes(&'b [u8]),
}

/// The object in an answer of the API server. `None` if the answer is in another format.
pub fn unwrap(answer: &[u8]) -> Option<Result<&[u8], Malformed>> {
    let envelope = answer.strip_prefix(MAGIC)?;
    Some(parts(envelope, RAW).next().unwrap_or(Err(Malformed)))
}

/// Each value of the field `number`, still encoded.
pub fn parts(message: &[u8], number: u32) -> impl Iterator<Item = Result<&[u8], Malformed>> {
    fields(message).filter_map(move |field| match field {
        Ok((found, Wire::Bytes(bytes))) if found == number => Some(Ok(bytes)),
        Ok(_) => None,
        Err(fault) => Some(Err(fault)),
    })
}

pub fn parse(message: &[u8], schema: Schema) -> Result<Tree, Malformed> {
    let mut entries = Vec::new();
    add_fields(message, schema, &mut entries)?;
    Ok(tree(Value::Map(entries)))
}

fn tree(value: Value) -> Tree {
    Tree { line: 1, value }
}

fn fields(mut rest: &[u8]) -> impl Iterator<Item = Result<(u32, Wire<'_>), Malformed>> {
    std::iter::from_fn(move || {
        let field = (!rest.is_empty()).then(|| next_field(&mut rest).ok_or(Malformed))?;
        if field.is_err() {
            rest = &[];
        }
        Some(field)
    })
}

fn next_field<'b>(rest: &mut &'b [u8]) -> Option<(u32, Wire<'b>)> {
    let (number, wire_type) = decode_key(rest).ok()?;
    let length = match wire_type {
        WireType::Varint => return Some((number, Wire::Number(decode_varint(rest).ok()?))),
        WireType::LengthDelimited => decode_varint(rest).ok()?.try_into().ok()?,
        WireType::SixtyFourBit => 8,
        WireType::ThirtyTwoBit => 4,
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    Some((number, Wire::Bytes(rest.split_off(..length)?)))
}

fn add_fields(message: &[u8], schema: Schema, entries: &mut Vec<(SmolStr, Tree)>) -> Result<(), Malformed> {
    for field in fields(message) {
        let (number, wire) = field?;
        let Some(&(_, name, shape)) = schema.iter().find(|(known, ..)| *known == number) else { continue };
        let value = match (shape, wire) {
            (Shape::Inline(inner), Wire::Bytes(bytes)) => {
                add_fields(bytes, inner, entries)?;
                continue;
            }
            (Shape::Text | Shape::Number | Shape::Flag | Shape::Time, Wire::Number(0) | Wire::Bytes([])) => continue,
            (Shape::List(item), _) => Value::List(vec![tree(value_of(*item, wire)?)]),
            (Shape::Map(item), Wire::Bytes(entry)) => {
                let part = |number: u32| parts(entry, number).next().unwrap_or(Ok(&[]));
                Value::Map(vec![(text(part(1)?), tree(value_of(*item, Wire::Bytes(part(2)?))?))])
            }
            _ => value_of(shape, wire)?,
        };
        // Each item of a list or a map is a field of its own.
        let earlier = entries.iter_mut().rfind(|(key, _)| key == name).map(|(_, earlier)| &mut earlier.value);
        match (earlier, value) {
            (Some(Value::List(items)), Value::List(more)) => items.extend(more),
            (Some(Value::Map(items)), Value::Map(more)) => items.extend(more),
            (_, value) => entries.push((SmolStr::new_static(name), tree(value))),
        }
    }
    Ok(())
}

fn value_of(shape: Shape, wire: Wire<'_>) -> Result<Value, Malformed> {
    Ok(match (shape, wire) {
        (Shape::Pointer(inner), _) => value_of(*inner, wire)?,
        (Shape::Text, Wire::Bytes(bytes)) => Value::Text(text(bytes)),
        (Shape::Number, Wire::Number(number)) => Value::Number(number.cast_signed().to_smolstr()),
        (Shape::Flag, Wire::Number(number)) => Value::Bool(number != 0),
        (Shape::Quantity, Wire::Bytes(bytes)) => Value::Text(text(parts(bytes, 1).next().unwrap_or(Ok(b"0"))?)),
        (Shape::Time, Wire::Bytes(bytes)) => {
            let Some(Ok((1, Wire::Number(seconds)))) = fields(bytes).next() else { return Err(Malformed) };
            Value::Text(Timestamp::from_second(seconds.cast_signed()).map_err(|_| Malformed)?.to_smolstr())
        }
        (Shape::Message(schema), Wire::Bytes(bytes)) => parse(bytes, schema)?.value,
        _ => return Err(Malformed),
    })
}

/// As Go's JSON encoder treats bytes that are no UTF-8.
fn text(bytes: &[u8]) -> SmolStr {
    String::from_utf8_lossy(bytes).into()
}
