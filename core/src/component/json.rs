//! What is lost between JSON and Pulumi's values: unknowns one way, and large integers the other.

use crate::manifest::Document;
use crate::pulumi::value::Value;
use k8s::object::Json;

/// The value with secrets in clear, and null for whatever has no JSON form yet.
pub fn known_json(value: &Value) -> Json {
    match value.plain() {
        Value::Array(items) => items.iter().map(known_json).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, field)| (key.clone(), known_json(field))).collect()
        }
        leaf => leaf.to_json().unwrap_or_default(),
    }
}

/// A warning for each object with an integer that a double, and so Pulumi, can't hold.
pub fn rounding_warnings(documents: &[Document]) -> impl Iterator<Item = String> {
    fn is_rounded(value: &Json) -> bool {
        match value {
            Json::Array(items) => items.iter().any(is_rounded),
            Json::Object(fields) => fields.values().any(is_rounded),
            // The largest 64-bit integer, common as a bound in CRDs, is restored on the way out.
            Json::Number(number) if number.as_i64() == Some(i64::MAX) => false,
            Json::Number(number) => {
                number.as_i128().is_some_and(|whole| whole as f64 as i128 != whole)
            }
            _ => false,
        }
    }
    documents.iter().filter(|document| is_rounded(&document.object)).map(|document| {
        format!(
            "{}: an integer beyond 2^53 will be rounded, since Pulumi keeps numbers as doubles. \
             Put it in quotes if the field takes text.",
            document.origin
        )
    })
}
