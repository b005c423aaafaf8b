//! Marks as secret the parts of a live object that come from secret inputs.

use super::sensitive::hide_secret_data;
use crate::pulumi::redact::Redactor;
use crate::pulumi::value::{Map, Value};
use crate::resource::equality::same;
use crate::resource::naming::{NAME, NAMESPACE};
use crate::resource::ownership::SECRET_MANAGER_PREFIX;

/// The fields that make a URN or an ID, which are never secret.
pub const IDENTITY: [&[&str]; 4] = [&["apiVersion"], &["kind"], &NAME, &NAMESPACE];

/// Makes secret every part of a live object that holds, or may hold, one of its inputs' secrets.
pub(super) fn mark_secrets(live: &mut Value, inputs: &Value) {
    copy_secrets(live, inputs);
    hide_secret_data(live);
    hide_copies(live, inputs);
}

/// Controllers repeat parts of a spec in the status and in annotations. This makes secret each text
/// there that has one of the secrets in `source`.
pub(super) fn hide_copies(live: &mut Value, source: &Value) {
    let mut redactor = Redactor::default();
    redactor.learn(source);
    if redactor.is_empty() {
        return;
    }
    for keys in [&["status"][..], &["metadata", "annotations"]] {
        if let Some(part) = live.at_mut(keys) {
            hide_repeated_secrets(part, &redactor);
        }
    }
}

/// Makes secret each field of `target` that is secret in `source`. A list is hidden whole, since a
/// server may reorder or add elements.
pub fn copy_secrets(target: &mut Value, source: &Value) {
    match (&mut *target, source) {
        (Value::Object(targets), Value::Object(sources)) => {
            for (key, source) in sources {
                if let Some(target) = targets.get_mut(key) {
                    copy_secrets(target, source);
                }
            }
        }
        _ if source.contains_secret() => target.hide(),
        _ => {}
    }
}

/// The keys that lead to a value's secrets, with none of its content. That is all that
/// [`copy_secrets`] needs of a source. `None` if the value has no secret.
pub fn secret_outline(value: &Value) -> Option<Value> {
    let Value::Object(fields) = value else {
        return value.contains_secret().then(|| Value::Null.secret());
    };
    let secret_fields: Map = fields
        .iter()
        .filter_map(|(key, field)| Some((key.clone(), secret_outline(field)?)))
        .collect();
    if secret_fields.is_empty() { None } else { Some(secret_fields.into()) }
}

/// Makes secret the fields that a Patch with secret inputs owns, which the name of its field manager
/// shows. The fields of `own_manager` stay as they are.
pub fn hide_secret_patches(live: &mut Value, own_manager: Option<&str>) {
    let is_of_secret_patch = |entry: &&Value| {
        let manager = entry.get("manager").text();
        manager != own_manager
            && manager.is_some_and(|name| name.starts_with(SECRET_MANAGER_PREFIX))
    };
    let entries = live.at(&["metadata", "managedFields"]).as_array().unwrap_or_default();
    let outlines: Vec<_> = entries
        .iter()
        .filter(is_of_secret_patch)
        .map(|entry| owned_fields_as_secrets(entry.get("fieldsV1")))
        .collect();
    for outline in outlines {
        // An entry that names no field would hide the whole object.
        if !outline.is_secret() {
            copy_secrets(live, &outline);
        }
    }
}

/// Makes secret each field that is secret in the `outline`, that may hold text, and that is not as it was `seen`.
pub(super) fn hide_changed_fields(live: &mut Value, seen: &Value, outline: &Value) {
    match (&mut *live, outline) {
        (Value::Object(fields), Value::Object(owned)) => {
            for (key, outline) in owned {
                if let Some(field) = fields.get_mut(key) {
                    hide_changed_fields(field, seen.get(key), outline);
                }
            }
        }
        (field @ (Value::String(_) | Value::Array(_) | Value::Object(_)), _)
            if !same(field, seen) =>
        {
            field.hide()
        }
        _ => {}
    }
}

/// Turns the `fieldsV1` of a `managedFields` entry into a value that is secret at each owned field.
pub(super) fn owned_fields_as_secrets(fields_v1: &Value) -> Value {
    let mut fields = Map::new();
    for (key, inner) in fields_v1.as_object().into_iter().flatten() {
        if let Some(name) = key.strip_prefix("f:") {
            fields.insert(name.into(), owned_fields_as_secrets(inner));
        }
    }
    let is_leaf = fields.is_empty();
    Value::from(fields).secret_if(is_leaf)
}

/// Visits each top-level field, and each field of `metadata`, that is not part of the [`IDENTITY`].
pub fn edit_contents(object: &mut Value, edit: &mut impl FnMut(&[&str], &mut Value)) {
    let mut visit = |keys: &[&str], field: &mut Value| {
        if !IDENTITY.contains(&keys) {
            edit(keys, field);
        }
    };
    for (key, field) in object.as_object_mut().into_iter().flatten() {
        if key == "metadata" {
            for (key, field) in field.as_object_mut().into_iter().flatten() {
                visit(&["metadata", key], field);
            }
        } else {
            visit(&[key], field);
        }
    }
}

/// Makes secret each text, and each map with a key, in which the redactor finds a secret.
fn hide_repeated_secrets(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) if redactor.finds(text) => value.hide(),
        Value::Object(map) if map.keys().any(|key| redactor.finds(key)) => value.hide(),
        Value::Object(map) => {
            map.values_mut().for_each(|field| hide_repeated_secrets(field, redactor))
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|item| hide_repeated_secrets(item, redactor))
        }
        _ => {}
    }
}

/// Whether the `stored` inputs have in clear a text that is secret in the `new` ones.
pub fn has_secret_in_clear(stored: &Value, new: &Value) -> bool {
    match (stored, new.plain()) {
        (Value::String(_), _) => new.is_secret(),
        (Value::Object(fields), _) if new.is_secret() => {
            fields.values().any(|field| has_secret_in_clear(field, new))
        }
        (Value::Array(items), _) if new.is_secret() => {
            items.iter().any(|item| has_secret_in_clear(item, new))
        }
        (Value::Object(fields), _) => {
            fields.iter().any(|(key, field)| has_secret_in_clear(field, new.get(key)))
        }
        (Value::Array(items), Value::Array(new)) => {
            items.iter().zip(new).any(|(stored, new)| has_secret_in_clear(stored, new))
        }
        _ => false,
    }
}
