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
        Health::Silent(reason) => format!("silent: {reason}"),
        Health::Working(reason) => format!("working: {reason}"),
        Health::Troubled(reason) => format!("troubled: {reason}"),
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

/// Spells out `Ready=False/Reason@1 Synced=True`.
fn conditions(short: &str) -> String {
    let spell = |condition: &str| {
        let (condition, generation) = condition.split_once('@').unwrap_or((condition, "null"));
        let (name, rest) = condition.split_once('=').unwrap();
        let (status, reason) = rest.split_once('/').unwrap_or((rest, ""));
        format!(
            "{{type: {name}, status: '{status}', reason: '{reason}', observedGeneration: {generation}}}"
        )
    };
    format!("conditions: [{}]", short.split(' ').map(spell).collect::<Vec<_>>().join(", "))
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
            ("spec: {}", "silent: it has no status yet"),
            ("status: {}", "silent: it has no status yet"),
            ("status: up", "silent: it has no status yet"),
            ("status: {observedGeneration: 2, conditions: []}", "silent: nothing in its status"),
            (
                "status: {conditions: [7, {}, {type: 3}], phase: [], parents: 1}",
                "silent: nothing in its status",
            ),
            ("status: {replicas: 0, readyReplicas: 0}", "silent"),
            (
                "status: {phase: Blooming, ready: true}",
                "silent: its phase is Blooming, a word that",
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
            ("Ready=False/Creating", "working: Ready is False (Creating)"),
            ("Ready=Unknown", "working: Ready is Unknown"),
            ("Ready=False/SyncError", "troubled: Ready is False (SyncError)"),
            ("Ready=True Active=False BackupAvailable=False", "ready"),
            ("Ready=True Synced=False/ReconcileError", "troubled: Synced is False"),
            ("Ready=True Degraded=False Reconciling=False NoErrors=True", "ready"),
            ("Ready=True Degraded=True", "troubled: Degraded is True"),
            ("Ready=True Reconciling=True", "working: Reconciling is True"),
            ("NotReady=True", "troubled"),
            ("Degraded=False", "silent"),
            ("Created=True", "silent"),
            ("Installed=True Healthy=True", "ready"),
            ("Installed=False Healthy=True", "working: Installed is False"),
            ("example.com/app-ready=True", "ready"),
            ("Created=True Running=False Succeeded=True", "ready"),
            ("Available=True Progressing=True/NewReplicaSetAvailable", "ready"),
            ("Available=True Progressing=True/ReplicaSetUpdated", "working"),
            ("Available=True Progressing=False/ProgressDeadlineExceeded", "troubled"),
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
    let behind = "working: its status describes generation 1, not yet 2";
    check_conditions(
        "Widget",
        &[
            ("Ready=True@1", behind),
            ("Stalled=True@1", behind),
            ("Ready=True@1 Reconciling=False@2", behind),
            ("Ready=True@2 Released=True@1 Stalled=True@1", "ready"),
            ("Reconciled=True@2 Available=True@1", "working"),
        ],
    );
    check(
        "Widget",
        &[
            ("status: {phase: Ready, observedGeneration: 1}", behind),
            ("status: {phase: Ready, observedGeneration: '1'}", behind),
            ("status: {phase: Ready, lastReconciledGeneration: 1}", behind),
            ("status: {phase: Ready, observed_generation: 1}", behind),
            (
                "status: {phase: Ready, observedGeneration: 5f7b9c, observedChartGeneration: 1}",
                "ready",
            ),
            (
                "metadata: {deletionTimestamp: now}, status: {phase: Ready}",
                "working: it is being deleted",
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
            ("status: {phase: Created}", "silent"),
            ("status: {state: Failed, message: no disk}", "troubled: its state is Failed: no disk"),
            ("status: {phase: Ready, health: yellow}", "troubled: its health is yellow"),
            (
                "status: {applicationState: {state: SUBMITTED}}",
                "working: its applicationState is SUBMITTED",
            ),
            ("status: {phase: Bound, lastOperationStatus: Failed}", "troubled"),
            (
                "status: {phase: Provisioning, conditions: [{type: Ready, status: 'True'}]}",
                "working",
            ),
            ("status: {readyToUse: true}", "ready"),
            ("status: {ready: 'False', phase: Running}", "working: status.ready is false"),
            (
                "status: {phase: Running, error: {message: no disk}}",
                "troubled: it reports an error: no disk",
            ),
            (
                "spec: {replicas: 3}, status: {phase: Running, readyReplicas: 2}",
                "working: 2 of 3 replicas are ready",
            ),
            (
                "spec: {replicas: 3}, status: {readyReplicas: 3, updatedReplicas: 1}",
                "working: 1 of 3 replicas are up",
            ),
            ("spec: {replicas: 0}, status: {readyReplicas: 0}", "ready"),
            ("status: {state: Created, tasksReady: 0/1}", "working: its tasksReady is 0/1"),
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
    assert_eq!(route("{name: a}, {name: b}", &[accepted]), "working: b has not answered yet");
    assert_eq!(route("{name: a, namespace: edge}", &[accepted]), "working: a has not answered yet");
    assert_eq!(
        route("{name: a}", &[("name: a", "Accepted=True@2 ResolvedRefs=False/BackendNotFound@2")]),
        "working: for a, ResolvedRefs is False (BackendNotFound)"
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
                "working: there is no condition Programmed",
            ),
            (&gateway("Accepted=True Programmed=True", "ResolvedRefs=False"), "working"),
        ],
    );
}

#[test]
fn popular_operators_are_judged_by_their_conditions() {
    check_conditions(
        "cert-manager.io/Certificate",
        &[("Ready=True@2", "ready"), ("Ready=True@2 Issuing=True@2", "working")],
    );
    check_conditions(
        "cert-manager.io/CertificateRequest",
        &[
            ("Approved=True Ready=False/Pending", "working"),
            ("Approved=True Ready=False/Failed", "failed: Ready is False (Failed)"),
            ("Denied=True", "failed"),
            ("Approved=True Ready=True/Issued", "ready"),
        ],
    );
    check_conditions(
        "serving.knative.dev/Revision",
        &[
            ("Active=False/NoTraffic ContainerHealthy=True Ready=True", "ready"),
            ("Ready=Unknown/Deploying", "working"),
        ],
    );
    check_conditions(
        "flagger.app/Canary",
        &[("Promoted=True/Initialized", "ready"), ("Promoted=Unknown", "working")],
    );
    check_conditions(
        "karpenter.sh/NodePool",
        &[("NodeRegistrationHealthy=Unknown Ready=True", "ready")],
    );
    check_conditions(
        "kyverno.io/ClusterPolicy",
        &[("Ready=True/Succeeded", "ready"), ("Ready=False/Failed", "troubled")],
    );
    check_conditions(
        "monitoring.coreos.com/Prometheus",
        &[
            ("Available=True Reconciled=True", "ready"),
            (
                "Available=Degraded/SomePodsNotReady Reconciled=True",
                "working: Available is Degraded",
            ),
            ("Reconciled=True", "working"),
        ],
    );
    check_conditions(
        "argoproj.io/ApplicationSet",
        &[
            ("ErrorOccurred=False ResourcesUpToDate=True", "ready"),
            ("ErrorOccurred=True", "troubled"),
        ],
    );
    check_conditions(
        "keda.sh/ScaledObject",
        &[("Ready=True Fallback=False", "ready"), ("Ready=True Fallback=True", "working")],
    );
    check_conditions(
        "tekton.dev/TaskRun",
        &[
            ("Succeeded=Unknown", "working"),
            ("Succeeded=False", "failed"),
            ("Succeeded=True", "ready"),
        ],
    );
    check_conditions(
        "k8s.mariadb.com/SqlJob",
        &[("Complete=True/JobComplete", "ready"), ("Complete=True/JobFailed", "working")],
    );
    check_conditions(
        "rabbitmq.com/RabbitmqCluster",
        &[("ReconcileSuccess=True", "working"), ("AllReplicasReady=True", "ready")],
    );
    check_conditions(
        "external-secrets.io/ClusterExternalSecret",
        &[("PartiallyReady=True Ready=True", "ready"), ("Ready=True NotReady=True", "troubled")],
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
                "working: .status.sync.status is \"OutOfSync\"",
            ),
            (
                "operation: {sync: {}}, status: {health: {status: Healthy}, sync: {status: Synced}}",
                "working",
            ),
        ],
    );
    check(
        "argoproj.io/Rollout",
        &[
            ("status: {phase: Healthy, observedGeneration: '2'}", "ready"),
            ("status: {phase: Paused, conditions: [{type: Available, status: 'True'}]}", "working"),
            (
                "status: {phase: Degraded, abort: true, message: aborted}",
                "failed: its phase is Degraded: aborted",
            ),
            ("status: {phase: Degraded, abort: true, observedGeneration: '1'}", "working"),
        ],
    );
    check(
        "argoproj.io/Workflow",
        &[("status: {phase: Running}", "working"), ("status: {phase: Error}", "failed")],
    );
    check(
        "acme.cert-manager.io/Order",
        &[("status: {state: ready}", "working"), ("status: {state: valid}", "ready")],
    );
    check(
        "policies.kyverno.io/ValidatingPolicy",
        &[("status: {conditionStatus: {ready: true}}", "ready"), ("spec: {}", "silent")],
    );
    check(
        "velero.io/Backup",
        &[("status: {phase: PartiallyFailed}", "failed"), ("status: {phase: Completed}", "ready")],
    );
    check(
        "source.toolkit.fluxcd.io/HelmRepository",
        &[("spec: {type: oci}", "ready"), ("spec: {}", "silent")],
    );
    check(
        "opentelemetry.io/OpenTelemetryCollector",
        &[
            ("spec: {mode: sidecar}, status: {version: v1}", "ready"),
            ("spec: {}, status: {scale: {statusReplicas: 2/2}}", "ready"),
            ("spec: {}, status: {scale: {statusReplicas: 1/2}}", "working"),
            ("spec: {}, status: {scale: {statusReplicas: 0/0}}", "working"),
        ],
    );
    check(
        "cluster.x-k8s.io/MachineHealthCheck",
        &[("spec: {}", "silent"), ("status: {expectedMachines: 2}", "working")],
    );
    for kind in [
        "monitoring.coreos.com/ServiceMonitor",
        "aws.upbound.io/ProviderConfig",
        "notification.toolkit.fluxcd.io/Alert",
    ] {
        check(kind, &[("spec: {}", "ready")]);
    }
}
