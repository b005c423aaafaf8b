//! Fields and objects that others own too.

use testbed::Stack;

use super::*;
use crate::harness::{is_secret, secret};

#[test]
fn an_autoscalers_count_stays_if_replicas_are_ignored() {
    let (bed, resource) = start();
    let deployment =
        |image| objects::deployment("app", image).with(json!({"spec": {"replicas": 1}}));
    resource.up(deployment("nginx:1")).unwrap();
    bed.apply_as(
        "autoscaler",
        objects::object("apps/v1", "Deployment", "app").with(json!({"spec": {"replicas": 2}})),
    );
    resource.with_ignore_changes(&["spec.replicas"]).up(deployment("nginx:2")).unwrap();
    let spec = &bed.get("apps/v1", "Deployment", "app").unwrap()["spec"];
    assert_eq!(
        (&spec["replicas"], &spec["template"]["spec"]["containers"][0]["image"]),
        (&json!(2), &json!("nginx:2"))
    );
}

#[test]
fn a_conflict_names_the_field_its_owner_and_the_ways_out() {
    let (bed, resource) = start();
    resource.up(labelled(json!({"tier": "one"}))).unwrap();
    bed.apply_as("their-operator", labelled(json!({"tier": "theirs"})));
    let edit = labelled(json!({"tier": "two"}));
    resource.up(edit.clone()).failed(&[
        "metadata.labels.tier",
        "their-operator",
        "ignoreChanges",
        "patchForce",
    ]);
    resource.up(edit.annotated("pulumi.com/patchForce", "true")).unwrap();
    assert_eq!(labels(&bed), json!({"tier": "two"}));
}

#[test]
fn a_renamed_resource_keeps_its_object_with_or_without_upsert() {
    for upsert in [false, true] {
        let bed = Bed::new();
        let stack =
            Stack::yaml(&bed, &objects::program([("before".into(), labelled(json!({"a": "1"})))]));
        stack.config("kubernetes:upsertExistingObjects", &upsert.to_string()).up().ok();
        let uid = || {
            bed.get("v1", "ServiceAccount", "app").expect("the object survives")["metadata"]["uid"]
                .clone()
        };
        let before = uid();
        let renamed = stack.edit("before", "after").run(&["up", "--continue-on-error"]);
        if upsert {
            renamed.ok();
        } else {
            renamed.failed(&["already exists", "aliases"]);
        }
        assert_eq!((uid(), labels(&bed)), (before, json!({"a": "1"})));
    }
}

#[test]
fn a_patch_owns_only_its_fields_and_takes_them_back() {
    let (bed, resource) = start();
    let patch = resource.with_token("kubernetes:core/v1:ServiceAccountPatch");
    bed.apply_as("owner", labelled(json!({"theirs": "1"})));
    patch.up(labelled(json!({"a": "1", "b": "1"}))).unwrap();
    patch.up(labelled(json!({"a": "2"}))).unwrap();
    assert_eq!(labels(&bed), json!({"theirs": "1", "a": "2"}));
    assert_eq!(patch.refresh().unwrap().unwrap().change, Change::Same);
    patch.destroy().unwrap();
    assert_eq!(labels(&bed), json!({"theirs": "1"}));
    patch.check(objects::object("v1", "ServiceAccount", "")).failed(&["needs the name"]);
}

#[test]
fn a_patch_and_its_objects_owner_keep_each_others_secrets() {
    let bed = Bed::new();
    let provider = Provider::start(&bed);
    let (owner, patch) = (
        provider.resource("app"),
        provider.resource("patch").with_token("kubernetes:core/v1:ServiceAccountPatch"),
    );
    owner.up(labelled(json!({"owners": secret(json!("one")), "plain": "1"}))).unwrap();
    patch.up(labelled(json!({"patchs": secret(json!("two"))}))).unwrap();
    owner.on(&Provider::start(&bed)).refresh().unwrap();
    for resource in [owner, patch] {
        let labels = &resource.state().outputs["metadata"]["labels"];
        assert_eq!(
            ["owners", "patchs", "plain"].map(|key| is_secret(&labels[key])),
            [true, true, false]
        );
    }
}

#[test]
fn client_side_apply_removes_its_own_fields_and_can_move_to_server_side() {
    let (bed, server_side) = start();
    let client_side = server_side
        .on(&Launch::new(&bed).config(json!({"enableServerSideApply": "false"})).start());
    client_side.up(labelled(json!({"a": "1", "b": "1", "c": "1"}))).unwrap();
    bed.apply_as("other", labelled(json!({"theirs": "1"})));
    client_side.up(labelled(json!({"a": "2", "b": "1"}))).unwrap();
    let kept = json!({"app.kubernetes.io/managed-by": "pulumi", "theirs": "1"});
    assert_eq!(labels(&bed), kept.clone().with(json!({"a": "2", "b": "1"})));
    assert_eq!(server_side.up(labelled(json!({"a": "2", "b": "1"}))).unwrap(), Change::Same);
    server_side.up(labelled(json!({"a": "3"}))).unwrap();
    assert_eq!(labels(&bed), kept.with(json!({"a": "3"})));
}

#[test]
fn generate_name_needs_client_side_apply() {
    let (bed, resource) = start();
    let inputs = objects::object("v1", "ServiceAccount", "")
        .with(json!({"metadata": {"generateName": "app-"}}));
    resource.check(inputs.clone()).failed(&["generateName", "client-side"]);
    let resource =
        resource.on(&Launch::new(&bed).config(json!({"enableServerSideApply": "false"})).start());
    resource.up(inputs.clone()).unwrap();
    assert!(resource.state().id.contains("/app-"));
    assert_eq!(resource.up(inputs).unwrap(), Change::Same);
}

#[test]
fn a_new_field_manager_takes_the_fields_along() {
    let (bed, resource) = start();
    resource.up(labelled(json!({"a": "1", "b": "1"}))).unwrap();
    resource
        .up(labelled(json!({"a": "2"})).annotated("pulumi.com/patchFieldManager", "mine"))
        .unwrap();
    let managers = &bed.get("v1", "ServiceAccount", "app").unwrap()["metadata"]["managedFields"];
    assert_eq!(
        (labels(&bed), managers.as_array().unwrap().len(), &managers[0]["manager"]),
        (json!({"a": "2"}), 1, &json!("mine"))
    );
}
