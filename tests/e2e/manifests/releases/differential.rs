//! The same steps, by us in one namespace and by Helm in another, leave the same objects, hook runs and history.

use provider_core::resource::three_way::patch;

use super::*;

/// The values of each upgrade after the install, whether it is `atomic`, and whether it succeeds.
fn steps() -> Vec<(Value, bool, bool)> {
    vec![
        (json!({"size": 1, "args": ["a"], "extra": ["first"]}), false, true),
        (json!({"size": 2, "image": "nginx:2", "extra": ["second"]}), false, true),
        (json!({"size": 3, "hook": "testbed/crash"}), false, false),
        // Helm 3 can't roll back over an object that the failed revision has dropped. We can.
        (json!({"size": 4, "port": 0, "extra": ["second", "third"]}), true, false),
        (json!({"size": 5, "port": 0}), false, false),
        (json!({"size": 6}), false, true),
    ]
}

fn write_chart_of(rig: &Rig, widgets: &str) {
    let app = manifest(&[objects::deployment("app", "IMAGE")])
        .replace("IMAGE", "{{ .Values.image }}\n        args: {{ toJson .Values.args }}");
    let indent = app.lines().find(|it| it.contains("image:")).unwrap().find("image:").unwrap();
    write(
        &rig.chart,
        "templates/app.yaml",
        app.replace("\n        args:", &format!("\n{}args:", " ".repeat(indent))),
    );
    write(&rig.chart, "values.yaml", "{image: nginx, hook: testbed/complete, port: 80}");
    let service = "{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {clusterIP: None, ports: [{port: {{ .Values.port }} }]}}";
    write(&rig.chart, "templates/service.yaml", service);
    let widget = format!(
        "{{apiVersion: {widgets}, kind: Widget, metadata: {{name: app}}, spec: {{fixed: 1, size: {{{{ .Values.size }}}} }}}}"
    );
    write(&rig.chart, "templates/widget.yaml", widget);
    write(
        &rig.chart,
        "templates/extra.yaml",
        format!("{{{{ range .Values.extra }}}}\n---\n{}{{{{ end }}}}", config_map("{{ . }}", "")),
    );
    rig.template(
        "kept",
        objects::config_map("kept", json!({})).annotated("helm.sh/resource-policy", "keep"),
    );
    let events = |when| {
        ["install", "upgrade", "rollback", "delete"].map(|it| format!("{when}-{it}")).join(",")
    };
    let revision = json!({"of": "revision {{ .Release.Revision }}, {{ .Release.IsUpgrade }}"});
    for (name, when, weight, policy) in [
        ("hook-late", "pre", "5", "before-hook-creation"),
        ("hook-early", "pre", "-5", "before-hook-creation,hook-succeeded"),
        ("hook-post", "post", "0", "before-hook-creation"),
    ] {
        let object = hook(objects::config_map(name, revision.clone()), &events(when));
        rig.template(
            name,
            object
                .annotated("helm.sh/hook-weight", weight)
                .annotated("helm.sh/hook-delete-policy", policy),
        );
    }
    let migrate = hook(job("hook-job", "{{ .Values.hook }}"), "pre-upgrade");
    rig.template(
        "job",
        migrate.annotated("helm.sh/hook-delete-policy", "hook-succeeded,hook-failed"),
    );
}

