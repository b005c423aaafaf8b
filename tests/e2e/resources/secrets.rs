//! What is secret in the state although the resource's own program does not say so.

use testbed::{Plugin, Stack};

use super::*;
use crate::harness::{secret, without_secrets};

/// The secret `hunter22`, and its base64.
fn assert_hidden(text: &str) {
    assert!(!text.contains("hunter22") && !text.contains("aHVudGVyMjI"), "{text}");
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

fn assert_state_hides_secrets(resource: &crate::harness::Resource) {
    let state = resource.state();
    assert_hidden(&without_secrets(&json!([state.inputs, state.outputs])).to_string());
}

/// The Deployment `app`, whose container has these variables.
fn deployment_with(image: &str, variables: Value) -> Value {
    let mut deployment = objects::deployment("app", image);
    deployment["spec"]["template"]["spec"]["containers"][0]["env"] = variables;
    deployment
}

#[test]
fn a_refresh_hides_the_secret_of_a_killed_update_until_the_next_update() {
    for is_server_side in [true, false] {
        let bed = Bed::new();
        let config = json!({"enableServerSideApply": is_server_side});
        let start = || crate::harness::Launch::new(&bed).config(config.clone()).start();
        let provider = start();
        let app = provider.resource("app");
        app.up(deployment_with("nginx", json!([{"name": "A", "value": "1"}]))).unwrap();

        let variables = json!([
            {"name": "A", "value": secret("hunter22-a")},
            {"name": "B", "value": secret("hunter22-b")},
        ]);
        let provider = start();
        let killed = app.on(&provider);
        let updating = killed.start_up(deployment_with("testbed/never-ready", variables));
        killed.wait_for_message("of 1");
        provider.process().signal(libc::SIGKILL);
        updating.wait().unwrap_err();

        let app = app.on(&start());
        // The pods never become ready, so the refresh stores partial state.
        drop(app.refresh());
        assert!(app.state().outputs.to_string().contains("hunter22-b"));
        assert_state_hides_secrets(&app);

        app.up(deployment_with(
            "nginx",
            json!([{"name": "A", "value": "2"}, {"name": "B", "value": "2"}]),
        ))
        .unwrap();
        let containers = &app.state().outputs["spec"]["template"]["spec"]["containers"];
        assert_eq!(containers[0]["image"], "nginx");
    }
}

#[test]
fn what_a_killed_patch_has_written_is_hidden_and_a_persons_edit_is_not() {
    let bed = Bed::new();
    bed.apply(objects::config_map("app", json!({"theirs": "1"})));
    let patch =
        Provider::start(&bed).resource("app").with_token("kubernetes:core/v1:ConfigMapPatch");
    patch.up(objects::config_map("app", json!({"a": "1", "b": "1"}))).unwrap();
    let before_kill = patch.tracked();
    patch.up(objects::config_map("app", json!({"a": secret("hunter22"), "b": "1"}))).unwrap();
    patch.set_state(before_kill);
    bed.patch("v1", "ConfigMap", "app", json!({"data": {"b": "edited"}}));

    let patch = patch.on(&Provider::start(&bed));
    patch.refresh().unwrap();
    assert_state_hides_secrets(&patch);
    assert_eq!(patch.state().inputs["data"], json!({"a": secret("hunter22"), "b": "edited"}));
}

#[test]
fn a_patch_hides_the_values_of_a_resource_in_another_stack() {
    let bed = Bed::new();
    let owner = Provider::start(&bed).resource("app");
    owner.up(objects::config_map("app", json!({"key": secret("hunter22")}))).unwrap();
    let patch =
        Provider::start(&bed).resource("patch").with_token("kubernetes:core/v1:ConfigMapPatch");
    let inputs = objects::config_map("app", json!({"patched": "1"}));
    assert_hidden(&without_secrets(&patch.preview(inputs.clone()).unwrap().1).to_string());
    patch.up(inputs).unwrap();
    assert_eq!(patch.state().outputs["data"], json!({"key": secret("hunter22"), "patched": "1"}));
}

#[test]
fn the_keys_of_a_secret_map_or_list_are_not_in_managed_fields() {
    let bed = Bed::new();
    let provider = Provider::start(&bed);
    let hidden_keys = secret(json!({"hunter22": "a"}));
    let mut service = objects::service("app");
    service["spec"]["type"] = "ExternalName".into();
    service["spec"]["externalName"] = "example.invalid".into();
    service["spec"]["ports"] = json!([{"port": secret(54321)}]);
    let mut login = objects::object("v1", "Secret", "app");
    login["stringData"] = hidden_keys.clone();
    for (name, inputs) in
        [("a", objects::config_map("app", hidden_keys)), ("b", login), ("c", service)]
    {
        let resource = provider.resource(name);
        resource.up(inputs.clone()).unwrap();
        for _ in 0..2 {
            let outputs = resource.state().outputs;
            assert_state_hides_secrets(&resource);
            // A secret in `metadata` would make an SDK hide the object's name.
            assert_eq!(without_secrets(&outputs["metadata"]), outputs["metadata"]);
            assert!(!outputs["metadata"]["managedFields"].to_string().contains("54321"));
            assert_eq!(resource.refresh().unwrap().unwrap().change, Change::Same);
        }
        assert_eq!(resource.up(inputs).unwrap(), Change::Same);
    }
}

#[test]
fn a_get_or_an_import_hides_the_free_text_of_a_resource_in_another_stack() {
    let bed = Bed::new();
    let provider = Provider::start(&bed);
    let other_stack = Provider::start(&bed);
    let read = |provider: &Provider, object: &Value| {
        let reader = provider.resource("reader").with_token(&objects::token(object).unwrap());
        reader.import(&format!("{}/app", bed.namespace)).unwrap().unwrap();
        assert_state_hides_secrets(&reader);
        reader
    };
    let settings = objects::config_map("app", json!({"key": secret("hunter22"), "plain": "1"}));
    let workload = deployment_with("nginx", json!([{"name": "A", "value": secret("hunter22")}]));
    for (name, object) in [("settings", &settings), ("workload", &workload)] {
        provider.resource(name).up(object.clone()).unwrap();
        let reader = read(&other_stack, object);
        assert_eq!(reader.diff(object.clone()).unwrap().change, Change::Same);
    }
    assert_eq!(read(&provider, &settings).state().outputs["data"]["plain"], "1");

    let service = objects::service("app");
    provider.resource("service").up(service.clone()).unwrap();
    let outputs = read(&other_stack, &service).state().outputs;
    assert_eq!(without_secrets(&outputs), outputs);
}

#[test]
fn the_keys_of_a_secret_map_are_not_in_a_diff() {
    let bed = Bed::new();
    let provider = Provider::start(&bed);
    let settings = provider.resource("settings");
    settings.up(objects::config_map("app", secret(json!({"hunter22-a": "1"})))).unwrap();
    let diff =
        settings.diff(objects::config_map("app", secret(json!({"hunter22-b": "1"})))).unwrap();
    assert_eq!(diff.change, Change::Replace);
    assert_eq!(Vec::from_iter(diff.paths.keys()), ["data"]);

    // The fields that the schema has are no secret.
    let with_secret_spec = |image, label: &str| {
        let mut deployment = objects::deployment("app", image);
        deployment["spec"]["template"]["metadata"]["labels"][label] = "a".into();
        deployment["spec"] = secret(deployment["spec"].take());
        deployment
    };
    let app = provider.resource("app");
    app.up(with_secret_spec("nginx", "hunter22-a")).unwrap();
    let diff = app.diff(with_secret_spec("nginx:2", "hunter22-b")).unwrap();
    let expected = ["spec.template.metadata.labels", "spec.template.spec.containers[0].image"];
    assert_eq!(Vec::from_iter(diff.paths.keys()), expected);
}

#[test]
fn a_refusal_does_not_quote_the_keys_of_a_secret_map() {
    let bed = Bed::new();
    let config = json!({"enableConfigMapMutable": true});
    let settings = crate::harness::Launch::new(&bed).config(config).start().resource("settings");
    let with_data = |data: Value| objects::config_map("app", secret(data));
    let invalid = settings.up(with_data(json!({"hunter22 a": "1"}))).failed(&["Invalid value"]);
    assert_hidden(&invalid.message);

    settings.up(with_data(json!({"a": "1"}))).unwrap();
    bed.apply_as("controller", objects::config_map("app", json!({"customer": "1"})));
    let conflict = settings.up(with_data(json!({"customer": "2"})));
    assert!(!conflict.failed(&["[secret] is owned by"]).message.contains("customer"));

    let misnamed = with_data(json!({"name": "1", "value": "2"}))
        .with(json!({"metadata": {"name": "Bad_name"}}));
    let other = Provider::start(&bed).resource("other");
    other.up(misnamed).failed(&["metadata.name: Invalid value"]);
}

#[test]
fn a_reader_in_another_stack_hides_a_secret_in_any_field_for_as_long_as_it_is_one() {
    for is_server_side in [true, false] {
        let bed = Bed::new();
        let config = json!({
            "enableServerSideApply": is_server_side,
            "enableConfigMapMutable": true,
            "awaitRules": [{"match": {}, "skipAwait": true}],
        });
        let provider = crate::harness::Launch::new(&bed).config(config).start();
        let other_stack = Provider::start(&bed);
        let with_host = |host: Value| {
            let mut ingress = objects::ingress("app");
            ingress["spec"]["rules"][0]["host"] = host;
            ingress
        };
        let with_data = |data| objects::config_map("app", data);
        for (name, with_secret, without) in [
            ("ingress", with_host(secret("hunter22.example")), with_host("shop.example".into())),
            ("keys", with_data(secret(json!({"hunter22": "a"}))), with_data(json!({"a": "b"}))),
        ] {
            let owner = provider.resource(name);
            owner.up(with_secret.clone()).unwrap();
            assert_eq!(owner.refresh().unwrap().unwrap().change, Change::Same);
            assert_eq!(owner.up(with_secret.clone()).unwrap(), Change::Same);

            let reader = other_stack.resource(name).with_token(&objects::token(&without).unwrap());
            let read = reader.import(&format!("{}/app", bed.namespace)).unwrap().unwrap();
            assert_state_hides_secrets(&reader);
            assert_eq!(without_secrets(&read.outputs["metadata"]), read.outputs["metadata"]);
            assert!(read.inputs["metadata"]["annotations"].is_null(), "{}", read.inputs);

            owner.up(without).unwrap();
            assert!(!owner.state().outputs.to_string().contains("secretPaths"));
        }
    }
}
