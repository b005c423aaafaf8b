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

/// The names of the variables of the Deployment `app`.
fn variables(bed: &Bed) -> Vec<Value> {
    let deployment = live(bed, &deployment(json!({})));
    let variables = container(&deployment)["env"].as_array().cloned().unwrap_or_default();
    variables.iter().map(|variable| variable["name"].clone()).collect()
}

#[test]
fn an_added_field_is_drift_only_where_an_update_removes_it() {
    let bed = Bed::new();
    let object = deployment(json!({}));
    let add_variable = || kubectl(&bed, &["set", "env", "deployment/app", "DEBUG=1"]);

    let client_side = Deployed::with(&bed, json!({"enableServerSideApply": false}));
    client_side.up(&object);
    add_variable();
    let run = client_side.run();
    assert_eq!(run.refresh().unwrap().unwrap().change, Change::Same);
    run.wait_for_message(
        "don't count as drift: spec.template.spec.containers[0].env[name=DEBUG] (kubectl-set, 2",
    );
    client_side.destroy();

    let app = Deployed::new(&bed);
    app.up(&object);
    kubectl(&bed, &["label", "deployment/app", "added=label"]);
    // kubectl now owns this field, but it has its default again.
    for limit in [3, 10] {
        let patch = json!({"spec": {"revisionHistoryLimit": limit}}).to_string();
        kubectl(&bed, &["patch", "deployment/app", "--patch", &patch]);
    }
    assert_eq!(app.drift(), Change::Same);

    add_variable();
    let ignoring = app.run().with_ignore_changes(&["spec.template.spec.containers[*].env"]);
    assert_eq!(ignoring.refresh().unwrap().unwrap().change, Change::Same);
    assert_eq!((ignoring.up(object.clone()).unwrap(), ignoring.warnings()), (Change::Same, vec![]));
    assert!(!app.resource.state().inputs.to_string().contains("DEBUG"));

    // A dry run needs the right to write, which a nightly job may lack.
    let reader =
        bed.limited(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]));
    let nightly = Launch::new(&bed)
        .config(app.config.clone())
        .env("KUBECONFIG", &reader.kubeconfig_path)
        .start();
    assert_eq!(app.resource.on(&nightly).refresh().unwrap().unwrap().change, Change::Update);

    assert_eq!(app.up(&object.annotated("pulumi.com/timeoutSeconds", "90")), Change::Update);
    assert_eq!((variables(&bed), app.drift()), (vec![], Change::Same));
}

#[test]
fn an_added_field_does_not_run_a_hook_again() {
    let bed = Bed::new();
    let hook = deployment(json!({})).annotated("helm.sh/hook", "pre-upgrade");
    let app = Deployed::new(&bed);
    app.up(&hook);
    kubectl(&bed, &["set", "env", "deployment/app", "DEBUG=1"]);
    assert_eq!((app.drift(), app.up(&hook)), (Change::Same, Change::Same));
    assert_eq!(variables(&bed), ["DEBUG"]);
}

#[test]
fn a_hotfix_from_before_the_switch_is_only_named_until_our_first_update() {
    let bed = Bed::new();
    let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]});
    let role = objects::object("rbac.authorization.k8s.io/v1", "Role", "app")
        .with(json!({"rules": [rule]}));
    let go = Launch::on(testbed::Plugin::Go, &bed).start();
    for (object, path, value) in [
        (deployment(json!({})), "/spec/template/spec/containers/0/env", json!([{"name": "A"}])),
        (role, "/rules/-", rule),
    ] {
        let patch = json!([{"op": "add", "path": path, "value": value}]).to_string();
        let kind = object["kind"].as_str().unwrap();
        let hotfix = || kubectl(&bed, &["patch", kind, "app", "--type=json", "--patch", &patch]);
        let app = Deployed::new(&bed);
        app.resource.on(&go).up(object.clone()).unwrap();
        hotfix();
        for _ in 0..2 {
            let run = app.run();
            assert_eq!(run.refresh().unwrap().unwrap().change, Change::Same, "{kind}");
            run.wait_for_message("added outside Pulumi, and that don't count as drift");
            assert_eq!(app.up(&object), Change::Same, "{kind}");
        }
        app.up(&object.clone().annotated("a", "b"));
        hotfix();
        assert_eq!(app.drift(), Change::Update, "{kind}");
    }
}

#[test]
fn an_autoscalers_replicas_are_no_drift_even_if_the_program_declares_some() {
    let bed = Bed::new();
    let object = deployment(json!({})).with(json!({"spec": {"replicas": 1}}));
    for app in Deployed::in_each_mode(&bed) {
        app.up(&object);
        for replicas in [2, 3] {
            let scale = bed.path("apps/v1", "Deployment", "app")
                + "/scale?fieldManager=kube-controller-manager";
            bed.client().merge_patch(&scale, &json!({"spec": {"replicas": replicas}})).ok();
            assert_eq!((app.drift(), app.up(&object)), (Change::Same, Change::Same));
        }
        kubectl(&bed, &["set", "image", "deployment/app", "*=hotfix"]);
        assert_eq!((app.drift(), app.up(&object)), (Change::Update, Change::Update));
        let repaired = live(&bed, &object);
        assert_ne!(container(&repaired)["image"], "hotfix");
        assert_eq!((&repaired["spec"]["replicas"], app.drift()), (&json!(3), Change::Same));

        kubectl(&bed, &["scale", "deployment/app", "--replicas=2"]);
        assert_eq!((app.drift(), app.up(&object)), (Change::Update, Change::Update));
        assert_eq!(live(&bed, &object)["spec"]["replicas"], 1);
        app.destroy();
    }
}

#[test]
fn an_injected_ca_is_no_drift_and_outlasts_an_update() {
    let bed = Bed::new();
    let service = json!({"namespace": "none", "name": "none"});
    let webhooks = |bundle: &str| {
        let client = json!({"service": service, "caBundle": bundle});
        json!({"webhooks": [{"name": "a.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client}]})
    };
    let (version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    let object = objects::object(version, kind, &bed.namespace).with(webhooks("Cg=="));
    for app in Deployed::in_each_mode(&bed) {
        app.up(&object);
        bed.patch(version, kind, &bed.namespace, webhooks("Y2E="));
        assert_eq!((app.drift(), app.up(&object)), (Change::Same, Change::Same));
        assert_eq!(app.up(&object.clone().annotated("a", "b")), Change::Update);
        assert_eq!(live(&bed, &object)["webhooks"][0]["clientConfig"]["caBundle"], "Y2E=");
        app.destroy();
    }
}
