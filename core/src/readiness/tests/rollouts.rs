use super::*;

fn deployment(spec: &str, [all, updated, available]: [u8; 3], status: &str) -> String {
    format!(
        "spec: {{template: {{metadata: {{labels: {{v: new}}}}}}, {spec}}},
         status: {{observedGeneration: 2, replicas: {all}, updatedReplicas: {updated}, availableReplicas: {available}, {status}}}"
    )
}

fn rolling(spec: &str, counts: [u8; 3]) -> Case {
    case("apps/v1 Deployment", &deployment(spec, counts, ""))
}

fn replica_set(name: &str, replicas: u8, status: &str) -> Json {
    object(
        "apps/v1 ReplicaSet",
        &format!(
            "metadata: {{name: {name}, uid: {name}, ownerReferences: [{{uid: app, controller: true}}]}}, status: {{{status}}},
             spec: {{replicas: {replicas}, template: {{metadata: {{labels: {{v: {name}, pod-template-hash: x}}}}}}}}"
        ),
    )
}

#[test]
fn a_deployment_is_ready_when_only_available_new_pods_are_left() {
    for kind in ["apps/v1 Deployment", "apps/v1beta1 Deployment", "extensions/v1beta1 Deployment"] {
        for (spec, counts, expected) in [
            ("replicas: 3", [3, 3, 3], "ready"),
            ("replicas: 0", [0, 0, 0], "ready"),
            ("replicas: 3", [3, 3, 1], "waiting: 1 of 3 replicas available"),
            ("replicas: 3", [3, 0, 3], "waiting: 0 of 3 replicas updated, 3 old still running"),
            ("replicas: 1", [2, 1, 1], "waiting: 1 of 1 replica updated, 1 old still running"),
            ("replicas: 5", [3, 3, 3], "waiting: 3 of 5 replicas available"),
            ("replicas: 0", [2, 2, 2], "waiting: scaling down from 2 to 0 replicas"),
            (
                "paused: true",
                [1, 0, 1],
                "ready: it is paused, so nothing rolls out until it is resumed",
            ),
        ] {
            case(kind, &deployment(spec, counts, "")).is(expected);
        }
    }
}

#[test]
fn the_status_of_an_earlier_generation_never_counts() {
    let status = "status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}";
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"] {
        case(&format!("apps/v1 {kind}"), status).is(UNOBSERVED);
        case(&format!("apps/v1 {kind}"), "spec: {replicas: 0}").is(UNOBSERVED);
        let gated =
            case(&format!("apps/v1 {kind}"), status).with([pod("app-0", "app", "1", GATED)]);
        gated.wait_for("containersReady").is(UNOBSERVED);
    }
}

#[test]
fn a_deployment_that_is_ready_asks_for_nothing() {
    assert!(rolling("replicas: 1", [1, 1, 1]).verdict().queries.is_empty());
}

#[test]
fn a_pause_by_someone_else_holds_the_wait() {
    rolling("paused: true", [1, 1, 0])
        .applied_as("spec: {}")
        .is("waiting: 0 of 1 replica available, and someone has paused the rollout");
}

#[test]
fn only_the_new_revisions_pods_are_blamed() {
    let refused = "conditions: [{type: ReplicaFailure, status: 'True', message: over quota}]";
    let old = [replica_set("old", 1, refused), pod("a", "old", "1", CRASHING)];
    let updating = rolling("replicas: 1", [2, 1, 0]).with(old);
    let counts = "1 of 1 replica updated, 1 old still running";
    updating.is(&format!("waiting: {counts}"));
    updating.clone().with([replica_set("new", 1, ""), pod("b", "new", "2", CRASHING)]).is(
        &format!(
            "degraded: {counts}; ReplicaSet new > Pod b: container \"web\" exited with code 1"
        ),
    );
    updating
        .with([replica_set("new", 1, refused)])
        .is(&format!("degraded: {counts}; ReplicaSet new: cannot create pods: over quota"));
    case("apps/v1 Deployment", &deployment("", [0, 0, 0], refused))
        .forbidding(Relation::ReplicaSets)
        .is("degraded: 0 of 1 replica available; cannot create pods: over quota");
}

#[test]
fn a_progress_deadline_fails_only_the_write_and_the_program_that_it_belongs_to() {
    let late = |seconds: u16| {
        let passed = "conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]";
        deployment(&format!("progressDeadlineSeconds: {seconds}"), [1, 1, 0], passed)
    };
    let failed = |seconds| {
        format!(
            "failed: no progress within its progressDeadlineSeconds ({seconds}), with 0 of 1 replica available"
        )
    };
    let kind = "apps/v1 Deployment";
    case(kind, &late(20)).applied_as("spec: {}").is(&failed(20));
    case(kind, &late(600)).is("waiting: 0 of 1 replica available");
    assert!(matches!(case(kind, &late(600)).verdict().notes[..], [Note::Warning(_)]));
    let applied = "metadata: {managedFields: [{operation: Apply, fieldsV1: {'f:spec': {'f:progressDeadlineSeconds': {}}}}]}";
    case(kind, &format!("{applied}, {}", late(600))).is(&failed(600));

    let left_over = case(kind, &late(20)).applied_as(&late(20));
    left_over.clone().after(19).is("waiting: 0 of 1 replica available");
    left_over.after(20).is(&failed(20));
}

