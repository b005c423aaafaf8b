//! What is secret in the state although the resource's own program does not say so.

use testbed::{Plugin, Stack};

use super::*;
use crate::harness::{is_secret, secret};

/// The secret `hunter22`, and its base64.
fn assert_hidden(text: &str) {
    assert!(!text.contains("hunter22") && !text.contains("aHVudGVyMjI"), "{text}");
}

fn without_secrets(value: &Value) -> Value {
    match value {
        _ if is_secret(value) => Value::Null,
        Value::Array(items) => items.iter().map(without_secrets).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| (key.clone(), without_secrets(it))).collect()
        }
        other => other.clone(),
    }
}

#[test]
fn embedded_secrets_and_passwords_in_urls_are_secret_and_no_change_to_gos_stack() {
    let bed = Bed::new();
    let group = format!("{}.example.com", bed.namespace);
    Provider::start(&bed).resource("crd").up(objects::crd(&group, "Widget")).unwrap();
    let program = format!(
        r#"const embedded = {{apiVersion: "v1", kind: "Secret", stringData: {{key: "hunter22"}}}};
           const all = {{one: embedded, list: [embedded], url: "postgres://app:hunter22@db", size: 1}};
           new k8s.apiextensions.CustomResource("widget", {{apiVersion: "{group}/v1", kind: "Widget", spec: all}});
           new k8s.helm.v3.Release("release", {{chart: "./web", values: all}});"#
    );
    let stack = Stack::typescript(&bed, &program);
    stack.write("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} }, data: {all: {{ toJson .Values | quote }} } }";
    stack.write("web/templates/a.yaml", template);
    assert_hidden(&stack.run(&["preview", "--diff"]).ok().output());

    stack.plugin(Plugin::Go).up().ok();
    stack.plugin(Plugin::Ours).preview().ok().assert_no_changes();
    stack.refresh().ok().assert_no_changes();
    stack.up().ok().assert_no_changes();
    assert_hidden(&std::fs::read_to_string(stack.checkpoint_path()).unwrap());
    stack.plugin(Plugin::Go).preview().ok().assert_no_changes();

    stack.plugin(Plugin::Ours).edit("size: 1", "size: 2");
    for command in ["preview", "up"] {
        assert_hidden(&stack.run(&[command, "--diff"]).ok().output());
    }
    assert_hidden(&std::fs::read_to_string(stack.checkpoint_path()).unwrap());
}

#[test]
fn an_imported_secret_has_no_copy_in_clear() {
    let bed = Bed::new();
    let copy = |key| json!({"kind": "Secret", "stringData": {"key": key}}).to_string();
    let annotations = json!({
        "kubectl.kubernetes.io/last-applied-configuration": copy("hunter22"),
        "kapp.k14s.io/original": copy("hunter22-earlier"),
        "example.com/echo": "aHVudGVyMjI=",
        "example.com/team": "shop",
    });
    let more = json!({"metadata": {"annotations": annotations}, "stringData": {"key": "hunter22"}});
    bed.apply(objects::object("v1", "Secret", "app").with(more));
    let resource = Provider::start(&bed).resource("app").with_token("kubernetes:core/v1:Secret");
    resource.import(&format!("{}/app", bed.namespace)).unwrap();
    for _ in 0..2 {
        let state = resource.state();
        assert_hidden(&without_secrets(&json!([state.inputs, state.outputs])).to_string());
        assert_eq!(state.inputs["metadata"]["annotations"]["example.com/team"], "shop");
        assert_eq!(resource.refresh().unwrap().unwrap().change, Change::Same);
    }
}

#[test]
fn a_patch_that_is_refreshed_before_its_objects_resource_hides_that_ones_new_secret() {
    let bed = Bed::new();
    let config = json!({"enableConfigMapMutable": true});
    let provider = crate::harness::Launch::new(&bed).config(config).start();
    let owner = provider.resource("app");
    owner.up(objects::config_map("app", json!({"plain": "1"}))).unwrap();
    let patch = provider.resource("patch").with_token("kubernetes:core/v1:ConfigMapPatch");
    patch.up(objects::config_map("app", json!({"patched": "2"}))).unwrap();
    owner.up(objects::config_map("app", json!({"plain": "1", "new": secret("hunter22")}))).unwrap();

    let patch = patch.on(&Provider::start(&bed));
    assert_eq!(patch.refresh().unwrap().unwrap().change, Change::Same);
    let data = json!({"plain": "1", "patched": "2", "new": secret("hunter22")});
    assert_eq!(patch.state().outputs["data"], data);

    // A field of the Patch's own that the other resource takes is drift, and so gets into the inputs too.
    let forcing = json!({"pulumiOptions": {"patchForce": true}});
    let taking = objects::config_map("app", json!({"patched": secret("hunter22-b")}));
    owner.up(objects::With::with(taking, forcing)).unwrap();
    let patch = patch.on(&Provider::start(&bed));
    patch.refresh().unwrap();
    let state = patch.state();
    assert_hidden(&without_secrets(&json!([state.inputs, state.outputs])).to_string());
}

#[test]
fn a_patchs_secret_is_secret_to_another_stack_that_reads_the_object() {
    let bed = Bed::new();
    bed.apply(objects::config_map("app", json!({"plain": "1"})));
    let provider = Provider::start(&bed);
    let patch = |name: &str, data: Value| {
        (
            provider.resource(name).with_token("kubernetes:core/v1:ConfigMapPatch"),
            objects::config_map("app", data),
        )
    };
    let (first, inputs) = patch("first", json!({"first": secret("hunter22-a")}));
    first.up(inputs).unwrap();
    let (later, inputs) = patch("later", json!({"later": "none yet"}));
    later.up(inputs).unwrap();
    let with_secret = objects::config_map("app", json!({"later": secret("hunter22-b")}));
    later.preview(with_secret.clone()).unwrap();
    assert_eq!(later.up(with_secret.clone()).unwrap(), Change::Update);
    assert_eq!(later.up(with_secret).unwrap(), Change::Same);

    let reader = Provider::start(&bed).resource("app").with_token("kubernetes:core/v1:ConfigMap");
    let state = reader.import(&format!("{}/app", bed.namespace)).unwrap().unwrap();
    assert_hidden(&without_secrets(&json!([state.inputs, state.outputs])).to_string());
    assert_eq!(
        state.outputs["data"],
        json!({"plain": "1", "first": secret("hunter22-a"), "later": secret("hunter22-b")})
    );

    // An update that the server refuses may have renamed the manager, which the state does not know.
    let (refused, inputs) = patch("refused", json!({"refused": "1"}));
    refused.up(inputs.clone()).unwrap();
    refused.up(inputs.with(json!({"data": {"not a key": secret("c")}}))).unwrap_err();
    [first, later, refused].iter().for_each(|patch| patch.destroy().unwrap());
    assert_eq!(bed.get("v1", "ConfigMap", "app").unwrap()["data"], json!({"plain": "1"}));
}
