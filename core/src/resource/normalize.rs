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

/// The maps of built-in kinds whose keys the user chooses. An empty one means the same as an absent one.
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
        move_string_data_into_data(inputs);
    }
}

/// Drops from a built-in kind the zero values that mean the same as an absent field.
///
/// Applying such a value would make us the owner of a field that a controller fills in, such as a
/// webhook's `caBundle`. This is not for a Patch, which keeps its zeros.
pub fn drop_zeros(inputs: &mut Value, gvk: &Gvk) {
    if kinds::is_built_in(gvk) && !kinds::is_crd(gvk) {
        drop_fields(inputs, gvk, "", &means_absent);
    }
}

/// Whether [`drop_zeros`] would drop this value at this path.
pub fn is_dropped_zero(gvk: &Gvk, path: &Path, value: &Value) -> bool {
    let mut keys = path.0.iter().rev().filter_map(|step| match step {
        Step::Key(key) => Some(key.as_str()),
        _ => None,
    });
    let key = keys.next().unwrap_or_default();
    let parent = keys.next().unwrap_or_default();
    kinds::is_built_in(gvk) && !kinds::is_crd(gvk) && means_absent(parent, key, value)
}

/// Drops the null fields of a custom resource that its schema does not mark as nullable. Without a schema,
/// it drops them all.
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

/// The paths of each null label, or null in a ConfigMap's data, whose value in `old` passes the test.
fn nulls_in_free_maps(
    inputs: &Value,
    old: &Value,
    gvk: &Gvk,
    test: fn(&Value) -> bool,
) -> Vec<Path> {
    let mut found = Vec::new();
    if kinds::is_built_in(gvk) && !kinds::is_crd(gvk) {
        visit_free_maps(inputs, &mut Path::default(), &mut |path, value| {
            if value.is_null() && entry_at(old, path).is_some_and(test) {
                found.push(path.clone());
            }
        });
    }
    found
}

/// The value of the map's key that `path` ends in. Unlike [`Path::find`], this tells a null from a missing key.
fn entry_at<'a>(value: &'a Value, path: &Path) -> Option<&'a Value> {
    let (Step::Key(key), to_map) = path.0.split_last()? else { return None };
    Path(to_map.to_vec()).find(value)?.as_object()?.get(key)
}

/// Visits each value of the [maps whose keys the user chooses](FREE_MAPS), with its path in normalized inputs.
fn visit_free_maps(value: &Value, path: &mut Path, visit: &mut impl FnMut(&Path, &Value)) {
    let is_free_map = path.key_from_end(0).is_some_and(|name| is_listed(FREE_MAPS, name));
    for (index, item) in value.as_array().unwrap_or_default().iter().enumerate() {
        path.within(Step::Index(index), |path| visit_free_maps(item, path, visit));
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        let key = if path.0.is_empty() && key == "stringData" { "data" } else { key };
        path.within(Step::Key(key.into()), |path| {
            if is_free_map {
                visit(path, field);
            }
            visit_free_maps(field, path, visit);
        });
    }
}

/// The paths of the nulls that Check must leave in the inputs, since they have taken the place of a `""`.
///
/// The Go plugin writes a null label as `""`. So the program may have had that null all along, and removing
/// the key would change an object whose program has not changed. Only the state shows which it is.
pub fn nulls_after_empty_strings(inputs: &Value, old_inputs: &Value, gvk: &Gvk) -> Vec<Path> {
    nulls_in_free_maps(inputs, old_inputs, gvk, |old| old.is_null() || old.as_str() == Some(""))
}

/// Puts `""` in place of each of [those nulls](nulls_after_empty_strings) that is `""` in the `applied` inputs.
/// Returns their paths.
pub fn keep_empty_strings(inputs: &mut Value, applied: &Value, gvk: &Gvk) -> Vec<Path> {
    let paths = nulls_in_free_maps(inputs, applied, gvk, |old| old.as_str() == Some(""));
    set_in_maps(inputs, &paths, &"".into());
    paths
}

/// Sets each of these keys of a map. A map that is missing is made, unless it would be in a missing list.
pub fn set_in_maps(inputs: &mut Value, paths: &[Path], value: &Value) {
    for path in paths {
        let last_index = path.0.iter().rposition(|step| !matches!(step, Step::Key(_)));
        let (to_element, rest) = path.0.split_at(last_index.map_or(0, |position| position + 1));
        let keys = rest.iter().filter_map(|step| match step {
            Step::Key(key) => Some(key.as_str()),
            _ => None,
        });
        if let Some(element) = Path(to_element.to_vec()).find_mut(inputs) {
            element.set(&keys.collect::<Vec<_>>(), value.clone());
        }
    }
}

