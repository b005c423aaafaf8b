//! What a package schema lets a program rely on, as lines that can be compared between two schemas.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

/// What `old` offers and `new` does not, and what `new` requires of a program that `old` did not.
pub fn breaks(old: &Value, new: &Value) -> Vec<String> {
    let kept = offers(new);
    let lost = offers(old).into_iter().filter(|offer| !kept.contains(offer));
    let mut breaks: Vec<_> = lost.map(|offer| format!("lost: {offer}")).collect();
    let new = members(new);
    for (token, old) in members(old) {
        for list in ["requiredInputs", "required"] {
            // A resource's `required` lists outputs, of which more do no harm.
            if list == "required" && old["inputProperties"].is_object() {
                continue;
            }
            let required = new.get(&token).map_or(&[][..], |new| items(&new[list]));
            let added = required.iter().filter(|name| !items(&old[list]).contains(name));
            breaks.extend(added.map(|name| format!("newly required: {token} {name}")));
        }
    }
    breaks
}

/// The schema without what it says only to the generator of the C# SDK.
pub fn without_csharp_names(schema: &Value) -> Value {
    let Value::Object(fields) = schema else { return schema.clone() };
    let is_only_for_csharp = |key: &str, value: &Value| {
        let languages = value.as_object().filter(|_| key == "language");
        languages.is_some_and(|languages| languages.keys().eq(["csharp"]))
    };
    let kept = fields.iter().filter(|(key, value)| !is_only_for_csharp(key, value));
    kept.map(|(key, value)| (key.clone(), without_csharp_names(value))).collect()
}

fn offers(schema: &Value) -> BTreeSet<String> {
    let mut offers = BTreeSet::new();
    for (token, member) in members(schema) {
        let mut offer = |what: String| offers.insert(format!("{token} {what}"));
        offer(if member["isComponent"] == true { "as a component" } else { "itself" }.into());
        for section in ["inputProperties", "properties", "variables"] {
            for (name, property) in member[section].as_object().into_iter().flatten() {
                offer(format!("{section}.{name}: {}", without_prose(property)));
            }
        }
        for choice in items(&member["enum"]) {
            offer(format!("value {}", choice["value"]));
        }
        for alias in items(&member["aliases"]) {
            offer(format!("alias {alias}"));
        }
        if member["inputProperties"].is_object() {
            for name in items(&member["required"]) {
                offer(format!("always has the output {name}"));
            }
        }
    }
    offers
}

/// Each resource, type and function by its token, and the provider and its config.
fn members(schema: &Value) -> Map<String, Value> {
    let mut members = Map::new();
    for section in ["resources", "types"] {
        members.extend(schema[section].as_object().cloned().unwrap_or_default());
    }
    for (token, function) in schema["functions"].as_object().into_iter().flatten() {
        for side in ["inputs", "outputs"] {
            members.insert(format!("{token} {side}"), function[side].clone());
        }
    }
    members.extend(["provider", "config"].map(|name| (name.to_owned(), schema[name].clone())));
    members
}

/// A property's type, default, environment variables and secrecy.
fn without_prose(property: &Value) -> Value {
    let mut property = property.as_object().cloned().unwrap_or_default();
    property.retain(|key, _| key != "description" && key != "deprecationMessage");
    property.into()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn a_schema_may_grow_but_not_lose_retype_or_require() {
    use crate::harness::objects::With;

    let text = json!({"type": "string"});
    let old = json!({
        "resources": {"k:m:A": {"inputProperties": {"x": text}, "properties": {"x": text}}},
        "types": {"k:m:E": {"enum": [{"value": "a"}]}, "k:m:T": {"properties": {"x": text}}},
        "config": {"variables": {"x": {"defaultInfo": {"environment": ["X"]}}}},
    });
    let resource = |patch: Value| json!({"resources": {"k:m:A": patch}});
    for (patch, expected) in [
        (resource(json!({"inputProperties": {"x": {"description": "new"}, "y": text}})), None),
        (resource(json!({"required": ["x"]})), None),
        (json!({"resources": {"k:m:B": {"requiredInputs": ["x"]}}}), None),
        (resource(Value::Null), Some("lost: k:m:A itself")),
        (resource(json!({"inputProperties": {"x": null}})), Some("lost: k:m:A inputProperties.x")),
        (resource(json!({"properties": {"x": {"type": "number"}}})), Some("k:m:A properties.x")),
        (resource(json!({"requiredInputs": ["x"]})), Some("newly required: k:m:A")),
        (json!({"types": {"k:m:T": {"required": ["x"]}}}), Some("newly required: k:m:T")),
        (json!({"types": {"k:m:E": {"enum": [{"value": "b"}]}}}), Some("lost: k:m:E value")),
        (json!({"config": {"variables": {"x": {"defaultInfo": null}}}}), Some("lost: config")),
    ] {
        let found = breaks(&old, &old.clone().with(patch.clone())).join("\n");
        assert!(expected.map_or(found.is_empty(), |it| found.contains(it)), "{patch}: {found}");
    }
}
