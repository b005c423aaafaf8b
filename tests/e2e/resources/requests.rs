//! What each operation asks of the server, where each request is a round trip.

use serde_json::json;
use testbed::Bed;
use testbed::faults::Relay;

use crate::harness::objects::{self, With};
use crate::harness::{Change, Launch, Provider};

/// The requests of one run of the plugin, without their queries.
fn requests_of(bed: &Bed, run: impl FnOnce(&Provider)) -> Vec<String> {
    let (before, provider) = (bed.requests().len(), Provider::start(bed));
    testbed::until("the discovery that Configure starts", || bed.requests().len() > before);
    run(&provider);
    let describe = |it: &testbed::Request| match it.resource.as_str() {
        "" => it.uri.split('?').next().unwrap().to_owned(),
        resource => format!("{} {resource}", it.verb),
    };
    bed.requests()[before..].iter().map(describe).collect()
}

#[test]
fn each_operation_on_an_object_without_dependents_is_one_request() {
    let bed = Bed::new();
    let objects = [
        ("configmaps", objects::config_map("app", json!({"a": "b"}))),
        ("services", objects::service("app")),
    ];
    for (plural, object) in objects {
        let mut app = None;
        let mut create =
            requests_of(&bed, |it| drop(app.insert(it.resource("app")).up(object.clone())));
        // A run reads kube-system once, beside its first create, to record its cluster.
        assert_eq!(create.extract_if(.., |request| request == "get namespaces").count(), 1);
        // Before its first ConfigMap in a namespace, it also looks for workloads that use the name.
        let lists = create.extract_if(.., |request| request.starts_with("list ")).count();
        assert_eq!(lists, if plural == "configmaps" { 4 } else { 0 });
        assert_eq!(create[..3], ["/api/v1", "/openapi/v3/api/v1", &format!("patch {plural}")]);
        let app = app.unwrap();
        let same = |it: &Provider| assert_eq!(app.on(it).up(object.clone()).unwrap(), Change::Same);
        assert_eq!(requests_of(&bed, same), ["/api/v1"]);
        let refresh = requests_of(&bed, |it| drop(app.on(it).refresh().unwrap()));
        assert_eq!(refresh, ["/api/v1", &format!("get {plural}")]);
        let destroy = requests_of(&bed, |it| app.on(it).destroy().unwrap());
        assert_eq!(destroy, ["/api/v1", &format!("delete {plural}")]);
        assert_eq!(bed.get("v1", object["kind"].as_str().unwrap(), "app"), None);
    }
}

#[test]
fn a_wait_needs_no_second_connection() {
    let bed = Bed::new();
    let relay = Relay::start(&bed);
    let provider = Launch::new(&bed).env("KUBECONFIG", &relay.kubeconfig_path).start();
    testbed::until("the connection", || !bed.requests().is_empty());
    provider.resource("web").up(objects::deployment("web", "nginx")).unwrap();
    assert!(bed.requests().iter().any(|it| it.verb == "watch"));
    assert_eq!(relay.connections(), 1);
}

#[test]
fn a_config_map_waits_for_its_finalizer_and_if_asked_for_its_dependents() {
    let bed = Bed::new();
    let provider = Provider::start(&bed);
    let held = |name| {
        objects::config_map(name, json!({}))
            .with(json!({"metadata": {"finalizers": ["example.com/hold"]}}))
    };
    let owner = objects::config_map("owner", json!({}))
        .annotated("pulumi.com/deletionPropagationPolicy", "foreground");
    let [own, owning] = [("own", held("own")), ("owner", owner)].map(|(name, object)| {
        let resource = provider.resource(name);
        resource.up(object).unwrap();
        resource
    });
    let uid = &owning.state().outputs["metadata"]["uid"];
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid, "blockOwnerDeletion": true});
    bed.apply(held("dependent").with(json!({"metadata": {"ownerReferences": [reference]}})));
    for (resource, finalizer, name) in
        [(own, "example.com/hold", "own"), (owning, "foregroundDeletion", "dependent")]
    {
        let destroy = resource.start_destroy();
        resource.wait_for_message(finalizer);
        assert!(!destroy.is_finished());
        bed.patch("v1", "ConfigMap", name, json!({"metadata": {"finalizers": null}}));
        destroy.wait().unwrap();
    }
}
