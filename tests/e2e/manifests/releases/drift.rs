//! Whose edit of a release's objects is repaired, and what a repair leaves.

use super::*;
use crate::harness::kubectl;

fn refresh(rig: &mut Rig) -> (Change, String) {
    rig.next_run();
    let change = rig.release.refresh().unwrap().unwrap().change;
    (change, rig.release.warnings().join("\n"))
}

fn pod_spec(rig: &Rig) -> Value {
    rig.bed.get("apps/v1", "Deployment", "app").unwrap()["spec"]["template"]["spec"].take()
}

fn set_image(rig: &Rig) {
    kubectl(&rig.bed, &["set", "image", "deployment/app", "*=hotfix"]);
}

#[test]
fn a_repair_takes_back_kubectls_edit_and_leaves_a_controllers() {
    with_each_helm(|mut rig| {
        let tuned = |seconds| json!({"spec": {"progressDeadlineSeconds": seconds}});
        rig.template("app", objects::deployment("app", "nginx").with(tuned(100)));
        let keys = json!({"stringData": {"password": "", "user": "app"}});
        rig.template("login", objects::object("v1", "Secret", "login").with(keys));
        rig.up(json!({})).unwrap();
        let deadline = |rig: &Rig| {
            rig.bed.get("apps/v1", "Deployment", "app").unwrap()["spec"]["progressDeadlineSeconds"]
                .take()
        };

        rig.bed.patch("apps/v1", "Deployment", "app", tuned(200));
        kubectl(&rig.bed, &["set", "env", "deployment/app", "DEBUG=1"]);
        let typed_in = json!({"stringData": {"password": "hunter22", "added": "hunter33"}});
        kubectl(&rig.bed, &["patch", "secret/login", "--patch", &typed_in.to_string()]);
        let (change, said) = refresh(&mut rig);
        assert_eq!(change, Change::Same, "{said}");
        assert!(said.contains("spec.progressDeadlineSeconds (testbed, 2"), "{said}");
        assert!(
            said.contains("env[name=DEBUG] (kubectl-set, 2") && !said.contains("login"),
            "{said}"
        );

        set_image(&rig);
        kubectl(
            &rig.bed,
            &["patch", "secret/login", "--patch", r#"{"stringData": {"user": "hunter44"}}"#],
        );
        kubectl(&rig.bed, &["delete", "configmap/settings"]);
        let (change, said) = refresh(&mut rig);
        assert!(change == Change::Update && said.contains("image (kubectl-set, 2"), "{said}");
        assert!(!said.contains("hunter") && !said.contains("aHVudGVy"), "{said}");
        assert_eq!(rig.up(json!({})).unwrap(), Change::Update);
        let container = &pod_spec(&rig)["containers"][0];
        assert_eq!([&container["image"], &container["env"][0]["name"]], ["nginx", "DEBUG"]);
        assert_eq!((deadline(&rig), rig.history().len()), (json!(200), 1));
        assert_eq!(
            rig.bed.get("v1", "Secret", "login").unwrap()["data"],
            json!({"user": "YXBw", "password": "aHVudGVyMjI=", "added": "aHVudGVyMzM="})
        );
        assert!(rig.uid("v1", "ConfigMap", "settings").is_some());
        assert_eq!(refresh(&mut rig).0, Change::Same);

        rig.up(json!({"pulumiOptions": {"repairDrift": true}})).unwrap();
        assert_eq!(deadline(&rig), 100);

        let never = json!({"pulumiOptions": {"repairDrift": false}});
        rig.up(never.clone()).unwrap();
        set_image(&rig);
        let (change, said) = refresh(&mut rig);
        assert!(change == Change::Same && said.contains("image (kubectl-set, 2"), "{said}");
        assert_eq!(rig.up(never).unwrap(), Change::Same);
    });
}

#[test]
fn an_upgrade_leaves_an_injected_ca_until_the_chart_has_another() {
    with_each_helm(|rig| {
        let (version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
        let name = &rig.bed.namespace;
        let webhooks = |bundle: &str| {
            let client =
                json!({"service": {"namespace": "none", "name": "none"}, "caBundle": bundle});
            json!({"webhooks": [{"name": "a.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client}]})
        };
        let bundle = || {
            rig.bed.get(version, kind, name).unwrap()["webhooks"][0]["clientConfig"]["caBundle"]
                .take()
        };
        rig.template("webhook", objects::object(version, kind, name).with(webhooks("Cg==")));
        // Helm 4 installs by server-side apply, and the upgrades go on with that.
        assert!(rig.helm(&["install", "web", "CHART"]).output().unwrap().status.success());
        rig.release.import(&format!("{name}/web")).unwrap();
        rig.bed.patch(version, kind, name, webhooks("Y2E="));

        rig.up(image("nginx:2")).unwrap();
        assert_eq!(bundle(), "Y2E=");

        rig.template("webhook", objects::object(version, kind, name).with(webhooks("bmV3")));
        rig.up(json!({"pulumiOptions": {"patchForce": true}})).unwrap();
        assert_eq!(bundle(), "bmV3");
    });
}

#[test]
fn a_hotfix_from_before_the_switch_is_only_named_until_our_first_update() {
    let mut rig = Rig::new(Tool::Helm3);
    rig.next_run_on(Plugin::Go);
    rig.up(json!({})).unwrap();
    set_image(&rig);
    let (change, said) = refresh(&mut rig);
    assert!(change == Change::Same && said.contains("image (kubectl-set, 2"), "{said}");
    assert_eq!(rig.up(json!({})).unwrap(), Change::Same);
    assert_eq!(pod_spec(&rig)["containers"][0]["image"], "hotfix");

    rig.up(image("nginx:2")).unwrap();
    set_image(&rig);
    assert_eq!(refresh(&mut rig).0, Change::Update);
}

#[test]
fn an_edit_that_cannot_be_put_back_blocks_no_update_and_a_reader_sees_the_others() {
    let mut rig = Rig::new(Tool::Helm3);
    rig.template("frozen", objects::config_map("frozen", json!({"a": "declared"})));
    rig.up(json!({})).unwrap();
    let edit = json!({"data": {"a": "edited"}, "immutable": true}).to_string();
    kubectl(&rig.bed, &["patch", "configmap/frozen", "--patch", &edit]);
    let (change, said) = refresh(&mut rig);
    assert!(change == Change::Same && said.contains("The server refuses"), "{said}");

    set_image(&rig);
    let verbs = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
    let reader = rig.bed.limited(verbs);
    let nightly =
        Launch::new(&rig.bed).tools(&[rig.helm]).env("KUBECONFIG", &reader.kubeconfig_path).start();
    let release = rig.release.on(&nightly);
    assert_eq!(release.refresh().unwrap().unwrap().change, Change::Update);
    release
        .wait_for_message("/app was edited: spec.template.spec.containers[0].image (kubectl-set");
}
