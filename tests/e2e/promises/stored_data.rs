//! What a released plugin stored, today's plugin opens, changes and deletes.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testbed::{Bed, Plugin, RELEASES, Stack, Tool};

use crate::harness::objects;
use crate::harness::{Change, Failed, Launch, Provider};
use crate::manifests::releases::Rig;
use crate::manifests::releases::failures::kill_during;
use crate::takeover::{Trip, components_trip};

/// Every secret of the program begins with this. Its length is a multiple of three, so they share a beginning in
/// base64 too.
const SECRET: &str = "planted-secret-";

#[test]
fn a_released_stack_opens_unchanged_and_can_be_updated_and_destroyed() {
    for &release in RELEASES {
        let bed = Bed::new();
        bed.apply(objects::config_map("foreign", json!({"theirs": "kept"})));
        let trip = Trip::new(bed, "promises/stack", 11);
        let Trip { bed, stack, .. } = &trip;
        stack.env("SECRET", SECRET).config("kubernetes:runHelmHooks", "true");
        stack.plugin(Plugin::Released(release)).up().ok();
        let (made, outputs) = (trip.live(), stack.outputs());
        assert_eq!(outputs["secrets"], json!([BASE64_STANDARD.encode(SECRET), SECRET]));
        assert_eq!(holders_of(bed, "one"), 12, "the secrets must reach the cluster");
        assert_no_secret_in_clear(stack);

        // A refresh rewrites the state, so the release's own is opened first.
        let writes = bed.writes().len();
        stack.plugin(Plugin::Ours).preview().ok().assert_no_changes();
        stack.up().ok().assert_no_changes();
        assert_no_secret_in_clear(stack);
        stack.refresh().ok().assert_no_changes();
        assert_no_secret_in_clear(stack);
        stack.preview().ok().assert_no_changes();
        stack.up().ok().assert_no_changes();
        trip.assert_no_writes_after(writes);
        assert_eq!(stack.outputs(), outputs);

        let changes = stack.env("REVISION", "two").up().ok().changes();
        let replaced: Vec<_> = changes.iter().filter(|it| !it.starts_with("update ")).collect();
        let hook = |name| format!("replace chart:{}/{name}-hook", bed.namespace);
        assert_eq!(replaced, [&hook("post"), &hook("pre"), "replace replaced"]);
        trip.assert_edited(&made);
        assert_eq!((holders_of(bed, "one"), holders_of(bed, "two")), (0, 12));
        assert_eq!(helm_statuses(bed), ["superseded", "deployed"]);
        assert_eq!(stack.outputs(), outputs);
        assert_no_secret_in_clear(stack);

        trip.destroy();
        let left: Vec<_> = everything(bed).map(|object| object["data"].clone()).collect();
        assert_eq!(left, [json!({"theirs": "kept"})]);
    }
}

/// The SDKs' own components call the invokes, and every component's children must keep their names.
#[test]
fn released_components_keep_their_children() {
    for &release in RELEASES {
        let trip = components_trip();
        trip.stack.plugin(Plugin::Released(release)).up().ok();
        let made = trip.live();
        trip.take_over();
        trip.edit(&made);
        trip.destroy();
    }
}

#[test]
fn the_partial_state_of_a_released_plugin_is_completed() {
    for &release in RELEASES {
        let bed = Bed::new();
        let released = Launch::on(Plugin::Released(release), &bed).start();
        let web = released.resource("web");
        let mut deployment = objects::deployment("web", "testbed/ready-when:go");
        deployment["metadata"] = json!({});
        let creating = web.start_up(deployment.clone());
        web.wait_for_message("0 of 1");
        released.cancel();
        let partial = creating.wait().failed(&["interrupted"]).partial.expect("partial state");

        bed.signal("go");
        let web = web.on(&Provider::start(&bed));
        assert_eq!(web.up(deployment).unwrap(), Change::Update);
        let outputs = web.state().outputs;
        assert_eq!(outputs["metadata"]["uid"], partial.outputs["metadata"]["uid"]);
        assert_eq!(outputs["status"]["readyReplicas"], 1);
    }
}

/// There is no state yet, so only the label on Helm's record says whose install it was.
#[test]
fn an_install_that_was_killed_under_a_released_plugin_recovers() {
    for &release in RELEASES {
        let mut rig = Rig::new(Tool::Helm3);
        kill_during(&mut rig, Plugin::Released(release), "pre-install", json!({}));
        assert_eq!(rig.history(), ["pending-install"]);
        assert_eq!(rig.up(json!({})).unwrap(), Change::Create);
        assert_eq!(rig.history().last().unwrap(), "deployed");
    }
}

#[track_caller]
fn assert_no_secret_in_clear(stack: &Stack) {
    let state = fs::read_to_string(stack.checkpoint_path()).unwrap();
    let forms = [SECRET.to_owned(), BASE64_STANDARD.encode(SECRET)];
    let leaks: Vec<_> =
        state.lines().filter(|line| forms.iter().any(|form| line.contains(form))).collect();
    assert!(leaks.is_empty(), "the state has secrets in clear: {leaks:#?}");
}

/// How many objects hold the secret of this revision of the program.
fn holders_of(bed: &Bed, revision: &str) -> usize {
    let note = format!("{SECRET}{revision}");
    everything(bed).filter(|object| object.to_string().contains(&note)).count()
}

/// The status of each of Helm's records, oldest first.
fn helm_statuses(bed: &Bed) -> Vec<Value> {
    let labels = bed.list("v1", "Secret").into_iter().map(|it| it["metadata"]["labels"].clone());
    labels.filter(|it| it["owner"] == "helm").map(|it| it["status"].clone()).collect()
}

/// All objects of the program's kinds, with or without its labels.
fn everything(bed: &Bed) -> impl Iterator<Item = Value> {
    let jobs = bed.list("batch/v1", "Job");
    let all = crate::takeover::objects_on(bed).into_iter().chain(jobs);
    all.filter(|object| object["metadata"]["name"] != "kube-root-ca.crt")
}
