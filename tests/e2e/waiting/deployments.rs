use super::*;

fn deployment(image: &str) -> Value {
    workload("Deployment", image)
}

#[test]
fn a_crash_ends_the_wait_after_its_grace_with_the_exit_code_and_the_log() {
    let (_bed, app) = start();
    let containers = logging("main", "testbed/crash", "FATAL: no database");
    let crashing =
        deployment("").spec(json!({"replicas": 2})).pod_spec(json!({"containers": containers}));
    let failure = app.up(crashing.option("graceSeconds", "2")).failed(&[
        "kept failing for 2s",
        "ReplicaSet app-",
        "container \"main\" exited with code 1",
        "FATAL: no database",
    ]);
    assert!(failure.partial.is_some());
    app.wait_for_message("exited with code 1: FATAL: no database; 0 of 2 replicas available");
}

#[test]
fn a_failing_init_container_is_named_with_a_command_that_works() {
    let (bed, app) = start();
    let init = logging("migrate", "testbed/crash", "no such table");
    let failing =
        deployment("web").pod_spec(json!({"initContainers": init})).option("graceSeconds", "1");
    let failure = app.up(failing).failed(&["init container \"migrate\" exited with code 1"]);
    let command =
        failure.message.lines().find_map(|line| line.trim().strip_prefix("See: kubectl "));
    let output = std::process::Command::new(testbed::Tool::Kubectl.program("kubectl"))
        .args(command.unwrap().split(' '))
        .env("KUBECONFIG", &bed.admin.kubeconfig_path)
        .env("HOME", testbed::scratch_dir("kubectl"))
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "no such table\n", "{output:?}");
}

#[test]
fn a_passed_progress_deadline_ends_the_wait_but_not_the_next_one() {
    let (_bed, app) = start();
    let spec =
        |seconds| json!({"progressDeadlineSeconds": seconds, "strategy": {"type": "Recreate"}});
    app.up(deployment("testbed/never-ready").spec(spec(2)))
        .failed(&["progressDeadlineSeconds (2)", "running but not ready"]);
    // Under Recreate the old verdict stays in the status while the old pods stop.
    app.up(deployment("fixed").spec(spec(120))).unwrap();
}

#[test]
fn a_quota_that_refuses_every_pod_is_explained_at_once() {
    let (bed, app) = start();
    quota(&bed, json!({"requests.cpu": "1"}));
    app.up(deployment("web").option("graceSeconds", "1"))
        .failed(&["ReplicaSet app-", "must specify requests.cpu"]);
    app.wait_for_message("must specify requests.cpu");
}

#[test]
fn a_quota_that_refuses_only_the_surge_pod_is_shown_and_waited_out() {
    let (bed, app) = start();
    quota(&bed, json!({"count/pods": "2"}));
    let spec =
        json!({"replicas": 2, "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}});
    app.up(deployment("web:1").spec(spec.clone())).unwrap();
    let old = pod_names(&bed);
    let hold = |finalizers: Value| {
        for pod in &old {
            bed.patch("v1", "Pod", pod, json!({"metadata": {"finalizers": finalizers}}));
        }
    };
    hold(json!(["example.com/slow"]));
    let update = app.start_up(deployment("web:2").spec(spec));
    app.wait_for_message("exceeded quota");
    hold(Value::Null);
    update.wait().unwrap();
}

#[test]
fn old_pods_that_crash_do_not_count_against_the_fix() {
    let (bed, app) = start();
    app.up(deployment("testbed/crash").option("skipAwait", "true")).unwrap();
    testbed::until("a crash", || {
        json!(bed.list("v1", "Pod")).to_string().contains("CrashLoopBackOff")
    });
    let update = app.start_up(deployment("testbed/ready-when:go").option("graceSeconds", "0"));
    assert_held(&app, &update, "running but not ready");
    bed.signal("go");
    update.wait().unwrap();
    assert_quiet(&app);
}

#[test]
fn a_pod_that_crashes_soon_after_it_is_ready_is_not_stable() {
    let (bed, app) = start();
    let brief = deployment("testbed/crash-when:now")
        .option("stableSeconds", "60")
        .option("graceSeconds", "1");
    let create = app.start_up(brief);
    assert_held(&app, &create, "must stay ready for 1m");
    bed.signal("now");
    create.wait().failed(&["exited with code 1"]);
}

#[test]
fn a_paused_deployment_returns_at_once_and_says_why() {
    let (_bed, app) = start();
    app.up(deployment("web")).unwrap();
    app.up(deployment("testbed/never-ready").spec(json!({"paused": true}))).unwrap();
    app.wait_for_message("it is paused");
}

#[test]
fn the_wait_follows_an_autoscaler() {
    let (bed, app) = start();
    let create = app.start_up(deployment("testbed/ready-when:go"));
    app.wait_for_message("0 of 1 replica");
    bed.patch("apps/v1", "Deployment", "app", json!({"spec": {"replicas": 3}}));
    assert_held(&app, &create, "0 of 3 replicas");
    bed.signal("go");
    create.wait().unwrap();
    assert_eq!(app.state().outputs["status"]["availableReplicas"], 3);
}

#[test]
fn an_image_that_can_be_pulled_later_warns_and_an_invalid_one_fails() {
    let (bed, app) = start();
    let create = app.start_up(deployment("testbed/pull-error-until:go"));
    testbed::until("a warning", || app.warnings().iter().any(|it| it.contains("manifest unknown")));
    bed.signal("go");
    create.wait().unwrap();
    app.up(deployment("testbed/invalid-name")).failed(&["invalid image name"]);
}

#[test]
fn a_readiness_gate_holds_the_wait_unless_only_containers_are_awaited() {
    let (bed, app) = start();
    let gate = json!({"readinessGates": [{"conditionType": "example.com/approved"}]});
    let gated = |image| deployment(image).spec(json!({"replicas": 2})).pod_spec(gate.clone());
    let create = app.start_up(gated("web:1"));
    assert_held(&app, &create, "waiting for readiness gate \"example.com/approved\"");
    testbed::until("both pods", || pod_names(&bed).len() == 2);
    for pod in pod_names(&bed) {
        bed.set_pod_condition(&pod, "example.com/approved", "True");
    }
    create.wait().unwrap();

    let update = app.start_up(gated("testbed/ready-when:go").option("waitFor", "containersReady"));
    assert_held(&app, &update, "running but not ready");
    bed.signal("go");
    update.wait().unwrap();
    assert_eq!(app.state().outputs["status"]["updatedReplicas"], 1);
    assert_quiet(&app);
}

#[test]
fn a_refresh_notices_a_deployment_that_is_no_longer_ready() {
    let (bed, app) = start();
    app.up(deployment("testbed/crash-when:now")).unwrap();
    app.refresh().unwrap();
    assert_eq!(app.state().init_errors, [""; 0]);
    bed.signal("now");
    let status = || bed.wait_for("apps/v1", "Deployment", "app")["status"].take();
    testbed::until("the crash", || status()["availableReplicas"].is_null());
    app.refresh().unwrap();
    assert!(
        app.state().init_errors[0].contains("exited with code 1"),
        "{:?}",
        app.state().init_errors
    );
}
