//! The server decides what replaces an object.

use super::*;
use crate::harness::UNKNOWN;

fn csi_driver(bed: &Bed, attach: bool) -> Value {
    objects::object("storage.k8s.io/v1", "CSIDriver", &bed.namespace)
        .with(json!({"spec": {"attachRequired": attach}}))
}

#[test]
fn an_immutable_field_that_no_table_lists_replaces_unless_there_is_a_typo() {
    for bed in [Bed::new(), Bed::old()] {
        let slice = |address_type| {
            let version =
                if bed.cluster.version == testbed::Version::Old { "v1beta1" } else { "v1" };
            objects::object(&format!("discovery.k8s.io/{version}"), "EndpointSlice", "app")
                .with(json!({"addressType": address_type}))
        };
        for (before, after) in
            [(csi_driver(&bed, true), csi_driver(&bed, false)), (slice("IPv4"), slice("IPv6"))]
        {
            for app in Deployed::in_each_mode(&bed) {
                app.up(&before);
                let uid = live(&bed, &before)["metadata"]["uid"].clone();
                app.fails(
                    &after.clone().with(json!({"metadata": {"labels": {"a": "b c"}}})),
                    &["b c"],
                );
                assert_eq!(live(&bed, &before)["metadata"]["uid"], uid);
                assert_eq!(app.up(&after), Change::Replace);
                app.destroy();
            }
        }
    }
}

#[test]
fn a_default_of_the_old_value_does_not_block_an_update() {
    let bed = Bed::new();
    for (kind, spec) in [
        ("Deployment", json!({"strategy": {"type": "Recreate"}})),
        ("StatefulSet", json!({"updateStrategy": {"type": "OnDelete"}})),
    ] {
        let before = deployment(json!({})).with(json!({"kind": kind}));
        for app in Deployed::in_each_mode(&bed) {
            app.up(&before);
            assert_eq!(app.up(&before.clone().with(json!({"spec": spec}))), Change::Update);
            let found = live(&bed, &before)["spec"].clone();
            assert_eq!(found.clone().with(spec.clone()), found);
            assert_eq!(app.up(&before), Change::Update);
            assert_ne!(live(&bed, &before)["spec"], found);
            app.destroy();
        }
    }
}

#[test]
fn a_patch_gets_past_a_default_too_and_takes_its_field_back() {
    let bed = Bed::new();
    let object = deployment(json!({}));
    bed.apply(object.clone());
    let mut patch = Deployed::new(&bed);
    patch.resource = patch.resource.with_token("kubernetes:apps/v1:DeploymentPatch");
    patch.up(&objects::object("apps/v1", "Deployment", "app")
        .with(json!({"spec": {"strategy": {"type": "Recreate"}}})));
    assert_eq!(live(&bed, &object)["spec"]["strategy"], json!({"type": "Recreate"}));
    patch.destroy();
    assert_eq!(live(&bed, &object)["spec"]["strategy"]["type"], "RollingUpdate");
}

#[test]
fn a_field_of_another_manager_that_is_in_the_way_replaces_nothing() {
    let bed = Bed::new();
    let (app, before) = (Deployed::new(&bed), deployment(json!({})));
    app.up(&before);
    let theirs = json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 3}}}});
    bed.apply_as("tuner", objects::object("apps/v1", "Deployment", "app").with(theirs));
    app.fails(
        &before.clone().with(json!({"spec": {"strategy": {"type": "Recreate"}}})),
        &["rollingUpdate"],
    );
    assert_eq!(live(&bed, &before)["spec"]["strategy"]["rollingUpdate"]["maxSurge"], 3);
}

#[test]
fn a_custom_resource_and_a_claim_are_not_replaced_unasked() {
    let bed = Bed::new();
    let immutable =
        json!({"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf"}]});
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = objects::object("v1", "PersistentVolumeClaim", "app").with(json!({"spec": spec}));
    for (object, field, [before, after]) in [
        (widget(&bed, json!({"zone": immutable})), "zone", ["a", "b"]),
        (claim, "volumeMode", ["Block", "Filesystem"]),
    ] {
        let app = Deployed::new(&bed);
        app.up(&object.clone().with(json!({"spec": {field: before}})));
        app.fails(&object.clone().with(json!({"spec": {field: after}})), &["replaceOnChanges"]);
        assert_eq!(live(&bed, &object)["spec"][field], before);
    }
}

#[test]
fn an_unknown_spec_previews_as_a_replacement_only_of_a_job() {
    let bed = Bed::new();
    for (object, change) in
        [(job("testbed/complete"), Change::Replace), (deployment(json!({})), Change::Update)]
    {
        let app = Deployed::new(&bed);
        app.up(&object);
        assert_eq!(app.run().preview(object.with(json!({"spec": UNKNOWN}))).unwrap().0, change);
    }
}

