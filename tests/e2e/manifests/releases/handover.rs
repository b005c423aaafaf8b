//! A release, or its objects, going from one resource to another.

use testbed::Stack;

use super::*;

fn stack(rig: &Rig, program: &str) -> Stack {
    let stack =
        Stack::typescript(&rig.bed, &program.replace("CHART", &json!(rig.chart).to_string()));
    stack.tools(&[rig.helm]);
    stack
}

#[test]
fn a_release_becomes_a_chart_with_the_same_objects() {
    let rig = Rig::new(Tool::Helm3);
    rig.template("hook", hook(job("hook", "testbed/complete"), "pre-delete"));
    write(
        &rig.chart,
        "templates/revision.yaml",
        config_map("revision", "a: {{ .Release.Revision | quote }}"),
    );
    let stack = stack(
        &rig,
        r#"new k8s.helm.v3.Release("web", {name: "web", chart: CHART, values: {image: "nginx:1"}});"#,
    );
    stack.config("kubernetes:upsertExistingObjects", "true").up().ok();
    stack.edit("nginx:1", "nginx:2").up().ok();
    let uids = || {
        [
            rig.uid("v1", "ConfigMap", "settings").unwrap(),
            rig.uid("apps/v1", "Deployment", "app").unwrap(),
        ]
    };
    let before = uids();

    stack.edit("v3.Release", "v4.Chart").up().ok();
    assert!(
        uids() == before
            && rig.history().is_empty()
            && rig.uid("batch/v1", "Job", "hook").is_none()
    );
    stack.up().ok().assert_no_changes();
    stack.edit("nginx:2", "nginx:3").up().ok();
    assert_eq!(rig.values()["image"], "nginx:3");
    stack.destroy().ok();
    assert_eq!(rig.uid("apps/v1", "Deployment", "app"), None);
}

#[test]
fn a_release_that_is_imported_under_a_new_name_survives() {
    let rig = Rig::new(Tool::Helm3);
    let stack = stack(&rig, r#"new k8s.helm.v3.Release("old", {name: "web", chart: CHART}, {});"#);
    stack.up().ok();
    let before = rig.uid("apps/v1", "Deployment", "app");
    stack
        .edit(r#""old""#, r#""new""#)
        .edit("{});", &format!(r#"{{import: "{}/web"}});"#, rig.bed.namespace));
    stack.up().ok();
    assert_eq!(
        (rig.uid("apps/v1", "Deployment", "app"), rig.history().pop()),
        (before, Some("deployed".into()))
    );
    stack.up().ok().assert_no_changes();
    stack.destroy().ok();
    assert!(rig.history().is_empty());
}

#[test]
fn an_uninstall_spares_a_release_that_another_stack_has_imported() {
    for installer in [Plugin::Ours, Plugin::Go] {
        let mut rig = Rig::new(Tool::Helm3);
        rig.next_run_on(installer);
        // The update that follows the import must not wait for the pods.
        let unready = image("testbed/never-ready");
        rig.up(unready.clone().with(json!({"skipAwait": true}))).unwrap();
        let other = Launch::new(&rig.bed)
            .tools(&[rig.helm])
            .dir(rig.chart.parent().unwrap())
            .start()
            .resource("other")
            .with_token(RELEASE);
        other.import(&rig.release.state().id).unwrap();
        let inputs = unready.with(json!({"name": "web", "chart": "web"}));
        let changes = [0, 1].map(|_| other.up(inputs.clone()).unwrap());
        assert_eq!(changes, [Change::Update, Change::Same]);

        rig.next_run();
        rig.release.destroy().unwrap();
        rig.release.wait_for_message("stays on the cluster");
        assert_eq!(rig.history(), ["deployed"]);
        other.destroy().unwrap();
        assert!(rig.history().is_empty());
    }
}

#[test]
fn an_uninstall_spares_a_release_that_was_installed_since_ours_went() {
    for is_by_helm in [false, true] {
        let mut rig = Rig::new(Tool::Helm3);
        rig.up(json!({})).unwrap();
        assert!(rig.helm(&["uninstall", "web", "--wait"]).output().unwrap().status.success());
        match is_by_helm {
            true => {
                assert!(rig.helm(&["install", "web", "CHART"]).output().unwrap().status.success())
            }
            false => drop(rig.other_stack("web").up(rig.inputs(json!({}))).unwrap()),
        }
        rig.next_run();
        rig.release.refresh().unwrap();
        rig.release.destroy().unwrap();
        rig.release.wait_for_message("stays on the cluster");
        assert_eq!(rig.history(), ["deployed"]);
    }
}

#[test]
fn an_object_that_has_moved_to_another_release_or_from_a_resource_stays() {
    let mut rig = Rig::new(Tool::Helm3);
    let plain = rig.provider.resource("plain");
    plain.up(objects::config_map("settings", json!({}))).unwrap();
    let owning = json!({"takeOwnership": true});
    rig.template("moved", objects::config_map("moved", json!({})));
    rig.up(owning.clone()).unwrap();
    plain.destroy().unwrap();

    let chart = write_chart(
        rig.provider.scratch(),
        "other",
        &[("templates/a.yaml", &config_map("moved", ""))],
    );
    rig.other_stack("other")
        .up(json!({"name": "other", "chart": chart, "takeOwnership": true}))
        .unwrap();
    write(&rig.chart, "templates/moved.yaml", "");
    let before = ["settings", "moved"].map(|name| rig.uid("v1", "ConfigMap", name).unwrap());
    rig.next_run();
    rig.up(owning).unwrap();
    assert_eq!(["settings", "moved"].map(|name| rig.uid("v1", "ConfigMap", name).unwrap()), before);
}

#[test]
fn atomic_leaves_an_object_that_the_install_has_not_reached() {
    let rig = Rig::new(Tool::Helm3);
    rig.bed
        .apply_as("helm", objects::config_map("settings", json!({"of": "another chart's hook"})));
    rig.template("hook", hook(job("hook", "testbed/crash"), "pre-install"));
    rig.up(json!({"atomic": true, "takeOwnership": true})).failed(&["was uninstalled"]);
    assert!(rig.uid("v1", "ConfigMap", "settings").is_some());
}
