//! Provider config that changes what happens to resources.

use testbed::Stack;

use super::*;
use crate::harness::in_background;

#[test]
fn only_adding_a_proxy_to_a_kubeconfig_replaces_nothing() {
    let bed = Bed::new();
    let program = r#"
        const provider = new k8s.Provider("explicit", {kubeconfig: process.env.INLINE});
        new k8s.core.v1.ConfigMap("settings", {}, {provider});"#;
    let stack = Stack::typescript(&bed, program);
    stack.env("INLINE", bed.admin.kubeconfig.to_string()).up().ok();
    let mut kubeconfig = bed.admin.kubeconfig.clone();
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = "http://127.0.0.1:1".into();
    let changes = stack.env("INLINE", kubeconfig.to_string()).preview().ok().changes();
    assert!(changes.iter().all(|change| change == "update explicit"), "{changes:?}");
}

#[test]
fn an_unreachable_cluster_fails_unless_a_switch_says_otherwise() {
    let (bed, resource) = start();
    resource.up(labelled(json!({}))).unwrap();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let kubeconfig =
        bed.admin.kubeconfig.to_string().replace(&bed.cluster.server, &format!("https://{closed}"));
    let refresh = |switch: &str| {
        let provider =
            Launch::new(&bed).config(json!({"kubeconfig": kubeconfig, switch: "true"})).start();
        let copy = provider.resource("app");
        copy.set_state(resource.tracked());
        in_background(move || copy.refresh())
    };
    let [plain, skipping, deleting] =
        ["enablePatchForce", "skipUpdateUnreachable", "deleteUnreachable"].map(refresh);
    plain.wait().failed(&[&closed.to_string()]);
    assert_eq!(skipping.wait().unwrap().unwrap().change, Change::Same);
    assert_eq!(deleting.wait().unwrap(), None);
}

#[test]
fn strict_mode_wants_an_explicit_provider_with_a_kubeconfig_and_a_context() {
    let bed = Bed::new();
    Launch::new(&bed)
        .config(json!({"strictMode": "true"}))
        .try_start()
        .map(drop)
        .failed(&["\"kubeconfig\"", "\"context\""]);
    let stack = Stack::yaml(&bed, &objects::program([("app".into(), labelled(json!({})))]));
    stack.config("kubernetes:strictMode", "true").up().failed(&["prohibits the default provider"]);
    assert!(bed.writes().is_empty());
}

#[test]
fn reject_unknown_resources_makes_a_typo_an_error() {
    let provider =
        Launch::new(&Bed::new()).config(json!({"rejectUnknownResources": "true"})).start();
    let typo = objects::service("app").with(json!({"spec": {"clusterIp": "None"}}));
    provider.resource("app").check(typo).failed(&["spec.clusterIp", "Did you mean \"clusterIP\"?"]);
}
