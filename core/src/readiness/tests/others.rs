use super::*;

const CLAIM: &str = "v1 PersistentVolumeClaim";
const CRD: &str = "apiextensions.k8s.io/v1beta1 CustomResourceDefinition";

#[test]
fn kinds_that_the_control_plane_makes_ready() {
    let token = "type: kubernetes.io/service-account-token";
    for (kind, yaml, expected) in [
        (CLAIM, "status: {phase: Bound}", "ready"),
        (CLAIM, "status: {phase: Pending}", "waiting: not bound to a volume yet"),
        (CLAIM, "status: {phase: Lost}", "failed: the volume that it was bound to is gone"),
        ("v1 PersistentVolume", "status: {phase: Available}", "ready"),
        ("v1 PersistentVolume", "status: {phase: Pending}", "waiting: not available yet"),
        (
            "v1 PersistentVolume",
            "spec: {claimRef: {}}, status: {phase: Failed, message: busy}",
            "failed: reclaiming it failed: busy",
        ),
        ("v1 ResourceQuota", "spec: {hard: {pods: '2'}}, status: {hard: {pods: '2'}}", "ready"),
        (
            "v1 ResourceQuota",
            "spec: {hard: {pods: '2'}}, status: {hard: {pods: '1'}}",
            "waiting: its limits are not in force yet",
        ),
        ("v1 ResourceQuota", "spec: {hard: {}}", "ready"),
        ("v1 Secret", "type: Opaque", "ready"),
        ("v1 Secret", &format!("{token}, data: {{token: eA==}}"), "ready"),
        (
            "v1 Secret",
            &format!("{token}, data: {{extra: eA==}}"),
            "waiting: no token yet for ServiceAccount \"\", which must exist",
        ),
        (CRD, "status: {conditions: [{type: Established, status: 'True'}]}", "ready"),
        (
            CRD,
            "status: {conditions: [{type: NamesAccepted, status: 'False', message: taken}]}",
            "degraded: not established yet; its names are refused: taken",
        ),
    ] {
        case(kind, yaml).is(expected);
    }
}

#[test]
fn a_claim_of_a_late_binding_class_does_not_wait_for_its_pod() {
    let late = "ready: its storage class binds it only once a pod uses it";
    let class =
        |mode| [object("storage.k8s.io/v1 StorageClass", &format!("volumeBindingMode: {mode}"))];
    let claim = case(CLAIM, "spec: {storageClassName: app}");
    claim.clone().with(class("WaitForFirstConsumer")).is(late);
    claim.clone().with(class("Immediate")).is_ready(false);
    claim
        .forbidding(Relation::StorageClasses)
        .with([event("app", 1, "WaitForFirstConsumer", "")])
        .is(late);
    case(CLAIM, "spec: {storageClassName: app, volumeName: v}")
        .with(class("WaitForFirstConsumer"))
        .is_ready(false);
}

#[test]
fn some_kinds_wait_only_when_asked() {
    let budget = |healthy| {
        format!("status: {{observedGeneration: 2, desiredHealthy: 2, currentHealthy: {healthy}}}")
    };
    let available =
        |status| format!("status: {{conditions: [{{type: Available, status: '{status}'}}]}}");
    let condition =
        |status| format!("status: {{conditions: [{{type: Ready, status: '{status}'}}]}}");
    for (kind, unready, ready) in [
        ("policy/v1 PodDisruptionBudget", budget(1), budget(2)),
        ("apiregistration.k8s.io/v1 APIService", available("False"), available("True")),
        ("example.com/v1 Widget", condition("False"), condition("True")),
    ] {
        let mut unasked = case(kind, &unready);
        unasked.is("ready");
        unasked.clone().wait_for("ready").is_ready(false);
        unasked.options.await_all = true;
        unasked.is_ready(false);
        case(kind, &ready).wait_for("ready").is("ready");
    }
}

#[test]
fn no_value_in_a_field_can_make_a_rule_panic() {
    let fields = "replicas: X, parallelism: X, completions: X, succeeded: X, conditions: X, updatedReplicas: X, readyReplicas: X,
        desiredNumberScheduled: X, progressDeadlineSeconds: X, template: X, ports: X, rules: X, loadBalancer: X, containerStatuses: X,
        strategy: {rollingUpdate: {maxSurge: X}}, updateStrategy: {rollingUpdate: {partition: X, maxUnavailable: X}}";
    for value in ["9223372036854775807", "-9223372036854775808", "'65535%'", "[[]]", "{}", "null"] {
        let fields = fields.replace('X', value);
        let yaml = format!("spec: {{{fields}}}, status: {{observedGeneration: 2, {fields}}}");
        for kind in [
            "apps/v1 Deployment",
            "apps/v1 StatefulSet",
            "apps/v1 DaemonSet",
            "batch/v1 Job",
            "v1 Pod",
            "extensions/v1beta1 Ingress",
        ] {
            for keyword in ["containersReady", "endpoints", "reachable"] {
                case(kind, &yaml)
                    .with([pod("app-0", "app", "2", GATED)])
                    .wait_for(keyword)
                    .verdict();
            }
        }
    }
}
