//! A release's secrets stay out of the state and the messages, also where its program does not mark them.

use super::*;
use crate::harness::without_secrets;

/// Neither the state nor any message has the secret `hunter…` in clear.
fn assert_hidden(resource: &Resource) {
    let state = resource.state();
    let messages: String = resource.messages().into_iter().map(|message| message.text).collect();
    let in_clear = without_secrets(&json!([state.inputs, state.outputs])).to_string() + &messages;
    assert!(!in_clear.contains("hunter"), "{in_clear}");
}

#[test]
fn a_refresh_after_a_rollback_hides_the_new_values_until_the_next_update() {
    let mut rig = Rig::new(Tool::Helm3);
    let inputs = |values| json!({"values": values, "pulumiOptions": {"rollbackOnFailure": true}});
    rig.up(inputs(json!({"image": "nginx", "size": 1}))).unwrap();
    let failing = json!({"image": "testbed/invalid-name", "size": 1, "key": secret("hunter22")});
    rig.up(inputs(failing)).failed(&["rollbackOnFailure"]);

    rig.next_run();
    for _ in 0..2 {
        rig.release.refresh().unwrap();
        let values = &rig.release.state().outputs["values"];
        assert_eq!((&values["key"], &values["size"]), (&secret("hunter22"), &json!(1)));
        assert_hidden(&rig.release);
    }
    rig.up(inputs(json!({"image": "nginx:2"}))).unwrap();
    assert_eq!(rig.release.state().outputs["values"], json!({"image": "nginx:2"}));

    // By hand, somebody goes back to the revision with the secret.
    assert!(rig.helm(&["rollback", "web", "2"]).output().unwrap().status.success());
    rig.release.refresh().unwrap();
    assert_eq!(rig.release.state().outputs["values"]["key"], secret("hunter22"));
}

