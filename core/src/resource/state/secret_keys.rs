//! Keeps the keys of secret maps and lists out of the `managedFields` that the state has in clear.
//!
//! To mark them secret where they are would make an SDK hide all of `metadata`, and with its name every
//! resource that refers to the object. So the outputs' `managedFields` end where a secret begins, and the
//! whole entries are in a secret output of their own.

use super::keys::SECRET_MANAGERS;
use crate::pulumi::redact::Redactor;
use crate::pulumi::value::Value;

const MANAGED_FIELDS: [&str; 2] = ["metadata", "managedFields"];

/// Cuts the `managedFields` of `outputs` at each field that is secret in those or in the `inputs`.
pub(super) fn set_aside(outputs: &mut Value, inputs: &Value) {
    let whole = outputs.at(&MANAGED_FIELDS);
    if !outputs.contains_secret() && !inputs.contains_secret() {
        return;
    }
    let mut redactor = Redactor::default();
    redactor.learn(inputs);
    let mut cut = whole.clone();
    let Value::Array(entries) = &mut cut else { return };
    for fields in entries.iter_mut().filter_map(|entry| entry.at_mut(&["fieldsV1"])) {
        // A Secret's `stringData` is only in the inputs.
        cut_at_secrets(fields, inputs, &redactor);
        cut_at_secrets(fields, outputs, &redactor);
    }
    if cut != *whole {
        let whole = whole.clone().revealed().secret();
        outputs.set(&MANAGED_FIELDS, cut);
        outputs.set(&[SECRET_MANAGERS], whole);
    }
}

/// Undoes [`set_aside`].
pub(super) fn put_back(outputs: &mut Value) {
    if let Some(whole) = outputs.remove(&[SECRET_MANAGERS]) {
        outputs.set(&MANAGED_FIELDS, whole.revealed());
    }
}

/// Empties each set in `fields` that describes a secret map in `value` or a list with a secret, or
/// that has the text of a secret in a key.
fn cut_at_secrets(fields: &mut Value, value: &Value, redactor: &Redactor) {
    let Value::Object(children) = fields else { return };
    let is_secret = value.is_secret() || (value.as_array().is_some() && value.contains_secret());
    if is_secret || children.keys().any(|key| redactor.finds(key)) {
        children.clear();
    }
    for (key, child) in children {
        let field = key.strip_prefix("f:").map_or(&Value::Null, |name| value.get(name));
        cut_at_secrets(child, field, redactor);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn the_keys_of_a_secret_are_set_aside_and_come_back() {
        let fields =
            r#"{f:map: {f:hidden: {}}, f:list: {'k:{"port":7}': {}}, f:plain: {f:shown: {}}}"#;
        let contents =
            "map: {secret: {hidden: a}}, list: [{port: {secret: 7}}], plain: {shown: {secret: b}}";
        let object =
            yaml(&format!("{{metadata: {{managedFields: [{{fieldsV1: {fields}}}]}}, {contents}}}"));
        let mut outputs = object.clone();
        set_aside(&mut outputs, &Value::Null);
        let in_clear =
            "managedFields: [{fieldsV1: {f:map: {}, f:list: {}, f:plain: {f:shown: {}}}}]";
        assert_eq!(*outputs.get("metadata"), yaml(in_clear));
        assert!(outputs.get(SECRET_MANAGERS).is_secret());
        put_back(&mut outputs);
        assert_eq!(outputs, object);
    }
}
