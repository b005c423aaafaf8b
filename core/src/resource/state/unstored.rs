//! Hides the values of a live object of which no state says whether they are secret.
//!
//! A killed run leaves values on the cluster that the state never stored. A Patch also sees the values
//! of the object's owner, which may be in another stack. `managedFields` shows who wrote each of them.

use std::collections::HashSet;

use k8s::kinds;
use k8s::lists::counterparts;
use k8s::managed_fields::{Owned, is_on_main_resource, manager};
use k8s::object::{Json, items};
use k8s::openapi::Schema;

use super::secrecy::{edit_contents, hide_changed_fields, hide_copies, owned_fields_as_secrets};
use super::{gvk_of, is_crd};
use crate::pulumi::value::Value;
use crate::resource::equality::same;
use crate::resource::ownership::{RESTARTED_AT, SECRET_PATHS};

const MANAGED_FIELDS: [&str; 2] = ["metadata", "managedFields"];

/// The fields of built-in kinds that hold whatever a program likes. `value` is that of a container's
/// variable or of a probe's header.
const FREE_TEXT: [&str; 8] = [
    "annotations",
    "data",
    "binaryData",
    "value",
    "args",
    "command",
    "parameters",
    "volumeAttributes",
];

/// Makes secret each value that one of the resource's own field managers has written since the object
/// was last `seen`. Returns those values, so that messages can mask them.
pub fn hide_unstored_writes(
    live: &mut Value,
    seen: &Value,
    is_own_manager: impl Fn(&str) -> bool,
) -> Value {
    let entries = live.at(&MANAGED_FIELDS).to_json().unwrap_or_default();
    let (own, others): (Vec<&Json>, Vec<&Json>) = items(&entries)
        .iter()
        .filter(|entry| is_on_main_resource(entry))
        .partition(|entry| is_own_manager(manager(entry)));
    let owners = Owners { own: Owned::by(own), others: Owned::by(others) };

    // The mark of a restart is a time of ours, and no value of the program's.
    let with_restart;
    let mut seen = seen;
    if !same(live.at(&RESTARTED_AT), seen.at(&RESTARTED_AT)) {
        let mut copy = seen.clone();
        copy.set(&RESTARTED_AT, live.at(&RESTARTED_AT).clone());
        with_restart = copy;
        seen = &with_restart;
    }

    let mut hidden = Vec::new();
    edit_contents(live, &mut |keys, field| {
        let owners = keys.iter().fold(owners.clone(), |owners, key| owners.field(key));
        hide_new_values(field, seen.at(keys), &owners, &mut hidden);
    });
    let hidden = Value::Array(hidden);
    hide_copies(live, &hidden);
    hidden
}

/// What the resource's own field managers own at one place of an object, and what all others do.
#[derive(Clone)]
struct Owners<'a> {
    own: Owned<'a>,
    others: Owned<'a>,
}

impl Owners<'_> {
    fn field(&self, name: &str) -> Self {
        // Whoever applies an empty map owns only the map, and not the keys that others put into it.
        let owns_only_the_map =
            self.own.is_whole() && self.others.is_any() && !self.others.is_whole();
        let own = if owns_only_the_map { Owned::default() } else { self.own.field(name) };
        Self { own, others: self.others.field(name) }
    }

    fn element(&self, element: &Value) -> Self {
        Self { own: self.own.element(element), others: self.others.element(element) }
    }
}

/// Hides each of the resource's own values at or under this place that is not as it was `seen`, and
/// adds it to `hidden`.
fn hide_new_values(live: &mut Value, seen: &Value, owners: &Owners<'_>, hidden: &mut Vec<Value>) {
    if !owners.own.is_any() || live.is_empty() || same(live, seen) {
        return;
    }
    match live.plain_mut() {
        Value::Object(fields) => {
            let mut has_new_key = false;
            for (key, field) in fields {
                let hidden_before = hidden.len();
                hide_new_values(field, seen.get(key), &owners.field(key), hidden);
                has_new_key |= hidden.len() > hidden_before && seen.get(key).is_null();
            }
            // The keys of a secret map are secret too.
            if has_new_key {
                live.hide();
            }
        }
        Value::Array(elements) => {
            let seen = seen.as_array().unwrap_or_default();
            let as_seen = counterparts(Schema::default(), elements, seen);
            let all_seen: HashSet<_> =
                seen.iter().filter_map(|other| other.to_json().ok()).collect();
            for (element, as_seen) in elements.iter_mut().zip(as_seen) {
                let has_only_moved = element.to_json().is_ok_and(|json| all_seen.contains(&json));
                if !has_only_moved {
                    let owners = owners.element(element);
                    hide_new_values(element, as_seen.unwrap_or(&Value::Null), &owners, hidden);
                }
            }
        }
        _ => {
            live.hide();
            hidden.push(live.clone());
        }
    }
}

