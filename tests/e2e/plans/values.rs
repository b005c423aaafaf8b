//! Nulls, zeros, lists and text mean what they mean to `kubectl apply`.

use super::*;

#[test]
fn a_null_is_left_out_unless_the_schema_allows_it() {
    let bed = Bed::new();
    let object = deployment(json!({"resources": {"limits": {"cpu": null, "memory": "1Gi"}}}));
    let properties = json!({
        "config": {"type": "object", "properties": {"a": {"type": "string"}}},
        "limit": {"type": "integer", "nullable": true, "default": 5},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    });
    let mut widget = widget(&bed, properties);
    widget["spec"] = json!({"config": null, "limit": null, "free": {"a": null}});
    for app in Deployed::in_each_mode(&bed) {
        app.up(&object);
        assert_eq!(
            container(&live(&bed, &object))["resources"]["limits"],
            json!({"memory": "1Gi"})
        );
        app.destroy();
        app.up(&widget);
        assert_eq!(live(&bed, &widget)["spec"], json!({"limit": null, "free": {"a": null}}));
        assert_eq!(app.drift(), Change::Same);
        app.destroy();
    }

    // Without the right to read CRDs, the schema comes from OpenAPI.
    let group = widget["apiVersion"].as_str().unwrap().split('/').next().unwrap();
    let user =
        bed.limited(json!([{"apiGroups": [group], "resources": ["widgets"], "verbs": ["*"]}]));
    testbed::until("OpenAPI", || {
        bed.client().get(&format!("/openapi/v3/apis/{group}/v1")).is_some()
    });
    let provider = Launch::new(&bed).env("KUBECONFIG", &user.kubeconfig_path).start();
    provider.resource("app").up(widget.clone()).unwrap();
    assert_eq!(live(&bed, &widget)["spec"], json!({"limit": null, "free": {"a": null}}));
}

#[test]
fn a_null_that_a_release_stored_as_empty_text_replaces_nothing() {
    let bed = Bed::new();
    let mut object = objects::config_map("app", json!({"a": "1"}));
    object["data"]["b"] = Value::Null;
    let app = Deployed::new(&bed);
    let released = Launch::on(testbed::Plugin::Released(testbed::RELEASES[0]), &bed).start();
    app.resource.on(&released).up(object.clone()).unwrap();
    assert_eq!(app.up(&object), Change::Same);
}

#[test]
fn a_patch_sends_its_zeros_and_its_null_removes_what_its_manager_owns() {
    let bed = Bed::new();
    let object = deployment(json!({"args": ["a"]}))
        .with(json!({"metadata": {"labels": {"a": "theirs"}}, "spec": {"paused": true}}));
    bed.apply(object.clone());
    let patch = |name, fields: Value| {
        let mut inputs = fields;
        inputs["metadata"]["name"] = "app".into();
        inputs["pulumiOptions"] =
            json!({"patchForce": true, "patchFieldManager": "mine", "skipAwait": true});
        let patch =
            Provider::start(&bed).resource(name).with_token("kubernetes:apps/v1:DeploymentPatch");
        patch.up(inputs.clone()).unwrap();
        assert_eq!(patch.up(inputs).unwrap(), Change::Same);
        live(&bed, &object)
    };
    patch("take", json!({"metadata": {"labels": {"a": "mine"}}}));
    assert_eq!(
        patch("remove", json!({"metadata": {"labels": {"a": null}}}))["metadata"]["labels"],
        Value::Null
    );
    let template = json!({"spec": {"containers": [{"name": "main", "args": []}]}});
    let patched = patch("zeros", json!({"spec": {"paused": false, "template": template}}));
    assert_eq!([&patched["spec"]["paused"], &container(&patched)["args"]], [&Value::Null; 2]);
}

#[test]
fn a_list_with_a_repeated_key_is_created_and_updated() {
    let env = |values: &[&str]| json!({"env": values.iter().map(|it| json!({"name": "A", "value": it})).collect::<Value>()});
    for bed in [Bed::new(), Bed::old()] {
        for app in Deployed::in_each_mode(&bed) {
            for values in [&["1", "2"][..], &["1", "3"], &["4"], &["4", "5", "6"], &[]] {
                let object = deployment(env(values));
                assert_ne!(app.up(&object), Change::Replace);
                assert_eq!(
                    container(&live(&bed, &object))["env"].as_array().unwrap_or(&vec![]),
                    env(values)["env"].as_array().unwrap()
                );
                assert_eq!(app.drift(), Change::Same);
            }
            app.destroy();
        }
    }
}

