//! Brings inputs into the form in which they are stored, compared and sent.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::{Map, Value};
use k8s::kinds;
use k8s::object::{Gvk, Json};
use k8s::openapi::Schema;

/// Metadata that only the server sets.
const SERVER_METADATA: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// The SDKs spell these `x_kubernetes_…`, and the API server `x-kubernetes-…`.
const EXTENSIONS: [&str; 7] = [
    "embedded-resource",
    "int-or-string",
    "list-map-keys",
    "list-type",
    "map-type",
    "preserve-unknown-fields",
    "validations",
];

/// Fields of built-in kinds whose keys are the user's own, and that are the same empty or absent.
const FREE_MAPS: &str = "annotations binaryData data hard labels limits matchLabels nodeSelector options parameters \
                         requests stringData volumeAttributes";

/// Fields of built-in kinds in which `false`, `0` or `""` is the same as nothing. Many others, such
/// as `replicas` and `storageClassName`, tell the two apart, and OpenAPI does not say which.
const ZERO_MEANS_ABSENT: &str = "caBundle clusterIP effect externalName failureThreshold globalDefault \
    healthCheckNodePort host hostIPC hostNetwork hostPID hostPort hostname imagePullPolicy initialDelaySeconds \
    loadBalancerIP minReadySeconds nodeName nodePort paused periodSeconds priorityClassName protocol \
    publishNotReadyAddresses schedulerName serviceAccountName stdin stdinOnce subPath subdomain successThreshold tty \
    volumeName workingDir";

/// Normalizes an object's inputs. Secrets and unknowns stay where they are.
///
/// No field of a built-in kind may be null, so its nulls are left out. A custom resource keeps
/// them until it is sent: see [`drop_nulls`].
pub fn normalize(inputs: &mut Value, gvk: &Gvk) {
    spell_extensions(inputs, Spelling::Dashes);
    for field in SERVER_METADATA {
        inputs.remove(&["metadata", field]);
    }
    if kinds::is_crd(gvk) {
        inputs.remove(&["status"]);
        if inputs.at(&["spec", "preserveUnknownFields"]).as_bool() == Some(false) {
            inputs.remove(&["spec", "preserveUnknownFields"]);
        }
    }
    if kinds::is_built_in(gvk) {
        drop_fields(inputs, gvk, "", &|_, _, field| field.is_null());
    } else if let Some(metadata) = inputs.at_mut(&["metadata"]) {
        drop_fields(metadata, gvk, "metadata", &|_, _, field| field.is_null());
    }
    if kinds::is_secret(gvk) {
        fold_string_data(inputs);
    }
}

/// Drops from a built-in kind the zero values that mean nothing, because applying one would claim
/// a field that a controller fills in, such as a webhook's `caBundle`. A Patch keeps its own.
pub fn drop_zeros(inputs: &mut Value, gvk: &Gvk) {
    if kinds::is_built_in(gvk) && !kinds::is_crd(gvk) {
        drop_fields(inputs, gvk, "", &means_nothing);
    }
}

/// Whether [`drop_zeros`] would drop this value at this path.
pub fn is_dropped_zero(gvk: &Gvk, path: &Path, value: &Value) -> bool {
    let mut keys = path.0.iter().rev().filter_map(|step| match step {
        Step::Key(key) => Some(key.as_str()),
        _ => None,
    });
    let (key, parent) = (keys.next().unwrap_or_default(), keys.next().unwrap_or_default());
    kinds::is_built_in(gvk) && !kinds::is_crd(gvk) && means_nothing(parent, key, value)
}

/// Drops the nulls of a custom resource that its schema does not allow, and all of them without one.
pub fn drop_nulls(body: &mut Json, schema: Schema) {
    match body {
        Json::Object(fields) => fields.retain(|key, field| {
            drop_nulls(field, schema.field(key));
            !field.is_null() || schema.field(key).is_nullable()
        }),
        Json::Array(items) => items.iter_mut().for_each(|item| drop_nulls(item, schema.element())),
        _ => {}
    }
}

