//! What a released plugin stored, today's plugin opens, changes and deletes.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testbed::{Bed, Plugin, RELEASES, Release, Stack, Tool};

use crate::harness::objects;
use crate::harness::{Change, Failed, Launch, Provider};
use crate::manifests::releases::Rig;
use crate::manifests::releases::failures::kill_during;
use crate::takeover::{Trip, components_trip};

/// Every secret of the program begins with this. Its length is a multiple of three, so they share a beginning in
/// base64 too.
const SECRET: &str = "planted-secret-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum StateForm {
    Plain,
    /// With the config key `compactState`.
    Compact,
}

#[test]
fn a_released_stack_opens_unchanged_and_can_be_updated_and_destroyed() {
    for &release in RELEASES {
        open_update_and_destroy_stack_of(release, StateForm::Plain);
    }
}

#[test]
fn a_released_compact_state_opens_unchanged_and_can_be_updated_and_destroyed() {
    for release in releases_that_document("docs/configuration.md", "compactState") {
        open_update_and_destroy_stack_of(release, StateForm::Compact);
    }
}

fn open_update_and_destroy_stack_of(release: Release, form: StateForm) {
    let bed = Bed::new();
    bed.apply(objects::config_map("foreign", json!({"theirs": "kept"})));
    let trip = Trip::new(bed, "promises/stack", 11);
    let Trip { bed, stack, .. } = &trip;
    stack.env("SECRET", SECRET).config("kubernetes:runHelmHooks", "true");
    if form == StateForm::Compact {
        stack.config("kubernetes:compactState", "true");
    }
    stack.plugin(Plugin::Released(release)).up().ok();
    assert_eq!(form_of_state(stack), form);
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
    assert_eq!(form_of_state(stack), form);

    trip.destroy();
    let left: Vec<_> = everything(bed).map(|object| object["data"].clone()).collect();
    assert_eq!(left, [json!({"theirs": "kept"})]);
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

#[test]
fn an_upgrade_that_was_killed_under_a_released_plugin_is_finished() {
    for &release in RELEASES {
        let mut rig = rig_with_pending_upgrade(release);
        let settings_uid = uid_of_settings(&rig);

        let writes = rig.bed.writes().len();
        assert_eq!(rig.release.preview(rig.inputs(new_image())).unwrap().0, Change::Update);
        assert!(rig.release.refresh().unwrap().is_some(), "the refresh has dropped the release");
        assert_eq!(rig.bed.writes().len(), writes);

        rig.next_run();
        assert_eq!(rig.up(new_image()).unwrap(), Change::Update);
        assert_eq!(rig.history(), ["superseded", "failed", "deployed"]);
        assert_eq!(rig.values()["image"], "nginx:2");
        assert_eq!(uid_of_settings(&rig), settings_uid);

        rig.next_run();
        assert_eq!(rig.up(new_image()).unwrap(), Change::Same);
        assert_uninstalls(&rig);
    }
}

#[test]
fn a_release_whose_upgrade_was_killed_under_a_released_plugin_can_be_destroyed() {
    for &release in RELEASES {
        assert_uninstalls(&rig_with_pending_upgrade(release));
    }
}

/// The released plugin's refresh finds the drift, and today's plugin has only the state to learn of it.
#[test]
fn drift_that_a_released_plugin_stored_is_repaired() {
    for release in releases_that_document("docs/options.md", "repairDrift") {
        let mut rig = Rig::new(Tool::Helm3);
        let repairing = json!({"pulumiOptions": {"repairDrift": true}});
        rig.next_run_on(Plugin::Released(release));
        rig.up(repairing.clone()).unwrap();
        let hotfix = json!({"spec": {"template": objects::template("app", "nginx:hotfix")}});
        rig.bed.patch("apps/v1", "Deployment", "app", hotfix);
        rig.bed.delete("v1", "ConfigMap", "settings");
        rig.release.refresh().unwrap();
        let stored_drift = rig.release.state().outputs["__drift"].clone();
        assert_eq!(stored_drift.as_object().map(|drift| drift.len()), Some(2), "{stored_drift}");

        rig.next_run();
        assert_eq!(rig.up(repairing.clone()).unwrap(), Change::Update);
        let app = rig.bed.get("apps/v1", "Deployment", "app").unwrap();
        assert_eq!(app["spec"]["template"]["spec"]["containers"][0]["image"], "nginx");
        assert_eq!(rig.values()["image"], "nginx");
        assert_eq!(rig.history(), ["deployed"], "a repair makes no revision");

        rig.next_run();
        assert_eq!(rig.up(repairing).unwrap(), Change::Same);
    }
}

/// The releases that have a feature, going by a page of their docs.
#[track_caller]
fn releases_that_document(page: &str, feature: &str) -> Vec<Release> {
    let mut releases = RELEASES.to_vec();
    releases.retain(|release| release.read(page).contains(feature));
    assert!(!releases.is_empty(), "no release has {feature} in {page}");
    releases
}

fn form_of_state(stack: &Stack) -> StateForm {
    if stack.state().to_string().contains("__managers") {
        StateForm::Compact
    } else {
        StateForm::Plain
    }
}

/// The released plugin has installed the chart, and was killed in its upgrade to [`new_image`]. Today's runs next.
fn rig_with_pending_upgrade(release: Release) -> Rig {
    let mut rig = Rig::new(Tool::Helm3);
    rig.next_run_on(Plugin::Released(release));
    rig.up(json!({})).unwrap();
    kill_during(&mut rig, Plugin::Released(release), "pre-upgrade", new_image());
    assert_eq!(rig.history(), ["deployed", "pending-upgrade"]);
    rig
}

fn new_image() -> Value {
    json!({"values": {"image": "nginx:2"}})
}

fn uid_of_settings(rig: &Rig) -> Value {
    rig.bed.get("v1", "ConfigMap", "settings").unwrap()["metadata"]["uid"].clone()
}

#[track_caller]
fn assert_uninstalls(rig: &Rig) {
    rig.release.destroy().unwrap();
    assert_eq!(rig.history(), [""; 0]);
    assert_eq!(rig.bed.get("v1", "ConfigMap", "settings"), None);
    assert_eq!(rig.bed.get("apps/v1", "Deployment", "app"), None);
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
