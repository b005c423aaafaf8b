//! Carries secretness from inputs to what the server returns.

use super::gvk_of;
use crate::pulumi::redact::Redactor;
use crate::pulumi::value::{Map, Value};
use crate::resource::ownership::SECRET_MANAGER_PREFIX;
use k8s::kinds;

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

/// Just enough of a value for [`copy_secrets`], and none of its content. `None` if it has no secret.
pub fn secret_outline(value: &Value) -> Option<Value> {
    let Value::Object(fields) = value else {
        return value.contains_secret().then(|| Value::Null.secret());
    };
    let fields =
        fields.iter().filter_map(|(key, field)| Some((key.clone(), secret_outline(field)?)));
    Some(fields.collect::<Map>().into()).filter(|outline: &Value| !outline.is_empty())
}

/// Hides the fields of each Patch that has secrets, other than the one with this manager.
pub fn hide_secret_patches(live: &mut Value, own_manager: Option<&str>) {
    fn outline(fields: &Value) -> Value {
        let fields = fields.as_object().into_iter().flatten();
        let fields = fields
            .filter_map(|(key, inner)| Some((key.strip_prefix("f:")?.into(), outline(inner))));
        let outline = Value::from(fields.collect::<Map>());
        if outline.is_empty() { outline.secret() } else { outline }
    }
    let is_secret =
        |name: &str| name.starts_with(SECRET_MANAGER_PREFIX) && Some(name) != own_manager;
    let entries = live.at(&["metadata", "managedFields"]).as_array().unwrap_or_default().iter();
    let patches = entries.filter(|entry| entry.get("manager").text().is_some_and(is_secret));
    let outlines: Vec<_> = patches.map(|entry| outline(entry.get("fieldsV1"))).collect();
    outlines
        .iter()
        .filter(|outline| !outline.is_secret())
        .for_each(|outline| copy_secrets(live, outline));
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
