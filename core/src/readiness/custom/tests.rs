//! Each case is `<group>/<kind>`, the rest of the object in YAML, and the start of the verdict.

use super::*;
use crate::manifest;

fn verdict(kind: &str, fields: &str) -> String {
    let (group, kind) = kind.split_once('/').unwrap_or(("example.com", kind));
    let text = format!(
        "--- \nobject: {{apiVersion: {group}/v1, kind: {kind}, metadata: {{generation: 2}}, {fields}}}"
    );
    match health(&manifest::read_text("a case", &text).unwrap()[0].object["object"]) {
        Health::Ready => "ready".into(),
        Health::Unknown(reason) => format!("unknown: {reason}"),
        Health::InProgress(reason) => format!("in progress: {reason}"),
        Health::Degraded(reason) => format!("degraded: {reason}"),
        Health::Failed(reason) => format!("failed: {reason}"),
    }
}

#[track_caller]
fn check(kind: &str, cases: &[(&str, &str)]) {
    let wrong: Vec<_> = cases
        .iter()
        .map(|(fields, expected)| (fields, expected, verdict(kind, fields)))
        .filter(|(_, expected, actual)| !actual.starts_with(*expected))
        .collect();
    assert!(wrong.is_empty(), "{kind}: {wrong:#?}");
}

/// Expands `Ready=False/Reason@1 Synced=True`.
fn conditions(short: &str) -> String {
    let expand = |condition: &str| {
        let (condition, generation) = condition.split_once('@').unwrap_or((condition, "null"));
        let (name, rest) = condition.split_once('=').unwrap();
        let (status, reason) = rest.split_once('/').unwrap_or((rest, ""));
        format!(
            "{{type: {name}, status: '{status}', reason: '{reason}', observedGeneration: {generation}}}"
        )
    };
    format!("conditions: [{}]", short.split(' ').map(expand).collect::<Vec<_>>().join(", "))
}

#[track_caller]
fn check_conditions(kind: &str, cases: &[(&str, &str)]) {
    for (short, expected) in cases {
        check(kind, &[(&format!("status: {{{}}}", conditions(short)), expected)]);
    }
}

#[test]
fn an_object_that_says_nothing_is_not_ready() {
    check(
        "Widget",
        &[
            ("spec: {}", "unknown: it has no status yet"),
            ("status: {}", "unknown: it has no status yet"),
            ("status: up", "unknown: it has no status yet"),
            ("status: {observedGeneration: 2, conditions: []}", "unknown: nothing in its status"),
            (
                "status: {conditions: [7, {}, {type: 3}], phase: [], parents: 1}",
                "unknown: nothing in its status",
            ),
            ("status: {replicas: 0, readyReplicas: 0}", "unknown"),
            (
                "status: {phase: Blooming, ready: true}",
                "unknown: its phase is Blooming, a word that",
            ),
        ],
    );
}

#[test]
fn conditions_of_either_polarity_are_read() {
    check_conditions(
        "Widget",
        &[
            ("Ready=True", "ready"),
            ("Ready=False/Creating", "in progress: Ready is False (Creating)"),
            ("Ready=Unknown", "in progress: Ready is Unknown"),
            ("Ready=False/SyncError", "degraded: Ready is False (SyncError)"),
            ("Ready=True Active=False BackupAvailable=False", "ready"),
            ("Ready=True Synced=False/ReconcileError", "degraded: Synced is False"),
            ("Ready=True Degraded=False Reconciling=False NoErrors=True", "ready"),
            ("Ready=True Degraded=True", "degraded: Degraded is True"),
            ("Ready=True Reconciling=True", "in progress: Reconciling is True"),
            ("NotReady=True", "degraded"),
            ("Degraded=False", "unknown"),
            ("Created=True", "unknown"),
            ("Installed=True Healthy=True", "ready"),
            ("Installed=False Healthy=True", "in progress: Installed is False"),
            ("example.com/app-ready=True", "ready"),
            ("Created=True Running=False Succeeded=True", "ready"),
            ("Available=True Progressing=True/NewReplicaSetAvailable", "ready"),
            ("Available=True Progressing=True/ReplicaSetUpdated", "in progress"),
            ("Available=True Progressing=False/ProgressDeadlineExceeded", "degraded"),
            ("Ready=False Stalled=True/BadSpec", "failed: Stalled is True (BadSpec)"),
        ],
    );
    check(
        "Widget",
        &[
            ("status: {conditions: {ready: {status: true}}}", "ready"),
            (
                "status: {conditions: [{type: Stalled, status: 'True', message: no quota}]}",
                "failed: Stalled is True: no quota",
            ),
        ],
    );
}

