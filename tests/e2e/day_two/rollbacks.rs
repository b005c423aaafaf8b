//! `rollbackOnFailure`.

use serde_json::{Value, json};
use testbed::{Bed, Plugin, Stack, Tool};

use crate::harness::objects::{self, With};
use crate::harness::{Change, Failed, Launch, Provider, secret};
use crate::manifests::releases::Rig;

/// An image that fails a wait at once.
const BAD: &str = "testbed/invalid-name";

fn workload(kind: &str, name: &str, image: &str) -> Value {
    objects::deployment(name, image).with(json!({"kind": kind}))
}

fn guarded(image: &str) -> Value {
    workload("Deployment", "web", image).with(json!({"pulumiOptions": {"rollbackOnFailure": true}}))
}

/// The image in the workload's template, and in each of its pods.
fn images(bed: &Bed, kind: &str, name: &str) -> Vec<Value> {
    let template = bed.get("apps/v1", kind, name).unwrap()["spec"]["template"].take();
    let pods = bed.list("v1", "Pod").into_iter().filter(|pod| {
        pod["metadata"]["labels"]["app"] == name && pod["metadata"]["deletionTimestamp"].is_null()
    });
    [template]
        .into_iter()
        .chain(pods)
        .map(|it| it["spec"]["containers"][0]["image"].clone())
        .collect()
}

#[test]
fn a_failed_rollout_goes_back_and_the_next_preview_shows_the_change_again() {
    let bed = Bed::new();
    let workloads = [("Deployment", "web"), ("StatefulSet", "db"), ("DaemonSet", "agent")];
    let [web, db, agent] = workloads.map(|(kind, name)| {
        workload(kind, name, "app:1").annotated("pulumi.com/rollbackOnFailure", "true")
    });
    let stack = Stack::yaml(
        &bed,
        &format!(
            r#"resources: {{
                 web: {{type: "kubernetes:apps/v1:Deployment", properties: {web}}},
                 group: {{type: "kubernetes:yaml/v2:ConfigGroup", properties: {{objs: [{db}, {agent}]}}}}}}"#
        ),
    );
    stack.up().ok();
    let changes = stack.edit("app:1", BAD).preview().ok().changes();
    let up = stack.run(&["up", "--continue-on-error"]);
    up.failed(&[
        BAD,
        "put back spec.template.spec.containers[0].image (app:1)",
        "stuck on the revision",
    ]);
    for (kind, name) in workloads {
        up.failed(&[&format!("{kind} {}/{name} was rolled back", bed.namespace)]);
        assert_eq!(images(&bed, kind, name), ["app:1"; 2]);
    }
    assert!(!json!(bed.list("apps/v1", "Deployment")).to_string().contains("rollbackOnFailure"));
    assert!(stack.resources().iter().all(|it| it["initErrors"].is_null()));
    assert_eq!((changes.len(), stack.preview().ok().changes()), (3, changes));
    stack.edit(BAD, "app:1").run(&["up", "--refresh"]).ok().assert_no_changes();
    stack.plugin(Plugin::Go).preview().ok().assert_no_changes();
}

#[test]
fn a_rule_or_a_component_sets_the_option_and_an_annotation_beats_both() {
    let bed = Bed::new();
    let deployment = |name| workload("Deployment", name, "app:1");
    let [ruled, unruled, child] = ["ruled", "unruled", "child"].map(deployment);
    let exempt = deployment("ruled-child").annotated("pulumi.com/rollbackOnFailure", "false");
    let stack = Stack::yaml(
        &bed,
        &format!(
            r#"resources: {{
                 ruled: {{type: "kubernetes:apps/v1:Deployment", properties: {ruled}}},
                 unruled: {{type: "kubernetes:apps/v1:Deployment", properties: {unruled}}},
                 group: {{type: "kubernetes:yaml/v2:ConfigGroup", properties: {{
                   objs: [{child}, {exempt}], pulumiOptions: {{rollbackOnFailure: true}}}}}}}}"#
        ),
    );
    let rules = json!([{"match": {"name": "ruled*"}, "rollbackOnFailure": true}]);
    stack.config("kubernetes:awaitRules", &rules.to_string()).up().ok();
    let up = stack.edit("app:1", BAD).run(&["up", "--continue-on-error"]);
    for name in ["ruled", "child"] {
        up.failed(&[&format!("Deployment {}/{name} was rolled back", bed.namespace)]);
        assert_eq!(images(&bed, "Deployment", name), ["app:1"; 2]);
    }
    for name in ["unruled", "ruled-child"] {
        assert_eq!(images(&bed, "Deployment", name)[0], BAD);
    }
    assert!(!json!(bed.list("apps/v1", "Deployment")).to_string().contains("rollbackOnFailure"));
}

#[test]
fn only_inputs_that_were_ready_are_put_back() {
    let bed = Bed::new();
    let web = Provider::start(&bed).resource("web");
    assert!(web.up(guarded(BAD)).failed(&[BAD]).partial.is_some());
    let other = format!("{BAD}:2");
    let failure = web.up(guarded(&other)).failed(&["not rolled back, since no earlier version"]);
    assert!(failure.partial.is_some());
    assert_eq!(images(&bed, "Deployment", "web")[0], other);

    // Nothing has waited for these, but they come up.
    web.up(guarded("app:1").with(json!({"pulumiOptions": {"skipAwait": true}}))).unwrap();
    testbed::until("the rollout", || {
        let status = bed.get("apps/v1", "Deployment", "web").unwrap()["status"].take();
        status["replicas"] == 1 && status["readyReplicas"] == 1 && status["updatedReplicas"] == 1
    });
    assert!(web.up(guarded(BAD)).failed(&["was rolled back"]).partial.is_none());
    assert_eq!(images(&bed, "Deployment", "web"), ["app:1"; 2]);
}

