//! What others do to an object, between updates and during one.

use super::*;

#[test]
fn a_widened_role_and_a_filled_zero_are_drift_and_are_put_back() {
    let bed = Bed::new();
    let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]});
    let role = objects::object("rbac.authorization.k8s.io/v1", "Role", "app")
        .with(json!({"rules": [rule]}));
    let pods =
        deployment(json!({})).with(json!({"spec": {"template": {"spec": {"hostNetwork": false}}}}));
    for (object, path, value) in [
        (&role, "/rules/0/verbs/-", json!("delete")),
        (&role, "/rules/0", rule.clone().with(json!({"resources": ["secrets"]}))),
        (&role, "/rules/-", rule.clone()),
        (&objects::service("app"), "/spec/selector/more", json!("a")),
        (&pods, "/spec/template/spec/hostNetwork", json!(true)),
    ] {
        for app in Deployed::in_each_mode(&bed) {
            app.up(object);
            let content = || ["rules", "spec"].map(|key| live(&bed, object)[key].clone());
            let (before, patch) = (content(), json!([{"op": "add", "path": path, "value": value}]));
            kubectl(
                &bed,
                &[
                    "patch",
                    object["kind"].as_str().unwrap(),
                    "app",
                    "--type=json",
                    "-p",
                    &patch.to_string(),
                ],
            );
            assert_eq!(app.drift(), Change::Update, "{path}");
            assert_eq!((app.up(object), content()), (Change::Update, before), "{path}");
            app.destroy();
        }
    }
}

#[test]
fn what_a_controller_fills_in_is_no_drift() {
    let bed = Bed::new();
    let (app, service) = (Deployed::new(&bed), objects::service("app"));
    app.up(&service);
    let filled = json!({"selector": {"hash": "a"}, "ports": [{"name": "a", "port": 1}, {"name": "b", "port": 80}]});
    bed.patch("v1", "Service", "app", json!({"spec": filled}));
    assert_eq!((app.drift(), app.up(&service)), (Change::Same, Change::Same));
}

#[test]
fn what_a_webhook_does_on_create_is_no_change_and_blocks_no_update() {
    let bed = Bed::new();
    let mut object = job("testbed/complete");
    object["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": "100m"}});
    let jobs = bed.path("batch/v1", "Job", "").trim_end_matches('/').to_owned();
    let probe = || drop(bed.client().post(&format!("{jobs}?dryRun=All"), &object));
    let raise = json!([{"op": "add", "path": "/spec/template/spec/containers/0/resources/requests/cpu", "value": "500m"}]);
    let rule = json!({"operations": ["CREATE"], "resources": ["jobs"]});
    let _webhook = webhook(&bed, rule, probe, move |_| json!({"allowed": true, "patch": raise}));
    for app in Deployed::in_each_mode(&bed) {
        app.up(&object);
        assert_eq!((app.drift(), app.up(&object)), (Change::Same, Change::Same));
        assert_eq!(app.up(&object.clone().annotated("note", "new")), Change::Update);
        assert_eq!(container(&live(&bed, &object))["resources"]["requests"]["cpu"], "500m");
        let mut edited = object.clone();
        edited["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["new"]);
        assert_eq!(app.up(&edited), Change::Replace);
        app.destroy();
    }
}