#[test]
fn containers_ready_needs_every_pod_that_a_deployment_may_start() {
    let limits = "replicas: 4, strategy: {rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}";
    for (old, statuses, expected) in [
        (4, &[GATED][..], false),
        (3, &[GATED, STARTING], false),
        (3, &[GATED, GATED], true),
        (3, &[READY, READY], false),
        (0, &[GATED, GATED], false),
        (0, &[GATED; 4], true),
    ] {
        let new = statuses.len() as u8;
        let pods = statuses.iter().enumerate().map(|(n, it)| pod(&format!("p{n}"), "new", "2", it));
        let gated =
            rolling(limits, [old + new, new, old]).with([replica_set("new", new, "")]).with(pods);
        gated.is_ready(false);
        gated.wait_for("containersReady").is_ready(expected);
    }
}

/// A StatefulSet of three, at revision 2, with the status that these pods would give it.
fn stateful_set(spec: &str, pods: &[(&str, &str)]) -> Case {
    let updated = pods.iter().filter(|(revision, _)| *revision == "2").count();
    let ready = pods.iter().filter(|(_, status)| *status == READY).count();
    let counts =
        format!("replicas: {}, updatedReplicas: {updated}, readyReplicas: {ready}", pods.len());
    let yaml = format!(
        "spec: {{replicas: 3, {spec}}}, status: {{observedGeneration: 2, updateRevision: r2, {counts}}}"
    );
    let pods = pods.iter().enumerate();
    case("apps/v1 StatefulSet", &yaml)
        .with(pods.map(|(n, (revision, status))| pod(&format!("app-{n}"), "app", revision, status)))
}

const OLD: (&str, &str) = ("1", READY);
const NEW: (&str, &str) = ("2", READY);
const BROKEN: (&str, &str) = ("1", CRASHING);
const PARTITION_2: &str = "updateStrategy: {rollingUpdate: {partition: 2}}";
const PARTITION_5: &str = "updateStrategy: {rollingUpdate: {partition: 5}}";
const ON_DELETE: &str = "updateStrategy: {type: OnDelete}";
const NOTHING_ROLLS: &str =
    "ready: its update strategy is OnDelete, so a pod changes only when someone deletes it";

#[test]
fn a_stateful_set_waits_for_the_pods_that_change_and_no_others() {
    let partitioned = "ready: the pods below its partition (2) keep the old revision";
    let last_pod = "waiting: 0 of 1 replica ready, counting from ordinal 2";
    for (spec, pods, expected) in [
        ("", [NEW, NEW, NEW], "ready"),
        ("", [OLD, OLD, OLD], "waiting: 0 of 3 replicas updated and ready"),
        ("", [OLD, NEW, NEW], "waiting: 2 of 3 replicas updated and ready"),
        (PARTITION_2, [OLD, OLD, OLD], last_pod),
        (PARTITION_2, [OLD, OLD, NEW], partitioned),
        (PARTITION_2, [BROKEN, OLD, NEW], partitioned),
        // A rollback: enough pods are updated, but they are the wrong ones.
        (PARTITION_2, [NEW, NEW, OLD], last_pod),
        (
            PARTITION_5,
            [BROKEN, OLD, OLD],
            "ready: its partition (5) covers all replicas, so no pod is replaced",
        ),
        (ON_DELETE, [BROKEN, OLD, OLD], NOTHING_ROLLS),
    ] {
        stateful_set(spec, &pods).is(expected);
    }
}

#[test]
fn a_stateful_set_waits_for_added_pods_whatever_its_strategy() {
    for spec in [PARTITION_5, ON_DELETE] {
        stateful_set(spec, &[NEW, NEW, ("2", STARTING)]).applied_as("status: {}").is_ready(false);
        let grown =
            |last| stateful_set(spec, &[OLD, OLD, last]).applied_as("status: {replicas: 2}");
        grown(("1", STARTING)).is_ready(false);
        grown(OLD).is_ready(true);
    }
}

