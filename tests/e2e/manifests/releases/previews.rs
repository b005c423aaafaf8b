//! What a preview and a refresh say of a release's objects.

use super::*;

fn said_by(release: &Resource) -> String {
    release.messages().into_iter().map(|it| it.text + "\n").collect()
}

#[test]
fn a_preview_shows_each_field_and_no_secret_whatever_the_template_does() {
    with_each_helm(|mut rig| {
        let data = "hash: {{ .Values.key | sha256sum | quote }}, tail: {{ .Values.key | trunc -5 | quote }}, image: {{ .Values.image }}";
        write(&rig.chart, "templates/settings.yaml", config_map("settings", data));
        let values = |image, key| json!({"values": {"image": image, "key": secret(json!(key))}});
        rig.release.preview(rig.inputs(values("nginx", "first-hunter"))).unwrap();
        rig.release.wait_for_message("The install will add ConfigMap settings, Deployment app.");
        rig.up(values("nginx", "first-hunter")).unwrap();
        rig.next_run();
        let writes = rig.bed.writes().len();
        rig.release.preview(rig.inputs(values("nginx:2", "second-gatherer"))).unwrap();
        let expected = r#"Objects: 1 to restart, 2 to change.
The upgrade will restart Deployment app.
The upgrade will change ConfigMap settings, Deployment app.
ConfigMap settings:
  data.hash: [secret] => [secret]
  data.image: "nginx" => "nginx:2"
  data.tail: [secret] => [secret]
Deployment app:
  spec.template.spec.containers[0].image: "nginx" => "nginx:2""#;
        assert_eq!(rig.release.wait_for_message("The upgrade will").text, expected);
        assert_eq!(rig.bed.writes().len(), writes);
    });
}

#[test]
fn a_new_charts_preview_shows_its_old_image_beside_a_secret_and_each_hooks_kind() {
    let mut rig = Rig::new(Tool::Helm3);
    let write_chart = |rig: &Rig, version: &str| {
        rig.template("app", objects::deployment("app", &format!("app:{version}")));
        let rbac = "rbac.authorization.k8s.io/v1";
        let role =
            json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "setup"});
        let hooks = [
            objects::object("v1", "ServiceAccount", "setup"),
            objects::config_map("setup", json!({})),
            objects::object(rbac, "Role", "setup"),
            objects::object(rbac, "RoleBinding", "setup").with(json!({"roleRef": role})),
            job("setup", &format!("setup:{version}")),
        ];
        write(
            &rig.chart,
            "templates/hooks.yaml",
            manifest(&hooks.map(|object| hook(object, "pre-upgrade"))),
        );
    };
    let values = json!({"values": {"key": secret("hunter22")}});
    write_chart(&rig, "1.4");
    rig.up(values.clone()).unwrap();
    write_chart(&rig, "1.5");
    rig.next_run();
    rig.release.preview(rig.inputs(values)).unwrap();
    for text in [
        r#"image: "app:1.4" => "app:1.5""#,
        "Job setup (hook):\n  spec.template.spec.containers[0].image: \"setup:1.4\" => \"setup:1.5\"",
        "hooks ServiceAccount setup, ConfigMap setup, Role setup, RoleBinding setup, Job setup.",
    ] {
        assert!(said_by(&rig.release).contains(text), "{text}: {}", said_by(&rig.release));
    }
}

#[test]
fn a_random_secret_draws_a_warning_of_its_own_and_no_advice_to_restart() {
    let mut rig = Rig::new(Tool::Helm3);
    let data = json!({"stringData": {"key": "{{ .Values.key | default (randAlphaNum 12) }}"}});
    rig.template("login", objects::object("v1", "Secret", "login").with(data));
    let mut app = objects::deployment("app", "nginx");
    app["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"secretRef": {"name": "login"}}]);
    rig.template("app", app);
    rig.up(json!({})).unwrap();

    rig.next_run();
    let other_value = json!({"values": {"size": 2}});
    rig.release.preview(rig.inputs(other_value.clone())).unwrap();
    rig.up(other_value).unwrap();
    let said = said_by(&rig.release);
    assert_eq!(said.matches("the chart renders differently each time").count(), 2, "{said}");
    assert!(!said.contains("restartConsumers"), "{said}");

    rig.next_run();
    rig.release.preview(rig.inputs(json!({"values": {"key": "chosen"}}))).unwrap();
    let said = said_by(&rig.release);
    assert!(said.contains("restartConsumers") && !said.contains("differently"), "{said}");
}

#[test]
fn a_preview_fails_for_a_refusal_unless_a_hook_may_change_it() {
    let mut rig = Rig::new(Tool::Helm3);
    rig.up(json!({})).unwrap();
    let labels = json!({"app": "app", "more": "labels"});
    let moved = json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}});
    rig.template("app", objects::deployment("app", "nginx").with(moved));
    rig.next_run();
    rig.release.preview(rig.inputs(json!({}))).failed(&["Deployment", "immutable"]);
    rig.template("hook", hook(job("hook", "testbed/complete"), "pre-upgrade"));
    rig.next_run();
    rig.release.preview(rig.inputs(json!({}))).unwrap();
    rig.release.wait_for_message("immutable");
}

