use super::*;

fn container(state: &str) -> Case {
    let status = format!(
        "status: {{phase: Pending, containerStatuses: [{{name: web, image: 'shop:9', state: {state}}}]}}"
    );
    case("v1 Pod", &status)
}

#[test]
fn a_pod_needs_its_containers_and_its_gates() {
    let gate = "spec: {readinessGates: [{conditionType: lb}]}";
    for (yaml, expected) in [
        (format!("status: {{{READY}}}"), "ready"),
        ("status: {phase: Succeeded}".into(), "ready"),
        (format!("{gate}, status: {{{READY}}}"), "waiting: its phase is Running; waiting for readiness gate \"lb\""),
        (
            "status: {phase: Running, conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}".into(),
            "waiting: the kubelet has not seen the latest change yet",
        ),
        ("status: {phase: Failed, reason: Evicted, message: low on disk}".into(), "failed: its phase is Failed; Evicted: low on disk"),
        (
            "status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', message: 'No cpu. preemption: none'}]}".into(),
            "degraded: its phase is Pending; cannot be scheduled: No cpu.",
        ),
    ] {
        case("v1 Pod", &yaml).is(expected);
    }
    case("v1 Pod", &format!("{gate}, status: {{{GATED}}}")).wait_for("containersReady").is("ready");
}

#[test]
fn only_an_invalid_image_name_is_beyond_healing() {
    for (state, verdict, cause) in [
        (
            "{waiting: {reason: InvalidImageName}}",
            "failed",
            "has the invalid image name \"shop:9\"",
        ),
        (
            "{waiting: {reason: ErrImagePull, message: denied}}",
            "degraded",
            "cannot pull \"shop:9\": denied",
        ),
        (
            "{waiting: {reason: CreateContainerConfigError, message: no secret}}",
            "degraded",
            "cannot start: no secret",
        ),
        (
            "{terminated: {exitCode: 137, reason: OOMKilled}}",
            "degraded",
            "exited with code 137 (OOMKilled)",
        ),
        ("{running: {}}", "waiting", "is running but not ready"),
    ] {
        container(state).is(&format!("{verdict}: its phase is Pending; container \"web\" {cause}"));
    }
}

#[test]
fn events_supply_what_the_status_leaves_out() {
    let mount = || [event("app", 1, "FailedMount", "secret \"tls\" not found")];
    container("{waiting: {reason: ContainerCreating}}")
        .with(mount())
        .is("degraded: its phase is Pending; cannot start: secret \"tls\" not found");
    container("{running: {}}")
        .with(mount())
        .with([event("app", 2, "Unhealthy", "probe failed: 503")])
        .is("waiting: its phase is Pending; container \"web\" is running but not ready: probe failed: 503");
    container("{waiting: {reason: ImagePullBackOff, message: 'Back-off pulling image \"shop:9\"'}}")
        .with([event("app", 1, "Failed", "Failed to pull image \"shop:9\": manifest unknown")])
        .is("degraded: its phase is Pending; container \"web\" cannot pull \"shop:9\": manifest unknown");
}

fn job_with(condition: &str) -> Case {
    case("batch/v1 Job", &format!("status: {{conditions: [{{status: 'True', {condition}}}]}}"))
}

#[test]
fn every_way_that_a_job_ends() {
    for (condition, expected) in [
        ("type: Complete", "ready"),
        ("type: SuccessCriteriaMet", "waiting: it has succeeded, and its last pods are stopping"),
        (
            "type: Failed, reason: PodFailurePolicy, message: exit 42",
            "failed: exit 42 (PodFailurePolicy)",
        ),
        ("type: FailureTarget, reason: DeadlineExceeded", "failed: DeadlineExceeded"),
    ] {
        job_with(condition).is(expected);
        // With ttlSecondsAfterFinished, the final status arrives with the deletion.
        if !expected.starts_with("waiting") {
            Case { gone: true, ..job_with(condition) }.is(expected);
        }
    }
}

#[test]
fn a_job_that_vanished_unseen_is_judged_by_its_events() {
    let gone = Case { gone: true, ..case("batch/v1 Job", "status: {active: 1}") };
    gone.is("failed: it was deleted (last seen: 0 of 1 completion, 1 pod active)");
    gone.clone().with([event("app", 1, "Completed", "")]).is("ready");
    gone.with([event("app", 1, "BackoffLimitExceeded", "too many")])
        .is("failed: too many (BackoffLimitExceeded)");
}

#[test]
fn a_suspended_job_is_ready_only_if_the_program_suspended_it() {
    let suspended = case("batch/v1 Job", "spec: {suspend: true}");
    suspended.is("ready: it is suspended, so it runs no pods");
    suspended.applied_as("spec: {}").is("waiting: it is suspended");
    case(
        "batch/v1 Job",
        "metadata: {labels: {kueue.x-k8s.io/queue-name: q}}, spec: {suspend: true}",
    )
    .is("waiting: it is suspended");
    case("batch/v1 Job", "spec: {parallelism: 0}")
        .is("ready: its parallelism is 0, so it runs no pods");
}

#[test]
fn a_jobs_failed_try_is_no_problem_once_the_next_one_has_started() {
    let failed =
        "phase: Failed, containerStatuses: [{name: web, state: {terminated: {exitCode: 3}}}]";
    let job = case("batch/v1 Job", "status: {failed: 1}").with([pod("a", "app", "1", failed)]);
    let progress = "0 of 1 completion, 0 pods active, 1 failed";
    job.is(&format!("degraded: {progress}; Pod a: container \"web\" exited with code 3"));
    for next in [READY, "phase: Succeeded"] {
        job.clone().with([pod("b", "app", "1", next)]).is(&format!("waiting: {progress}"));
    }
}

#[test]
fn a_sidecar_that_is_killed_as_its_pod_ends_has_not_crashed() {
    let exited =
        |name, code| format!("[{{name: {name}, state: {{terminated: {{exitCode: {code}}}}}}}]");
    let yaml = format!(
        "spec: {{initContainers: [{{name: proxy, restartPolicy: Always}}]}},
         status: {{phase: Running, initContainerStatuses: {}, containerStatuses: {}}}",
        exited("proxy", 143),
        exited("web", 0),
    );
    case("v1 Pod", &yaml).is("waiting: its phase is Running; not ready yet");
}

#[test]
fn a_crash_loop_that_is_caught_running_still_tells_of_its_last_exit() {
    let mut restarted =
        container("{running: {}}, restartCount: 4, lastState: {terminated: {exitCode: 3}}");
    restarted.object["status"]["phase"] = "Running".into();
    restarted.is("waiting: its phase is Running; container \"web\" is running but not ready, and last exited with code 3");
    assert!(restarted.verdict().problems[0].run.unwrap().previous);
}
