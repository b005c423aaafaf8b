//! A chart's values.

use crate::pulumi::value::{Map, Value};

/// Merges `overlay` into `base` as Helm does: maps merge, and anything else replaces. Secrets stay secret.
pub fn merge_values(base: &mut Value, overlay: Value) {
    if base.as_object().is_none() || overlay.as_object().is_none() {
        *base = overlay;
        return;
    }
    let mut merged = into_fields(std::mem::take(base));
    for (key, field) in into_fields(overlay) {
        merge_values(merged.entry(key).or_default(), field);
    }
    *base = merged.into();
}

/// The fields of a map. If the map is secret as a whole, each field becomes secret.
fn into_fields(map: Value) -> Map {
    let is_secret = map.is_secret();
    let Value::Object(fields) = map.into_plain() else { return Map::new() };
    fields.into_iter().map(|(key, field)| (key, field.secret_if(is_secret))).collect()
}
