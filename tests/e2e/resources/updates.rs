//! What is updated in place, and what is replaced.

use super::*;
use crate::harness::{UNKNOWN, is_secret, reveal};

#[test]
fn a_new_selector_previews_as_a_replacement_and_does_not_fail() {
    let (bed, resource) = start();
    let set = |app| {
        objects::deployment(app, "nginx")
            .with(json!({"kind": "StatefulSet", "metadata": {"name": "db"}}))
    };
    resource.up(set("one")).unwrap();
    let diff = resource.diff(set("two")).unwrap();
    assert!(
        diff.delete_before_replace && diff.replaces == ["spec.selector.matchLabels.app"],
        "{diff:?}"
    );
    assert_eq!(resource.preview(set("two")).unwrap().0, Change::Replace);
    assert_eq!(resource.up(set("two")).unwrap(), Change::Replace);
    assert_eq!(
        bed.get("apps/v1", "StatefulSet", "db").unwrap()["spec"]["selector"]["matchLabels"]["app"],
        "two"
    );
}

#[test]
fn a_replacement_that_loses_data_warns() {
    let (_bed, resource) = start();
    let claim = |mode| {
        let spec = json!({"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
        objects::object("v1", "PersistentVolumeClaim", "data")
            .with(json!({"spec": spec, "pulumiOptions": {"skipAwait": true}}))
    };
    resource.up(claim("ReadWriteOnce")).unwrap();
    assert_eq!(resource.diff(claim("ReadWriteMany")).unwrap().change, Change::Replace);
    assert!(resource.warnings()[0].contains("That deletes"), "{:?}", resource.warnings());
}

#[test]
fn data_replaces_a_config_map_unless_it_is_mutable() {
    let (bed, resource) = start();
    let settings = |value| objects::config_map("", json!({"key": value}));
    resource.up(settings("one")).unwrap();
    let first = resource.state().id;
    assert_eq!(resource.up(settings("two")).unwrap(), Change::Replace);
    assert_ne!(resource.state().id, first);
    let mutable =
        resource.on(&Launch::new(&bed).config(json!({"enableConfigMapMutable": "true"})).start());
    assert_eq!(mutable.up(settings("three")).unwrap(), Change::Update);
}

#[test]
fn what_the_server_rewrites_or_drops_is_no_change() {
    let (_bed, resource) = start();
    let container = json!({"name": "main", "image": "nginx", "env": [{"name": "A", "value": ""}], "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}}});
    let pod = json!({"hostNetwork": false, "containers": [container], "tolerations": [], "restartPolcy": "Always"});
    let inputs =
        objects::deployment("app", "nginx").with(json!({"spec": {"template": {"spec": pod}}}));
    resource.up(inputs.clone()).unwrap();
    assert!(resource.warnings()[0].contains("Did you mean \"restartPolicy\"?"));
    assert_eq!(resource.up(inputs.clone()).unwrap(), Change::Same);
    assert_eq!(resource.refresh().unwrap().unwrap().change, Change::Same);
    assert_eq!(resource.up(inputs).unwrap(), Change::Same);
}

#[test]
fn string_data_is_secret_and_settles() {
    let (_bed, resource) = start();
    let inputs =
        objects::object("v1", "Secret", "login").with(json!({"stringData": {"key": "hunter22"}}));
    resource.up(inputs.clone()).unwrap();
    let data = &resource.state().outputs["data"];
    assert!(is_secret(data) && reveal(data) == json!({"key": "aHVudGVyMjI="}));
    assert_eq!(resource.up(inputs).unwrap(), Change::Same);
}

#[test]
fn a_preview_writes_nothing_and_takes_unknowns() {
    let (bed, resource) = start();
    let (_, outputs) = resource.preview(objects::service("app")).unwrap();
    assert_eq!(outputs["spec"]["ports"][0]["protocol"], "TCP", "the server's defaults");
    let unknown = objects::service("app").with(json!({"spec": {"selector": UNKNOWN}}));
    assert_eq!(resource.preview(unknown.clone()).unwrap().1["spec"]["selector"], UNKNOWN);
    resource
        .preview(objects::service("app").with(json!({"spec": {"type": "Wrong"}})))
        .failed(&["spec.type"]);
    assert!(bed.writes().is_empty());
    resource.up(objects::service("app")).unwrap();
    assert_eq!(resource.preview(unknown).unwrap().0, Change::Update);
}

#[test]
fn a_new_api_version_is_an_update() {
    let (bed, resource) = start();
    let target = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"}, "maxReplicas": 2});
    let scaler = |version| {
        objects::object(version, "HorizontalPodAutoscaler", "app").with(json!({"spec": target}))
    };
    let uid = || {
        bed.get("autoscaling/v2", "HorizontalPodAutoscaler", "app").unwrap()["metadata"]["uid"]
            .clone()
    };
    resource.up(scaler("autoscaling/v1")).unwrap();
    let before = uid();
    assert_eq!(resource.up(scaler("autoscaling/v2")).unwrap(), Change::Update);
    assert_eq!(
        (uid(), resource.state().outputs["apiVersion"].clone()),
        (before, json!("autoscaling/v2"))
    );
}

#[test]
fn every_operation_works_on_an_old_server() {
    let bed = Bed::old();
    let resource = Provider::start(&bed).resource("app");
    let service = |labels| objects::service("app").with(json!({"metadata": {"labels": labels}}));
    resource.up(service(json!({"a": "1", "b": "1"}))).unwrap();
    Provider::start(&bed).resource("twin").up(service(json!({}))).failed(&["already exists"]);
    resource.up(service(json!({"a": "2"}))).unwrap();
    assert_eq!(bed.get("v1", "Service", "app").unwrap()["metadata"]["labels"], json!({"a": "2"}));
    assert_eq!(resource.refresh().unwrap().unwrap().change, Change::Same);
    resource.destroy().unwrap();
    assert_eq!(bed.get("v1", "Service", "app"), None);

    let containers = json!([{"name": "main", "image": "nginx", "ports": [{"containerPort": 80}]}]);
    let pod = json!({"spec": {"template": {"spec": {"containers": containers}}}});
    resource.up(objects::deployment("app", "nginx").with(pod)).unwrap();
}

#[test]
fn text_in_a_custom_resource_is_never_read_as_a_quantity() {
    let (bed, resource) = start();
    let group = format!("{}.example.com", bed.namespace);
    bed.apply(objects::crd(&group, "Widget"));
    let api_version = format!("{group}/v1");
    let spec = |version| json!({"spec": {"default": {"version": version}}});
    let widget = |version| objects::object(&api_version, "Widget", "app").with(spec(version));
    resource.up(widget("1.1")).unwrap();
    assert_eq!(resource.up(widget("1.10")).unwrap(), Change::Update);
    assert_eq!(bed.get(&api_version, "Widget", "app").unwrap()["spec"], spec("1.10")["spec"]);
    bed.patch(&api_version, "Widget", "app", spec("1.100"));
    assert_eq!(resource.refresh().unwrap().unwrap().change, Change::Update);
}
