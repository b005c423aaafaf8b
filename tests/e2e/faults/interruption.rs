//! Ctrl-C, a killed engine and a killed plugin.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use testbed::faults::{Call, FOREVER, Fault, Proxy};
use testbed::{Bed, Stack};

use super::assert_resources_tracked;
use crate::harness::objects::{self, With};
use crate::harness::{Failed, Launch, Provider};

/// No reply, timeout or retry comes while the test lasts, so only Cancel itself can end the calls.
#[test]
fn cancel_ends_every_call_without_another_reply_and_with_everything_tracked() {
    let bed = Bed::new();
    let proxy = Proxy::start(&bed);
    let provider = Launch::new(&bed)
        .env("KUBECONFIG", &proxy.kubeconfig_path)
        .config(json!({"kubeClientSettings": {"timeout": FOREVER.as_secs()}}))
        .start();
    let names = ["waiting", "unanswered", "throttled", "deleting"];
    let resources = names.map(|name| provider.resource(name));
    let [waiting, unanswered, throttled, deleting] = &resources;
    let held = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    deleting.up(objects::config_map("deleting", json!({})).with(held)).unwrap();

    let is_for = |call: &Call, name: &str| call.is_write() && call.uri.contains(name);
    let long_pause = Fault::Throttle(FOREVER.as_secs());
    // A retry is announced only after a second, which the first pause provides.
    let mut pauses = [Fault::Throttle(1)].into_iter().chain(std::iter::repeat(long_pause.clone()));
    proxy.set(move |call| match () {
        () if is_for(call, "unanswered") => Some(Fault::Slow(FOREVER)),
        () if is_for(call, "throttled") => pauses.next(),
        () => None,
    });
    let inputs = [
        objects::deployment("waiting", "testbed/never-ready"),
        objects::config_map("", json!({})),
        objects::config_map("", json!({})),
    ];
    let creates: Vec<_> = resources
        .iter()
        .zip(inputs.clone())
        .map(|(resource, inputs)| resource.start_up(inputs))
        .collect();
    let delete = deleting.start_destroy();
    waiting.wait_for_message("0 of 1");
    throttled.wait_for_message("Retrying");
    deleting.wait_for_message("example.com/hold");
    testbed::until("the long pause", || {
        proxy.history().iter().any(|(_, fault)| fault.as_ref() == Some(&long_pause))
    });
    testbed::until("the unanswered write", || {
        bed.writes().iter().any(|write| write.name.starts_with("unanswered"))
    });

    proxy.stall();
    let before = proxy.history().len();
    assert!(!delete.is_finished() && !creates.iter().any(|create| create.is_finished()));
    provider.cancel();
    for (create, cause) in creates.into_iter().zip(["interrupted", "cancelled", "cancelled"]) {
        create.wait().failed(&[cause]);
    }
    delete.wait().failed(&["interrupted"]);
    // A shared watch may list its kind at any time, but no call may go back to its object.
    let mut late = proxy.history().split_off(before);
    late.retain(|(call, _)| {
        call.is_write() || names.iter().any(|name| call.uri.contains(&format!("/{name}")))
    });
    // The create that was waiting leaves its mark, in case a second Ctrl-C follows.
    let late: Vec<_> = late.iter().map(|(call, _)| call.uri.split('?').next().unwrap()).collect();
    assert_eq!(late, [""; 0]);

    assert_eq!(throttled.tracked(), None);
    // The state has the name of the unanswered object, and the next run learns the rest.
    unanswered.on(&Provider::start(&bed)).up(inputs[1].clone()).unwrap();
    assert_resources_tracked(&bed, &[waiting, unanswered, deleting]);
}

#[test]
fn an_orphaned_plugin_exits_and_so_do_its_children() {
    let bed = Bed::new();
    let stack = Stack::typescript(&bed, r#"new k8s.helm.v4.Chart("web", { chart: "./chart" });"#);
    stack.write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    // A Helm that hangs, after noting its own ID and the plugin's.
    stack.write(
        "bin/helm",
        "#!/bin/sh\necho $$ $PPID >\"$0.new\" && mv \"$0.new\" \"$0.ids\"\nexec sleep 600\n",
    );
    std::fs::set_permissions(stack.dir.join("bin/helm"), PermissionsExt::from_mode(0o755)).unwrap();
    stack.env("PATH", format!("{}:/usr/bin:/bin", stack.dir.join("bin").display()));

    let mut up = stack.start(&["up"]);
    let ids = testbed::eventually("Helm to start", || {
        std::fs::read_to_string(stack.dir.join("bin/helm.ids")).ok()
    });
    let is_alive = |id: &str| {
        std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
    };
    assert!(ids.split_whitespace().all(is_alive));
    up.kill();
    testbed::until("the plugin and Helm to end", || !ids.split_whitespace().any(is_alive));
}
