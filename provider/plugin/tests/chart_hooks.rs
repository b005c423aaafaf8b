//! A Job that is a hook of a v4 Chart, under `runHelmHooks`.

use super::*;

const APPLY: &str = "apply Job";

/// The rig, and a call about the hook as the Chart's child.
fn hook(delete_policy: &str) -> (Rig, Call) {
    let pod = json!({"spec": {"containers": [{"name": "main", "image": "migrate:1"}]}});
    let mut job = object("batch/v1", "Job", json!({"spec": {"template": pod}}));
    job["metadata"]["annotations"] =
        json!({"helm.sh/hook": "pre-install", "helm.sh/hook-delete-policy": delete_policy});
    let rig = Rig::with(Config { run_helm_hooks: true, ..Config::default() }, "", job);
    let call = rig.call_for("kubernetes:helm.sh/v4:Chart$kubernetes:batch/v1:Job", "app");
    (rig, call)
}

/// The Job once it has this condition, which is `Complete` or `Failed`.
fn ended(rig: &Rig, condition: &str) -> Json {
    let mut job = rig.live();
    job["status"] = json!({"conditions": [{"type": condition, "status": "True"}]});
    job
}

fn expect_run(rig: &Rig, condition: &str) {
    let job = ended(rig, condition);
    rig.server.script_stored(APPLY, move |_| job);
}

#[tokio::test(start_paused = true)]
async fn a_hook_is_deleted_only_for_the_outcome_that_its_policy_names() {
    for (policy, condition, is_deleted) in [
        ("hook-succeeded", "Complete", true),
        ("hook-succeeded", "Failed", false),
        ("hook-failed", "Complete", false),
        ("hook-failed", "Failed", true),
    ] {
        let (rig, call) = hook(policy);
        expect_run(&rig, condition);
        if is_deleted {
            rig.server.script_deleted(&rig.live());
        }
        let result = rig.plugin.create(&call, rig.inputs.clone().into(), false).await;
        match (condition, is_deleted) {
            ("Complete", _) => assert_eq!(result.unwrap().id, "shop/app"),
            // With no object and no state, the next update runs the hook again.
            (_, true) => assert!(plain_failure(result).contains("hook-failed asks")),
            (_, false) => assert_eq!(partial_state(result).id, "shop/app"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn what_an_earlier_run_has_left_is_deleted_before_the_hook_is_created() {
    let (rig, call) = hook("before-hook-creation");
    let mut leftover = ended(&rig, "Failed");
    leftover["metadata"]["uid"] = "earlier".into();
    rig.server.script_deleted(&rig.server.put(&leftover));
    expect_run(&rig, "Complete");
    rig.plugin.create(&call, rig.inputs.clone().into(), false).await.unwrap();
    assert_eq!(rig.server.state().bodies[0]["preconditions"]["uid"], "earlier");
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_has_succeeded_and_gone_outlasts_a_refresh_and_a_new_label() {
    let (rig, call) = hook("hook-succeeded");
    let stored = rig.stored_as(ended(&rig, "Complete"));
    rig.server.remove(&rig.live());
    let mut old = rig.plugin.read(&call, stored).await.unwrap().expect("it stays in the state");
    old.inputs = rig.inputs.clone().into();

    let mut inputs = old.inputs.clone();
    inputs.set(&["metadata", "labels", "chart"], "2.0.0".into());
    rig.plugin.update(&call, Edit { old, inputs, ignored: Vec::new() }, false).await.unwrap();
    assert_eq!(rig.server.count(APPLY), 0);
}