/// Go stores a null label, or a null in a ConfigMap's data, as `""`, and the object has it so. Such
/// a value stays, since leaving it out would change an object whose program has not changed.
///
/// Gives the paths of those values.
pub fn keep_emptied(inputs: &mut Value, old_inputs: &Value, gvk: &Gvk) -> Vec<Path> {
    fn keep(value: &mut Value, old: &Value, path: &mut Path, kept: &mut Vec<Path>) {
        let is_free = path.key_from_end(0).is_some_and(|parent| listed(FREE_MAPS, parent));
        match value.plain_mut() {
            Value::Array(items) => {
                let pairs = items.iter_mut().zip(old.as_array().unwrap_or_default());
                for (index, (item, old)) in pairs.enumerate() {
                    path.within(Step::Index(index), |path| keep(item, old, path, kept));
                }
            }
            Value::Object(map) => map.iter_mut().for_each(|(key, field)| {
                let old = if key == "stringData" { old.get("data") } else { old.get(key) };
                path.within(Step::Key(key.clone()), |path| {
                    if field.is_null() && is_free && old.as_str() == Some("") {
                        *field = old.clone();
                        kept.push(path.clone());
                    }
                    keep(field, old, path, kept);
                });
            }),
            _ => {}
        }
    }
    let mut kept = Vec::new();
    if kinds::is_built_in(gvk) && !kinds::is_crd(gvk) && !old_inputs.is_empty() {
        keep(inputs, old_inputs, &mut Path::default(), &mut kept);
    }
    kept
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    /// For the server and for inputs.
    Dashes,
    /// For outputs.
    Underscores,
}

pub fn spell_extensions(value: &mut Value, spelling: Spelling) {
    match value.plain_mut() {
        Value::Array(items) => items.iter_mut().for_each(|item| spell_extensions(item, spelling)),
        Value::Object(map) => {
            map.values_mut().for_each(|field| spell_extensions(field, spelling));
            let (from, to) = if spelling == Spelling::Dashes { ("_", "-") } else { ("-", "_") };
            let misspelt = map.keys().filter(|key| is_extension(key) && key.contains(from));
            for key in misspelt.cloned().collect::<Vec<_>>() {
                let field = map.remove(&key).unwrap_or_default();
                map.insert(key.replace(from, to), field);
            }
        }
        _ => {}
    }
}

/// Gives each port of a built-in object the protocol that it would get by default.
pub fn add_default_protocols(value: &mut Json) {
    match value {
        Json::Object(fields) => {
            let ports = fields.get_mut("ports").and_then(Json::as_array_mut).into_iter().flatten();
            for port in ports.filter_map(Json::as_object_mut) {
                port.entry("protocol").or_insert_with(|| "TCP".into());
            }
            fields.values_mut().for_each(add_default_protocols);
        }
        Json::Array(items) => items.iter_mut().for_each(add_default_protocols),
        _ => {}
    }
}

pub fn is_extension(key: &str) -> bool {
    let name = key.strip_prefix("x-kubernetes-").or(key.strip_prefix("x_kubernetes_"));
    name.is_some_and(|name| EXTENSIONS.contains(&name.replace('_', "-").as_str()))
}

/// Moves `stringData` into `data`. If the server did that, an apply could never remove a key.
fn fold_string_data(secret: &mut Value) {
    let is_text = |value: &Value| value.as_str().is_some() || value.is_unknown();
    let foldable = |field: &Value| {
        field.is_null()
            || field.is_unknown()
            || field.as_object().is_some_and(|map| map.values().all(is_text))
    };
    if !foldable(secret.get("stringData")) || !foldable(secret.get("data")) {
        return;
    }
    let texts = secret.remove(&["stringData"]).unwrap_or_default();
    let mut data = if texts.is_unknown() {
        Value::Unknown
    } else {
        secret.remove(&["data"]).unwrap_or_default()
    };
    for value in data.as_object_mut().into_iter().flat_map(Map::values_mut) {
        if let Value::String(encoded) = value.plain_mut() {
            encoded.retain(|character| !matches!(character, '\r' | '\n'));
        }
    }
    for (key, text) in texts.as_object().into_iter().flatten() {
        let encoded = STANDARD.encode(text.as_str().unwrap_or_default());
        data.set(&[key], if text.is_unknown() { Value::Unknown } else { encoded.into() });
    }
    if !data.is_null() {
        secret.set(&["data"], data.secret());
    }
}

fn listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|known| known == name)
}

