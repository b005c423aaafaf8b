use super::*;

#[tokio::test(start_paused = true)]
async fn an_object_that_is_ready_as_applied_costs_no_request() {
    let scene = Scene::new();
    for ready in [claim("a", "Bound"), object("v1 Service", "a", json!({}))] {
        assert_eq!(succeeds(scene.apply(&ready, Options::default())).await, Duration::ZERO);
    }
    sleep(seconds(1)).await;
    assert_eq!(scene.server.count(""), 0);
    assert!(scene.log.0.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_thousand_quick_waits_cost_five_requests_and_leave_nothing_running() {
    let scene = Scene::new();
    let names = || (0..1000).map(|number| format!("c{number}"));
    let waits: Vec<_> =
        names().map(|it| scene.apply(&claim(&it, "Pending"), Options::default())).collect();
    sleep(Duration::from_millis(100)).await;
    names().for_each(|name| drop(scene.server.put(&claim(&name, "Bound"))));
    for wait in waits {
        assert_eq!(succeeds(wait).await, Duration::from_millis(100));
    }
    assert_eq!((scene.server.count("watch"), scene.server.count("")), (5, 5));
    sleep(seconds(6)).await;
    assert_eq!(scene.server.open_watches(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_copy_from_before_the_write_is_never_judged() {
    let scene = Scene::new();
    // This wait's watch starts early, and so replays the other claim's earlier life.
    let other = scene.apply(&claim("other", "Pending"), Options::default());
    scene.server.put(&claim("a", "Bound"));
    let wait = scene.apply(&claim("a", "Pending"), Options::default());
    scene.later(7, &claim("a", "Bound")).await;
    assert_eq!(succeeds(wait).await, seconds(7));
    other.abort();
}

#[tokio::test(start_paused = true)]
async fn a_change_that_slips_in_before_a_wait_joins_is_not_lost() {
    for joins_running_watch in [true, false] {
        let scene = Scene::new();
        let early =
            joins_running_watch.then(|| scene.apply(&claim("x", "Pending"), Options::default()));
        let applied = scene.server.put(&claim("a", "Pending"));
        scene.server.put(&claim("a", "Bound"));
        let other =
            early.unwrap_or_else(|| scene.apply(&claim("x", "Pending"), Options::default()));
        sleep(seconds(1)).await;
        assert_eq!(succeeds(scene.wait_on(applied, Options::default())).await, Duration::ZERO);
        other.abort();
    }
}

#[tokio::test(start_paused = true)]
async fn a_gap_is_closed_by_a_list_at_once_and_a_dead_watch_after_30_seconds() {
    for (restarts, expected) in [(true, 5), (false, 30)] {
        let scene = Scene::new();
        scene.server.state().mute = true;
        let waits = ["a", "b"].map(|name| scene.apply(&claim(name, "Pending"), Options::default()));
        let delete = scene.delete(claim("c", "Bound"));
        scene.later(5, &claim("a", "Bound")).await;
        scene.server.put(&claim("b", "Bound"));
        scene.server.remove(&claim("c", "Bound"));
        if restarts {
            scene.server.restart();
        }
        for wait in waits {
            assert_eq!(succeeds(wait).await, seconds(expected));
        }
        assert_eq!(succeeds(delete).await, seconds(expected));
        assert_eq!(scene.server.count("list PersistentVolumeClaim"), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn where_it_may_not_watch_or_list_it_polls_at_a_modest_rate() {
    for faults in [&[("watch", 403)][..], &[("watch", 403), ("list", 403)], &[("watch", 500)]] {
        let scene = Scene::new();
        scene.server.state().faults = faults.into();
        let wait = scene.apply(&claim("a", "Pending"), Options::default());
        let delete = scene.delete(object("v1 ConfigMap", "a", Json::Null));
        scene.later(60, &claim("a", "Bound")).await;
        scene.server.remove(&object("v1 ConfigMap", "a", Json::Null));
        assert!(succeeds(wait).await < seconds(62) && succeeds(delete).await < seconds(62));
        assert!(scene.server.count("") < 600, "{}", scene.server.count(""));
    }
}

#[tokio::test(start_paused = true)]
async fn an_identity_that_may_read_nothing_is_told_so() {
    let scene = Scene::new();
    scene.server.state().faults = vec![("", 403)];
    let (message, time) = fails(scene.apply(&claim("a", "Pending"), Options::default())).await;
    assert!(
        message.starts_with("Cannot read PersistentVolumeClaim shop/a") && time < seconds(2),
        "{message}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_wait_of_days_outlives_watches_and_an_expired_token() {
    let scene = Scene { timeout: seconds(7 * 86_400), ..Scene::new() };
    let wait = scene.apply(&with_condition(POD, "Ready", "False"), Options::default());
    for _ in 0..3 {
        sleep(seconds(86_400 - 300)).await;
        scene.server.state().faults = vec![("", 401)];
        scene.server.restart();
        sleep(seconds(300)).await;
        scene.server.state().faults.clear();
    }
    scene.later(10, &with_condition(POD, "Ready", "True")).await;
    assert_eq!(succeeds(wait).await, seconds(3 * 86_400 + 10));
    assert_eq!(scene.said(Level::Warning).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_removed_as_it_ends_is_still_seen_to_succeed() {
    let scene = Scene::new();
    let applied = scene.server.put(&object(JOB, "app", json!({})));
    scene.server.remove(&with_condition(JOB, "Complete", "True"));
    succeeds(scene.wait_on(applied, Options::default())).await;
}

#[tokio::test(start_paused = true)]
async fn another_object_of_the_same_name_is_not_ours() {
    let scene = Scene::new();
    scene.server.state().mute = true;
    let wait = scene.apply(&claim("a", "Pending"), Options::default());
    let delete = scene.delete(claim("b", "Bound"));
    for mut successor in [claim("a", "Bound"), claim("b", "Bound")] {
        successor["metadata"]["uid"] = "another".into();
        scene.later(1, &successor).await;
    }
    assert!(fails(wait).await.0.contains("it was deleted"));
    succeeds(delete).await;
}

#[tokio::test(start_paused = true)]
async fn a_delete_that_removed_the_object_opens_no_watch() {
    // An aggregated API need not mark an object that it keeps.
    for (kind, reads) in [("v1 Service", 0), ("example.com/v1 Widget", 1)] {
        let (scene, removed) = (Scene::new(), object(kind, "a", Json::Null));
        succeeds(scene.spawn(removed, |subject, reply| gone::until_gone(subject, reply).boxed()))
            .await;
        assert_eq!((scene.server.count("get"), scene.server.count("")), (reads, reads), "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_waits_for_its_object_to_appear() {
    let scene = Scene::new();
    let secret = object("v1 Secret", "a", Json::Null);
    let wait = scene.spawn(secret.clone(), |subject, _| subject.until_exists().boxed());
    let never = scene.spawn(claim("a", ""), |subject, _| subject.until_exists().boxed());
    scene.later(20, &secret).await;
    assert_eq!(succeeds(wait).await, seconds(20));
    assert!(fails(never).await.0.contains("still did not exist when the timeout of 10m passed"));
}
