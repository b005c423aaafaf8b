//! The option `upgradeCrds`, and the warning without it.

use super::*;

const CRD: [&str; 2] = ["apiextensions.k8s.io/v1", "CustomResourceDefinition"];

fn group(rig: &Rig) -> String {
    format!("{}.example.com", rig.bed.namespace)
}

/// The CRD of a kind whose `spec` has these fields.
pub(super) fn crd(rig: &Rig, kind: &str, fields: &[&str]) -> Value {
    let fields: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
    let spec = json!({"type": "object", "properties": fields});
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    objects::crd_with_schema(&group(rig), kind, schema)
}

/// Replaces the chart's `crds/`, and goes on with the next run.
fn set_crds(rig: &mut Rig, crds: &[Value]) {
    write(&rig.chart, "crds/all.yaml", manifest(crds));
    rig.next_run();
}

pub(super) fn live_crd(rig: &Rig, plural: &str) -> Option<Value> {
    rig.bed.get(CRD[0], CRD[1], &format!("{plural}.{}", group(rig)))
}

/// The fields of a Widget's `spec`, by the CRD on the cluster.
pub(super) fn widget_fields(rig: &Rig) -> Vec<String> {
    let crd = live_crd(rig, "widgets").unwrap();
    let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["properties"].as_object().unwrap().keys().cloned().collect()
}

pub(super) fn widget(rig: &Rig, name: &str, spec: Value) -> Value {
    objects::object(&format!("{}/v1", group(rig)), "Widget", name).with(json!({"spec": spec}))
}

fn upgrading() -> Value {
    json!({"pulumiOptions": {"upgradeCrds": true}})
}

#[test]
fn a_preview_warns_of_outdated_crds_and_the_option_alone_upgrades_them() {
    let mut rig = Rig::new(Tool::Helm3);
    let first = crd(&rig, "Widget", &["size"]);
    set_crds(&mut rig, &[first]);
    rig.up(json!({})).unwrap();
    rig.release.preview(rig.inputs(image("nginx:2"))).unwrap();
    assert_eq!(rig.release.warnings(), [""; 0]);

    let second = [
        crd(&rig, "Widget", &["colour", "size"]).annotated("pulumi.com/timeoutSeconds", "90"),
        crd(&rig, "Gadget", &["size"]),
    ];
    set_crds(&mut rig, &second);
    rig.release.preview(rig.inputs(json!({}))).unwrap();
    let warnings = rig.release.warnings().concat();
    for part in ["widgets.", "gadgets.", "(missing)", "upgradeCrds"] {
        assert!(warnings.contains(part), "{warnings}");
    }
    rig.up(json!({})).unwrap();
    assert!(widget_fields(&rig) == ["size"] && live_crd(&rig, "gadgets").is_none());

    rig.next_run();
    let writes = rig.bed.writes().len();
    rig.release.preview(rig.inputs(upgrading())).unwrap();
    let plan = rig.release.wait_for_message("(upgradeCrds)").text;
    assert!(
        plan.contains("add CustomResourceDefinition gadgets.") && plan.contains("colour"),
        "{plan}"
    );
    assert!(rig.bed.writes().len() == writes && rig.release.warnings().is_empty());
    rig.up(upgrading()).unwrap();
    assert!(widget_fields(&rig) == ["colour", "size"] && live_crd(&rig, "gadgets").is_some());
    assert!(!live_crd(&rig, "widgets").unwrap().to_string().contains("pulumi.com"));
    assert_eq!(rig.history().len(), 2, "an option alone makes no revision");
    assert_eq!(rig.up(upgrading()).unwrap(), Change::Same);
}

