//! Few rights, bad credentials and a server that is briefly away.

use std::time::{Duration, Instant};

use serde_json::json;
use testbed::faults::{Fault, Proxy};
use testbed::{Bed, Stack};

use super::{assert_resources_tracked, assert_stack_tracked};
use crate::harness::objects::{self, With};
use crate::harness::{Change, Launch};

#[test]
fn an_identity_that_may_neither_list_nor_watch_polls() {
    let bed = Bed::new();
    let verbs = json!(["get", "create", "patch", "delete"]);
    let identity =
        bed.limited(json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": verbs}]));
    let web =
        Launch::new(&bed).env("KUBECONFIG", &identity.kubeconfig_path).start().resource("web");

    for (signal, change) in [("first", Change::Create), ("second", Change::Update)] {
        let waiting =
            web.start_up(objects::deployment("web", &format!("testbed/ready-when:{signal}")));
        let polls = || {
            identity
                .requests()
                .iter()
                .filter(|it| it.verb == "get" && it.resource == "deployments")
                .count()
        };
        let before = polls();
        testbed::until("a few polls", || polls() >= before + 3 || waiting.is_finished());
        assert!(!waiting.is_finished(), "the wait ended early: {:?}", waiting.wait());
        bed.signal(signal);
        assert_eq!(waiting.wait().unwrap(), change);
    }

    let set_finalizers =
        |list| bed.patch("apps/v1", "Deployment", "web", json!({"metadata": {"finalizers": list}}));
    set_finalizers(json!(["example.com/hold"]));
    let deleting = web.start_destroy();
    web.wait_for_message("example.com/hold");
    set_finalizers(json!(null));
    deleting.wait().unwrap();
    assert_resources_tracked(&bed, &[]);
}

#[test]
fn nothing_leaves_the_state_for_a_wrong_token_or_a_passing_outage() {
    let bed = Bed::new();
    let proxy = Proxy::start(&bed);
    let stack = Stack::yaml(
        &bed,
        &objects::program([("settings".into(), objects::config_map("", json!({})))]),
    );
    stack
        .env("KUBECONFIG", &proxy.kubeconfig_path)
        .config("kubernetes:deleteUnreachable", "true")
        .up()
        .ok();

    let mut since = None;
    proxy.set(move |_| {
        (since.get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(2))
            .then_some(Fault::Refuse(503))
    });
    stack.refresh().ok().assert_no_changes();
    assert!(proxy.faults_injected() > 0);
    assert_stack_tracked(&bed, &stack);

    stack
        .write("wrong", bed.cluster.kubeconfig("wrong", &bed.namespace).to_string())
        .env("KUBECONFIG", stack.dir.join("wrong"));
    for outcome in [stack.refresh(), stack.destroy()] {
        let errors = outcome.failed(&[]).errors();
        assert!(errors[0].contains("credentials"), "{errors:#?}");
        assert_stack_tracked(&bed, &stack);
    }
}

#[test]
fn a_token_that_is_revoked_during_a_wait_is_renewed() {
    let bed = Bed::new();
    let successor = bed.limited(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    let (proxy, credential) =
        (Proxy::start(&bed), testbed::scratch_dir("credential").join("credential.json"));
    let issue = |token: &str| {
        let reply = objects::object("client.authentication.k8s.io/v1", "ExecCredential", "")
            .with(json!({"status": {"token": token}}));
        std::fs::write(&credential, reply.to_string()).unwrap();
    };
    issue(&bed.admin.token);
    let mut kubeconfig: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&proxy.kubeconfig_path).unwrap()).unwrap();
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": "cat", "args": [credential]});
    kubeconfig["users"][0]["user"] = json!({"exec": exec});
    let web = Launch::new(&bed)
        .config(json!({"kubeconfig": kubeconfig.to_string()}))
        .start()
        .resource("web");

    // Expiring watches make the wait ask again.
    proxy.set(|call| call.is_watch().then_some(Fault::Expire));
    let creating = web.start_up(objects::deployment("web", "testbed/ready-when:go"));
    web.wait_for_message("0 of 1");
    issue(&successor.token);
    let revoked = bed.admin.token.clone();
    proxy.set(move |call| (call.token == revoked).then_some(Fault::Refuse(401)));
    testbed::until("the new token", || {
        creating.is_finished()
            || proxy.history().iter().any(|(call, _)| call.token == successor.token)
    });
    bed.signal("go");
    creating.wait().unwrap();
    assert_resources_tracked(&bed, &[&web]);
}
