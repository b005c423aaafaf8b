//! What a Release passes: what `helm --wait` does, provided that something runs.

use super::*;

fn in_release(kind: &str, spec: &str, status: &str) -> Case {
    let mut case =
        case(kind, &format!("spec: {{{spec}}}, status: {{observedGeneration: 2, {status}}}"));
    case.options.uses_helm_readiness = true;
    case
}

#[test]
fn a_deployment_needs_one_ready_pod_of_its_new_revision() {
    for (replicas, unavailable, status, is_ready) in [
        (1, "1", "replicas: 1, updatedReplicas: 1", false),
        (3, "100%", "replicas: 3, updatedReplicas: 3", false),
        (1, "5", "replicas: 1, updatedReplicas: 1", false),
        // The ready pod is an old one.
        (1, "1", "replicas: 2, updatedReplicas: 1, readyReplicas: 1", false),
        (3, "100%", "replicas: 3, updatedReplicas: 3, readyReplicas: 1", true),
        (3, "1", "replicas: 3, updatedReplicas: 3, readyReplicas: 1", false),
        (3, "1", "replicas: 3, updatedReplicas: 3, readyReplicas: 2", true),
        (0, "1", "replicas: 0", true),
    ] {
        let limits = format!("maxSurge: 1, maxUnavailable: {unavailable}");
        let spec = format!("replicas: {replicas}, strategy: {{rollingUpdate: {{{limits}}}}}");
        in_release("apps/v1 Deployment", &spec, status).is_ready(is_ready);
    }
    in_release("apps/v1 Deployment", "replicas: 1, paused: true", "replicas: 0").is_ready(true);
}

#[test]
fn a_daemon_set_needs_one_ready_pod_unless_it_is_on_delete_or_has_no_node() {
    let rolling = "updateStrategy: {rollingUpdate: {maxUnavailable: 1}}";
    for (spec, nodes, ready, is_ready) in [
        (rolling, 1, 0, false),
        (rolling, 2, 1, true),
        (rolling, 0, 0, true),
        ("updateStrategy: {type: OnDelete}", 1, 0, true),
    ] {
        let status = format!(
            "desiredNumberScheduled: {nodes}, currentNumberScheduled: {nodes}, \
             updatedNumberScheduled: {nodes}, numberReady: {ready}"
        );
        in_release("apps/v1 DaemonSet", spec, &status).is_ready(is_ready);
    }
}

#[test]
fn a_job_without_completions_needs_a_pod_that_runs_or_has_succeeded() {
    for (spec, status, is_ready) in [
        ("parallelism: 2", "active: 2, ready: 0", false),
        ("parallelism: 2", "active: 2, ready: 1", true),
        ("parallelism: 2", "active: 1, ready: 0, succeeded: 1", true),
        ("parallelism: 2", "active: 2", true),
        ("parallelism: 0", "ready: 0", true),
        ("parallelism: 2, suspend: true", "ready: 0", true),
    ] {
        in_release("batch/v1 Job", spec, status).is_ready(is_ready);
    }
}