#[test]
fn crds_are_upgraded_before_the_chart_is_rendered_and_never_deleted() {
    let mut rig = Rig::new(Tool::Helm4);
    let first = [crd(&rig, "Widget", &["size"]), crd(&rig, "Dropped", &["size"])];
    let moved = crd(&rig, "Gadget", &["size"]);
    rig.template("moved", moved.clone());
    set_crds(&mut rig, &first);
    rig.up(upgrading()).unwrap();

    let mut second = crd(&rig, "Widget", &["colour", "size"]);
    let v2 = second["spec"]["versions"][0].clone().with(json!({"name": "v2", "storage": false}));
    second["spec"]["versions"].as_array_mut().unwrap().push(v2);
    let has_v2 = format!("{{{{ .Capabilities.APIVersions.Has `{}/v2/Widget` }}}}", group(&rig));
    rig.template(
        "moved",
        widget(&rig, "app", json!({"colour": "red", "size": format!("is {has_v2}")})),
    );
    set_crds(&mut rig, &[second, moved]);
    rig.release.preview(rig.inputs(upgrading())).unwrap();
    rig.up(upgrading()).unwrap();
    let live = rig.bed.get(&format!("{}/v1", group(&rig)), "Widget", "app").unwrap();
    assert_eq!(live["spec"], json!({"colour": "red", "size": "is true"}));

    rig.release.destroy().unwrap();
    for plural in ["widgets", "droppeds", "gadgets"] {
        let crd = live_crd(&rig, plural).expect(plural);
        assert!(crd["metadata"]["deletionTimestamp"].is_null(), "{plural}");
    }
}

#[test]
fn an_upgrade_of_crds_that_would_lose_data_is_refused_before_any_write() {
    let mut rig = Rig::new(Tool::Helm3);
    let first = crd(&rig, "Widget", &["colour", "size", "unused"]);
    set_crds(&mut rig, std::slice::from_ref(&first));
    rig.up(upgrading()).unwrap();
    rig.bed.apply(widget(&rig, "theirs", json!({"colour": "red", "size": "big"})));
    let gadget = crd(&rig, "Gadget", &["size"]);

    let without_colour = crd(&rig, "Widget", &["size"]);
    let mut without_v1 = first.clone();
    without_v1["spec"]["versions"][0]["name"] = "v2".into();
    let other_scope = first.with(json!({"spec": {"scope": "Cluster"}}));
    let earlier = rig.bed.writes().len();
    for (new, cause) in [
        (&without_colour, &["spec.colour from Widget", "theirs", "guardData: false"][..]),
        (&without_v1, &["storedVersions"]),
        (&other_scope, &["spec.scope", "immutable"]),
    ] {
        set_crds(&mut rig, &[gadget.clone(), new.clone()]);
        rig.release.preview(rig.inputs(upgrading())).failed(cause);
        rig.up(upgrading()).failed(cause);
    }
    // Only the release's lock is written.
    let writes = rig.bed.writes().split_off(earlier);
    assert!(writes.iter().all(|write| write.resource == "secrets"), "{writes:?}");
    assert_eq!(rig.history(), ["deployed"]);

    let without_unused = crd(&rig, "Widget", &["colour", "size"]);
    set_crds(&mut rig, &[without_unused]);
    rig.up(upgrading()).unwrap();
    assert_eq!(widget_fields(&rig), ["colour", "size"]);
    set_crds(&mut rig, &[without_colour]);
    rig.up(upgrading().with(json!({"pulumiOptions": {"guardData": false}}))).unwrap();
    assert_eq!(widget_fields(&rig), ["size"]);
}

#[test]
fn a_conversion_webhook_goes_if_the_chart_drops_it_and_stays_if_somebody_else_has_set_it_up() {
    let mut rig = Rig::new(Tool::Helm3);
    let client = json!({"service": {"name": "converter", "namespace": rig.bed.namespace}});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
    let converted = json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}});
    let [widget, gadget, gizmo] = ["Widget", "Gadget", "Gizmo"].map(|kind| crd(&rig, kind, &["a"]));
    let first = [
        widget.clone().with(converted.clone()),
        gadget.clone().with(converted.clone()),
        gizmo.clone(),
    ];
    set_crds(&mut rig, &first);
    rig.up(upgrading()).unwrap();
    rig.bed.patch(CRD[0], CRD[1], &format!("gizmos.{}", group(&rig)), converted);

    let unconverted = json!({"spec": {"conversion": {"strategy": "None"}}});
    set_crds(&mut rig, &[widget, gadget.with(unconverted), gizmo]);
    rig.release.preview(rig.inputs(upgrading())).unwrap();
    rig.release.wait_for_message("spec.conversion.strategy");
    rig.up(upgrading()).unwrap();
    for (plural, strategy) in [("widgets", "None"), ("gadgets", "None"), ("gizmos", "Webhook")] {
        let live = live_crd(&rig, plural).unwrap();
        assert_eq!(live["spec"]["conversion"]["strategy"], strategy, "{plural}");
    }
}
