//! The last look at a wait's deadline.

use super::*;

/// Its watches deliver nothing, and its waits end before the silence is noticed.
fn deaf_scene() -> Scene {
    let scene = Scene { timeout: seconds(10), ..Scene::new() };
    scene.server.state().mute = true;
    scene
}

#[tokio::test(start_paused = true)]
async fn what_happened_unseen_before_the_deadline_counts() {
    let scene = deaf_scene();
    let by_rule = scene.apply(&claim("a", "Pending"), Options::default());
    let by_cel = scene.apply(&claim("b", "Pending"), waiting_for("cel=status.phase == 'Bound'"));
    let lost = scene.apply(&claim("c", "Pending"), Options::default());
    let delete = scene.delete(claim("d", "Bound"));
    let get = scene.spawn(claim("e", ""), |subject, _| subject.until_exists().boxed());
    sleep(seconds(9)).await;
    for (name, phase) in [("a", "Bound"), ("b", "Bound"), ("c", "Lost"), ("e", "Bound")] {
        scene.server.put(&claim(name, phase));
    }
    scene.server.remove(&claim("d", "Bound"));
    for wait in [by_rule, by_cel, get] {
        assert_eq!(succeeds(wait).await, seconds(10));
    }
    assert_eq!(succeeds(delete).await, seconds(10));
    assert!(fails(lost).await.0.contains("the volume that it was bound to is gone"));
}

#[tokio::test(start_paused = true)]
async fn a_last_look_passes_nothing_that_a_wait_would_not() {
    let scene = deaf_scene();
    let stable = Options { stable: seconds(5), ..Options::default() };
    let refused = vec![Expression::parse("jsonpath={.status.phase}=Bound").unwrap()];
    let waits = [
        (scene.apply(&claim("a", "Pending"), stable), "must stay ready for 5s"),
        (scene.apply(&claim("b", "Pending"), Options::default()), "it was deleted"),
        (
            scene.apply(
                &claim("c", "Pending"),
                Options { fail_when: refused, ..Options::default() },
            ),
            "failWhen",
        ),
    ];
    let mut successor = claim("b", "Bound");
    successor["metadata"]["uid"] = "another".into();
    for object in [claim("a", "Bound"), successor, claim("c", "Bound")] {
        scene.later(1, &object).await;
    }
    for (wait, expected) in waits {
        let (message, _) = fails(wait).await;
        assert!(message.contains(expected), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_last_look_that_gets_no_answer_is_a_timeout() {
    for (code, expected) in [(0, 12), (500, 10)] {
        let scene = deaf_scene();
        scene.server.state().faults = vec![("get", code)];
        let wait = scene.apply(&claim("a", "Pending"), Options::default());
        let delete = scene.delete(claim("b", "Bound"));
        let (message, time) = fails(wait).await;
        assert!(message.contains("not ready after 10s") && time == seconds(expected), "{message}");
        assert!(fails(delete).await.0.contains("still there after 10s"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_ended_and_went_while_the_plugin_was_busy_has_succeeded() {
    let scene = Scene { timeout: seconds(10), ..Scene::new() };
    let wait = scene.apply(&object(JOB, "app", json!({})), Options::default());
    sleep(seconds(1)).await;
    scene.server.remove(&with_condition(JOB, "Complete", "True"));
    tokio::time::advance(seconds(20)).await;
    succeeds(wait).await;
}
