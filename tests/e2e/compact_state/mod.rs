//! `compactState`. The differential test and the takeover tests have it too.

mod engine;
mod twins;

use serde_json::{Value, json};
use testbed::Bed;

use crate::harness::objects::{self, With};
use crate::harness::{Change, Failed, Launch, Provider, secret};

const CRDS: (&str, &str) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
/// Where [`crd`] has its fields.
const FIELDS: &str = "spec.versions[0].schema.openAPIV3Schema.properties.spec.properties";

fn start(bed: &Bed, is_compact: bool) -> Provider {
    Launch::new(bed).config(json!({"compactState": is_compact})).start()
}

/// The CRD of a kind with these fields in its `spec`.
fn crd(bed: &Bed, kind: &str, fields: Value) -> Value {
    let schema =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    objects::crd_with_schema(&format!("{}.example.com", bed.namespace), kind, schema)
}

fn name_of(bed: &Bed, kind: &str) -> String {
    format!("{}s.{}.example.com", kind.to_lowercase(), bed.namespace)
}

fn live_fields(bed: &Bed, kind: &str) -> Value {
    let live = bed.get(CRDS.0, CRDS.1, &name_of(bed, kind)).unwrap();
    live["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
        .clone()
}

fn edit_by_hand(bed: &Bed, kind: &str, fields: Value) {
    let versions = crd(bed, kind, fields)["spec"]["versions"].clone();
    bed.patch(CRDS.0, CRDS.1, &name_of(bed, kind), json!({"spec": {"versions": versions}}));
}

#[test]
fn turning_it_on_is_no_success_for_an_object_that_is_not_ready() {
    let bed = Bed::new();
    let app = start(&bed, false).resource("app").with_timeout(2.0);
    let broken = objects::deployment("app", "testbed/never-ready");
    app.up(broken.clone()).failed(&["not ready"]);
    let (app, writes) = (app.on(&start(&bed, true)), bed.writes().len());
    app.up(broken).failed(&["not ready"]);
    assert!(app.state().outputs["__managers"].is_string());
    assert_eq!(bed.writes().len(), writes);
}

#[test]
fn turning_it_on_neither_misses_nor_repeats_a_job_that_has_gone() {
    let bed = Bed::new();
    let template = objects::template("once", "testbed/complete")
        .with(json!({"spec": {"restartPolicy": "Never"}}));
    let job =
        objects::object("batch/v1", "Job", "once").with(json!({"spec": {"template": template}}));
    let once = start(&bed, false).resource("once");
    once.up(job.clone()).unwrap();
    bed.delete("batch/v1", "Job", "once");
    let (once, writes) = (once.on(&start(&bed, true)), bed.writes().len());
    assert_eq!([(); 2].map(|()| once.up(job.clone()).unwrap()), [Change::Update, Change::Same]);
    assert_eq!(bed.writes().len(), writes);
}

#[test]
fn a_delete_still_spares_an_object_that_another_resource_has_made_anew() {
    let bed = Bed::new();
    let config = json!({"compactState": true, "enableServerSideApply": false});
    let start = || Launch::new(&bed).config(config.clone()).start();
    let [first, second] = ["first", "second"].map(|name| start().resource(name));
    let settings = objects::config_map("settings", json!({"a": "b"}));
    first.up(settings.clone()).unwrap();
    bed.delete("v1", "ConfigMap", "settings");
    let other = Provider::start(&bed);
    second.on(&other).up(settings).unwrap();
    first.on(&start()).destroy().unwrap();
    assert!(bed.get("v1", "ConfigMap", "settings").is_some());
}

#[test]
fn an_import_has_plain_schemas_and_is_no_change() {
    let bed = Bed::new();
    let widgets = crd(&bed, "Widget", json!({"size": {"type": "integer"}}));
    bed.apply(widgets.clone());
    let token = objects::token(&widgets).unwrap();
    let imported = start(&bed, true).resource("widgets").with_token(&token);
    let state = imported.import(&name_of(&bed, "Widget")).unwrap().unwrap();
    for object in [state.inputs, state.outputs] {
        assert_eq!(
            object["spec"]["versions"][0]["schema"],
            widgets["spec"]["versions"][0]["schema"]
        );
    }
    assert_eq!([(); 2].map(|()| imported.up(widgets.clone()).unwrap()), [Change::Same; 2]);
    assert_eq!(imported.refresh().unwrap().unwrap().change, Change::Same);
    assert!(!format!("{:?}", imported.state()).contains("size"));
}

#[test]
fn a_refusal_does_not_quote_a_secret_schema() {
    let bed = Bed::new();
    let mut widgets = crd(&bed, "Widget", json!({"size": {"type": "correct-horse"}}));
    widgets["spec"] = secret(widgets["spec"].take());
    let failure = start(&bed, true).resource("widgets").up(widgets).unwrap_err();
    assert!(
        failure.message.contains("[secret]") && !failure.message.contains("horse"),
        "{failure:?}"
    );
}

#[test]
fn render_mode_writes_the_schemas() {
    let (bed, folder) = (Bed::new(), testbed::scratch_dir("rendered"));
    let config = json!({"compactState": true, "renderYamlToDirectory": folder});
    let widgets = Launch::new(&bed).config(config).start().resource("widgets");
    for (kind, change) in
        [("integer", Change::Create), ("integer", Change::Same), ("number", Change::Update)]
    {
        assert_eq!(
            widgets.up(crd(&bed, "Widget", json!({"size": {"type": kind}}))).unwrap(),
            change
        );
        let file = std::fs::read_dir(folder.join("0-crd")).unwrap().next().unwrap().unwrap();
        let text = std::fs::read_to_string(file.path()).unwrap();
        assert!(text.contains(&format!("type: {kind}")) && !text.contains("__schemas"), "{text}");
    }
}

#[test]
fn without_the_key_render_mode_writes_a_crd_with_an_empty_schema() {
    let (bed, folder) = (Bed::new(), testbed::scratch_dir("rendered"));
    let config = json!({"renderYamlToDirectory": folder});
    let mut declared = crd(&bed, "Widget", json!({}));
    declared["spec"]["versions"][0]["schema"] = json!({});
    Launch::new(&bed).config(config).start().resource("widgets").up(declared).unwrap();
    let file = std::fs::read_dir(folder.join("0-crd")).unwrap().next().unwrap().unwrap();
    assert!(std::fs::read_to_string(file.path()).unwrap().contains("schema: {}"));
}

/// Engines before 3.277 leave what `ignoreChanges` has copied in the inputs of a replacement.
#[test]
fn the_replacement_of_a_crd_with_ignored_versions_has_its_schemas_or_fails_before_the_delete() {
    let bed = Bed::new();
    let widgets = start(&bed, true).resource("widgets");
    let declared = crd(&bed, "Widget", json!({"size": {"type": "integer"}}));
    widgets.up(declared.clone()).unwrap();
    let old = widgets.state();
    let inputs = declared.with(json!({"spec": {"versions": old.inputs["spec"]["versions"]}}));

    let widgets = widgets.on(&start(&bed, true));
    widgets.check(inputs.clone()).unwrap();
    widgets.set_state(None);
    assert_eq!(widgets.check(inputs.clone()).unwrap(), old.inputs);
    // `--replace` makes no Check with the old inputs.
    widgets
        .on(&start(&bed, true))
        .check(inputs)
        .failed(&["spec.versions[0].schema", "ignoreChanges"]);
}

#[test]
fn after_an_ignored_change_neither_an_edit_by_hand_nor_a_lost_cluster_is_a_change() {
    let (bed, ignored) = (Bed::new(), format!("{FIELDS}.size"));
    let widgets = start(&bed, true).resource("widgets").with_ignore_changes(&[&ignored]);
    let fields =
        |size: &str, color: &str| json!({"size": {"type": size}, "color": {"type": color}});
    widgets.up(crd(&bed, "Widget", fields("integer", "string"))).unwrap();
    let changed = crd(&bed, "Widget", fields("number", "string"));
    assert_eq!(widgets.up(changed.clone()).unwrap(), Change::Same);

    let config =
        json!({"compactState": true, "skipUpdateUnreachable": true, "kubeconfig": "/gone"});
    let offline = widgets.on(&Launch::new(&bed).config(config).start());
    assert_eq!(offline.up(changed.clone()).unwrap(), Change::Same);
    edit_by_hand(&bed, "Widget", fields("integer", "boolean"));
    assert_eq!(widgets.up(changed.clone()).unwrap(), Change::Same);
    assert_eq!(widgets.refresh().unwrap().unwrap().change, Change::Update);
    assert_eq!(widgets.up(changed).unwrap(), Change::Update);
    assert_eq!(live_fields(&bed, "Widget"), fields("integer", "string"));
}
