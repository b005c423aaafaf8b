//! Releases that fail, or are interrupted.

use serde_json::json;
use testbed::{Plugin, Tool, until};

use super::*;
use crate::harness::objects::{self, With};
use crate::harness::{Change, Failed, secret};

#[test]
fn a_failed_wait_is_explained_and_the_next_up_goes_on_from_there() {
    with_each_helm(|rig| {
        let crashing = image("testbed/crash").with(json!({"pulumiOptions": {"graceSeconds": 1}}));
        let failure =
            rig.up(crashing).failed(&["Deployment", "exited with code 1", "kubectl logs"]);
        assert_eq!(failure.partial.unwrap().outputs["status"]["status"], "failed");
        assert_eq!(rig.history(), ["failed"]);
        assert_eq!(rig.up(json!({})).unwrap(), Change::Update);
        assert_eq!(rig.history(), ["superseded", "deployed"]);
    });
}

#[test]
fn a_failed_hook_is_explained_by_its_pod() {
    with_each_helm(|rig| {
        rig.template(
            "migrate",
            job("migrate", "testbed/crash").annotated("helm.sh/hook", "pre-install"),
        );
        assert!(
            rig.up(json!({}))
                .failed(&["pre-install", "Job", "exited with code 1"])
                .partial
                .is_some()
        );
    });
}

#[test]
fn a_chart_that_does_not_render_leaves_nothing_and_tells_no_secret() {
    with_each_helm(|rig| {
        rig.template("bad", json!({"fault": "{{ fail .Values.password }}"}));
        let failure = rig
            .up(json!({"values": {"password": secret(json!("hunter22"))}}))
            .failed(&["bad.yaml", "[secret]"]);
        assert!(
            failure.partial.is_none()
                && !failure.message.contains("hunter22")
                && rig.history().is_empty()
        );
        rig.up(json!({"chart": "./missing"})).failed(&["chart: ", "./missing"]);
    });
}

#[test]
fn atomic_undoes_an_install_or_an_upgrade_whose_wait_fails() {
    with_each_helm(|rig| {
        let atomic = |name| image(name).with(json!({"atomic": true}));
        assert!(
            rig.up(atomic("testbed/invalid-name")).failed(&["was uninstalled"]).partial.is_none()
        );
        assert!(rig.history().is_empty() && rig.bed.get("v1", "ConfigMap", "settings").is_none());
        rig.up(atomic("nginx")).unwrap();
        assert!(
            rig.up(atomic("testbed/invalid-name"))
                .failed(&["rolled back to revision 1"])
                .partial
                .is_none()
        );
        assert_eq!(
            (rig.values()["image"].as_str(), &*rig.history()[2]),
            (Some("nginx"), "deployed")
        );
    });
}

#[test]
fn cleanup_on_fail_deletes_what_the_upgrade_made_and_not_what_it_adopted() {
    let mut rig = Rig::new(Tool::Helm3);
    rig.bed.apply(objects::config_map("adopted", json!({})));
    std::thread::sleep(std::time::Duration::from_secs(1));
    rig.up(json!({})).unwrap();
    for name in ["adopted", "added"] {
        rig.template(name, objects::config_map(name, json!({})));
    }
    rig.next_run();
    let upgrade =
        image("testbed/invalid-name").with(json!({"cleanupOnFail": true, "takeOwnership": true}));
    rig.up(upgrade).failed(&["Deployment"]);
    let exists = |name| rig.bed.get("v1", "ConfigMap", name).is_some();
    assert_eq!(["adopted", "added", "settings"].map(exists), [true, false, true]);
}

/// Starts an `up` that a hook holds, and kills the plugin and any Helm at one stroke, as a lost machine does.
/// The run after it has today's plugin.
pub fn kill_during(rig: &mut Rig, plugin: Plugin, event: &str, inputs: Value) {
    rig.template("hook", job(event, "testbed/complete-when:go").annotated("helm.sh/hook", event));
    rig.next_run_on(plugin);
    let deploying = rig.release.start_up(rig.inputs(inputs));
    rig.bed.wait_for("batch/v1", "Job", event);
    let plugin = rig.provider.process().id();
    let threads = fs::read_dir(format!("/proc/{plugin}/task")).unwrap();
    let children: String = threads
        .flat_map(|thread| fs::read_to_string(thread.unwrap().path().join("children")))
        .collect();
    let is_helm = |id: &&str| {
        fs::read_to_string(format!("/proc/{id}/comm")).is_ok_and(|name| name == "helm\n")
    };
    rig.provider.process().signal(libc::SIGSTOP);
    for helm in children.split_whitespace().filter(is_helm) {
        assert!(Command::new("sh").args(["-c", "kill -9 $0", helm]).status().unwrap().success());
    }
    rig.provider.process().signal(libc::SIGKILL);
    deploying.wait().unwrap_err();
    rig.bed.signal("go");
    rig.next_run();
}

