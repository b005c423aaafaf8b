//! JSON to and from protobuf. Written apart from the plugin's own conversion, so that a fault there can't cancel out.

use bytes::Bytes;
use prost::Message;
use prost_types::value::Kind;
use prost_types::{ListValue, Struct};
use serde_json::{Map, Value, json};

/// A value that the engine does not know yet.
pub const UNKNOWN: &str = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

const SIGNATURE_KEY: &str = "4dabf18193072939515e22adb298388d";
const SECRET_SIGNATURE: &str = "1b47061264138c4ac30d75fd1eb44270";

pub fn secret(value: impl Into<Value>) -> Value {
    json!({SIGNATURE_KEY: SECRET_SIGNATURE, "value": value.into()})
}

pub fn is_secret(value: &Value) -> bool {
    value[SIGNATURE_KEY] == SECRET_SIGNATURE
}

/// The value with every secret in it unwrapped.
pub fn reveal(value: &Value) -> Value {
    match value {
        _ if is_secret(value) => reveal(&value["value"]),
        Value::Array(items) => items.iter().map(reveal).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), reveal(value))).collect()
        }
        _ => value.clone(),
    }
}

/// An encoded `Struct`, and an absent one for anything but an object.
pub fn to_struct(value: &Value) -> Option<Bytes> {
    Some(to_fields(value.as_object()?).encode_to_vec().into())
}

/// Null for an absent message.
pub fn from_struct(message: Option<Bytes>) -> Value {
    message.map_or(Value::Null, |bytes| from_fields(Struct::decode(bytes).expect("a Struct")))
}

fn to_fields(fields: &Map<String, Value>) -> Struct {
    Struct { fields: fields.iter().map(|(key, value)| (key.clone(), to_value(value))).collect() }
}

fn from_fields(message: Struct) -> Value {
    message.fields.into_iter().map(|(key, value)| (key, from_value(value))).collect()
}

fn to_value(value: &Value) -> prost_types::Value {
    let kind = match value {
        Value::Null => Some(Kind::NullValue(0)),
        Value::Bool(flag) => Some(Kind::BoolValue(*flag)),
        Value::Number(number) => number.as_f64().map(Kind::NumberValue),
        Value::String(text) => Some(Kind::StringValue(text.clone())),
        Value::Array(items) => {
            Some(Kind::ListValue(ListValue { values: items.iter().map(to_value).collect() }))
        }
        Value::Object(fields) => Some(Kind::StructValue(to_fields(fields))),
    };
    prost_types::Value { kind }
}

fn from_value(value: prost_types::Value) -> Value {
    match value.kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        Some(Kind::BoolValue(flag)) => flag.into(),
        Some(Kind::NumberValue(number)) if number == (number as i64) as f64 => {
            (number as i64).into()
        }
        Some(Kind::NumberValue(number)) => number.into(),
        Some(Kind::StringValue(text)) => text.into(),
        Some(Kind::ListValue(list)) => list.values.into_iter().map(from_value).collect(),
        Some(Kind::StructValue(message)) => from_fields(message),
    }
}

/// What is in clear of a value: each secret in it becomes null.
pub fn without_secrets(value: &Value) -> Value {
    match value {
        _ if is_secret(value) => Value::Null,
        Value::Array(items) => items.iter().map(without_secrets).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.clone(), without_secrets(field))).collect()
        }
        other => other.clone(),
    }
}