#[test]
fn replace_on_changes_deletes_an_object_of_fixed_name_first() {
    let bed = Bed::new();
    let object = deployment(json!({}));
    let program =
        format!(r#"new k8s.apps.v1.Deployment("app", {object}, {{replaceOnChanges: ["spec"]}});"#);
    let stack = Stack::typescript(&bed, &program);
    stack.up().ok();
    let before = live(&bed, &object)["metadata"]["uid"].clone();
    stack.edit(r#""name":"main""#, r#""name":"not valid""#).preview().failed(&["not valid"]);
    assert_eq!(stack.edit("not valid", "other").up().ok().changes(), ["replace app"]);
    assert_ne!(live(&bed, &object)["metadata"]["uid"], before);
}

#[test]
fn a_read_only_identity_previews_by_the_table() {
    let bed = Bed::new();
    let (app, object) = (Deployed::new(&bed), deployment(json!({})));
    app.up(&object);
    let reader = bed
        .limited(json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]}]));
    let preview = |edit: Value| {
        let provider = Launch::new(&bed).env("KUBECONFIG", &reader.kubeconfig_path).start();
        app.resource.on(&provider).preview(object.clone().with(edit)).unwrap().0
    };
    assert_eq!(preview(json!({"spec": {"replicas": 3}})), Change::Update);
    assert_eq!(
        preview(json!({"spec": objects::deployment("other", "nginx")["spec"]})),
        Change::Replace
    );
}

#[test]
fn a_preview_spends_one_dry_run_on_a_change_and_nothing_on_none() {
    let bed = Bed::new();
    let (app, object) = (Deployed::new(&bed), deployment(json!({})));
    let (custom, widget) =
        (Deployed::new(&bed), widget(&bed, json!({"size": {"type": "integer"}})));
    let widget =
        widget.with(json!({"metadata": {"namespace": bed.namespace}, "spec": {"size": 1}}));
    app.up(&object);
    custom.up(&widget);
    let requests = |work: &dyn Fn()| {
        let before = bed.requests().len();
        work();
        let requests = bed.requests().split_off(before).into_iter();
        let paths = requests.map(|it| it.uri.split('?').next().unwrap().to_owned());
        // Configure starts this one, and Check sends two at once.
        let mut paths: Vec<_> = paths.filter(|path| path != "/api/v1").collect();
        paths.sort();
        paths
    };
    assert_eq!(requests(&|| drop(app.run().up(object.clone()))), [""; 0]);
    assert_eq!(requests(&|| drop(custom.run().up(widget.clone()))), [""; 0]);
    // An object that has changed since the state was stored is also read, for edits by hand.
    testbed::until("the rollout", || live(&bed, &object)["status"]["availableReplicas"] == 1);
    assert_eq!(app.drift(), Change::Same);
    assert_eq!(
        requests(&|| drop(app.run().preview(deployment(json!({"image": "other"}))))),
        ["/apis/apps/v1", &bed.path("apps/v1", "Deployment", "app"), "/openapi/v3/apis/apps/v1"]
    );
}

#[test]
fn a_pod_that_admission_rewrote_takes_an_edit_in_place() {
    let bed = Bed::new();
    bed.apply(objects::object("v1", "ServiceAccount", "default"));
    let main =
        json!({"name": "main", "image": "nginx", "resources": {"requests": {"cpu": "100m"}}});
    let pod = objects::object("v1", "Pod", "app").with(json!({"spec": {"containers": [main]}}));
    let pods = bed.path("v1", "Pod", "").trim_end_matches('/').to_owned();
    let probe = || drop(bed.client().post(&format!("{pods}?dryRun=All"), &pod));
    let raise = json!([{"op": "add", "path": "/spec/containers/0/resources/requests/cpu", "value": "500m"}]);
    let rule = json!({"operations": ["CREATE"], "resources": ["pods"]});
    let _webhook = webhook(&bed, rule, probe, move |_| json!({"allowed": true, "patch": raise}));
    for app in Deployed::in_each_mode(&bed) {
        app.up(&pod);
        let limited = pod.clone().with(json!({"spec": {"activeDeadlineSeconds": 9000}}));
        assert_eq!(app.up(&limited), Change::Update);
        app.destroy();
    }
}

#[test]
fn an_unknown_input_does_not_hide_a_replacement_for_a_known_one() {
    let bed = Bed::new();
    let app = Deployed::new(&bed);
    let service = objects::service("app").with(json!({"spec": {"type": "LoadBalancer"}}));
    app.up(&service);
    for (spec, expected) in [
        (json!({"loadBalancerClass": "example.com/a"}), Change::Replace),
        (json!({"sessionAffinity": "ClientIP"}), Change::Update),
    ] {
        let edited =
            service.clone().with(json!({"spec": spec})).annotated("a", crate::harness::UNKNOWN);
        assert_eq!(app.run().preview(edited).unwrap().0, expected);
    }
}