/// Whether the inputs have a label, a value in `data` or the like that is `""`.
pub fn has_empty_string(inputs: &Value) -> bool {
    let mut found = false;
    visit_free_maps(inputs, &mut Path::default(), &mut |_, value| {
        found |= value.as_str() == Some("")
    });
    found
}

/// How the `x-kubernetes-…` keys of a CRD's schema are spelt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    /// For the server and for inputs.
    Dashes,
    /// For outputs.
    Underscores,
}

/// Gives every `x-kubernetes-…` key in `value` this spelling.
pub fn spell_extensions(value: &mut Value, spelling: Spelling) {
    match value.plain_mut() {
        Value::Array(items) => items.iter_mut().for_each(|item| spell_extensions(item, spelling)),
        Value::Object(map) => {
            map.values_mut().for_each(|field| spell_extensions(field, spelling));
            let from = if spelling == Spelling::Dashes { "_" } else { "-" };
            let to = if spelling == Spelling::Dashes { "-" } else { "_" };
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

/// Whether this is one of the `x-kubernetes-…` keys of a schema, in either spelling.
pub fn is_extension(key: &str) -> bool {
    let name = key.strip_prefix("x-kubernetes-").or(key.strip_prefix("x_kubernetes_"));
    name.is_some_and(|name| EXTENSIONS.contains(&name.replace('_', "-").as_str()))
}

/// Moves a Secret's `stringData` into `data`, as base64. If that were left to the server, an apply could
/// never remove a key.
///
/// It also removes line breaks from the base64 in `data`, and marks `data` as secret. A Secret with a value
/// that is no string is left as it is.
fn move_string_data_into_data(secret: &mut Value) {
    let is_text = |value: &Value| value.as_str().is_some() || value.is_unknown();
    let holds_only_text = |field: &Value| {
        field.is_null()
            || field.is_unknown()
            || field.as_object().is_some_and(|map| map.values().all(is_text))
    };
    if !holds_only_text(secret.get("stringData")) || !holds_only_text(secret.get("data")) {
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

/// Whether `name` is one of the words in `list`.
fn is_listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|known| known == name)
}

/// Removes each field for which `is_dropped` returns true, at any depth except inside free-form JSON.
///
/// `is_dropped` is given the name of the field's parent, the field's own name and its value.
fn drop_fields(
    value: &mut Value,
    gvk: &Gvk,
    parent: &str,
    is_dropped: &impl Fn(&str, &str, &Value) -> bool,
) {
    if kinds::is_free_form(gvk, parent) {
        return;
    }
    match value.plain_mut() {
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

/// Whether this value of the field `parent.key` of a built-in kind means the same as leaving the field out.
fn means_absent(parent: &str, key: &str, field: &Value) -> bool {
    match field.plain() {
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty() && is_listed(FREE_MAPS, key),
        scalar => {
            // `selector` is not in `FREE_MAPS` because only a Service's is a free map. A workload's is not.
            let is_in_free_map = parent == "selector" || is_listed(FREE_MAPS, parent);
            let is_optional_in_parent = matches!(
                (parent, key),
                ("env" | "tolerations", "value")
                    | ("volumeMounts", "readOnly")
                    | ("metadata", "namespace")
            );
            is_zero(scalar)
                && !is_in_free_map
                && (is_optional_in_parent || is_listed(ZERO_MEANS_ABSENT, key))
        }
    }
}

/// Whether a value is null, `false`, `0`, `""` or `[]`, or is an object that holds nothing but such values.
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
    fn only_a_null_that_follows_an_empty_string_may_stand_for_it() {
        let gvk = Gvk::new("v1", "Secret");
        let old = yaml("{data: {a: '', b: Yg==}, type: ''}");
        let mut inputs = yaml("{stringData: {a: null, b: null, c: null}, type: null}");
        let nulls = nulls_after_empty_strings(&inputs, &old, &gvk);
        normalize(&mut inputs, &gvk);
        set_in_maps(&mut inputs, &nulls, &Value::Null);
        assert_eq!(inputs, yaml("data: {a: null}"));
        assert_eq!(keep_empty_strings(&mut inputs, &old, &gvk), nulls);
        assert_eq!(inputs, yaml("data: {a: ''}"));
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
