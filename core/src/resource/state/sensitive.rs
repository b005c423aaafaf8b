//! What is secret whether or not the program says so.

use k8s::text::url;

use super::is_crd;
use crate::pulumi::redact::Redactor;
use crate::pulumi::value::Value;

const ANNOTATIONS: [&str; 2] = ["metadata", "annotations"];
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const DATA: [&str; 2] = ["data", "stringData"];

/// How gzip, zip and JSON begin in base64. Rancher and some operators keep their copies so.
const ENCODED: [&str; 3] = ["H4sI", "UEsDB", "eyJ"];

/// Makes secret all that [`edit_sensitive`] visits.
pub fn hide_secret_data(value: &mut Value) {
    edit_sensitive(value, &mut Value::hide);
}

/// Visits, in an object or in a Release's inputs or outputs:
/// - the data of each Secret, at any depth, and each text that holds a Secret's manifest;
/// - each text with a URL that has a password;
/// - on a Secret, or an object with any secret, each annotation that may be a copy of it.
pub fn edit_sensitive(value: &mut Value, edit: &mut impl FnMut(&mut Value)) {
    match value {
        Value::String(text) if has_password(text) || has_secret_manifest(text) => edit(value),
        Value::Array(items) => items.iter_mut().for_each(|item| edit_sensitive(item, edit)),
        Value::Object(_) => edit_object(value, edit),
        _ => {}
    }
}

fn edit_object(object: &mut Value, edit: &mut impl FnMut(&mut Value)) {
    let is_kind_secret = object.get("kind").as_str() == Some("Secret");
    // The descriptions in a CRD's schema have examples, which are no secrets.
    if !is_crd(object) {
        for (key, field) in object.as_object_mut().into_iter().flatten() {
            let is_secret_data = is_kind_secret && DATA.contains(&key.as_str()) && !field.is_null();
            if is_secret_data {
                edit(field);
            } else {
                edit_sensitive(field, edit);
            }
        }
    }
    let has_annotations = !object.at(&ANNOTATIONS).is_empty();
    if has_annotations && (is_kind_secret || object.contains_secret()) {
        edit_copies_in_annotations(object, is_kind_secret, edit);
    }
}

/// Visits each annotation that may hold a copy of the object, or that repeats a Secret's data.
fn edit_copies_in_annotations(
    object: &mut Value,
    is_kind_secret: bool,
    edit: &mut impl FnMut(&mut Value),
) {
    let mut data = Redactor::default();
    if is_kind_secret {
        for key in DATA {
            data.learn(&object.get(key).clone().secret());
        }
    }
    let annotations = object.at_mut(&ANNOTATIONS).and_then(Value::as_object_mut);
    for (key, annotation) in annotations.into_iter().flatten() {
        let is_copy = |text: &str| key == LAST_APPLIED || may_be_copy(text) || data.finds(text);
        if annotation.as_str().is_some_and(is_copy) {
            edit(annotation);
        }
    }
}

/// Whether a text looks like a manifest, plain or encoded. This goes by the form alone, since a copy
/// may hold an earlier secret, which no search would find.
fn may_be_copy(text: &str) -> bool {
    let is_document = text.starts_with('{') || text.contains('\n');
    let names_content = || ["data", "Data", "spec"].iter().any(|field| text.contains(field));
    let is_encoded = ENCODED.iter().any(|start| text.starts_with(start));
    is_encoded || (is_document && names_content())
}

/// Whether YAML or JSON has the kind Secret and some data.
fn has_secret_manifest(text: &str) -> bool {
    if !text.contains("Secret") {
        return false;
    }
    let bare = text.replace([' ', '"', '\'', '\\', '\r'], "");
    let fields = || bare.split(['\n', ',', '{', '}']).map(|field| field.trim_start_matches('-'));
    fields().any(|field| field == "kind:Secret")
        && fields().any(|field| field.split_once(':').is_some_and(|(key, _)| DATA.contains(&key)))
}

/// Whether a text has a URL with a password.
fn has_password(text: &str) -> bool {
    text.contains("://") && url::passwords(text).any(|span| !is_variable(&text[span]))
}

/// A variable that something else fills in, as in `postgres://app:$(PASSWORD)@db`, is no password.
fn is_variable(password: &str) -> bool {
    const BRACKETS: [(&str, &str); 4] = [("$(", ")"), ("${", "}"), ("{{", "}}"), ("<", ">")];
    let is_bracketed = BRACKETS
        .iter()
        .any(|(open, close)| password.starts_with(open) && password.ends_with(close));
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    is_bracketed || password.strip_prefix('$').is_some_and(is_name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn only_what_holds_a_secret_is_hidden() {
        // What is to be hidden is marked.
        for expected in [
            "{kind: Secret, data: {secret: {a: b}}, stringData: {secret: {a: b}}, type: c}",
            "spec: {objects: [{kind: Secret, stringData: {secret: {a: b}}}, {kind: A, data: b}]}",
            "ref: {kind: Secret, name: a}",
            r#"a: {secret: "- kind: Secret\n  data:\n    a: b"}"#,
            r#"a: {secret: '{"data":{"a":"b"},"kind":"Secret"}'}"#,
            r#"a: "metadata: {}\nrefs:\n- kind: Secret\n  name: a""#,
            "a: [{secret: 'postgres://app:p/w@db/a'}, {secret: 'https://token@git/a'}]",
            "a: [{secret: 'postgres://app:open sesame@db/a'}, 'http://web:80/a, or mail a@b.c']",
            "a: ['postgres://app:$(PASSWORD)@db', 'redis://:${A}@db', 'ssh://git@a/b', 'https://a.b/@c']",
            "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: 'a://b:c@d'}",
            r#"{kind: Secret, data: {secret: {a: aHVudGVyMjI=}}, metadata: {annotations: {
                 kapp.k14s.io/original: {secret: '{"data":{"a":"b2xk"}}'},
                 objectset.rio.cattle.io/applied: {secret: H4sIAAAA},
                 echo: {secret: was hunter22}, plain: '{"a":1}'}}}"#,
            r#"{spec: {secret: 'a://b:c@d'}, metadata: {annotations: {copy: {secret: H4sIAAAA}}}}"#,
            r#"{spec: a, metadata: {annotations: {copy: '{"spec":"a"}'}}}"#,
        ] {
            let mut value = yaml(expected).revealed();
            hide_secret_data(&mut value);
            assert_eq!(value, yaml(expected), "{expected}");
        }
    }
}