#[test]
fn a_templated_crd_and_its_custom_resource_preview_and_install() {
    with_each_helm(|mut rig| {
        rig.up(json!({})).unwrap();
        let group = format!("{}.example.com", rig.bed.namespace);
        rig.template("crd", objects::crd(&group, "Widget"));
        rig.template("widget", objects::object(&format!("{group}/v1"), "Widget", "app"));
        rig.next_run();
        rig.release.preview(rig.inputs(json!({}))).unwrap();
        rig.release.wait_for_message("Widget app.");
        assert_eq!(rig.release.warnings(), [""; 0]);
        rig.next_run();
        rig.up(json!({})).unwrap();
        assert!(rig.uid(&format!("{group}/v1"), "Widget", "app").is_some());
    });
}

#[test]
fn a_refresh_names_what_has_drifted_and_repair_drift_mends_it() {
    let mut rig = Rig::new(Tool::Helm3);
    let group = format!("{}.example.com", rig.bed.namespace);
    let widgets = format!("{group}/v1");
    write(&rig.chart, "crds/widgets.yaml", manifest(&[objects::crd(&group, "Widget")]));
    rig.template(
        "widget",
        objects::object(&widgets, "Widget", "app").with(json!({"spec": {"size": 1}})),
    );
    rig.template(
        "secret",
        objects::object("v1", "Secret", "app").with(json!({"stringData": {"a": "b"}})),
    );
    rig.template(
        "quota",
        objects::object("v1", "ResourceQuota", "app")
            .with(json!({"spec": {"hard": {"requests.storage": "1024Mi"}}})),
    );
    rig.up(json!({})).unwrap();
    rig.release.refresh().unwrap();
    assert_eq!(rig.release.warnings(), [""; 0]);

    rig.bed.delete("v1", "ConfigMap", "settings");
    rig.bed.patch(&widgets, "Widget", "app", json!({"spec": {"size": 5}}));
    rig.bed.patch("v1", "Secret", "app", json!({"stringData": {"a": "edited"}}));
    rig.bed.patch(
        "apps/v1",
        "Deployment",
        "app",
        json!({"metadata": {"labels": {"theirs": "kept"}}}),
    );
    rig.next_run();
    rig.release.refresh().unwrap();
    let said = said_by(&rig.release);
    let needles = [
        "/settings was deleted",
        "/app was edited: spec.size",
        "/app was edited: data",
        "repairDrift",
    ];
    assert!(needles.iter().all(|it| said.contains(it)) && !said.contains("Deployment"), "{said}");
    // By default only the deleted object is repaired, since the edits are not kubectl's.
    assert_eq!(rig.up(json!({})).unwrap(), Change::Update);
    assert_eq!(rig.bed.get(&widgets, "Widget", "app").unwrap()["spec"]["size"], 5);
    assert_eq!(rig.bed.get("v1", "Secret", "app").unwrap()["data"]["a"], "ZWRpdGVk");

    let repairing = json!({"pulumiOptions": {"repairDrift": true}});
    for _ in 0..2 {
        assert_eq!(rig.up(repairing.clone()).unwrap(), Change::Update);
        assert_eq!(rig.bed.get(&widgets, "Widget", "app").unwrap()["spec"]["size"], 1);
        assert_eq!((rig.values()["image"].as_str(), rig.history().len()), (Some("nginx"), 1));
        assert_eq!(rig.up(repairing.clone()).unwrap(), Change::Same);
        rig.bed.patch(&widgets, "Widget", "app", json!({"spec": {"size": 5}}));
        rig.release.refresh().unwrap();
    }
}

#[test]
fn a_preview_tells_no_old_secret_and_shows_what_a_failed_revision_has_left() {
    let mut rig = Rig::new(Tool::Helm3);
    let data =
        "key: {{ if .Values.on }}{{ .Values.key | urlquery | quote }}{{ else }}none{{ end }}";
    write(&rig.chart, "templates/settings.yaml", config_map("settings", data));
    let values = |on| json!({"values": {"on": on, "key": secret(json!("hunter/22"))}});
    rig.up(values(true)).unwrap();
    rig.release.preview(rig.inputs(values(false))).unwrap();
    assert!(said_by(&rig.release).contains(r#"data.key: [secret] => "none""#));

    rig.up(image("testbed/invalid-name")).unwrap_err();
    rig.next_run();
    rig.release.preview(rig.inputs(json!({}))).unwrap();
    let said = said_by(&rig.release);
    assert!(said.contains("will repair Deployment app") && !said.contains("hunter"), "{said}");

    let labelled = json!({"metadata": {"labels": {"a": "{{ .Values.key | urlquery }}"}}});
    rig.template("refused", objects::config_map("refused", json!({})).with(labelled));
    rig.next_run();
    assert!(
        !rig.release
            .preview(rig.inputs(values(true)))
            .failed(&["labels"])
            .message
            .contains("hunter")
    );
}

#[test]
fn nulls_and_force_update_are_no_drift() {
    let rig = Rig::new(Tool::Helm3);
    write(&rig.chart, "templates/null.yaml", config_map("sloppy", "a: null"));
    rig.up(json!({"forceUpdate": true})).unwrap();
    rig.bed.patch(
        "v1",
        "ConfigMap",
        "settings",
        json!({"metadata": {"labels": {"theirs": "kept"}}}),
    );
    rig.release.refresh().unwrap();
    assert_eq!(rig.release.warnings(), [""; 0]);
}
