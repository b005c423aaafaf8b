//! The API server prunes from every custom resource the fields that its CRD's new schema lacks.

use super::charts::{Chart, deployed_edition, failing_hook};
use super::*;
use crate::harness::Failed;

/// The CRD of a Widget whose `spec` has these fields.
fn crd(bed: &Bed, fields: &[&str]) -> Value {
    let fields: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
    let spec = json!({"type": "object", "properties": fields});
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    objects::crd_with_schema(&format!("{}.example.com", bed.namespace), "Widget", schema)
}

fn widget(bed: &Bed, name: &str, spec: Value) -> Value {
    let api_version = format!("{}.example.com/v1", bed.namespace);
    objects::object(&api_version, "Widget", name).with(json!({"spec": spec}))
}

/// Creates a red Widget that is in no program.
fn red_widget(bed: &Bed) -> Original<'_> {
    let widget = widget(bed, "theirs", json!({"colour": "red"}));
    bed.apply(widget.clone());
    Original::of(bed, &widget)
}

/// The fields of a Widget's `spec`, by the CRD on the cluster.
fn live_fields(bed: &Bed) -> Vec<String> {
    let live = Original::of(bed, &crd(bed, &[])).assert_kept();
    let spec = &live["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["properties"].as_object().unwrap().keys().cloned().collect()
}

const REFUSAL: [&str; 3] = ["spec.colour from Widget", "theirs", WAY_OUT];

#[test]
fn a_crd_does_not_drop_a_field_that_an_object_has() {
    for_each_case(["true", "false"], |is_server_side| {
        let bed = Bed::new();
        let config = json!({"enableServerSideApply": is_server_side});
        let resource = Launch::new(&bed).config(config).start().resource("widgets");
        resource.up(crd(&bed, &["colour", "size", "unused"])).unwrap();
        let theirs = red_widget(&bed);

        let without_colour = crd(&bed, &["size"]);
        resource.preview(without_colour.clone()).failed(&REFUSAL);
        resource.up(without_colour.clone()).failed(&REFUSAL);
        assert_eq!(theirs.assert_kept()["spec"]["colour"], "red");

        resource.up(crd(&bed, &["colour", "size"])).unwrap();
        assert_eq!(live_fields(&bed), ["colour", "size"]);
        resource.up(Guard::Off.set_on(&without_colour)).unwrap();
        assert_eq!(live_fields(&bed), ["size"]);
    });
}

#[test]
fn a_release_drops_a_field_from_a_schema_only_if_no_other_object_than_its_own_has_it() {
    let bed = Bed::new();
    let own = widget(&bed, "own", json!({"colour": "blue", "shape": "round"}));
    let chart = Chart::with(&[&crd(&bed, &["colour", "shape"]), &own]);
    let release = chart.install(&bed);
    let theirs = red_widget(&bed);

    chart.set_templates(&[&crd(&bed, &["shape"]), &widget(&bed, "own", json!({"shape": "round"}))]);
    let release = in_new_run(&bed, &release);
    release.preview(chart.inputs("second")).failed(&REFUSAL);
    release.up(chart.inputs("second")).failed(&REFUSAL);
    assert_eq!(theirs.assert_kept()["spec"]["colour"], "red");
    assert_eq!(deployed_edition(&bed), "first", "the refusal has come after a write");

    chart
        .set_templates(&[&crd(&bed, &["colour"]), &widget(&bed, "own", json!({"colour": "blue"}))]);
    in_new_run(&bed, &release).up(chart.inputs("second")).unwrap();
    assert_eq!(live_fields(&bed), ["colour"]);
}

#[test]
fn a_rollback_leaves_a_schema_whose_new_field_an_object_has() {
    let bed = Bed::new();
    let chart = Chart::with(&[&crd(&bed, &["size"])]);
    let release = chart.install(&bed);

    // The object gets the new field before the upgrade, so that the test depends on no timing.
    let wider = crd(&bed, &["colour", "size"]);
    let name = text(&wider["metadata"]["name"]);
    bed.patch(
        text(&wider["apiVersion"]),
        text(&wider["kind"]),
        name,
        json!({"spec": wider["spec"]}),
    );
    let theirs = widget(&bed, "theirs", json!({}));
    bed.apply(theirs.clone());
    testbed::until("the server to go by the new schema", || {
        bed.patch(
            text(&theirs["apiVersion"]),
            "Widget",
            "theirs",
            json!({"spec": {"colour": "red"}}),
        );
        Original::of(&bed, &theirs).assert_kept()["spec"]["colour"] == "red"
    });
    chart.set_templates(&[&wider, &failing_hook("post-upgrade")]);
    let release = in_new_run(&bed, &release);
    release.up(chart.inputs("second").with(json!({"atomic": true}))).failed(&["smoke-test"]);
    assert_eq!(deployed_edition(&bed), "first");
    assert_eq!(live_fields(&bed), ["colour", "size"]);
    assert_said(&release.warnings(), &["keeps its present schema", "spec.colour"]);
}

#[test]
fn a_component_drops_a_field_from_its_crd_and_its_own_object_in_one_update() {
    let bed = Bed::new();
    let group = |field: &str| {
        let own = widget(&bed, "own", json!({field: "big"}));
        let objects = [crd(&bed, &[field, "name"]), own];
        let group =
            json!({"type": "kubernetes:yaml/v2:ConfigGroup", "properties": {"objs": objects}});
        program(json!({"widgets": group}))
    };
    let stack = Stack::yaml(&bed, &group("size"));
    stack.up().ok();
    stack.program(&group("colour"));
    stack.up().ok();
    assert_eq!(live_fields(&bed), ["colour", "name"]);
}
