//! A patch as protobuf's `Struct`, and back.

use prost_types::value::Kind;
use prost_types::{ListValue, Struct, Value};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value as Json};

/// The integers that a double holds exactly.
const EXACT: f64 = (1_u64 << 53) as f64;

pub fn to_struct(fields: &Map<String, Json>) -> Struct {
    Struct { fields: fields.iter().map(|(key, json)| (key.clone(), to_value(json))).collect() }
}

fn to_value(json: &Json) -> Value {
    let kind = match json {
        Json::Null => Kind::NullValue(0),
        Json::Bool(flag) => Kind::BoolValue(*flag),
        Json::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Json::String(text) => Kind::StringValue(text.clone()),
        Json::Array(items) => Kind::ListValue(ListValue { values: items.iter().map(to_value).collect() }),
        Json::Object(fields) => Kind::StructValue(to_struct(fields)),
    };
    Value { kind: Some(kind) }
}

pub fn to_json(patch: &Struct) -> Json {
    patch.fields.iter().map(|(key, value)| (key.as_str(), value_to_json(value))).collect()
}

fn value_to_json(value: &Value) -> Json {
    match &value.kind {
        None | Some(Kind::NullValue(_)) => Json::Null,
        Some(Kind::BoolValue(flag)) => (*flag).into(),
        // Kubernetes refuses 300.0 where it wants an integer.
        Some(Kind::NumberValue(number)) if number.fract() == 0.0 => (number.clamp(-EXACT, EXACT) as i64).into(),
        Some(Kind::NumberValue(number)) => (*number).into(),
        Some(Kind::StringValue(text)) => text.as_str().into(),
        Some(Kind::ListValue(list)) => list.values.iter().map(value_to_json).collect(),
        Some(Kind::StructValue(fields)) => to_json(fields),
    }
}

pub fn serialize<S: Serializer>(patch: &Option<Struct>, serializer: S) -> Result<S::Ok, S::Error> {
    patch.as_ref().map(to_json).serialize(serializer)
}

pub fn serialize_all<S: Serializer>(operations: &[Struct], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(operations.iter().map(to_json))
}