/// `is_dropped` gets the name of a field's parent, its own name and its value.
fn drop_fields(
    value: &mut Value,
    gvk: &Gvk,
    parent: &str,
    is_dropped: &impl Fn(&str, &str, &Value) -> bool,
) {
    match value.plain_mut() {
        _ if kinds::is_free_form(gvk, parent) => {}
        Value::Array(items) => {
            items.iter_mut().for_each(|item| drop_fields(item, gvk, parent, is_dropped))
        }
        Value::Object(map) => map.retain(|key, field| {
            drop_fields(field, gvk, key, is_dropped);
            !is_dropped(parent, key, field)
        }),
        _ => {}
    }
}

fn means_nothing(parent: &str, key: &str, field: &Value) -> bool {
    match field.plain() {
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty() && listed(FREE_MAPS, key),
        // A Service's `selector` is a free map, and a workload's is not.
        scalar if !is_zero(scalar) || parent == "selector" || listed(FREE_MAPS, parent) => false,
        _ => {
            matches!(
                (parent, key),
                ("env" | "tolerations", "value")
                    | ("volumeMounts", "readOnly")
                    | ("metadata", "namespace")
            ) || listed(ZERO_MEANS_ABSENT, key)
        }
    }
}

/// Whether a value is empty, or holds nothing but empty values.
pub fn is_zero(value: &Value) -> bool {
    match value.plain() {
        Value::Null | Value::Bool(false) => true,
        Value::Number(number) => *number == 0.0,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(is_zero),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    fn check(api_version: &str, kind: &str, given: &str, normal: &str) {
        let mut inputs = yaml(given);
        for _ in 0..2 {
            normalize(&mut inputs, &Gvk::new(api_version, kind));
            drop_zeros(&mut inputs, &Gvk::new(api_version, kind));
            assert_eq!(inputs, yaml(normal));
        }
    }

    #[test]
    fn zeros_go_only_where_they_mean_nothing() {
        check(
            "v1",
            "Pod",
            "{metadata: {uid: a, annotations: {}, labels: {host: '', b: null}}, spec: {hostNetwork: false, volumes: [],
              replicas: 0, securityContext: {}, selector: {host: ''}, containers: [{env: [{name: a, value: ''}], args: ['']}]}}",
            "{metadata: {labels: {host: ''}}, spec: {replicas: 0, securityContext: {}, selector: {host: ''},
              containers: [{env: [{name: a}], args: ['']}]}}",
        );
        let custom = "spec: {paused: false, items: [], nothing: null}";
        check("example.com/v1", "Pod", custom, custom);
        let free_form = "data: {paused: false, items: [], nothing: null}";
        check("apps/v1", "ControllerRevision", free_form, free_form);
    }

    #[test]
    fn a_null_is_sent_only_where_the_schema_allows_it() {
        let json = |text| yaml(text).to_json().unwrap();
        let mut body = json(
            "{raw: null, optional: null, free: {a: [{b: null}]}, labels: {a: null}, containers: [{image: null}], typo: null}",
        );
        drop_nulls(&mut body, crate::testing::pod_document().schema(&Gvk::new("v1", "Pod")));
        assert_eq!(
            body,
            json("{optional: null, free: {a: [{b: null}]}, labels: {}, containers: [{}]}")
        );
    }

    #[test]
    fn a_null_that_was_stored_as_empty_text_stays_so() {
        let mut inputs = yaml("{stringData: {a: null, b: null}, type: null}");
        keep_emptied(
            &mut inputs,
            &yaml("{data: {a: '', b: Yg==}, type: ''}"),
            &Gvk::new("v1", "Secret"),
        );
        assert_eq!(inputs, yaml("{stringData: {a: '', b: null}, type: null}"));
    }

    #[test]
    fn string_data_becomes_secret_data() {
        check(
            "v1",
            "Secret",
            r#"{data: {a: old, b: "YW\nJj\n"}, stringData: {secret: {a: abc, c: '?'}}}"#,
            "data: {secret: {a: YWJj, b: YWJj, c: '?'}}",
        );
        check("v1", "Secret", "{data: {a: YWJj}, stringData: '?'}", "data: {secret: '?'}");
        check("v1", "Secret", "stringData: {}", "{}");
        check("v1", "Secret", "stringData: {port: 80}", "stringData: {port: 80}");
    }

    #[test]
    fn a_crd_keeps_its_zeros_and_gets_dashes() {
        check(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "{status: {}, spec: {preserveUnknownFields: false, a: {default: [], x_kubernetes_int_or_string: true, x_kubernetes_other: 1}}}",
            "spec: {a: {default: [], x-kubernetes-int-or-string: true, x_kubernetes_other: 1}}",
        );
    }
}
