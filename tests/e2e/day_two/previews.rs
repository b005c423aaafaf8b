//! A preview warns of an object that exists already and of a misspelt selector, and raises no false alarm.

use serde_json::{Value, json};
use testbed::{Bed, Stack, Tool};

use crate::harness::objects::{self, With};
use crate::harness::{Change, Launch, Provider, UNKNOWN};
use crate::manifests::releases::Rig;

fn account(name: &str) -> Value {
    objects::object("v1", "ServiceAccount", name).annotated("a", "first-note")
}

fn service(app: &str) -> Value {
    objects::service("web").with(json!({"spec": {"selector": {"app": app}}}))
}

fn limited(bed: &Bed, verbs: Value) -> Provider {
    let resources = ["serviceaccounts", "services", "deployments"];
    let identity =
        bed.limited(json!([{"apiGroups": ["", "apps"], "resources": resources, "verbs": verbs}]));
    Launch::new(bed).env("KUBECONFIG", &identity.kubeconfig_path).start()
}

#[test]
fn a_preview_says_that_an_object_exists_unless_the_update_replaces_it() {
    let bed = Bed::new();
    bed.apply(account("app"));
    let mut program: Value =
        serde_json::from_str(&objects::program([("app".into(), account("app"))])).unwrap();
    program["resources"]["app"]["options"] =
        json!({"deleteBeforeReplace": true, "replaceOnChanges": ["metadata"]});
    let stack = Stack::yaml(&bed, &program.to_string());
    let warnings = stack.preview().ok().warnings();
    assert!(
        matches!(&warnings[..], [it] if it.contains("already exists") && it.contains("pulumi import")),
        "{warnings:?}"
    );

    bed.delete("v1", "ServiceAccount", "app");
    stack.up().ok();
    let urn = stack.resource("app")["urn"].clone();
    assert_eq!(
        stack.run(&["preview", "--replace", urn.as_str().unwrap()]).ok().warnings(),
        [""; 0]
    );
    let replacing = stack.edit("first-note", "second-note").preview();
    assert_eq!(replacing.ok().changes(), ["replace app"]);
    assert!(!replacing.output().contains("exists"), "{}", replacing.output());
}

#[test]
fn an_object_that_exists_is_found_without_a_dry_run_too() {
    let bed = Bed::new();
    bed.apply(account("taken"));
    Provider::start(&bed).resource("other").up(account("of-pulumi")).unwrap();
    let with = |config: Value| Launch::new(&bed).config(config).start();
    let unknown = |name: &str| account(name).annotated("a", UNKNOWN);
    for (case, provider, inputs, is_told) in [
        ("another stack's", with(json!({})), account("of-pulumi"), true),
        ("client-side", with(json!({"enableServerSideApply": false})), account("taken"), true),
        ("an unknown input", with(json!({})), unknown("taken"), true),
        ("may only read", limited(&bed, json!(["get"])), account("taken"), true),
        ("may not read", limited(&bed, json!(["create", "patch"])), account("taken"), true),
        ("may do neither", limited(&bed, json!(["list"])), account("taken"), false),
        ("upsert", with(json!({"upsertExistingObjects": true})), account("taken"), false),
        ("a free name", with(json!({})), unknown("free"), false),
        ("an unknown name", with(json!({})), account(UNKNOWN), false),
        ("auto-named", with(json!({})), unknown(""), false),
    ] {
        let resource = provider.resource("taken");
        resource.preview(inputs).unwrap();
        let said = resource.messages().iter().any(|it| it.text.contains("already exists"));
        assert_eq!(said, is_told, "{case}: {:?}", resource.messages());
    }
}

#[test]
fn a_new_object_costs_one_request_with_or_without_an_unknown_input() {
    let bed = Bed::new();
    let provider = Provider::start(&bed);
    for inputs in [account("a"), account("b").annotated("a", UNKNOWN)] {
        provider.resource("app").preview(inputs).unwrap();
    }
    let requests = bed.requests().into_iter().filter(|it| it.resource == "serviceaccounts");
    assert_eq!(requests.map(|it| it.verb).collect::<Vec<_>>(), ["patch", "get"]);
}