/// Makes secret each text and each list that these field managers own, unless it is as in `known`.
/// This is for a resource that reads an object whose owner can't say which of its values are secret.
pub fn hide_values_of(live: &mut Value, known: &Value, is_writer: impl Fn(&str) -> bool) {
    let is_of_writer = |entry: &&Value| is_writer(entry.get("manager").text().unwrap_or_default());
    let entries = live.at(&MANAGED_FIELDS).as_array().unwrap_or_default();
    let outlines: Vec<_> = entries
        .iter()
        .filter(is_of_writer)
        .map(|entry| owned_fields_as_secrets(entry.get("fieldsV1")))
        // An entry that names no field would hide the whole object.
        .filter(|outline| !outline.is_secret())
        .collect();
    for outline in outlines {
        hide_changed_fields(live, known, &outline);
    }
}

/// What a Patch can show in clear of an object that it knows nothing of: its own `inputs`, and the
/// `metadata` but for annotations. An SDK makes all of `metadata` secret, with the name, for one secret in it.
pub fn known_to_patch(live: &Value, inputs: &Value) -> Value {
    let mut known = inputs.clone();
    for (key, field) in live.get("metadata").as_object().into_iter().flatten() {
        if key != "annotations" && key != "managedFields" {
            known.set(&["metadata", key], field.clone());
        }
    }
    for (key, text) in live.at(&["metadata", "annotations"]).as_object().into_iter().flatten() {
        if ["meta.helm.sh/", "helm.sh/", "pulumi.com/autonamed", SECRET_PATHS]
            .iter()
            .any(|it| key.starts_with(it))
        {
            known.set(&["metadata", "annotations", key], text.clone());
        }
    }
    known
}

/// What an import or a `.get` can show in clear of an object whose owner it knows nothing of. That is
/// all of a built-in kind but its [`FREE_TEXT`], and only the `metadata` of a custom resource.
pub fn known_to_reader(live: &Value) -> Value {
    let mut known = Value::object();
    if gvk_of(live).is_some_and(|gvk| kinds::is_built_in(&gvk)) {
        known = live.clone();
        // A schema may describe fields of these names.
        if !is_crd(live) {
            remove_free_text(&mut known);
        }
    }
    known_to_patch(live, &known)
}

fn remove_free_text(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_free_text),
        Value::Object(fields) => {
            fields.retain(|key, _| !FREE_TEXT.contains(&key.as_str()));
            fields.values_mut().for_each(remove_free_text);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn only_what_the_resource_has_written_since_is_hidden() {
        let by_name = r#"{f:env: {'k:{"name":"a"}': {f:value: {}}, 'k:{"name":"b"}': {}}}"#;
        // The fields of the resource and of kubectl, the spec as it was seen, and the live one with its marks.
        for (own, kubectl, seen, expected) in [
            (
                "{f:a: {}, f:b: {}}",
                "{f:c: {}}",
                "{a: 1, b: 1, c: 1}",
                "{a: 1, b: {secret: 2}, c: 2}",
            ),
            ("{f:m: {f:b: {}}}", "{}", "{m: {a: x}}", "{m: {secret: {a: x, b: {secret: z}}}}"),
            ("{f:m: {f:a: {}}}", "{f:m: {f:b: {}}}", "{m: {a: x}}", "{m: {a: x, b: z}}"),
            ("{f:m: {}}", "{f:m: {f:b: {}}}", "{m: {}}", "{m: {b: z}}"),
            ("{f:args: {}}", "{}", "{args: [a, c]}", "{args: [a, {secret: b}, c]}"),
            (
                by_name,
                r#"{f:env: {'k:{"name":"c"}': {}}}"#,
                "{env: [{name: a, value: x}]}",
                "{env: [{name: c}, {name: a, value: {secret: z}}, {secret: {name: {secret: b}}}]}",
            ),
        ] {
            let mut entries = format!("{{manager: own, fieldsV1: {{f:spec: {own}}}}}");
            if kubectl != "{}" {
                entries += &format!(", {{manager: kubectl, fieldsV1: {{f:spec: {kubectl}}}}}");
            }
            let mut live = yaml(&format!("metadata: {{managedFields: [{entries}]}}"));
            live.set(&["spec"], yaml(expected).revealed());
            hide_unstored_writes(&mut live, &yaml(&format!("spec: {seen}")), |name| name == "own");
            assert_eq!(*live.get("spec"), yaml(expected), "{expected}");
        }
    }

    #[test]
    fn a_controllers_copy_of_an_unstored_value_is_hidden_too() {
        let mut live = yaml(
            "{metadata: {managedFields: [{manager: own, fieldsV1: {f:spec: {f:key: {}}}}]},
              spec: {key: hunter22}, status: {message: got hunter22, phase: Ready}}",
        );
        hide_unstored_writes(&mut live, &yaml("spec: {key: old}"), |name| name == "own");
        assert_eq!(*live.get("status"), yaml("{message: {secret: got hunter22}, phase: Ready}"));
    }
}
