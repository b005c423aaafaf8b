//! Custom resources, whose operator the test plays, and expressions.

use super::*;

struct Widgets {
    bed: Bed,
    app: Resource,
    api_version: String,
}

impl Widgets {
    fn new() -> Self {
        let (bed, app) = start();
        let group = format!("{}.example.com", bed.namespace);
        bed.apply(objects::crd(&group, "Widget"));
        Self { bed, app, api_version: format!("{group}/v1") }
    }

    fn create(&self, options: Value) -> Pending<Result<Change, Failure>> {
        let widget = objects::object(&self.api_version, "Widget", "app");
        let create = self.app.start_up(widget.with(json!({"pulumiOptions": options})));
        self.bed.wait_for(&self.api_version, "Widget", "app");
        create
    }

    fn report(&self, status: Value) {
        self.bed.patch_status(&self.api_version, "Widget", "app", status);
    }
}

fn condition(kind: &str, status: &str, message: &str) -> Value {
    json!({"conditions": [{"type": kind, "status": status, "message": message}]})
}

#[test]
fn a_custom_resource_is_ready_when_it_says_so_and_not_before() {
    let widgets = Widgets::new();
    let create = widgets.create(json!({"waitFor": "ready"}));
    assert_held(&widgets.app, &create, "status");
    widgets.report(condition("Ready", "False", "warming up"));
    assert_held(&widgets.app, &create, "warming up");
    widgets.report(condition("Ready", "True", ""));
    create.wait().unwrap();
}

#[test]
fn a_script_that_changes_the_spec_meanwhile_draws_a_warning_and_the_wait_passes() {
    let widgets = Widgets::new();
    let widget = objects::object(&widgets.api_version, "Widget", "app").option("waitFor", "ready");
    let create = widgets.app.start_up(widget.spec(json!({"approved": false})));
    assert_held(&widgets.app, &create, "status");
    let path = widgets.bed.path(&widgets.api_version, "Widget", "app");
    let change = json!({"spec": {"approved": true}});
    widgets.bed.client().merge_patch(&format!("{path}?fieldManager=kubectl-patch"), &change).ok();
    assert_held(&widgets.app, &create, "somebody else (kubectl-patch) changed spec.approved");
    widgets.report(condition("Ready", "True", ""));
    create.wait().unwrap();
    assert_eq!(widgets.app.warnings().len(), 1, "{:?}", widgets.app.warnings());
}

#[test]
fn the_wait_for_that_a_timeout_suggests_lets_the_next_update_pass() {
    const EXPRESSION: &str = "jsonpath={.status.phase}=In full bloom";
    let widgets = Widgets::new();
    let create = widgets.create(json!({"waitFor": "ready", "timeoutSeconds": 5}));
    widgets.report(json!({"phase": "In full bloom"}));
    widgets.app.wait_for_message(&format!("set waitFor: {EXPRESSION}"));
    create.wait().failed(&["its phase is In full bloom", &format!("set waitFor: {EXPRESSION}\n")]);
    widgets.create(json!({"waitFor": EXPRESSION})).wait().unwrap();
}

#[test]
fn a_stalled_resource_and_fail_when_end_the_wait_at_once() {
    for (options, status) in [
        (json!({"waitFor": "ready"}), condition("Stalled", "True", "bad region")),
        (
            json!({"waitFor": "condition=Up", "failWhen": "cel=status.error != ''"}),
            json!({"error": "bad region"}),
        ),
    ] {
        let widgets = Widgets::new();
        let create = widgets.create(options);
        widgets.report(status);
        create.wait().failed(&["app failed: ", "bad region"]);
    }
}

#[test]
fn a_wildcard_path_holds_when_any_match_does() {
    let widgets = Widgets::new();
    let create = widgets.create(json!({"waitFor": "jsonpath={.status.shards[*].state}=Up"}));
    widgets.report(json!({"shards": [{"state": "Down"}, {"state": "Down"}]}));
    assert_held(&widgets.app, &create, "Down");
    widgets.report(json!({"shards": [{"state": "Down"}, {"state": "Up"}]}));
    create.wait().unwrap();
}

#[test]
fn a_route_is_not_held_by_a_parent_that_rejected_an_old_generation() {
    const GROUP: &str = "gateway.networking.k8s.io";
    let (bed, app) = start();
    bed.apply(
        objects::crd(GROUP, "HTTPRoute")
            .annotated("api-approved.kubernetes.io", "unapproved, for tests"),
    );
    let api_version = format!("{GROUP}/v1");
    let route = |gateway| {
        objects::object(&api_version, "HTTPRoute", "app")
            .spec(json!({"parentRefs": [{"name": gateway}]}))
    };
    let parent = |gateway, generation, status| {
        let conditions = ["Accepted", "ResolvedRefs"]
            .map(|kind| json!({"type": kind, "status": status, "observedGeneration": generation}));
        json!({"parentRef": {"name": gateway}, "conditions": conditions})
    };
    app.up(route("old")).unwrap();
    let report =
        |parents| bed.patch_status(&api_version, "HTTPRoute", "app", json!({"parents": parents}));
    report(vec![parent("old", 1, "False")]);
    let update = app.start_up(route("new").option("waitFor", "ready"));
    assert_held(&app, &update, "");
    report(vec![parent("old", 1, "False"), parent("new", 2, "True")]);
    update.wait().unwrap();
}

#[test]
fn a_read_waits_for_a_secret_that_a_rule_names() {
    let bed = Bed::new();
    let stack = testbed::Stack::typescript(
        &bed,
        &format!(
            r#"
            const request = new k8s.core.v1.ConfigMap("request", {{}});
            export const type = k8s.core.v1.Secret.get("issued", "{}/issued", {{ dependsOn: request }}).type;
            "#,
            bed.namespace
        ),
    );
    let rules = json!([{"match": {"kind": "Secret", "name": "issued"}, "waitFor": "jsonpath={.data.token}"}]);
    let mut up = stack.config("kubernetes:awaitRules", &rules.to_string()).start(&["up"]);
    up.wait_for_message("waiting for it to exist");
    let secret = objects::object("v1", "Secret", "issued");
    bed.apply(secret.clone());
    up.wait_for_message("matches nothing");
    bed.apply(secret.with(json!({"data": {"token": "eA=="}})));
    up.wait().ok();
    assert_eq!(stack.outputs()["type"], "Opaque");
}
