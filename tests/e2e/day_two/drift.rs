//! The nightly drift job under the real engine, and what the engine prints of a diff.

use serde_json::{Value, json};
use testbed::{Bed, Outcome, Stack};

use crate::harness::kubectl;
use crate::harness::objects::{self, With};

const PASSWORD: &str = "correct-horse-battery";

fn nightly_job(stack: &Stack) -> Outcome {
    stack.run(&["preview", "--refresh", "--diff", "--expect-no-changes"])
}

#[test]
fn what_kubectl_adds_fails_the_nightly_job_and_is_removed_by_up() {
    let bed = Bed::new();
    let mut vault = objects::deployment("vault", "nginx");
    vault["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "PASSWORD", "value": {"fn::secret": PASSWORD}}]);
    let program = objects::program([
        ("service".into(), objects::service("app")),
        ("app".into(), objects::deployment("app", "nginx")),
        ("vault".into(), vault),
    ]);
    let stack = Stack::yaml(&bed, &program);
    stack.up().ok();
    let service_before = bed.get("v1", "Service", "app").unwrap()["spec"].take();
    kubectl(&bed, &["patch", "service/app", "--patch", r#"{"spec": {"type": "LoadBalancer"}}"#]);
    kubectl(&bed, &["set", "env", "deployment/app", "deployment/vault", "DEBUG=1"]);

    let found = nightly_job(&stack);
    found.failed(&[
        "no changes were expected",
        "spec.type (kubectl-patch, 2",
        "/app has drifted: spec.template.spec.containers[0].env[name=DEBUG] (kubectl-set, 2",
        "/vault has drifted",
    ]);
    let mended = stack.run(&["up", "--refresh", "--diff"]);
    assert_eq!(mended.ok().changes(), ["update app", "update service", "update vault"]);
    assert!(!found.output().contains(PASSWORD) && !mended.output().contains(PASSWORD));
    assert_eq!(bed.get("v1", "Service", "app").unwrap()["spec"], service_before);
    assert!(!Value::from(bed.list("apps/v1", "Deployment")).to_string().contains("DEBUG"));

    bed.patch_status("v1", "Service", "app", json!({"conditions": [{
        "type": "Probed", "status": "True", "reason": "Probed", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z",
    }]}));
    let quiet = nightly_job(&stack).ok().output();
    assert!(quiet.contains("Probed") && !quiet.contains("managedFields"), "{quiet}");
}

#[test]
fn a_release_is_repaired_after_kubectl_and_keeps_what_controllers_have_filled() {
    let bed = Bed::new();
    let name = &bed.namespace;
    let admission = "admissionregistration.k8s.io/v1";
    let webhooks = |bundle: &str| {
        let client = json!({"service": {"namespace": "none", "name": "none"}, "caBundle": bundle});
        json!({"webhooks": [{"name": "a.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client}]})
    };
    let webhook = objects::object(admission, "ValidatingWebhookConfiguration", name)
        .with(webhooks(""))
        .annotated("note", "declared");
    let rbac = "rbac.authorization.k8s.io/v1";
    let selector = json!({"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}});
    let role = objects::object(rbac, "ClusterRole", name)
        .with(json!({"aggregationRule": {"clusterRoleSelectors": [selector]}, "rules": []}));
    let app = objects::deployment("app", "nginx").with(json!({"spec": {"replicas": 1}}));

    let release = json!({"type": "kubernetes:helm.sh/v3:Release", "properties": {"name": "web", "chart": "./chart"}});
    let stack = Stack::yaml(&bed, &json!({"resources": {"web": release}}).to_string());
    stack.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}");
    for (file, object) in [("webhook", webhook), ("role", role), ("app", app)] {
        stack.write(format!("chart/templates/{file}.yaml"), object.to_string());
    }
    stack.up().ok();
    bed.patch(admission, "ValidatingWebhookConfiguration", name, webhooks("Y2E="));
    testbed::until("the aggregated rules", || {
        bed.get(rbac, "ClusterRole", name).unwrap()["rules"][0].is_object()
    });
    assert_eq!(nightly_job(&stack).ok().warnings(), [""; 0]);

    kubectl(&bed, &["scale", "deployment/app", "--replicas=0"]);
    kubectl(
        &bed,
        &["annotate", "--overwrite", "validatingwebhookconfiguration", name, "note=edited"],
    );
    nightly_job(&stack).failed(&["no changes were expected", "/app was edited: spec.replicas"]);
    assert_eq!(stack.run(&["up", "--refresh"]).ok().changes(), ["update web"]);
    assert_eq!(bed.get("apps/v1", "Deployment", "app").unwrap()["spec"]["replicas"], 1);
    let webhook = bed.get(admission, "ValidatingWebhookConfiguration", name).unwrap();
    assert_eq!(webhook["metadata"]["annotations"]["note"], "declared");
    assert_eq!(webhook["webhooks"][0]["clientConfig"]["caBundle"], "Y2E=");
}

#[test]
fn a_rule_that_is_inserted_at_the_top_is_shown_alone() {
    let bed = Bed::new();
    let program = |resources: &[&str]| {
        let rule = |resource| json!({"apiGroups": [""], "resources": [resource], "verbs": ["get"]});
        let rules: Value = resources.iter().map(rule).collect();
        let role = objects::object("rbac.authorization.k8s.io/v1", "Role", "app");
        objects::program([("app".into(), role.with(json!({"rules": rules})))])
    };
    let stack = Stack::yaml(&bed, &program(&["pods", "nodes", "events"]));
    stack.up().ok();
    stack.program(&program(&["secrets", "pods", "nodes", "events"]));
    let shown = stack.run(&["preview", "--diff"]).ok().output();
    assert!(shown.contains("+ [0]: {") && shown.contains("secrets"), "{shown}");
    assert!(
        !["pods", "nodes", "events"].iter().any(|moved| shown.contains(&format!("{moved:?}"))),
        "{shown}"
    );
}
