//! Tells the readers of an object which of its fields are secret, where they would not suspect it.
//!
//! A `.get` or an import in another stack hides only the fields in which secrets are usual. So a resource that
//! has a secret anywhere else, such as an Ingress's host or the keys of a map, lists that path in an annotation.

use k8s::kinds;

use super::gvk_of;
use super::secrecy::IDENTITY;
use super::unstored::known_to_reader;
use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;
use crate::resource::ownership::SECRET_PATHS;

/// The maps of built-in kinds whose keys say something about the user's own system.
const MAPS_WITH_OWN_KEYS: [&str; 9] = [
    "annotations",
    "binaryData",
    "data",
    "labels",
    "matchLabels",
    "nodeSelector",
    "parameters",
    "selector",
    "volumeAttributes",
];

/// The value of the annotation [`SECRET_PATHS`] for an object with these inputs. `None` if it needs none.
pub fn secret_paths_annotation(inputs: &Value) -> Option<String> {
    if !inputs.contains_secret() {
        return None;
    }
    let inputs = &without_data_of_secret(inputs);
    let shown = known_to_reader(inputs);
    let mut paths = Vec::new();
    visit_secrets(inputs, &mut Path::default(), &mut |path, secret| {
        let is_identity = IDENTITY.iter().any(|keys| Path::of(keys) == *path);
        let has_keys = secret.as_object().is_some();
        if !is_identity && (has_keys || path.find(&shown).is_some_and(Value::contains_secret)) {
            paths.push(path.to_string());
        }
    });
    (!paths.is_empty()).then(|| serde_json::Value::from(paths).to_string())
}

/// Visits each field that is secret, or that is a list with a secret in it.
fn visit_secrets(value: &Value, path: &mut Path, visit: &mut impl FnMut(&Path, &Value)) {
    if let Value::Object(fields) = value {
        for (key, field) in fields {
            path.within(Step::Key(key.clone()), |path| visit_secrets(field, path, visit));
        }
    } else if value.contains_secret() {
        visit(path, value);
    }
}

/// Makes secret each field that the object's annotation [`SECRET_PATHS`] lists.
pub fn hide_listed_secrets(live: &mut Value) {
    let listed = live.at(&["metadata", "annotations", SECRET_PATHS]).text().unwrap_or_default();
    let listed: Vec<String> = serde_json::from_str(listed).unwrap_or_default();
    for path in listed.iter().filter_map(|path| Path::parse(path).ok()) {
        if let Some(field) = path.find_mut(live) {
            field.hide();
        }
    }
}

/// The texts by which the server's refusal may give away a key of a secret map in an object's inputs.
pub fn keys_of_secret_maps(inputs: &Value) -> Vec<String> {
    let mut keys = Vec::new();
    if inputs.contains_secret() {
        let is_custom = gvk_of(inputs).is_some_and(|gvk| !kinds::is_built_in(&gvk));
        collect_keys("", &without_data_of_secret(inputs), false, is_custom, &mut keys);
    }
    // Our own advice names the options.
    keys.retain(|key| !key.starts_with("pulumi.com/"));
    keys
}

/// The names of a schema's fields are no secret. In a custom resource, only a map of texts that the program has
/// marked by itself is taken to have keys of the user's.
fn collect_keys(
    name: &str,
    value: &Value,
    is_in_secret: bool,
    is_custom: bool,
    keys: &mut Vec<String>,
) {
    let is_secret = is_in_secret || value.is_secret();
    for item in value.as_array().unwrap_or_default() {
        collect_keys("", item, is_secret, is_custom, keys);
    }
    let Some(fields) = value.as_object() else { return };
    let has_own_keys = MAPS_WITH_OWN_KEYS.contains(&name)
        || (is_custom && value.is_secret() && !["", "spec", "metadata"].contains(&name));
    if is_secret && has_own_keys && fields.values().all(|field| field.as_object().is_none()) {
        keys.extend(fields.keys().flat_map(|key| mentions_of_key(name, key)));
    }
    for (key, field) in fields {
        collect_keys(key, field, is_secret, is_custom, keys);
    }
}

/// A key such as `name` or `value` may also be one of the server's own words, and masking those would give it
/// away. So a key that has only letters counts only in quotes, in brackets, or after the name of its `map`.
fn mentions_of_key(map: &str, key: &str) -> Vec<String> {
    if key.chars().all(|letter| letter.is_ascii_alphabetic()) {
        vec![format!("\"{key}\""), format!("[{key}]"), format!(".{map}.{key}")]
    } else {
        vec![key.into()]
    }
}

/// A Secret's data is a secret map whatever the program says. Every reader hides it, and its keys stay
/// readable, as they are in `kubectl describe`.
fn without_data_of_secret(inputs: &Value) -> Value {
    let mut rest = inputs.clone();
    if gvk_of(inputs).is_some_and(|gvk| kinds::is_secret(&gvk)) {
        rest.remove(&["data"]);
        rest.remove(&["stringData"]);
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn only_a_secret_that_a_reader_would_show_is_listed_and_only_a_maps_own_keys_are_secret() {
        for (kind, fields, paths, keys) in [
            ("v1, kind: ConfigMap", "data: {a: {secret: b}}", "", ""),
            ("v1, kind: ConfigMap", "data: {secret: {a-1: b}}", r#"["data"]"#, "a-1"),
            ("v1, kind: Secret", "stringData: {secret: {a: b}}", "", ""),
            ("v1, kind: Pod", "spec: {containers: [{env: [{value: {secret: a}}]}]}", "", ""),
            (
                "v1, kind: Pod",
                "spec: {containers: [{image: {secret: a}}]}",
                r#"["spec.containers"]"#,
                "",
            ),
            (
                "v1, kind: Pod",
                "spec: {secret: {nodeName: a, nodeSelector: {b: c}}}",
                r#"["spec"]"#,
                r#""b" [b] .nodeSelector.b"#,
            ),
            (
                "v1, kind: Pod",
                "metadata: {name: {secret: a}, labels: {b: {secret: c}}}",
                r#"["metadata.labels.b"]"#,
                "",
            ),
            ("a.io/v1, kind: A", "spec: {a: {secret: b}}", "", ""),
            ("a.io/v1, kind: A", "spec: {users: {secret: {a1: b}}}", r#"["spec.users"]"#, "a1"),
        ] {
            let inputs = yaml(&format!("{{apiVersion: {kind}, {fields}}}"));
            assert_eq!(secret_paths_annotation(&inputs).unwrap_or_default(), paths, "{fields}");
            assert_eq!(keys_of_secret_maps(&inputs).join(" "), keys, "{fields}");
        }
    }
}