#[test]
fn an_upgrade_that_was_killed_recovers_by_itself() {
    with_each_helm(|mut rig| {
        rig.up(json!({})).unwrap();
        kill_during(&mut rig, Plugin::Ours, "pre-upgrade", image("nginx:2"));
        assert_eq!(rig.history(), ["deployed", "pending-upgrade"]);
        rig.release.refresh().unwrap();
        assert_eq!(rig.up(image("nginx:2")).unwrap(), Change::Update);
        assert_eq!(rig.history(), ["superseded", "failed", "deployed"]);
        assert_eq!(rig.values()["image"], "nginx:2");
    });
}

#[test]
fn an_install_that_was_killed_recovers_and_only_for_its_own_resource() {
    with_each_helm(|mut rig| {
        kill_during(&mut rig, Plugin::Ours, "pre-install", json!({}));
        assert_eq!(rig.history(), ["pending-install"]);
        let other = rig.provider.resource("other").with_token(RELEASE);
        other.up(rig.inputs(json!({}))).failed(&["already exists", "pending-install"]);
        assert_eq!(rig.up(json!({})).unwrap(), Change::Create);
        assert_eq!(rig.history().last().unwrap(), "deployed");
    });
}

#[test]
fn replacing_a_failed_install_keeps_the_new_one() {
    let rig = Rig::new(Tool::Helm3);
    rig.up(image("testbed/invalid-name")).unwrap_err();
    let failed = rig.release.tracked();
    rig.release.set_state(None);
    rig.up(json!({})).unwrap();
    rig.release.set_state(failed);
    rig.release.destroy().unwrap();
    assert_eq!(rig.history().last().unwrap(), "deployed");
}

#[test]
fn the_loser_of_a_race_for_a_name_leaves_the_winner_alone() {
    let rig = Rig::new(Tool::Helm3);
    let hold = r#"[ "$1" = install ] && { : > held; while [ ! -e go ]; do sleep 0.1; done; }"#;
    let (slow, _) = super::super::programs::spied(&rig.bed, Tool::Helm3, hold);
    let loser = slow.resource("loser").with_token(RELEASE);
    let losing = loser.start_up(rig.inputs(json!({"atomic": true})));
    until("its Helm to start", || slow.scratch().join("held").exists());
    rig.up(json!({})).unwrap();
    write(slow.scratch(), "go", "");
    assert!(losing.wait().failed(&["just begun work on revision 1"]).partial.is_none());
    assert_eq!(rig.history(), ["deployed"]);
}

#[test]
fn somebody_elses_upgrade_is_waited_for() {
    let mut rig = Rig::new(Tool::Helm3);
    rig.template(
        "hook",
        job("hook", "testbed/complete-when:go").annotated("helm.sh/hook", "pre-upgrade"),
    );
    rig.up(json!({})).unwrap();
    let mut theirs = rig.helm(&["upgrade", "web", "CHART"]);
    let theirs = crate::harness::in_background(move || theirs.output().unwrap());
    rig.bed.wait_for("batch/v1", "Job", "hook");
    rig.next_run();
    let ours = rig.release.start_up(rig.inputs(image("nginx:2")));
    rig.release.wait_for_message("Pulumi did not start it");
    rig.bed.signal("go");
    assert!(theirs.wait().status.success());
    ours.wait().unwrap();
    assert_eq!(rig.history(), ["superseded", "superseded", "deployed"]);
}

#[test]
fn a_cancelled_install_is_tracked() {
    with_each_helm(|rig| {
        rig.template(
            "hook",
            job("hook", "testbed/never-ready").annotated("helm.sh/hook", "pre-install"),
        );
        let installing = rig.release.start_up(rig.inputs(json!({})));
        rig.bed.wait_for("batch/v1", "Job", "hook");
        rig.provider.cancel();
        assert!(installing.wait().failed(&["cancelled"]).partial.is_some());
        assert_eq!(rig.history(), ["failed"]);
    });
}

#[test]
fn an_uninstall_names_the_finalizer_that_holds_it_and_leaves_what_the_chart_keeps() {
    let mut rig = Rig::new(Tool::Helm4);
    rig.template(
        "held",
        objects::config_map("held", json!({}))
            .with(json!({"metadata": {"finalizers": ["example.com/hold"]}})),
    );
    rig.template(
        "kept",
        objects::config_map("kept", json!({})).annotated("helm.sh/resource-policy", "keep"),
    );
    rig.up(json!({})).unwrap();
    rig.next_run();
    let uninstalling = rig.release.start_destroy();
    rig.release.wait_for_message("example.com/hold");
    rig.bed.patch("v1", "ConfigMap", "held", json!({"metadata": {"finalizers": null}}));
    uninstalling.wait().unwrap();
    until("the rest to go", || rig.bed.get("v1", "ConfigMap", "settings").is_none());
    assert!(rig.bed.get("v1", "ConfigMap", "kept").is_some());
}

