use super::*;

#[test]
fn a_job_is_ready_when_complete_even_if_it_is_removed_at_once() {
    let (bed, app) = start();
    let brief = job("testbed/complete-when:go").spec(json!({"ttlSecondsAfterFinished": 0}));
    // The wait of a create would keep the Job on the cluster.
    app.up(brief.clone().option("skipAwait", "true")).unwrap();
    let update = app.start_up(brief);
    assert_held(&app, &update, "0 of 1 completion, 1 pod active");
    bed.signal("go");
    update.wait().unwrap();
    assert_eq!(app.state().outputs["status"]["succeeded"], 1);
}

#[test]
fn a_job_fails_at_once_in_each_way_that_it_can() {
    let policy =
        json!({"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1]}}]});
    let crash = ["exited with code 1", "relation does not exist"];
    let runs = [
        (
            Bed::new(),
            "testbed/crash",
            json!({"backoffLimit": 0}),
            "BackoffLimitExceeded",
            &crash[..],
        ),
        (Bed::old(), "testbed/crash", json!({"backoffLimit": 0}), "BackoffLimitExceeded", &crash),
        (
            Bed::new(),
            "testbed/crash",
            json!({"podFailurePolicy": policy}),
            "PodFailurePolicy",
            &crash,
        ),
        (Bed::new(), "endless", json!({"activeDeadlineSeconds": 1}), "DeadlineExceeded", &[]),
    ]
    .map(|(bed, image, spec, reason, details)| {
        let containers = logging("main", image, "relation does not exist");
        let job = job("").spec(spec).pod_spec(json!({"containers": containers}));
        (Provider::start(&bed).resource("app").start_up(job), bed, reason, details)
    });
    for (create, _bed, reason, details) in runs {
        create.wait().failed(&[&["app failed: ", reason], details].concat());
    }
}

#[test]
fn a_suspended_job_returns_at_once_and_says_why() {
    let (_bed, app) = start();
    app.up(job("endless").spec(json!({"suspend": true}))).unwrap();
    app.wait_for_message("it is suspended");
}

#[test]
fn a_failed_pod_ends_the_wait_unless_fail_fast_is_off() {
    let (_bed, app) = start();
    let failing = pod("testbed/crash").spec(json!({"restartPolicy": "Never"}));
    app.up(failing.clone()).failed(&["app failed: its phase is Failed", "exited with code 1"]);
    app.with_timeout(6.0)
        .up(failing.option("failFast", "false"))
        .failed(&["was not ready after 6s"]);
}

#[test]
fn a_stream_of_changes_does_not_put_off_the_timeout() {
    for object in [job("endless"), pod("testbed/never-ready")] {
        let (bed, app) = start();
        let [api_version, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap());
        app.up(object.clone().option("skipAwait", "true")).unwrap();
        let update = app.start_up(object.clone().option("timeoutSeconds", "6"));
        let mut changes = 0..;
        testbed::until("the timeout", || {
            let label = json!({"change": changes.next().unwrap().to_string()});
            bed.patch(api_version, kind, "app", json!({"metadata": {"labels": label}}));
            update.is_finished()
        });
        update.wait().failed(&["was not ready after 6s"]);
    }
}

#[test]
fn a_job_that_deletes_its_crashing_pod_still_gives_the_cause() {
    let (bed, app) = start();
    let pod_spec = json!({"restartPolicy": "OnFailure", "containers": logging("main", "testbed/crash", "disk full")});
    let create = app.start_up(job("").pod_spec(pod_spec));
    app.wait_for_message("disk full");
    bed.patch("batch/v1", "Job", "app", json!({"spec": {"activeDeadlineSeconds": 1}}));
    create.wait().failed(&["DeadlineExceeded", "exited with code 1", "disk full"]);
}
