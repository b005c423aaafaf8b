use super::*;

const WIDGET: &str = "example.com/v1 Widget";
const INGRESS: &str = "networking.k8s.io/v1 Ingress";

fn crashing_pod() -> Json {
    let container = json!({
        "name": "web", "restartCount": 1,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 1}},
    });
    object(POD, "app", json!({"phase": "Running", "containerStatuses": [container]}))
}

#[tokio::test(start_paused = true)]
async fn a_claim_with_a_long_timeout_may_bind_late() {
    let scene = Scene { timeout: seconds(20 * 60), ..Scene::new() };
    let waits = ["a", "b"].map(|name| scene.apply(&claim(name, "Pending"), Options::default()));
    scene.later(6 * 60, &claim("a", "Bound")).await;
    scene.later(9 * 60, &claim("b", "Bound")).await;
    for (wait, minutes) in waits.into_iter().zip([6, 15]) {
        assert_eq!(succeeds(wait).await, seconds(minutes * 60));
    }
}

#[tokio::test(start_paused = true)]
async fn events_do_not_put_off_the_timeout() {
    let scene = Scene::new();
    let wait = scene.apply(&object(JOB, "app", json!({})), Options::default());
    for active in 0..700 {
        scene.later(1, &object(JOB, "app", json!({"active": active}))).await;
    }
    let (result, time) = wait.await.unwrap();
    let Unready { last_seen, message } = result.unwrap_err();
    assert!(message.starts_with("Job shop/app was not ready after 10m"), "{message}");
    assert!(time == seconds(600) && last_seen["status"]["active"].as_i64() > Some(590));
}

#[tokio::test(start_paused = true)]
async fn cancelling_ends_the_wait_at_once() {
    let scene = Scene::new();
    scene.server.state().faults = vec![("log", 0), ("list", 0)];
    let wait = scene.apply(&crashing_pod(), Options::default());
    sleep(seconds(1)).await;
    scene.cancellation.cancel();
    let (message, time) = fails(wait).await;
    assert!(message.contains("interrupted") && time == seconds(1), "{message}");
}