#[test]
fn a_cancelled_update_stays_and_the_next_one_rolls_back_after_its_timeout() {
    let bed = Bed::new();
    let run = || Launch::new(&bed).config(json!({"enableServerSideApply": false})).start();
    let with_token = |image, token: &str| {
        let mut inputs = guarded(image);
        inputs["spec"]["template"]["spec"]["containers"][0]["env"] =
            json!([{"name": "TOKEN", "value": secret(json!(token))}]);
        inputs
    };
    let provider = run();
    let web = provider.resource("web");
    web.up(with_token("app:1", "hunter21")).unwrap();
    let slow = with_token("testbed/never-ready", "hunter22");
    let updating = web.start_up(slow.clone());
    web.wait_for_message("old still running");
    provider.cancel();
    let state =
        updating.wait().failed(&["not rolled back, since the update was cancelled"]).partial;
    let kept = &state.unwrap().outputs["__lastReady"]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(kept["env"][0]["value"], secret(json!("hunter21")));
    assert_eq!(images(&bed, "Deployment", "web")[0], "testbed/never-ready");

    let failure = web.on(&run()).with_timeout(5.0).up(slow);
    let failure = failure.failed(&["after 5s", "was rolled back", "env[0].value"]);
    assert!(failure.partial.is_none() && !failure.message.contains("hunter2"), "{failure:?}");
    assert_eq!(images(&bed, "Deployment", "web"), ["app:1"; 2]);
}

#[test]
fn a_rollback_that_fails_keeps_both_causes_and_one_over_a_hotfix_is_not_made() {
    let bed = Bed::new();
    let web = Provider::start(&bed).resource("web");
    let held = |image| {
        guarded(image)
            .with(json!({"pulumiOptions": {"failWhen": "jsonpath={.metadata.labels.held}=yes"}}))
    };
    web.up(held("app:1")).unwrap();
    bed.patch("apps/v1", "Deployment", "web", json!({"metadata": {"labels": {"held": "yes"}}}));
    let failure = web.up(guarded(BAD)).failed(&[BAD, "(app:1) failed too", "failWhen"]);
    assert!(failure.partial.is_some());
    assert_eq!(web.diff(guarded(BAD)).unwrap().change, Change::Update);

    let updating = web.start_up(guarded("testbed/never-ready"));
    testbed::until("the write", || images(&bed, "Deployment", "web")[0] == "testbed/never-ready");
    let hotfix = json!({"spec": {"template": objects::template("web", "hotfix")}});
    bed.patch("apps/v1", "Deployment", "web", hotfix);
    updating.wait().failed(&["not rolled back, since that would undo somebody else's change"]);
    assert_eq!(images(&bed, "Deployment", "web")[0], "hotfix");
}

#[test]
fn a_release_puts_back_its_unready_workloads_and_keeps_its_old_state() {
    let rig = Rig::new(Tool::Helm3);
    rig.template("db", workload("StatefulSet", "db", "{{ .Values.image }}"));
    rig.template("fine", workload("Deployment", "fine", "nginx"));
    let inputs =
        |image| json!({"values": {"image": image}, "pulumiOptions": {"rollbackOnFailure": true}});
    rig.up(inputs("app:1")).unwrap();
    let failure =
        rig.up(inputs(BAD)).failed(&[BAD, "/app, StatefulSet", "the manifest of revision 1 back"]);
    assert!(failure.partial.is_none() && !failure.message.contains("/fine"), "{failure:?}");
    assert_eq!(images(&rig.bed, "Deployment", "app"), ["app:1"; 2]);
    assert_eq!(images(&rig.bed, "StatefulSet", "db"), ["app:1"; 2]);
    assert_eq!(rig.history(), ["deployed", "failed"]);
    assert_eq!(rig.release.diff(rig.inputs(inputs(BAD))).unwrap().change, Change::Update);

    // The release's other objects go back with the program.
    assert_eq!(rig.up(inputs("app:1")).unwrap(), Change::Update);
    assert_eq!(rig.values()["image"], "app:1");
}

#[test]
fn an_update_that_was_killed_is_rolled_back_after_a_refresh() {
    let bed = Bed::new();
    let provider = Provider::start(&bed);
    let web = provider.resource("web");
    // The killed update is the first that has the option.
    web.up(workload("Deployment", "web", "app:1")).unwrap();
    let updating = web.start_up(guarded("testbed/crash"));
    testbed::until("a new pod", || images(&bed, "Deployment", "web").len() == 3);
    provider.process().signal_group(libc::SIGKILL);
    assert!(updating.wait().unwrap_err().partial.is_none());

    for _ in 0..2 {
        web.on(&Provider::start(&bed)).refresh().unwrap();
    }
    let web = web.on(&Provider::start(&bed));
    let impatient = guarded("testbed/crash").with(json!({"pulumiOptions": {"graceSeconds": 1}}));
    web.up(impatient).failed(&["was rolled back", "(app:1)"]);
    testbed::until("the old pod alone", || images(&bed, "Deployment", "web") == ["app:1"; 2]);
    web.up(guarded("app:2")).unwrap();
    assert!(web.state().outputs["__lastReady"].is_null());
}
