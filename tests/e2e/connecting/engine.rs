//! A list in `$KUBECONFIG` and a token that dies in mid-run, under the real engine.

use testbed::{Stack, scratch_dir};

use super::exec_plugins::ExecPlugin;
use super::*;

/// The SDK copies `$KUBECONFIG` into an explicit provider's `kubeconfig`. The default provider finds it by itself.
const PROGRAM: &str = r#"
    const explicit = new k8s.Provider("explicit", {});
    for (const [name, provider] of [["by-default", undefined], ["by-explicit", explicit]] as const) {
        const annotations = {"pulumi.com/waitFor": "jsonpath={.metadata.labels.go}"};
        const before = new k8s.core.v1.ConfigMap(name, {metadata: {name, annotations}}, {provider});
        new k8s.core.v1.ConfigMap(`${name}-after`, {metadata: {name: `${name}-after`}}, {provider, dependsOn: before});
    }
"#;

/// A token that the server stops accepting once its service account is deleted.
fn mortal_token(bed: &Bed) -> String {
    bed.apply(
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "mortal"}}),
    );
    bed.apply(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "mortal"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "mortal", "namespace": bed.namespace}],
    }));
    let path = format!("{}/token", bed.path("v1", "ServiceAccount", "mortal"));
    bed.client().post(&path, &json!({"spec": {}})).ok()["status"]["token"].as_str().unwrap().into()
}

#[test]
fn two_kubeconfig_files_and_a_token_that_expires_work_with_default_and_explicit_providers() {
    let (bed, plugin, folder) = (Bed::new(), ExecPlugin::new(), scratch_dir("kubeconfigs"));
    let token = mortal_token(&bed);
    plugin.answers(json!({"token": token}));
    let mut clusters = bed.admin.kubeconfig.clone();
    clusters["users"] = json!([]);
    let users = json!({"users": [{"name": "testbed", "user": plugin.user()}]});
    let stack = Stack::typescript(&bed, PROGRAM);
    stack.env(
        "KUBECONFIG",
        [write(folder.join("clusters"), clusters), write(folder.join("users"), users)].join(":"),
    );

    let mut up = stack.start(&["up"]);
    let names = ["by-default", "by-explicit"];
    testbed::until("the first objects", || {
        assert!(up.is_running(), "{}", up.wait().output());
        names.iter().all(|name| bed.get("v1", "ConfigMap", name).is_some())
    });
    plugin.answers(json!({"token": bed.admin.token}));
    bed.delete("v1", "ServiceAccount", "mortal");
    let old = open(cluster_of(&bed), json!({"token": token}));
    testbed::until("the server to refuse the first token", || user_of(&old) == "refused");
    for name in names {
        bed.patch("v1", "ConfigMap", name, json!({"metadata": {"labels": {"go": "on"}}}));
    }

    let outcome = up.wait();
    assert_eq!(outcome.ok().warnings(), [""; 0]);
    assert!(
        names.iter().all(|name| bed.get("v1", "ConfigMap", &format!("{name}-after")).is_some())
    );
    assert_eq!(plugin.runs(), 4, "each provider signs in once, and renews once");
    assert!(!format!("{}{}", outcome.output(), stack.state()).contains(&token));
}