#[test]
fn a_restart_is_neither_drift_nor_undone() {
    let bed = Bed::new();
    for app in Deployed::in_each_mode(&bed) {
        let annotated = json!({"spec": {"template": {"metadata": {"annotations": {"a": "b"}}}}});
        let object = deployment(json!({}));
        app.up(&object.clone().with(annotated));
        kubectl(&bed, &["rollout", "restart", "deployment/app"]);
        assert_eq!(app.drift(), Change::Same);
        app.up(&object);
        let template = live(&bed, &object)["spec"]["template"].clone();
        assert!(
            template["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string()
        );
        app.up(&object.clone().with(json!({"spec": {"replicas": 2}})));
        assert_eq!(live(&bed, &object)["spec"]["template"], template);
        app.destroy();
    }
}

#[test]
fn an_undo_during_the_wait_fails_it_and_scaling_does_not() {
    let bed = Bed::new();
    let app = Provider::start(&bed).resource("app");
    let creating = app.start_up(objects::deployment("app", "testbed/ready-when:go"));
    app.wait_for_message("0 of 1");
    kubectl(&bed, &["scale", "deployment/app", "--replicas=2"]);
    app.wait_for_message("0 of 2");
    bed.signal("go");
    creating.wait().unwrap();

    let crashing = objects::deployment("app", "testbed/crash");
    let updating = app.start_up(crashing.clone());
    app.wait_for_message("exit");
    kubectl(&bed, &["rollout", "undo", "deployment/app"]);
    updating.wait().failed(&["somebody else (kubectl", "containers[0].image"]);
    assert_eq!(app.diff(crashing).unwrap().change, Change::Update);
}

#[test]
fn an_update_of_an_object_that_is_being_deleted_or_gone_says_so() {
    let bed = Bed::new();
    let object = objects::object("v1", "ServiceAccount", "app")
        .with(json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let app = Deployed::new(&bed);
    app.up(&object);
    bed.delete("v1", "ServiceAccount", "app");
    app.fails(&object.clone().annotated("a", "b"), &["is being deleted", "example.com/hold"]);
    bed.patch("v1", "ServiceAccount", "app", json!({"metadata": {"finalizers": null}}));
    app.fails(&object.annotated("a", "c"), &["no longer exists"]);
}

#[test]
fn an_object_that_another_stack_has_made_anew_never_becomes_ours() {
    let bed = Bed::new();
    let object = objects::object("v1", "ServiceAccount", "app").annotated("a", "b");
    for (ours, theirs) in Deployed::in_each_mode(&bed).zip(Deployed::in_each_mode(&bed)) {
        ours.up(&object);
        let time = live(&bed, &object)["metadata"]["managedFields"][0]["time"].clone();
        bed.delete("v1", "ServiceAccount", "app");
        // Under client-side apply, only the time tells the two apart.
        testbed::until("the next second", || {
            bed.apply(objects::config_map("clock", json!({"a": fastrand::u64(..).to_string()})))["metadata"]
                ["managedFields"][0]["time"]
                != time
        });
        theirs.up(&object);
        let before = live(&bed, &object);
        assert_eq!(ours.drift(), Change::Same);
        ours.fails(&object.clone().annotated("a", "c"), &["another Pulumi resource"]);
        ours.destroy();
        assert_eq!(live(&bed, &object), before);
        theirs.destroy();
    }
}

#[test]
fn what_a_patch_has_added_is_no_drift_and_its_secret_stays_one() {
    const SECRET: &str = "correct-horse-battery";
    let bed = Bed::new();
    let patch = format!(
        r#"const app = new k8s.apps.v1.Deployment("app", {});
        new k8s.apps.v1.DeploymentPatch("patch", {{
            metadata: {{name: "app", annotations: {{"pulumi.com/patchForce": "true"}}}},
            spec: {{template: {{spec: {{containers: [{{name: "main", args: ["a", pulumi.secret("{SECRET}")]}}]}}}}}},
        }}, {{dependsOn: [app]}});"#,
        deployment(json!({"args": ["a"]}))
    );
    let stack = Stack::typescript(&bed, &patch);
    stack.up().ok();
    stack.run(&["refresh"]).ok();
    stack.preview().ok().assert_no_changes();

    // Now the Deployment's own input drifts to the Patch's secret.
    stack.edit(r#"["a", pulumi"#, "[pulumi").up().ok();
    let printed = [["refresh", "--diff"], ["preview", "--diff"]].map(|it| stack.run(&it).output());
    let stored = std::fs::read_to_string(stack.checkpoint_path()).unwrap();
    assert!(printed.iter().chain([&stored]).all(|text| !text.contains(SECRET)));
}

#[test]
fn a_field_added_to_a_rule_is_drift_and_a_controllers_pull_secret_is_not() {
    let policy = |port: Value| json!({"spec": {"podSelector": {}, "ingress": [{"ports": [port]}]}});
    let secrets = |names: &[&str]| json!({"imagePullSecrets": names.iter().map(|name| json!({"name": name})).collect::<Value>()});
    let bed = Bed::new();
    for (api_version, kind, ours, theirs, drift) in [
        (
            "networking.k8s.io/v1",
            "NetworkPolicy",
            policy(json!({"port": 80})),
            policy(json!({"port": 80, "endPort": 90})),
            Change::Update,
        ),
        ("v1", "ServiceAccount", secrets(&["a"]), secrets(&["a", "b"]), Change::Same),
    ] {
        let app = Deployed::new(&bed);
        app.up(&objects::object(api_version, kind, "app").with(ours));
        bed.patch(api_version, kind, "app", theirs);
        assert_eq!(app.drift(), drift, "{kind}");
    }
}

#[test]
fn an_edit_by_hand_that_cannot_be_undone_fails_the_update() {
    let bed = Bed::new();
    let size =
        json!({"type": "integer", "x-kubernetes-validations": [{"rule": "self >= oldSelf"}]});
    let widget = widget(&bed, json!({"size": size, "note": {"type": "string"}}));
    let noted = |note: &str| widget.clone().with(json!({"spec": {"size": 1, "note": note}}));
    for app in Deployed::in_each_mode(&bed) {
        app.up(&noted("a"));
        let kind = format!("widgets.{}.example.com", bed.namespace);
        kubectl(&bed, &["patch", &kind, "app", "--type=merge", "-p", r#"{"spec": {"size": 5}}"#]);
        app.run().up(noted("b")).failed(&["self >= oldSelf"]);
        app.destroy();
    }
}

#[test]
fn a_patch_does_not_make_an_object_that_kubectl_restored_anothers() {
    let bed = Bed::new();
    let account = objects::object("v1", "ServiceAccount", "app");
    let app = Deployed::new(&bed);
    app.up(&account.clone().annotated("a", "old"));
    bed.delete("v1", "ServiceAccount", "app");
    bed.apply_as("kubectl", account.clone().annotated("a", "old"));
    let patch = Provider::start(&bed).resource("patch");
    patch
        .with_token("kubernetes:core/v1:ServiceAccountPatch")
        .up(account.clone().annotated("b", "c"))
        .unwrap();
    assert_eq!(app.up(&account.annotated("a", "new")), Change::Update);
}

#[test]
fn a_wait_passes_when_a_controller_changes_a_field_of_its_own() {
    let bed = Bed::new();
    let app = Provider::start(&bed).resource("app");
    app.up(objects::deployment("app", "nginx")).unwrap();
    let reload = |hash: &str| {
        let template = json!({"metadata": {"annotations": {"hash": hash}}});
        let object = objects::object("apps/v1", "Deployment", "app");
        bed.apply_as("reloader", object.with(json!({"spec": {"template": template}})));
    };
    reload("1");
    let slow = objects::deployment("app", "testbed/ready-when:go");
    let updating = app.start_up(slow.clone());
    testbed::until("the write", || container(&live(&bed, &slow))["image"] != "nginx");
    reload("2");
    app.wait_for_message("changed spec.template.metadata.annotations.hash");
    bed.signal("go");
    updating.wait().unwrap();
}