#[test]
fn a_replacement_and_the_orphan_of_a_killed_run_are_no_alarm() {
    let bed = Bed::new();
    let settings = Provider::start(&bed).resource("settings");
    settings.up(objects::config_map("settings", json!({"a": "1"}))).unwrap();
    let settings = settings.on(&Provider::start(&bed));
    let (change, _) = settings.preview(objects::config_map("settings", json!({"a": "2"}))).unwrap();
    assert_eq!((change, settings.messages().len()), (Change::Replace, 0));

    let (killed, slow) = (Provider::start(&bed), objects::deployment("app", "testbed/never-ready"));
    let creating = killed.resource("app").start_up(slow.clone());
    bed.wait_for("apps/v1", "Deployment", "app");
    killed.process().signal_group(libc::SIGKILL);
    creating.wait().unwrap_err();
    let app = Provider::start(&bed).resource("app");
    app.preview(slow).unwrap();
    assert_eq!(app.messages().len(), 0, "{:?}", app.messages());
}

#[test]
fn a_misspelt_selector_draws_a_warning_although_its_workload_comes_later() {
    let bed = Bed::new();
    let program = format!(
        r#"const service = new k8s.core.v1.Service("web", {});
        const first = new k8s.apps.v1.Deployment("web", {}, {{dependsOn: [service]}});
        // More"#,
        service("wbe"),
        objects::deployment("web", "nginx")
    );
    let stack = Stack::typescript(&bed, &program);
    let preview = stack.preview();
    let warning = format!(
        "The selector of Service {}/web matches no pod of this program. It has `app: wbe`. Did you mean `app: web`, as in Deployment web?",
        bed.namespace
    );
    assert_eq!(preview.ok().warnings(), [warning.as_str()]);
    assert!(preview.stdout.contains(&warning), "{}", preview.stdout);

    let last = format!(
        r#"new k8s.apps.v1.Deployment("wbe", {}, {{dependsOn: [first]}});"#,
        objects::deployment("wbe", "nginx")
    );
    assert_eq!(stack.edit("// More", &last).preview().ok().warnings(), [""; 0]);
}

#[test]
fn a_selector_is_held_against_the_programs_workloads_alone() {
    let bed = Bed::new();
    bed.apply(objects::object("v1", "ServiceAccount", "default"));
    bed.apply(objects::object("v1", "Pod", "cache-0").with(objects::template("cache", "nginx")));
    let workload = |app: &str| objects::deployment(app, "nginx");
    let unknown =
        workload("later").with(json!({"spec": {"template": {"metadata": {"labels": UNKNOWN}}}}));
    let elsewhere = workload("web").with(json!({"metadata": {"namespace": "other"}}));
    let database = objects::object("example.com/v1", "Database", "wbe");
    let admin = || Provider::start(&bed);
    for (provider, app, others, expected) in [
        // The Pod on the cluster neither draws a warning nor prevents one.
        (admin(), "cahce", vec![], None),
        (admin(), "cache", vec![workload("cachy")], Some("as in Deployment cachy")),
        (
            limited(&bed, json!(["get"])),
            "wbe",
            vec![workload("web")],
            Some("no pod of this program"),
        ),
        (admin(), "queue", vec![workload("web")], None),
        (admin(), "wbe", vec![workload("web"), unknown], None),
        (admin(), "wbe", vec![elsewhere], None),
        (admin(), "wbe", vec![workload("web"), database], None),
    ] {
        let resource = provider.resource("service");
        resource.preview(service(app)).unwrap();
        for other in &others {
            provider.resource("other").check(other.clone()).unwrap();
        }
        provider.cancel();
        let warnings = resource.warnings().concat();
        assert!(
            expected.map_or(warnings.is_empty(), |it| warnings.contains(it)),
            "{app} {others:?}: {warnings}"
        );
    }
}

#[test]
fn a_preview_says_that_a_release_exists() {
    let rig = Rig::new(Tool::Helm3);
    rig.up(json!({})).unwrap();
    let launch = Launch::new(&rig.bed).tools(&[Tool::Helm3]);
    let other = launch.start().resource("other").with_token("kubernetes:helm.sh/v3:Release");
    other.preview(rig.inputs(json!({}))).unwrap();
    assert!(other.warnings().concat().contains("already exists"), "{:?}", other.messages());
}