#[test]
fn a_status_of_an_earlier_generation_is_neither_ready_nor_failed() {
    let stale_status = "in progress: its status describes generation 1, not yet 2";
    check_conditions(
        "Widget",
        &[
            ("Ready=True@1", stale_status),
            ("Stalled=True@1", stale_status),
            ("Ready=True@1 Reconciling=False@2", stale_status),
            ("Ready=True@2 Released=True@1 Stalled=True@1", "ready"),
            ("Reconciled=True@2 Available=True@1", "in progress"),
        ],
    );
    check(
        "Widget",
        &[
            ("status: {phase: Ready, observedGeneration: 1}", stale_status),
            ("status: {phase: Ready, observedGeneration: '1'}", stale_status),
            ("status: {phase: Ready, lastReconciledGeneration: 1}", stale_status),
            ("status: {phase: Ready, observed_generation: 1}", stale_status),
            (
                "status: {phase: Ready, observedGeneration: 5f7b9c, observedChartGeneration: 1}",
                "ready",
            ),
            (
                "metadata: {deletionTimestamp: now}, status: {phase: Ready}",
                "in progress: it is being deleted",
            ),
        ],
    );
}

#[test]
fn phases_flags_errors_and_counts_are_read() {
    check(
        "Widget",
        &[
            ("status: {phase: RUNNING}", "ready"),
            ("status: {phase: Created}", "unknown"),
            ("status: {state: Failed, message: no disk}", "degraded: its state is Failed: no disk"),
            ("status: {phase: Ready, health: yellow}", "degraded: its health is yellow"),
            (
                "status: {applicationState: {state: SUBMITTED}}",
                "in progress: its applicationState is SUBMITTED",
            ),
            ("status: {phase: Bound, lastOperationStatus: Failed}", "degraded"),
            (
                "status: {phase: Provisioning, conditions: [{type: Ready, status: 'True'}]}",
                "in progress",
            ),
            ("status: {readyToUse: true}", "ready"),
            ("status: {ready: 'False', phase: Running}", "in progress: status.ready is false"),
            (
                "status: {phase: Running, error: {message: no disk}}",
                "degraded: it reports an error: no disk",
            ),
            (
                "spec: {replicas: 3}, status: {phase: Running, readyReplicas: 2}",
                "in progress: 2 of 3 replicas are ready",
            ),
            (
                "spec: {replicas: 3}, status: {readyReplicas: 3, updatedReplicas: 1}",
                "in progress: 1 of 3 replicas are up",
            ),
            ("spec: {replicas: 0}, status: {readyReplicas: 0}", "ready"),
            ("status: {state: Created, tasksReady: 0/1}", "in progress: its tasksReady is 0/1"),
        ],
    );
}

#[test]
fn a_route_needs_every_gateway_that_it_names_now() {
    let route = |names: &str, parents: &[(&str, &str)]| {
        let parents: Vec<_> = parents
            .iter()
            .map(|(parent, short)| format!("{{parentRef: {{{parent}}}, {}}}", conditions(short)))
            .collect();
        let fields = format!(
            "spec: {{parentRefs: [{names}]}}, status: {{parents: [{}]}}",
            parents.join(", ")
        );
        verdict("gateway.networking.k8s.io/HTTPRoute", &fields)
    };
    let accepted = ("name: a", "Accepted=True@2 ResolvedRefs=True@2");
    assert_eq!(route("{name: a}", &[("name: old", "Accepted=False@1"), accepted]), "ready");
    assert_eq!(
        route("{name: a}", &[("name: a, sectionName: old", "Accepted=False@1"), accepted]),
        "ready"
    );
    assert_eq!(route("{name: a}, {name: b}", &[accepted]), "in progress: b has not answered yet");
    assert_eq!(
        route("{name: a, namespace: edge}", &[accepted]),
        "in progress: a has not answered yet"
    );
    assert_eq!(
        route("{name: a}", &[("name: a", "Accepted=True@2 ResolvedRefs=False/BackendNotFound@2")]),
        "in progress: for a, ResolvedRefs is False (BackendNotFound)"
    );
    assert!(route("{name: a}", &[("name: a", "Accepted=True@1")]).contains("generation 1"));
}

#[test]
fn a_gateway_needs_its_listeners() {
    let gateway = |own: &str, listener: &str| {
        format!("status: {{{}, listeners: [{{{}}}]}}", conditions(own), conditions(listener))
    };
    check(
        "gateway.networking.k8s.io/Gateway",
        &[
            (
                &gateway("Accepted=True Programmed=True", "Programmed=True Conflicted=False"),
                "ready",
            ),
            (
                &gateway("Accepted=True", "Programmed=True"),
                "in progress: there is no condition Programmed",
            ),
            (&gateway("Accepted=True Programmed=True", "ResolvedRefs=False"), "in progress"),
        ],
    );
}