#[test]
fn a_repeated_key_does_not_hide_a_conflict() {
    let bed = Bed::new();
    let object = |value| {
        deployment(json!({"env": [{"name": "A"}, {"name": "A", "value": value}]}))
            .with(json!({"spec": {"replicas": 1}}))
    };
    let app = Deployed::new(&bed);
    app.up(&object("1"));
    bed.patch("apps/v1", "Deployment", "app", json!({"spec": {"replicas": 2}}));
    app.fails(&object("2"), &["spec.replicas", "testbed"]);
}

#[test]
fn every_character_of_a_string_arrives() {
    let bed = Bed::new();
    let characters = (0..0x180)
        .chain(0x2020..0x2030)
        .chain(0xfefe..0xff01)
        .chain(0xfffc..0x10001)
        .chain([0x10ffff]);
    let text: String = characters.filter_map(char::from_u32).flat_map(|it| [it, ' ']).collect();
    let widget = widget(
        &bed,
        json!({"map": {"type": "object", "additionalProperties": {"type": "string"}}}),
    );
    let app = Deployed::new(&bed);
    // YAML takes no key of more than 1,024 characters.
    for map in [json!({"<<": text}), json!({"a\u{85}": "b"}), json!({"k".repeat(2000): text})] {
        let object = widget.clone().with(json!({"spec": {"map": map}}));
        app.up(&object);
        assert_eq!(live(&bed, &object)["spec"]["map"], map);
    }
    let object = objects::config_map("app", json!({"text": text}));
    Deployed::new(&bed).up(&object);
    assert_eq!(live(&bed, &object)["data"]["text"], text);
}

#[test]
fn ignored_fields_of_two_mounts_of_one_volume_keep_their_own_values() {
    let bed = Bed::new();
    let object = |image, [a, b]: [&str; 2]| {
        let mounts = json!([{"name": "v", "mountPath": "/a", "subPath": a}, {"name": "v", "mountPath": "/b", "subPath": b}]);
        let pod = json!({"spec": {"volumes": [{"name": "v", "emptyDir": {}}]}});
        deployment(json!({"image": image, "volumeMounts": mounts}))
            .with(json!({"spec": {"template": pod}}))
    };
    for mut app in Deployed::in_each_mode(&bed) {
        let malformed = "metadata.annotations['a.b/c']";
        app.resource = app.resource.with_ignore_changes(&[
            "spec.template.spec.containers[*].volumeMounts[*].subPath",
            malformed,
        ]);
        app.up(&object("one", ["a", "b"]));
        let mut edited = object("one", ["x", "y"]);
        edited
            .pointer_mut("/spec/template/spec/containers/0/volumeMounts")
            .unwrap()
            .as_array_mut()
            .unwrap()
            .reverse();
        bed.patch("apps/v1", "Deployment", "app", edited);
        let run = app.run();
        run.up(object("two", ["a", "b"])).unwrap();
        assert!(run.warnings().iter().any(|it| it.contains(malformed)), "{:?}", run.warnings());
        let found = live(&bed, &object("", [""; 2]));
        assert_eq!(
            container(&found)["volumeMounts"],
            container(&object("", ["x", "y"]))["volumeMounts"]
        );
        app.destroy();
    }
}

#[test]
fn a_stack_begun_under_client_side_apply_previews_with_the_managers_of_the_update() {
    let bed = Bed::new();
    let mut app = Deployed::with(&bed, json!({"enableServerSideApply": false}));
    app.up(&deployment(json!({"env": [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]})));
    app.config["enableServerSideApply"] = true.into();
    let env = json!([{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "a", "key": "a"}}}]);
    let object = deployment(json!({"env": env}));
    assert_eq!(container(&app.run().preview(object.clone()).unwrap().1)["env"], env);
    assert_eq!(app.up(&object), Change::Update);
    assert_eq!(container(&live(&bed, &object))["env"], env);
}

#[test]
fn adding_generate_name_keeps_an_auto_named_object() {
    let bed = Bed::new();
    let (app, object) = (Deployed::new(&bed), objects::object("v1", "ServiceAccount", ""));
    app.up(&object);
    assert_eq!(app.up(&object.with(json!({"metadata": {"generateName": "app-"}}))), Change::Update);
}

