//! A chart's values.

use crate::pulumi::value::Value;

/// Merges `overlay` into `base` as Helm does: maps merge, and anything else replaces. Secrets stay secret.
pub fn merge_values(base: &mut Value, overlay: Value) {
    if base.as_object().is_none() || overlay.as_object().is_none() {
        *base = overlay;
        return;
    }
    let fields = |value: Value| {
        let is_secret = value.is_secret();
        let Value::Object(map) = value.into_plain() else { return Vec::new() };
        map.into_iter().map(|(key, field)| (key, field.secret_if(is_secret))).collect()
    };
    let mut merged: crate::pulumi::value::Map = fields(std::mem::take(base)).into_iter().collect();
    for (key, field) in fields(overlay) {
        merge_values(merged.entry(key).or_default(), field);
    }
    *base = merged.into();
}