#[test]
fn a_run_that_is_killed_while_pods_crash_is_no_success() {
    let mut rig = Rig::new(Tool::Helm3);
    rig.up(json!({})).unwrap();
    let crashing = image("testbed/crash").with(json!({"timeout": 4}));
    let upgrading = rig.release.start_up(rig.inputs(image("testbed/crash")));
    rig.release.wait_for_message("exited with code 1");
    rig.provider.process().signal(libc::SIGKILL);
    upgrading.wait().unwrap_err();
    assert_eq!(rig.history(), ["deployed", "pending-upgrade"]);
    rig.next_run();
    let stored = rig.release.tracked();
    rig.release.refresh().unwrap();
    rig.up(crashing).failed(&["Deployment"]);

    // Without a refresh, the state still has the program that worked.
    rig.release.set_state(stored);
    assert_eq!(rig.up(json!({})).unwrap(), Change::Update);
    assert_eq!(rig.history(), ["superseded", "failed", "failed", "deployed"]);
}

#[test]
fn a_killed_install_of_a_generated_name_is_found_again() {
    let mut rig = Rig::new(Tool::Helm4);
    let inputs = rig.inputs(image("testbed/ready-when:go")).with(json!({"name": null}));
    let installing = rig.release.start_up(inputs.clone());
    rig.release.wait_for_message("0 of 1");
    rig.provider.process().signal(libc::SIGKILL);
    installing.wait().unwrap_err();
    rig.bed.signal("go");
    rig.next_run();
    rig.release.up(inputs).unwrap();
    assert_eq!(rig.release.state().outputs["status"]["revision"], 2);
}

#[test]
fn atomic_goes_back_past_a_revision_that_was_cancelled() {
    let mut rig = Rig::new(Tool::Helm3);
    let atomic = |name| image(name).with(json!({"atomic": true}));
    rig.up(atomic("nginx")).unwrap();
    let upgrading = rig.release.start_up(rig.inputs(atomic("testbed/crash")));
    rig.release.wait_for_message("exited with code 1");
    rig.provider.cancel();
    upgrading.wait().failed(&["interrupted"]);
    rig.next_run();
    rig.up(atomic("testbed/invalid-name")).failed(&["rolled back to revision 1"]);
    assert_eq!(rig.values()["image"], "nginx");
}

#[test]
fn atomic_goes_back_past_a_failed_revision_that_helm_calls_superseded() {
    let rig = Rig::new(Tool::Helm3);
    rig.up(json!({})).unwrap();
    rig.up(image("testbed/invalid-name")).failed(&["Deployment"]);
    rig.bed.patch("v1", "ConfigMap", "settings", json!({"immutable": true}));
    assert!(!rig.helm(&["rollback", "web", "1"]).output().unwrap().status.success());
    assert_eq!(rig.history(), ["deployed", "superseded", "failed"]);

    rig.bed.delete("v1", "ConfigMap", "settings");
    let atomic = image("testbed/invalid-name").with(json!({"atomic": true}));
    rig.up(atomic).failed(&["rolled back to revision 1"]);
    assert_eq!(rig.values()["image"], "nginx");
}

#[test]
fn an_uninstall_goes_on_without_a_crd_and_stops_for_a_failed_hook() {
    let mut rig = Rig::new(Tool::Helm3);
    let group = format!("{}.example.com", rig.bed.namespace);
    write(&rig.chart, "crds/widgets.yaml", manifest(&[objects::crd(&group, "Widget")]));
    rig.template("widget", objects::object(&format!("{group}/v1"), "Widget", "app"));
    rig.template("hook", hook(job("hook", "{{ .Values.hook }}"), "pre-delete"));
    rig.up(json!({"values": {"hook": "testbed/crash"}})).unwrap();
    rig.release.destroy().failed(&["pre-delete", "exited with code 1"]);
    assert_eq!(rig.history(), ["deployed"]);

    rig.up(json!({"values": {"hook": "testbed/complete"}})).unwrap();
    let crd = ("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("widgets.{group}"));
    rig.bed.delete(crd.0, crd.1, crd.2);
    until("the CRD to go", || rig.bed.get(crd.0, crd.1, crd.2).is_none());
    rig.next_run();
    rig.release.destroy().unwrap();
    assert!(rig.history().is_empty() && rig.uid("v1", "ConfigMap", "settings").is_none());
}

#[test]
fn a_refresh_does_not_forget_a_failed_update_that_made_no_revision() {
    let rig = Rig::new(Tool::Helm3);
    let with_options =
        |options| image("testbed/ready-when:go").with(json!({"pulumiOptions": options}));
    rig.up(with_options(json!({"skipAwait": true}))).unwrap();
    rig.up(with_options(json!({"timeoutSeconds": 5}))).unwrap_err();
    assert_eq!(rig.history(), ["deployed"]);
    rig.release.refresh().unwrap();
    let inputs = rig.inputs(with_options(json!({"timeoutSeconds": 5})));
    assert_eq!(rig.release.preview(inputs).unwrap().0, Change::Update);
}
