//! What becomes of a field that a program or a Patch stops setting.

use super::*;

fn patch_of<'a>(bed: &'a Bed, object: &Value) -> Deployed<'a> {
    let deployed = Deployed::new(bed);
    let token = objects::token(object).unwrap() + "Patch";
    Deployed { resource: deployed.resource.with_token(&token), ..deployed }
}

#[test]
fn a_forced_patch_gives_up_a_required_field_and_leaves_its_value() {
    let bed = Bed::new();
    let object = deployment(json!({}));
    let forced =
        objects::object("apps/v1", "Deployment", "app").annotated("pulumi.com/patchForce", "true");
    let containers = json!([{"name": "sidecar", "image": "proxy"}, {"name": "main", "image": "patched", "args": ["a"]}]);
    let labelled = forced.with(json!({"metadata": {"labels": {"patched": "yes"}}}));
    let whole =
        labelled.clone().with(json!({"spec": {"template": {"spec": {"containers": containers}}}}));
    for is_destroyed in [true, false] {
        let body = Some(("application/apply-patch+yaml", &object));
        let path = bed.path("apps/v1", "Deployment", "app");
        bed.client().request("PATCH", &format!("{path}?fieldManager=owner&force=true"), body).ok();
        let patch = patch_of(&bed, &object);
        patch.up(&whole);
        if is_destroyed {
            patch.destroy();
        } else {
            patch.up(&labelled);
        }
        let left = live(&bed, &object);
        assert_eq!(left["spec"]["template"]["spec"]["containers"].as_array().unwrap().len(), 1);
        assert_eq!(
            [&container(&left)["image"], &container(&left)["args"]],
            [&json!("patched"), &Value::Null]
        );
        assert_eq!(left["metadata"]["labels"]["patched"].is_null(), is_destroyed);
        let managers = left["metadata"]["managedFields"].to_string();
        assert!(!managers.contains(r#""f:image":"#), "{managers}");
    }
}

#[test]
fn a_patch_may_remove_the_last_field_of_a_spec() {
    let bed = Bed::new();
    let properties = json!({"text": {"type": "string"}, "size": {"type": "integer", "default": 1}});
    let widget = widget(&bed, properties);
    bed.apply(widget.clone().with(json!({"spec": {}})));
    let patch = patch_of(&bed, &widget);
    let with_text = |text: Value| {
        let mut inputs = widget.clone();
        inputs["spec"] = json!({"text": text});
        inputs
    };
    patch.up(&with_text("a".into()));
    patch.up(&with_text(Value::Null));
    assert_eq!(live(&bed, &widget)["spec"], json!({"size": 1}));
    patch.up(&with_text("b".into()));
    patch.destroy();
    assert_eq!(live(&bed, &widget)["spec"]["text"], Value::Null);
}

#[test]
fn an_immutable_object_with_a_default_may_become_empty_after_a_move_to_server_side_apply() {
    let bed = Bed::new();
    let config = json!({
        "type": "object", "default": {"a": "x"}, "x-kubernetes-validations": [{"rule": "self == oldSelf"}],
        "properties": {"a": {"type": "string"}, "b": {"type": "integer", "default": 7}},
    });
    let widget = widget(&bed, json!({"config": config, "text": {"type": "string"}}));
    let widget = widget.with(json!({"spec": {"text": "a"}}));
    let client_side = Deployed::with(&bed, json!({"enableServerSideApply": false}));
    client_side.up(&widget);
    let server_side = Deployed { resource: client_side.resource.clone(), ..Deployed::new(&bed) };
    assert_eq!(server_side.up(&widget.with(json!({"spec": {"config": {}}}))), Change::Update);
}

#[test]
fn a_label_that_goes_from_empty_to_null_is_removed() {
    let bed = Bed::new();
    let labelled = |value: Value| {
        let mut account = objects::object("v1", "ServiceAccount", "app");
        account["metadata"]["labels"] = json!({"flag": value});
        account
    };
    for app in Deployed::in_each_mode(&bed) {
        app.up(&labelled("".into()));
        assert_eq!(app.drift(), Change::Same);
        assert_eq!(app.up(&labelled(Value::Null)), Change::Update);
        assert_eq!(live(&bed, &labelled(Value::Null))["metadata"]["labels"].get("flag"), None);
        assert_eq!(app.drift(), Change::Same);
        app.destroy();
    }
}

#[test]
fn a_null_label_that_was_written_as_empty_stays_through_updates_and_refreshes() {
    let bed = Bed::new();
    let mut account = objects::object("v1", "ServiceAccount", "app");
    account["metadata"]["labels"] = json!({"flag": null});
    let app = Deployed::new(&bed);
    let released = Launch::on(testbed::Plugin::Released(testbed::RELEASES[0]), &bed).start();
    app.resource.on(&released).up(account.clone()).unwrap();
    assert_eq!(live(&bed, &account)["metadata"]["labels"]["flag"], "");
    assert_eq!(app.up(&account), Change::Same);
    for round in ["1", "2"] {
        account["metadata"]["labels"]["round"] = round.into();
        assert_eq!(app.up(&account), Change::Update);
        assert_eq!(app.drift(), Change::Same);
        assert_eq!(live(&bed, &account)["metadata"]["labels"]["flag"], "", "round {round}");
    }
}

#[test]
fn a_nested_map_named_labels_is_removed_like_any_other_field() {
    let bed = Bed::new();
    let labels = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let widget = widget(&bed, json!({"labels": labels, "text": {"type": "string"}}));
    let widget = widget.with(json!({"spec": {"text": "a"}}));
    for app in Deployed::in_each_mode(&bed) {
        app.up(&widget.clone().with(json!({"spec": {"labels": {"a": "b"}}})));
        app.up(&widget);
        assert_eq!(live(&bed, &widget)["spec"], json!({"text": "a"}));
        app.destroy();
    }
}