#[test]
fn a_preview_hides_what_a_chart_looks_up_or_makes_at_random() {
    with_each_helm(|mut rig| {
        let login = |key| {
            objects::object("v1", "Secret", "login").with(json!({"stringData": {"key": key}}))
        };
        let data = r#"key: {{ (lookup "v1" "Secret" .Release.Namespace "login").data.key | b64dec }},
            random: hunter{{ randAlpha 8 }}, image: {{ .Values.image }}"#;
        write(&rig.chart, "templates/settings.yaml", config_map("settings", data));
        rig.bed.apply(login("hunter-old"));
        rig.up(json!({})).unwrap();
        rig.bed.apply(login("hunter-new"));
        rig.next_run();
        rig.release.preview(rig.inputs(image("nginx:2"))).unwrap();
        for line in ["data.key: [secret] => [secret]", r#"data.image: "nginx" => "nginx:2""#] {
            rig.release.wait_for_message(line);
        }
        assert_hidden(&rig.release);

        // The state knows of the old secret, although the new chart has no trace of it.
        write(&rig.chart, "templates/settings.yaml", config_map("settings", "key: none"));
        rig.next_run();
        rig.release.preview(rig.inputs(json!({}))).unwrap();
        rig.release.wait_for_message(r#"data.key: [secret] => "none""#);
        assert_hidden(&rig.release);
    });
}

#[test]
fn an_import_hides_the_values_that_are_in_a_secret() {
    let rig = Rig::new(Tool::Helm3);
    let data = json!({"stringData": {"url": "db/{{ .Values.db.key }}"}});
    rig.template("login", objects::object("v1", "Secret", "login").with(data));
    let of_hook = json!({"data": {"file": "{{ print `pin=` .Values.pin | b64enc }}"}});
    let of_hook = objects::object("v1", "Secret", "setup").with(of_hook);
    rig.template("setup", hook(of_hook, "pre-install"));
    let install = ["install", "web", "CHART", "--set=db.key=hunter22,db.size=2,pin=a1b2"];
    assert!(rig.helm(&install).output().unwrap().status.success());
    let state = rig.release.import(&format!("{}/web", rig.bed.namespace)).unwrap().unwrap();
    assert_eq!(
        state.inputs["values"],
        json!({"db": {"key": secret("hunter22"), "size": 2}, "pin": secret("a1b2")})
    );
    assert_hidden(&rig.release);
    rig.release.refresh().unwrap();
    assert_hidden(&rig.release);
}

#[test]
fn a_patch_and_a_get_of_a_releases_object_hide_its_secrets() {
    let rig = Rig::new(Tool::Helm3);
    write(
        &rig.chart,
        "templates/settings.yaml",
        config_map("settings", "key: {{ .Values.key }}, plain: a"),
    );
    rig.up(json!({"values": {"key": secret("hunter22")}})).unwrap();
    let patch = |provider: &Provider, name: &str| {
        let patch = provider.resource(name).with_token("kubernetes:core/v1:ConfigMapPatch");
        patch.up(objects::config_map("settings", json!({name: "1"}))).unwrap();
        assert_hidden(&patch);
        patch.on(&start(&rig.bed, rig.helm)).refresh().unwrap();
        assert_hidden(&patch);
        patch.state().outputs
    };
    assert_eq!(patch(&rig.provider, "beside")["data"]["plain"], "a");
    // Another stack can't tell which of Helm's values are secret.
    let outputs = patch(&start(&rig.bed, rig.helm), "elsewhere");
    assert_eq!(outputs["data"]["plain"], secret("a"));
    assert_eq!(without_secrets(&outputs["metadata"]), outputs["metadata"]);

    let reader = rig.provider.resource("reader").with_token("kubernetes:core/v1:ConfigMap");
    reader.import(&format!("{}/settings", rig.bed.namespace)).unwrap();
    assert_hidden(&reader);
}

#[test]
fn a_secret_in_a_drifted_objects_name_or_in_an_option_is_hidden() {
    let mut rig = Rig::new(Tool::Helm3);
    rig.template("named", objects::config_map("of-{{ .Values.key }}", json!({})));
    let values = json!({"values": {"key": secret("hunter22")}});
    rig.up(values.clone()).unwrap();
    rig.bed.delete("v1", "ConfigMap", "of-hunter22");
    rig.next_run();
    rig.release.refresh().unwrap();
    assert!(is_secret(&rig.release.state().outputs["__drift"]));
    assert_hidden(&rig.release);

    let object = objects::config_map("a", json!({}));
    rig.template("named", object.annotated("pulumi.com/skipAwait", "{{ .Values.key }}"));
    rig.next_run();
    let word = json!({"values": {"key": secret("hunter")}});
    let failure = rig.release.check(rig.inputs(word)).failed(&["skipAwait must be true or false"]);
    assert!(!failure.message.contains("hunter"), "{}", failure.message);
}

#[test]
fn a_log_hides_what_the_chart_has_looked_up_also_where_nothing_is_rendered() {
    let mut rig = Rig::new(Tool::Helm3);
    let login = json!({"stringData": {"key": "hunter22"}});
    rig.bed.apply(objects::object("v1", "Secret", "login").with(login));
    let key = "{{ (lookup `v1` `Secret` .Release.Namespace `login`).data.key | b64dec }}";
    let pod = manifest(&[hook(chart_tests::test_pod(), "test,pre-delete")]);
    write(&rig.chart, "templates/smoke.yaml", pod.replace("no answer from app:80", key));
    let failing = chart_tests::tested("nginx", "testbed/crash");
    rig.up(failing.clone().with(json!({"pulumiOptions": null}))).unwrap();

    rig.next_run();
    let of_test = rig.up(failing).failed(&["the test hook failed", "[secret]"]);
    let of_uninstall = rig.release.destroy().failed(&["pre-delete", "[secret]"]);
    for failure in [of_test, of_uninstall] {
        assert!(!failure.message.contains("hunter"), "{failure:?}");
    }
}

#[test]
fn a_preview_hides_what_a_chart_must_look_up_in_another_kind() {
    let mut rig = Rig::new(Tool::Helm3);
    let account = objects::object("v1", "ServiceAccount", "source");
    rig.bed.apply(account.annotated("key", "hunter22"));
    rig.template("copy", objects::config_map("copy", json!({"key": "none"})));
    rig.up(json!({})).unwrap();
    let key = "{{ (lookup `v1` `ServiceAccount` .Release.Namespace `source`).metadata.annotations.key | required `no key` }}";
    rig.template("copy", objects::config_map("copy", json!({"key": key})));
    rig.next_run();
    rig.release.preview(rig.inputs(json!({}))).unwrap();
    rig.release.wait_for_message("ConfigMap copy");
    let messages = format!("{:?}", rig.provider.messages());
    assert!(messages.contains("[secret]") && !messages.contains("hunter22"), "{messages}");
}

#[test]
fn neither_a_diff_nor_another_stack_shows_a_secret_map() {
    let rig = Rig::new(Tool::Helm3);
    let with_user = |name: &str| json!({"values": {"users": secret(json!({name: "hunter22"}))}});
    rig.up(with_user("hunter-a")).unwrap();
    let diff = rig.release.diff(rig.inputs(with_user("hunter-b"))).unwrap();
    assert_eq!(Vec::from_iter(diff.paths.keys()), ["values.users"]);

    let reader = rig.release.on(&start(&rig.bed, rig.helm));
    reader.import(&format!("{}/web", rig.bed.namespace)).unwrap().unwrap();
    assert_hidden(&reader);
}
