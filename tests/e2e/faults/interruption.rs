//! Ctrl-C, a killed engine and a killed plugin.

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use serde_json::json;
use testbed::faults::{Call, Fault};
use testbed::{Bed, Stack};

use super::{assert_resources_tracked, behind_proxy};
use crate::harness::objects::{self, With};
use crate::harness::{Failed, Provider, assert_within_a_second};

#[test]
fn cancel_returns_within_a_second_with_everything_tracked() {
    assert_within_a_second(|_| {
        let bed = Bed::new();
        let (proxy, provider) = behind_proxy(&bed);
        let resources =
            ["waiting", "unanswered", "throttled", "deleting"].map(|name| provider.resource(name));
        let [waiting, unanswered, throttled, deleting] = &resources;
        let held = json!({"metadata": {"finalizers": ["example.com/hold"]}});
        deleting.up(objects::config_map("deleting", json!({})).with(held)).unwrap();

        let is_for = |call: &Call, name: &str| call.is_write() && call.uri.contains(name);
        proxy.set(move |call| match () {
            () if is_for(call, "unanswered") => Some(Fault::Slow(Duration::from_secs(600))),
            () if is_for(call, "throttled") => Some(Fault::Refuse(429)),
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
        testbed::until("the unanswered write", || {
            bed.writes().iter().any(|write| write.name.starts_with("unanswered"))
        });

        let start = Instant::now();
        provider.cancel();
        creates.into_iter().for_each(|create| drop(create.wait().failed(&[])));
        delete.wait().failed(&["interrupted"]);
        let elapsed = start.elapsed();

        assert_eq!(throttled.tracked(), None);
        // The state has the name of the unanswered object, and the next run learns the rest.
        unanswered.on(&Provider::start(&bed)).up(inputs[1].clone()).unwrap();
        assert_resources_tracked(&bed, &[waiting, unanswered, deleting]);
        elapsed
    });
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

#[test]
fn after_a_hard_kill_already_exists_says_who_made_the_object_and_how_to_adopt_it() {
    let bed = Bed::new();
    let deployment = objects::deployment("web", "testbed/ready-when:go");
    let stack = Stack::yaml(&bed, &objects::program([("web".into(), deployment)]));
    stack.start(&["up"]).wait_for_message("0 of 1").kill().wait().failed(&[]);
    stack.run(&["cancel", "--yes"]).ok();
    bed.signal("go");

    let made = bed.wait_for("apps/v1", "Deployment", "web");
    let id = format!("{}/web", bed.namespace);
    stack.up().failed(&["already exists", "Pulumi", "import", &id, "upsertExistingObjects"]);

    stack
        .edit(
            r#""type": "kubernetes"#,
            &format!(r#""options": {{"import": "{id}"}}, "type": "kubernetes"#),
        )
        .up()
        .ok();
    assert_eq!(stack.resource("web")["outputs"]["metadata"]["uid"], made["metadata"]["uid"]);
}
