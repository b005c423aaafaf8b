//! `rollbackOnFailure`, after a wait that has run into its timeout.

use std::time::Duration;

use super::*;

const APPLY: &str = "apply Deployment";

fn inputs(image: &str) -> Json {
    let mut inputs = deployment(image);
    inputs["pulumiOptions"] = json!({"rollbackOnFailure": true, "timeoutSeconds": 300});
    inputs
}

/// The edit from `app:1`, of which so many pods are ready, to `app:2`.
fn edit_of_image(rig: &Rig, ready: u64) -> Edit {
    let old = rig.stored_as(with_rollout(deployment("app:1"), 1, ready));
    Edit { old, inputs: inputs("app:2").into(), ignored: Vec::new() }
}

fn expect_apply(rig: &Rig, generation: u64, ready: u64) {
    rig.server.script_stored(APPLY, move |body| with_rollout(body.clone(), generation, ready));
}

fn applied_images(rig: &Rig) -> Vec<Json> {
    let image = |body: &Json| body["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    rig.server.state().bodies.iter().map(image).collect()
}

fn reason_of_partial_failure(result: Result<Stored, Error>) -> String {
    match result {
        Err(Error::Partial { reason, .. }) => reason,
        other => panic!("expected partial state, but got {other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollout_that_times_out_is_rolled_back_and_the_old_state_stays() {
    let rig = Rig::new(inputs("app:1"));
    expect_apply(&rig, 2, 0);
    expect_apply(&rig, 3, 1);
    let message = plain_failure(rig.plugin.update(&rig.call, edit_of_image(&rig, 1), false).await);
    assert!(message.contains("was rolled back") && message.contains("(app:1)"), "{message}");
    assert_eq!(applied_images(&rig), ["app:2", "app:1"]);
    assert!(matches!(rig.call.budget.started().elapsed().as_secs(), 300..=305));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_gets_a_timeout_of_its_own_and_its_failure_keeps_both_causes() {
    let rig = Rig::new(inputs("app:1"));
    expect_apply(&rig, 2, 0);
    expect_apply(&rig, 3, 0);
    let result = rig.plugin.update(&rig.call, edit_of_image(&rig, 1), false).await;
    let reason = reason_of_partial_failure(result);
    let (of_update, of_rollback) = reason.split_once("(app:1) failed too").expect(&reason);
    assert!(of_update.contains("0 of 1") && of_rollback.contains("0 of 1"), "{reason}");
    assert!(matches!(rig.call.budget.started().elapsed().as_secs(), 600..=610));
}

#[tokio::test(start_paused = true)]
async fn inputs_that_were_never_ready_are_not_put_back() {
    let rig = Rig::new(inputs("app:1"));
    expect_apply(&rig, 2, 0);
    let result = rig.plugin.update(&rig.call, edit_of_image(&rig, 0), false).await;
    let reason = reason_of_partial_failure(result);
    assert!(reason.contains("not rolled back, since no earlier version"), "{reason}");
    assert_eq!(applied_images(&rig), ["app:2"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_update_is_not_rolled_back_and_its_state_keeps_the_inputs_that_were_ready() {
    let rig = Rig::new(inputs("app:1"));
    expect_apply(&rig, 2, 0);
    let cancellation = tokio_util::sync::CancellationToken::new();
    let call = Call::new(rig.call.urn(), rig.log.clone(), cancellation.clone());
    let press_ctrl_c = async {
        tokio::time::sleep(Duration::from_secs(10)).await;
        cancellation.cancel();
    };
    let (result, ()) =
        tokio::join!(rig.plugin.update(&call, edit_of_image(&rig, 1), false), press_ctrl_c);
    let last_ready = partial_state(result).outputs.get("__lastReady").to_json().unwrap();
    assert_eq!(last_ready["spec"], deployment("app:1")["spec"]);
    assert_eq!(applied_images(&rig), ["app:2"]);
}