#[test]
fn nulls_and_zeros_that_an_earlier_plugin_left_out_wait_for_another_change() {
    for plugin in [testbed::Plugin::Go, testbed::Plugin::Released(testbed::RELEASES[0])] {
        let bed = Bed::new();
        let text = json!({"type": "string", "nullable": true, "default": "a"});
        let mut widget = widget(&bed, json!({"mode": text, "size": {"type": "integer"}}));
        widget["spec"] = json!({"mode": null, "size": 1001});
        bed.apply(deployment(json!({"args": ["theirs"]})));
        let containers = json!([{"name": "main", "args": [], "workingDir": "/srv"}]);
        let patch = json!({"metadata": {"name": "app"}, "spec": {"template": {"spec": {"containers": containers}}}});
        let program = format!(
            r#"new k8s.yaml.v2.ConfigGroup("group", {{objs: [{widget}]}});
            new k8s.apps.v1.DeploymentPatch("patch", {patch});"#
        );
        let stack = Stack::typescript(&bed, &program);
        stack.plugin(plugin).up().ok();
        stack.plugin(testbed::Plugin::Ours).up().ok().assert_no_changes();
        stack.edit("1001", "1002").up().ok();
        assert_eq!(live(&bed, &widget)["spec"], json!({"mode": null, "size": 1002}));
    }
}

/// The server's own apply removes nothing from a `validation`.
#[test]
fn what_the_program_drops_from_a_crd_goes_in_each_api_version() {
    for version in ["v1", "v1beta1"] {
        let bed = Bed::old();
        for app in Deployed::in_each_mode(&bed) {
            let crd = |fields: Value| {
                let schema = json!({"type": "object", "properties": fields});
                let group = format!("{}.example.com", bed.namespace);
                let mut crd = objects::crd_with_schema(&group, "Widget", schema);
                if version == "v1beta1" {
                    crd["spec"]["validation"] = crd["spec"]["versions"][0]["schema"].take();
                    crd["spec"]["versions"] =
                        json!([{"name": "v1", "served": true, "storage": true}]);
                }
                crd.with(json!({"apiVersion": format!("apiextensions.k8s.io/{version}")}))
            };
            let text = json!({"type": "string"});
            let more = json!({"metadata": {"labels": {"gone": "a"}}, "spec": {"names": {"categories": ["gone"]}}});
            app.up(&crd(json!({"kept": text, "gone": text})).with(more));
            let last = crd(json!({"kept": text, "added": text}));
            assert_eq!(app.up(&last), Change::Update);
            let found = live(&bed, &last);
            let found = json!([found["metadata"]["labels"], found["spec"]]).to_string();
            assert!(found.contains("added") && !found.contains("gone"), "{version}: {found}");
            assert_eq!(app.up(&crd(json!({"kept": text}))), Change::Update);
            assert!(!live(&bed, &last)["spec"].to_string().contains("added"), "{version}");
            assert_eq!(app.drift(), Change::Same);
            app.destroy();
        }
    }
}

#[test]
fn an_update_of_a_beta_crd_removes_no_more_than_the_program_has_dropped() {
    let bed = Bed::old();
    let (app, text) = (Deployed::new(&bed), json!({"type": "string"}));
    let validation = |fields| json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
    let crd = |spec: Value| {
        let mut crd = objects::crd(&format!("{}.example.com", bed.namespace), "Widget");
        crd["spec"]["versions"] = json!([{"name": "v1", "served": true, "storage": true}]);
        crd.with(json!({"apiVersion": "apiextensions.k8s.io/v1beta1", "spec": spec}))
    };
    let first = crd(json!({
        "validation": validation(json!({"kept": text, "labels": {"type": "object"}})),
        "subresources": {"status": {}},
        "additionalPrinterColumns": [{"name": "Kept", "type": "string", "JSONPath": ".kept"}],
    }));
    app.up(&first);
    let name = first["metadata"]["name"].as_str().unwrap();
    let theirs = json!({"spec": {"validation": validation(json!({"theirs": text}))}});
    bed.patch("apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", name, theirs);

    let last = crd(json!({"validation": validation(json!({"kept": text}))}));
    assert_eq!(app.up(&last), Change::Update);
    let spec = &live(&bed, &last)["spec"];
    assert_eq!(spec["validation"], validation(json!({"kept": text, "theirs": text})));
    assert!(spec["subresources"].is_null() && spec["additionalPrinterColumns"].is_null(), "{spec}");
}
