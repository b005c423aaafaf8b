//! Keeps a CRD's schemas out of `__inputs`, where they would be the state's third copy.
//!
//! Go uses `__inputs` as a shape to prune the outputs to, and where the types of the two differ it
//! takes the outputs' value whole. So a text can stand in for any part that equals the outputs'.

use super::is_crd;
use crate::pulumi::value::Value;

const SAME: &str = "(as in the outputs)";

/// Replaces each part of a schema in the inputs that the outputs have too by a short text.
pub fn shrink(inputs: &mut Value, outputs: &Value) {
    if !inputs.contains_secret() {
        for_each_schema(inputs, outputs, replace_equal);
    }
}

/// Undoes [`shrink`].
pub fn expand(inputs: &mut Value, outputs: &Value) {
    for_each_schema(inputs, outputs, restore);
}

/// Visits each schema of a CRD's inputs, together with the same place in its outputs.
fn for_each_schema(inputs: &mut Value, outputs: &Value, visit: fn(&mut Value, &Value)) {
    if !is_crd(inputs) {
        return;
    }
    if let Some(schema) = inputs.at_mut(&["spec", "validation"]) {
        visit(schema, outputs.at(&["spec", "validation"]));
    }
    let Some(Value::Array(versions)) = inputs.at_mut(&["spec", "versions"]).map(Value::plain_mut)
    else {
        return;
    };
    let live_versions = outputs.at(&["spec", "versions"]).as_array().unwrap_or_default();
    for (version, live) in versions.iter_mut().zip(live_versions) {
        if let Some(schema) = version.at_mut(&["schema"]) {
            visit(schema, live.get("schema"));
        }
    }
}

fn replace_equal(input: &mut Value, live: &Value) {
    if input == live && input.as_object().is_some_and(|map| !map.is_empty()) {
        *input = SAME.into();
    }
    for (key, field) in input.as_object_mut().into_iter().flatten() {
        replace_equal(field, live.get(key));
    }
}

fn restore(input: &mut Value, live: &Value) {
    match input.plain_mut() {
        Value::Object(map) => map.iter_mut().for_each(|(key, field)| restore(field, live.get(key))),
        Value::String(text) if text == SAME => *input = live.clone(),
        _ => {}
    }
}