#[test]
fn popular_operators_are_judged_by_their_conditions() {
    check_conditions(
        "cert-manager.io/Certificate",
        &[("Ready=True@2", "ready"), ("Ready=True@2 Issuing=True@2", "in progress")],
    );
    check_conditions(
        "cert-manager.io/CertificateRequest",
        &[
            ("Approved=True Ready=False/Pending", "in progress"),
            ("Approved=True Ready=False/Failed", "failed: Ready is False (Failed)"),
            ("Denied=True", "failed"),
            ("Approved=True Ready=True/Issued", "ready"),
        ],
    );
    check_conditions(
        "serving.knative.dev/Revision",
        &[
            ("Active=False/NoTraffic ContainerHealthy=True Ready=True", "ready"),
            ("Ready=Unknown/Deploying", "in progress"),
        ],
    );
    check_conditions(
        "flagger.app/Canary",
        &[("Promoted=True/Initialized", "ready"), ("Promoted=Unknown", "in progress")],
    );
    check_conditions(
        "karpenter.sh/NodePool",
        &[("NodeRegistrationHealthy=Unknown Ready=True", "ready")],
    );
    check_conditions(
        "kyverno.io/ClusterPolicy",
        &[("Ready=True/Succeeded", "ready"), ("Ready=False/Failed", "degraded")],
    );
    check_conditions(
        "monitoring.coreos.com/Prometheus",
        &[
            ("Available=True Reconciled=True", "ready"),
            (
                "Available=Degraded/SomePodsNotReady Reconciled=True",
                "in progress: Available is Degraded",
            ),
            ("Reconciled=True", "in progress"),
        ],
    );
    check_conditions(
        "argoproj.io/ApplicationSet",
        &[
            ("ErrorOccurred=False ResourcesUpToDate=True", "ready"),
            ("ErrorOccurred=True", "degraded"),
        ],
    );
    check_conditions(
        "keda.sh/ScaledObject",
        &[("Ready=True Fallback=False", "ready"), ("Ready=True Fallback=True", "in progress")],
    );
    check_conditions(
        "tekton.dev/TaskRun",
        &[
            ("Succeeded=Unknown", "in progress"),
            ("Succeeded=False", "failed"),
            ("Succeeded=True", "ready"),
        ],
    );
    check_conditions(
        "k8s.mariadb.com/SqlJob",
        &[("Complete=True/JobComplete", "ready"), ("Complete=True/JobFailed", "in progress")],
    );
    check_conditions(
        "rabbitmq.com/RabbitmqCluster",
        &[("ReconcileSuccess=True", "in progress"), ("AllReplicasReady=True", "ready")],
    );
    check_conditions(
        "external-secrets.io/ClusterExternalSecret",
        &[("PartiallyReady=True Ready=True", "ready"), ("Ready=True NotReady=True", "degraded")],
    );
}

#[test]
fn popular_operators_are_judged_by_their_fields() {
    check(
        "argoproj.io/Application",
        &[
            ("status: {health: {status: Healthy}, sync: {status: Synced}}", "ready"),
            (
                "status: {health: {status: Healthy}, sync: {status: OutOfSync}}",
                "in progress: .status.sync.status is \"OutOfSync\"",
            ),
            (
                "operation: {sync: {}}, status: {health: {status: Healthy}, sync: {status: Synced}}",
                "in progress",
            ),
        ],
    );
    check(
        "argoproj.io/Rollout",
        &[
            ("status: {phase: Healthy, observedGeneration: '2'}", "ready"),
            (
                "status: {phase: Paused, conditions: [{type: Available, status: 'True'}]}",
                "in progress",
            ),
            (
                "status: {phase: Degraded, abort: true, message: aborted}",
                "failed: its phase is Degraded: aborted",
            ),
            ("status: {phase: Degraded, abort: true, observedGeneration: '1'}", "in progress"),
        ],
    );
    check(
        "argoproj.io/Workflow",
        &[("status: {phase: Running}", "in progress"), ("status: {phase: Error}", "failed")],
    );
    check(
        "acme.cert-manager.io/Order",
        &[("status: {state: ready}", "in progress"), ("status: {state: valid}", "ready")],
    );
    check(
        "policies.kyverno.io/ValidatingPolicy",
        &[("status: {conditionStatus: {ready: true}}", "ready"), ("spec: {}", "unknown")],
    );
    check(
        "velero.io/Backup",
        &[("status: {phase: PartiallyFailed}", "failed"), ("status: {phase: Completed}", "ready")],
    );
    check(
        "source.toolkit.fluxcd.io/HelmRepository",
        &[("spec: {type: oci}", "ready"), ("spec: {}", "unknown")],
    );
    check(
        "opentelemetry.io/OpenTelemetryCollector",
        &[
            ("spec: {mode: sidecar}, status: {version: v1}", "ready"),
            ("spec: {}, status: {scale: {statusReplicas: 2/2}}", "ready"),
            ("spec: {}, status: {scale: {statusReplicas: 1/2}}", "in progress"),
            ("spec: {}, status: {scale: {statusReplicas: 0/0}}", "in progress"),
        ],
    );
    check(
        "cluster.x-k8s.io/MachineHealthCheck",
        &[("spec: {}", "unknown"), ("status: {expectedMachines: 2}", "in progress")],
    );
    for kind in [
        "monitoring.coreos.com/ServiceMonitor",
        "aws.upbound.io/ProviderConfig",
        "notification.toolkit.fluxcd.io/Alert",
    ] {
        check(kind, &[("spec: {}", "ready")]);
    }
}
