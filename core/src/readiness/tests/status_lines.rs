//! What a terminal shows of each common cause. The messages are in the form that Kubernetes gives them.

use super::*;

/// What is left of 120 columns beside the engine's own, with short resource names.
const VISIBLE: usize = 40;

fn status_and_warning(case: &Case) -> (String, Option<String>) {
    let verdict = case.verdict();
    let sources = verdict.problems.iter().filter_map(Problem::log_source);
    let report = Report {
        object: &case.object.object_ref().unwrap(),
        verdict: &verdict,
        logs: &sources.map(|source| (source, "starting\nno database\n".into())).collect(),
        redactor: &Default::default(),
    };
    let groups = verdict.groups();
    let failure = groups.iter().find(|group| group.is_failure());
    (report.status().to_string(), failure.map(|group| report.warning(group, None)))
}

#[track_caller]
fn starts_with(case: &Case, cause: &str) {
    let (status, warning) = status_and_warning(case);
    assert!(cause.chars().count() <= VISIBLE, "{cause}");
    for text in [Some(status), warning].into_iter().flatten() {
        let line = text.lines().next().unwrap();
        assert!(line.starts_with(cause) && line.chars().count() <= 120, "{line}");
    }
}

fn set_with_pods(status: &str) -> Case {
    case("apps/v1 ReplicaSet", "spec: {replicas: 3}, status: {observedGeneration: 2}")
        .with(["a", "b"].map(|name| pod(name, "app", "1", status)))
}

fn container(state: &str) -> Case {
    let image = "123456789012.dkr.ecr.eu-west-1.amazonaws.com/team/shop:9";
    set_with_pods(&format!(
        "phase: Pending, containerStatuses: [{{name: web, image: '{image}', state: {state}}}]"
    ))
}

#[test]
fn a_containers_cause_comes_first() {
    for (reason, message, cause) in [
        (
            "ErrImagePull",
            r#"rpc error: code = NotFound desc = failed to pull and unpack image "r/shop:9": failed to resolve reference "r/shop:9": r/shop:9: not found"#,
            r#"image not found: cannot pull "…/shop:9""#,
        ),
        (
            "ErrImagePull",
            "failed to authorize: unexpected status from GET request to https://r/token: 403 Forbidden",
            "registry denies access",
        ),
        ("InvalidImageName", "invalid reference format", "invalid image name"),
        (
            "CreateContainerConfigError",
            r#"secret "login" not found"#,
            r#"secret "login" not found"#,
        ),
        (
            "RunContainerError",
            r#"failed to create containerd task: OCI runtime create failed: exec: "serve": executable file not found in $PATH: unknown"#,
            r#""serve": executable file not found"#,
        ),
    ] {
        starts_with(
            &container(&format!("{{waiting: {{reason: {reason}, message: '{message}'}}}}")),
            cause,
        );
    }
    starts_with(&container("{terminated: {exitCode: 1}}"), "exited with code 1: no database");
    starts_with(&container("{terminated: {exitCode: 137, reason: OOMKilled}}"), "out of memory");
}

#[test]
fn the_cause_in_an_event_comes_first() {
    let about_pods = |reason, message| ["a", "b"].map(|pod| event(pod, 1, reason, message));
    let mount = r#"MountVolume.SetUp failed for volume "tls" : secret "tls" not found"#;
    let creating = container("{waiting: {reason: ContainerCreating}}");
    starts_with(&creating.with(about_pods("FailedMount", mount)), r#"secret "tls" not found"#);

    // The pod whose probe fails is shown, although the other one comes first by name.
    let probe = "Readiness probe failed: HTTP probe failed with statuscode: 503";
    let running = container("{running: {}}").with([event("b", 1, "Unhealthy", probe)]);
    starts_with(&running, "Readiness probe failed: 503");

    let claim = case("v1 PersistentVolumeClaim", "status: {phase: Pending}");
    for (message, cause) in [
        (r#"storageclass.storage.k8s.io "fast" not found"#, r#"StorageClass "fast" not found"#),
        (
            r#"failed to provision volume with StorageClass "fast": rpc error: code = Internal desc = disk quota exceeded"#,
            "disk quota exceeded",
        ),
    ] {
        starts_with(&claim.clone().with([event("app", 1, "ProvisioningFailed", message)]), cause);
    }
    let sync = "Error syncing load balancer: failed to ensure load balancer: no suitable subnets";
    let service = case("v1 Service", "spec: {type: LoadBalancer}");
    starts_with(
        &service.with([event("app", 1, "SyncLoadBalancerFailed", sync)]),
        "no suitable subnets",
    );
}

#[test]
fn the_schedulers_reason_comes_first() {
    for (reasons, cause) in [
        (
            "1 node(s) had untolerated taint {role: master}, 2 Insufficient cpu.",
            "Insufficient cpu, untolerated taint",
        ),
        (
            "3 node(s) didn''t match Pod''s node affinity/selector.",
            "node selector or affinity not met",
        ),
        ("pod has unbound immediate PersistentVolumeClaims. not found", "its PVC is not bound"),
        (r#"persistentvolumeclaim "data" not found."#, r#"PVC "data" not found"#),
    ] {
        let message =
            format!("0/3 nodes are available: {reasons} preemption: 0/3 nodes are available");
        let condition = format!("{{type: PodScheduled, status: 'False', message: '{message}'}}");
        starts_with(&set_with_pods(&format!("phase: Pending, conditions: [{condition}]")), cause);
    }
}

#[test]
fn the_reason_for_refusing_pods_comes_first() {
    for (message, cause) in [
        (
            r#"pods "app-x" is forbidden: exceeded quota: small, requested: pods=1"#,
            "exceeded quota: small",
        ),
        (
            r#"pods "app-" is forbidden: error looking up service account shop/web: serviceaccount "web" not found"#,
            r#"serviceaccount "web" not found"#,
        ),
        (
            r#"admission webhook "policy.example.com" denied the request: no latest tags"#,
            "no latest tags",
        ),
    ] {
        let condition = format!("{{type: ReplicaFailure, status: 'True', message: '{message}'}}");
        let status = format!("status: {{observedGeneration: 2, conditions: [{condition}]}}");
        starts_with(&case("apps/v1 ReplicaSet", &status), cause);
    }
}

#[test]
fn a_custom_resources_message_comes_before_its_condition() {
    for reason in ["ReconcileError", "Creating"] {
        let condition =
            format!("{{type: Ready, status: 'False', reason: {reason}, message: no such bucket}}");
        let widget =
            case("example.com/v1 Widget", &format!("status: {{conditions: [{condition}]}}"));
        for expression in ["ready", "condition=Ready"] {
            starts_with(&widget.clone().wait_for(expression), "no such bucket");
        }
    }
}

#[test]
fn progress_comes_first_only_if_nothing_is_wrong() {
    let status = |case: &Case| status_and_warning(case).0;
    assert_eq!(
        status(&set_with_pods(STARTING)),
        "0 of 3 replicas available; starting; Pod a and 1 more"
    );
    assert_eq!(
        status(&set_with_pods(CRASHING)),
        r#"exited with code 1: no database; 0 of 3 replicas available; container "web" of Pod a and 1 more"#
    );
}

#[test]
fn a_failed_pull_is_quiet_at_first_only_if_the_next_try_may_work() {
    for (message, is_quiet) in [("manifest unknown", false), ("pull QPS exceeded", true)] {
        let pulling =
            container(&format!("{{waiting: {{reason: ErrImagePull, message: {message}}}}}"));
        assert_eq!(pulling.verdict().problems[0].usually_heals_soon(), is_quiet, "{message}");
    }
}