#[tokio::test(start_paused = true)]
async fn a_crash_is_shown_at_once_draws_a_warning_later_and_ends_the_wait_after_its_grace() {
    let scene = Scene::new();
    let wait =
        scene.apply(&crashing_pod(), Options { grace: Some(seconds(30)), ..Options::default() });
    sleep(seconds(1)).await;
    let status = scene.said(Level::Status).remove(0);
    sleep(seconds(18)).await;
    assert_eq!(scene.said(Level::Warning), [""; 0]);
    sleep(seconds(2)).await;
    let warnings = scene.said(Level::Warning);
    let (message, time) = fails(wait).await;
    assert_eq!(
        (time, scene.said(Level::Warning).len(), scene.server.count("log")),
        (seconds(30), 1, 1)
    );
    assert!(warnings[0].contains("The wait fails if it lasts 30s"), "{warnings:?}");
    for text in [&message, &warnings[0], &status] {
        assert!(
            text.contains("exited with code 1")
                && text.contains("the password [secret] was refused"),
            "{text}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn slow_or_forbidden_logs_and_events_are_done_without() {
    for code in [0, 403] {
        let scene = Scene::new();
        scene.server.state().faults = vec![("log", code), ("list Event", code)];
        let mut failed = crashing_pod();
        failed["status"]["phase"] = "Failed".into();
        let (message, time) = fails(scene.apply(&failed, Options::default())).await;
        assert!(
            message.contains("exited with code 1") && time <= seconds(2),
            "{message} after {time:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn stability_is_confirmed_by_the_server_and_starts_again_after_a_lapse() {
    let stable = || Options { stable: seconds(10), ..Options::default() };
    let [ready, unready] = ["True", "False"].map(|status| with_condition(POD, "Ready", status));
    for (mute, expected) in [(false, 25), (true, 40)] {
        let scene = Scene::new();
        scene.server.state().mute = mute;
        let wait = scene.apply(&ready, stable());
        scene.later(2, &unready).await;
        scene.later(13, &ready).await;
        assert_eq!(succeeds(wait).await, seconds(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_custom_resource_is_ready_when_it_says_so_and_not_before() {
    let scene = Scene::new();
    let wait = scene.apply(&object(WIDGET, "app", Json::Null), waiting_for("ready"));
    scene.later(5, &with_condition(WIDGET, "Ready", "False")).await;
    scene.later(20, &with_condition(WIDGET, "Ready", "True")).await;
    assert_eq!(succeeds(wait).await, seconds(25));
}

#[tokio::test(start_paused = true)]
async fn what_never_gets_a_real_status_passes_with_a_warning() {
    let blank_address = object(INGRESS, "app", json!({"loadBalancer": {"ingress": [{}]}}));
    for (object, expected) in [(object(WIDGET, "app", Json::Null), 10), (blank_address, 5)] {
        let scene = Scene::new();
        let wait = scene.apply(&object, Options { await_all: true, ..Options::default() });
        assert_eq!(succeeds(wait).await, seconds(expected));
        assert_eq!(scene.said(Level::Warning).len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_ingress_without_an_address_gets_a_hint_after_30_seconds() {
    let scene = Scene::new();
    let wait = scene.apply(&object(INGRESS, "app", Json::Null), Options::default());
    sleep(seconds(29)).await;
    assert_eq!(scene.said(Level::Status), ["no address yet"]);
    sleep(seconds(2)).await;
    let hint = scene.said(Level::Status).pop().unwrap();
    assert!(hint.contains("no ingressClassName") && hint.contains("skipAwait"), "{hint}");
    wait.abort();
}

#[tokio::test(start_paused = true)]
async fn without_fail_fast_a_failure_warns_and_waits() {
    let scene = Scene::new();
    let options = Options { fail_fast: false, ..Options::default() };
    let (_, time) = fails(scene.apply(&with_condition(JOB, "Failed", "True"), options)).await;
    assert_eq!((time, scene.said(Level::Warning).len()), (seconds(600), 1));
}

#[tokio::test(start_paused = true)]
async fn a_delete_names_its_finalizer_at_once_and_at_the_timeout() {
    let scene = Scene::new();
    let wait = scene.delete(claim("a", "Bound"));
    sleep(seconds(1)).await;
    assert_eq!(scene.said(Level::Status), ["held by the finalizer example.com/keep"]);
    let (message, _) = fails(wait).await;
    assert!(
        message.contains("still there after 10m: held by the finalizer example.com/keep"),
        "{message}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_ingress_is_ready_the_moment_it_has_an_address() {
    let scene = Scene::new();
    let wait = scene.apply(&object(INGRESS, "app", Json::Null), Options::default());
    let status = json!({"loadBalancer": {"ingress": [{"hostname": "lb.test"}]}});
    scene.later(7, &object(INGRESS, "app", status)).await;
    assert_eq!(succeeds(wait).await, seconds(7));
}

#[tokio::test(start_paused = true)]
async fn cancelling_ends_the_wait_for_a_delete_at_once() {
    let scene = Scene::new();
    let wait = scene.delete(claim("a", "Bound"));
    sleep(seconds(3)).await;
    scene.cancellation.cancel();
    assert_eq!(fails(wait).await.1, seconds(3));
}

fn unschedulable_pod() -> Json {
    let message = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims.";
    let condition = json!({"type": "PodScheduled", "status": "False", "message": message});
    object(POD, "app", json!({"phase": "Pending", "conditions": [condition]}))
}

#[tokio::test(start_paused = true)]
async fn only_a_failure_that_lasts_on_end_draws_a_warning() {
    for (spells, warnings) in [(&[2][..], 0), (&[15, 15], 0), (&[2, 21], 1)] {
        let scene = Scene::new();
        let starting = object(POD, "app", json!({"phase": "Pending"}));
        let wait = scene.apply(&starting, Options::default());
        for spell in spells {
            scene.later(1, &unschedulable_pod()).await;
            scene.later(*spell, &starting).await;
        }
        scene.later(1, &with_condition(POD, "Ready", "True")).await;
        succeeds(wait).await;
        assert_eq!(scene.said(Level::Warning).len(), warnings, "{spells:?}");
        let statuses = scene.said(Level::Status);
        assert!(
            statuses.iter().any(|line| line.starts_with("its PVC is not bound")),
            "{statuses:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_status_line_of_many_objects_is_that_of_the_worst() {
    let scene = Scene::new();
    let call = Call::new("urn", scene.log.clone(), scene.cancellation.clone());
    let awaited = |object: Json| {
        let gvk = object.gvk().unwrap();
        let resource =
            ApiResource { plural: gvk.kind.clone(), gvk, namespaced: true, has_status: true };
        (resource, scene.server.put(&object), Options::default())
    };
    let objects = [claim("a", "Bound"), claim("b", "Pending"), unschedulable_pod()].map(awaited);
    let wait = scene.waiter.until_all_ready(&call, objects.into());
    tokio::time::timeout(seconds(5), wait).await.unwrap_err();
    assert_eq!(
        scene.said(Level::Status).pop().unwrap(),
        "its PVC is not bound, so it cannot be scheduled; Pod app; 1 of 3 objects ready; its phase is Pending"
    );
}
