//! Carries secretness from inputs to what the server returns.

use super::gvk_of;
use crate::kinds;
use crate::redact::Redactor;
use crate::value::Value;

const LAST_APPLIED: [&str; 3] =
    ["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"];

/// Makes secret every part of a live object that holds, or may hold, one of its inputs' secrets.
pub(super) fn protect(live: &mut Value, inputs: &Value) {
    copy_secrets(live, inputs);
    hide_secret_data(live);
    if live.contains_secret() {
        live.at_mut(&LAST_APPLIED).into_iter().for_each(hide);
    }
    // Controllers repeat parts of a spec in the status and in annotations.
    let mut redactor = Redactor::default();
    redactor.learn(inputs);
    if !redactor.is_empty() {
        for keys in [&["status"][..], &["metadata", "annotations"], &["metadata", "managedFields"]]
        {
            live.at_mut(keys).into_iter().for_each(|part| hide_echoes(part, &redactor));
        }
    }
}

/// Copies secretness by key. A list is hidden whole, since a server may reorder or add elements.
pub fn copy_secrets(target: &mut Value, source: &Value) {
    match (&mut *target, source) {
        (Value::Object(targets), Value::Object(sources)) => {
            for (key, source) in sources {
                targets.get_mut(key).into_iter().for_each(|target| copy_secrets(target, source));
            }
        }
        _ if source.contains_secret() => hide(target),
        _ => {}
    }
}

/// A Secret's data is secret whether or not the program says so.
pub fn hide_secret_data(object: &mut Value) {
    if gvk_of(object).is_some_and(|gvk| kinds::is_secret(&gvk)) {
        for field in ["data", "stringData"] {
            object.at_mut(&[field]).into_iter().for_each(hide);
        }
    }
}

fn hide(value: &mut Value) {
    *value = std::mem::take(value).secret();
}

fn hide_echoes(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) if redactor.finds(text) => hide(value),
        Value::Object(map) if map.keys().any(|key| redactor.finds(key)) => hide(value),
        Value::Object(map) => map.values_mut().for_each(|field| hide_echoes(field, redactor)),
        Value::Array(items) => items.iter_mut().for_each(|item| hide_echoes(item, redactor)),
        _ => {}
    }
}