#[test]
fn a_stateful_set_goes_by_its_counts_where_pods_are_forbidden() {
    for (spec, pods, expected) in [
        ("", [NEW, NEW, NEW], true),
        ("", [OLD, NEW, NEW], false),
        (PARTITION_2, [OLD, OLD, NEW], true),
        (PARTITION_2, [OLD, OLD, ("2", STARTING)], false),
        ("minReadySeconds: 5", [NEW, NEW, NEW], false),
    ] {
        stateful_set(spec, &pods).forbidding(Relation::Pods).is_ready(expected);
    }
}

#[test]
fn an_old_pod_that_blocks_a_stateful_set_is_named_without_alarm() {
    let verdict = stateful_set("", &[BROKEN, OLD, OLD]).verdict();
    assert_eq!(verdict.problems[0].pod.as_deref(), Some("app-0"));
    assert_eq!(verdict.problems[0].severity, Severity::Delay);
}

#[test]
fn the_initialized_annotation_holds_only_when_false() {
    for (value, expected) in [
        ("true", "ready"),
        (
            "false",
            "waiting: 2 of 3 replicas updated and ready; Pod app-1: pod.alpha.kubernetes.io/initialized is \"false\"",
        ),
        (
            "soon",
            "ready: a pod has the annotation pod.alpha.kubernetes.io/initialized: \"soon\", which is ignored: only \"true\" and \"false\" have a meaning",
        ),
    ] {
        let mut set = stateful_set("", &[NEW; 3]);
        set.cluster[1]["metadata"]["annotations"][related::Pod::INITIALIZED] = value.into();
        set.is(expected);
    }
}

#[test]
fn containers_ready_holds_where_a_gate_stops_a_stateful_set() {
    let (gated, parallel) = (("2", GATED), "podManagementPolicy: Parallel");
    for (spec, pods, expected) in [
        ("", &[gated][..], true),
        ("", &[NEW], false),
        ("", &[OLD, OLD, gated], true),
        ("", &[OLD, OLD, ("2", STARTING)], false),
        ("", &[OLD, OLD, OLD], false),
        (parallel, &[gated], false),
        (parallel, &[gated; 3], true),
    ] {
        stateful_set(spec, pods).wait_for("containersReady").is_ready(expected);
    }
}

fn daemon_set(spec: &str, [wanted, scheduled, updated, available]: [u8; 4]) -> Case {
    let yaml = format!(
        "spec: {{templateGeneration: 2, {spec}}},
         status: {{observedGeneration: 2, desiredNumberScheduled: {wanted}, currentNumberScheduled: {scheduled},
                   updatedNumberScheduled: {updated}, numberAvailable: {available}}}"
    );
    case("extensions/v1beta1 DaemonSet", &yaml)
}

#[test]
fn a_daemon_set_needs_a_new_available_pod_on_every_node() {
    for (spec, counts, expected) in [
        ("", [2, 2, 2, 2], "ready"),
        ("", [0, 0, 0, 0], "ready: no node matches it, so it has no pods"),
        ("", [2, 2, 1, 2], "waiting: updated on 1 of 2 nodes"),
        ("", [2, 2, 2, 1], "waiting: available on 1 of 2 nodes"),
        (ON_DELETE, [2, 2, 0, 2], NOTHING_ROLLS),
        (ON_DELETE, [2, 0, 0, 0], "waiting: available on 0 of 2 nodes"),
    ] {
        daemon_set(spec, counts).is(expected);
    }
    let updating = |status| {
        let pods = [pod("a", "app", "1", CRASHING), pod("b", "app", "2", status)];
        daemon_set("", [2, 2, 1, 0]).with(pods).wait_for("containersReady")
    };
    updating(STARTING).is("waiting: updated on 1 of 2 nodes; Pod b: starting");
    updating(GATED).is("ready");
}

#[test]
fn a_refusal_to_create_pods_counts_until_a_pod_is_made() {
    let refused = |second| {
        let pod = pod("app-0", "app", "2", READY);
        daemon_set("", [2, 1, 1, 1])
            .with([pod, event("app", second, "FailedCreate", "Error creating: over quota")])
    };
    refused(11).is("degraded: available on 1 of 2 nodes; cannot create pods: over quota");
    refused(9).is("waiting: available on 1 of 2 nodes");
}

#[test]
fn replica_sets_and_replication_controllers_wait_for_their_count() {
    for kind in ["apps/v1 ReplicaSet", "extensions/v1beta1 ReplicaSet", "v1 ReplicationController"]
    {
        for (status, expected) in [
            ("replicas: 2, availableReplicas: 2", "ready"),
            ("replicas: 2, availableReplicas: 1", "waiting: 1 of 2 replicas available"),
            ("replicas: 3, availableReplicas: 3", "waiting: scaling down from 3 to 2 replicas"),
        ] {
            case(
                kind,
                &format!("spec: {{replicas: 2}}, status: {{observedGeneration: 2, {status}}}"),
            )
            .is(expected);
        }
    }
}