/// All that the two must agree on.
fn outcome(rig: &Rig, widgets: &str) -> Value {
    let kinds = [
        ("v1", "ConfigMap"),
        ("v1", "Service"),
        ("apps/v1", "Deployment"),
        ("batch/v1", "Job"),
        (widgets, "Widget"),
    ];
    let objects = kinds.iter().flat_map(|(api_version, kind)| rig.bed.list(api_version, kind));
    let objects = objects.filter(|it| it["metadata"]["name"] != "kube-root-ca.crt").map(|it| {
        let (metadata, not_compared) =
            (&it["metadata"], json!({"deployment.kubernetes.io/revision": null}));
        json!([
            metadata["name"],
            metadata["labels"],
            json!({}).with(metadata["annotations"].clone().with(not_compared)),
            it["spec"],
            it["data"]
        ])
    });
    let writes =
        rig.bed.writes().into_iter().filter(|it| it.status == 201 && it.name.starts_with("hook-"));
    let get =
        |part| String::from_utf8(rig.helm(&["get", part, "web"]).output().unwrap().stdout).unwrap();
    let outcome = json!({
        "objects": objects.collect::<Vec<_>>(),
        "hooks run": writes.map(|it| it.name).collect::<Vec<_>>(),
        "history": rig.history(),
        "record": [get("manifest"), get("hooks"), get("values")],
    });
    serde_json::from_str(
        &outcome.to_string().replace(&format!(r#""{}""#, rig.bed.namespace), r#""namespace""#),
    )
    .unwrap()
}

fn by_helm(rig: &Rig, values: &Value, is_atomic: bool, flags: &[&str]) -> bool {
    let (file, is_4) =
        (write(rig.provider.scratch(), "given.json", values.to_string()), rig.helm == Tool::Helm4);
    let mut helm =
        rig.helm(&["upgrade", "--install", "web", "CHART", "--history-max=4", "--values"]);
    helm.arg(file).args(flags).args(is_atomic.then_some(if is_4 {
        "--rollback-on-failure"
    } else {
        "--atomic"
    }));
    helm.args(if is_4 { &["--wait=legacy"][..] } else { &["--wait"] })
        .output()
        .unwrap()
        .status
        .success()
}

/// `is_helms_turn` says which steps Helm takes on our release too.
fn compare(helm: Tool, is_server_side: bool, is_helms_turn: fn(usize) -> bool) {
    let (mut ours, theirs) = (Rig::new(helm), Rig::new(helm));
    let group = format!("{}.example.com", ours.bed.namespace);
    ours.bed.apply(objects::crd(&group, "Widget"));
    let widgets = &format!("{group}/v1");
    ours.bed.list(widgets, "Widget");
    [&ours, &theirs].iter().for_each(|rig| write_chart_of(rig, widgets));
    let flags =
        if helm == Tool::Helm4 && !is_server_side { &["--server-side=false"][..] } else { &[] };

    for (step, (values, is_atomic, succeeds)) in steps().into_iter().enumerate() {
        ours.next_run();
        let results = std::thread::scope(|scope| {
            let theirs = scope.spawn(|| by_helm(&theirs, &values, is_atomic, flags));
            let ours = match is_helms_turn(step) {
                true => by_helm(&ours, &values, is_atomic, flags),
                false => {
                    ours.up(json!({"values": values, "atomic": is_atomic, "maxHistory": 4})).is_ok()
                }
            };
            [ours, theirs.join().unwrap()]
        });
        assert_eq!(results, [succeeds; 2], "step {step}");
        if ours.release.tracked().is_none() {
            ours.release.import(&format!("{}/web", ours.bed.namespace)).unwrap();
        }
        let (found, expected) = (outcome(&ours, widgets), outcome(&theirs, widgets));
        assert!(
            found == expected,
            "step {step}: we left {}, and Helm {}",
            patch(&expected, &found),
            patch(&found, &expected)
        );
        // An edit by hand stays in a custom resource, and an added field in any object.
        for rig in [&ours, &theirs].into_iter().filter(|_| step == 0) {
            rig.bed.patch(
                "apps/v1",
                "Deployment",
                "app",
                json!({"spec": {"minReadySeconds": 0, "revisionHistoryLimit": 3}}),
            );
            rig.bed.patch(widgets, "Widget", "app", json!({"spec": {"theirs": 1}}));
        }
    }
    for rig in [&ours, &theirs] {
        assert!(rig.helm(&["rollback", "web", "5"]).output().unwrap().status.success());
    }
    assert!(theirs.helm(&["uninstall", "web", "--wait"]).output().unwrap().status.success());
    ours.release.destroy().unwrap();
    assert_eq!(outcome(&ours, widgets), outcome(&theirs, widgets));
}

#[test]
fn our_engine_does_what_helm_3_does() {
    compare(Tool::Helm3, false, |_| false);
}

#[test]
fn our_engine_does_what_helm_4_does() {
    compare(Tool::Helm4, false, |_| false);
}

#[test]
fn we_and_helm_3_take_turns() {
    compare(Tool::Helm3, false, |step| step % 2 == 0 && step > 0);
}

#[test]
fn we_go_on_with_the_server_side_apply_of_helm_4() {
    compare(Tool::Helm4, true, |step| step == 0 || step == 4);
}
