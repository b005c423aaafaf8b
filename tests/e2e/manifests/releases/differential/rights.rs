//! An identity with only the rights that Helm needs for the generated charts.

use serde_json::{Value, json};
use testbed::{Bed, Identity};

use crate::harness::objects::{self, With};

const RBAC: &str = "rbac.authorization.k8s.io";
/// Helm lists and watches none of a chart's objects, apart from Jobs and Pods that are hooks.
const OBJECT_VERBS: [&str; 5] = ["get", "create", "patch", "update", "delete"];

fn rule(resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": ["*"], "resources": resources, "verbs": verbs})
}

pub fn identity(bed: &Bed) -> Identity {
    let objects = [
        "configmaps",
        "cronjobs",
        "deployments",
        "gadgets",
        "jobs",
        "networkpolicies",
        "persistentvolumeclaims",
        "poddisruptionbudgets",
        "pods",
        "serviceaccounts",
        "services",
        "statefulsets",
        "widgets",
    ];
    let identity = bed.limited(json!([
        rule(&objects, &OBJECT_VERBS),
        rule(&["jobs", "pods"], &["list", "watch"]),
        rule(&["replicasets"], &["list"]),
        // Helm's records need no patch. Only the chart's own Secret does.
        rule(&["secrets"], &["get", "list", "create", "update", "delete"]),
        rule(&["secrets"], &["patch"]).with(json!({"resourceNames": ["login"]})),
    ]));

    let cluster_wide = [
        "apiservices",
        "clusterroles",
        "customresourcedefinitions",
        "validatingwebhookconfigurations",
    ];
    let rules = [rule(&cluster_wide, &OBJECT_VERBS), rule(&["clusterroles"], &["escalate"])];
    let named = |kind| objects::object(&format!("{RBAC}/v1"), kind, &identity.user);
    bed.apply(named("ClusterRole").with(json!({"rules": rules})));
    bed.apply(named("ClusterRoleBinding").with(json!({
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": identity.user},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": identity.user}],
    })));
    let attributes = json!({"verb": "escalate", "group": RBAC, "resource": "clusterroles"});
    let review = json!({"spec": {"user": identity.user, "resourceAttributes": attributes}});
    testbed::until("the ClusterRole to take effect", || {
        let reply =
            bed.client().post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review);
        reply.ok()["status"]["allowed"] == true
    });
    identity
}
