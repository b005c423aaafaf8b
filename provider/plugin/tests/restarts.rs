//! What new data in a ConfigMap means for the Deployment that uses it.

use super::*;

const APPLY: &str = "apply ConfigMap";
const RESTART: &str = "patch Deployment";

/// A ConfigMap that is updated in place, beside a running Deployment that uses it.
fn rig(restarts_consumers: bool) -> Rig {
    let mut inputs = object("v1", "ConfigMap", json!({"data": {"LEVEL": "info"}}));
    inputs["pulumiOptions"] = json!({"restartConsumers": restarts_consumers});
    let config = Config { config_map_mutable: true, ..Config::default() };
    let rig = Rig::with(config, "", inputs);
    rig.server.put(&made_by_kubectl(deployment("app:1"), 1, 1));
    rig
}

/// A workload that no resource can have a step for, so that the step of the ConfigMap restarts it.
fn made_by_kubectl(deployment: Json, generation: u64, ready: u64) -> Json {
    let mut deployment = with_rollout(deployment, generation, ready);
    deployment["metadata"]["managedFields"][0]["manager"] = "kubectl".into();
    deployment
}

/// Expects a restart, after which so many of the new pods are ready.
fn expect_restart(rig: &Rig, ready: u64) {
    rig.server.script_stored(RESTART, move |patch| {
        let mut restarted = deployment("app:1");
        json_patch::merge(&mut restarted, patch);
        made_by_kubectl(restarted, 2, ready)
    });
}

async fn change_data(rig: &Rig) -> Result<Stored, Error> {
    rig.plugin.update(&rig.call, rig.edit(&["data", "LEVEL"], "debug"), false).await
}

#[tokio::test(start_paused = true)]
async fn restart_consumers_restarts_a_workload_as_kubectl_does() {
    let rig = rig(true);
    rig.server.script(APPLY, Ok(rig.live()));
    expect_restart(&rig, 1);
    let stored = change_data(&rig).await.unwrap();
    let patch = rig.server.state().bodies[1].clone();
    let annotations = &patch["spec"]["template"]["metadata"]["annotations"];
    assert!(annotations["kubectl.kubernetes.io/restartedAt"].is_string(), "{patch}");
    assert!(stored.outputs.get("__newData").is_null());
}

#[tokio::test(start_paused = true)]
async fn without_the_option_a_warning_names_the_workload_and_nothing_restarts_it() {
    let rig = rig(false);
    rig.server.script(APPLY, Ok(rig.live()));
    change_data(&rig).await.unwrap();
    assert!(rig.warned("Deployment shop/app") && rig.warned("rollout restart"));
    assert_eq!(rig.server.count(RESTART), 0);
}

#[tokio::test(start_paused = true)]
async fn the_next_update_waits_for_a_restart_that_timed_out_and_does_not_repeat_it() {
    let rig = rig(true);
    rig.server.script(APPLY, Ok(rig.live()));
    expect_restart(&rig, 0);
    let old = partial_state(change_data(&rig).await);
    assert!(!old.outputs.get("__newData").is_null());

    let mut restarted = deployment("app:1");
    json_patch::merge(&mut restarted, &rig.server.state().bodies[1]);
    rig.server.put(&made_by_kubectl(restarted, 2, 1));
    rig.server.script(APPLY, Ok(rig.live()));
    let edit = Edit { old, ..rig.edit(&["data", "LEVEL"], "debug") };
    let call = rig.call_for("kubernetes:core/v1:ConfigMap", "app");
    let stored = rig.plugin.update(&call, edit, false).await.unwrap();
    assert!(stored.outputs.get("__newData").is_null());
    assert_eq!(rig.server.count(RESTART), 1);
}

#[tokio::test(start_paused = true)]
async fn without_the_option_an_update_needs_no_right_to_list_workloads() {
    let rig = rig(false);
    rig.server.state().faults = vec![("list", 403)];
    rig.server.script(APPLY, Ok(rig.live()));
    change_data(&rig).await.unwrap();
    assert_eq!(rig.log.said(Level::Warning), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn with_the_option_workloads_that_cannot_be_listed_fail_the_update_and_the_next_restarts_them()
 {
    let rig = rig(true);
    rig.server.state().faults = vec![("list", 403)];
    rig.server.script(APPLY, Ok(rig.live()));
    let Err(Error::Partial { stored, reason }) = change_data(&rig).await else {
        panic!("expected partial state");
    };
    assert!(reason.contains("has its new data"), "{reason}");
    assert!(reason.contains("cannot list the deployments"), "{reason}");

    rig.server.state().faults.clear();
    rig.server.script(APPLY, Ok(rig.live()));
    expect_restart(&rig, 1);
    let edit = Edit { old: *stored, ..rig.edit(&["data", "LEVEL"], "debug") };
    rig.plugin.update(&rig.call, edit, false).await.unwrap();
}
