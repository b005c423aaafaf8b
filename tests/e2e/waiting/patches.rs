//! A Patch that sets no field, and waits for an object that an operator makes.

use testbed::Stack;

use super::*;
use crate::harness::{UNKNOWN, is_secret};

const SECRET_PATCH: &str = "kubernetes:core/v1:SecretPatch";

fn secret(data: Value) -> Value {
    objects::object("v1", "Secret", "issued").with(json!({"data": data}))
}

fn waiting_for(expression: &str) -> Value {
    objects::object("v1", "Secret", "issued").option("waitFor", expression)
}

#[test]
fn a_program_on_the_official_sdk_waits_for_a_secret_that_get_does_not_find() {
    let bed = Bed::new();
    let get = format!(r#"k8s.core.v1.Secret.get("issued", "{}/issued")"#, bed.namespace);
    let stack = Stack::typescript(
        &bed,
        &format!(
            r#"
            const issued = {get};
            export const token = issued.data.apply(data => data.token.toLowerCase());
            export const uid = issued.metadata.uid.apply(uid => uid.toLowerCase());
            "#
        ),
    );
    stack.preview().failed(&["does not exist", "declare a SecretPatch", "pulumi.com/waitFor"]);

    let patch = r#"new k8s.core.v1.SecretPatch("issued", {
        metadata: { name: "issued", annotations: { "pulumi.com/waitFor": "jsonpath={.data.token}" } },
    })"#;
    stack.edit(&get, patch).preview().ok();
    let mut up = stack.start(&["up"]);
    up.wait_for_message("waiting for it to exist");
    bed.apply(secret(json!({})));
    up.wait_for_message("matches nothing");
    let issued = bed.apply(secret(json!({"token": "aHVudGVyMjI="})));
    assert_eq!(up.wait().ok().warnings(), [""; 0]);
    assert_eq!(stack.outputs(), json!({"token": "ahvudgvymji=", "uid": issued["metadata"]["uid"]}));
    assert!(!stack.state().to_string().contains("aHVudGVyMjI="));
    stack.run(&["preview", "--refresh"]).ok().assert_no_changes();
    stack.destroy().ok();
    assert_eq!(bed.get("v1", "Secret", "issued"), Some(issued));
}

#[test]
fn it_needs_only_to_read_and_outlasts_an_object_that_is_made_again() {
    let bed = Bed::new();
    let reader = bed.limited(
        json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "watch"]}]),
    );
    let launch = Launch::new(&bed).env("KUBECONFIG", &reader.kubeconfig_path);
    let provider = launch.config(json!({"enableServerSideApply": false})).start();
    let patch = provider.resource("issued").with_token(SECRET_PATCH);
    let inputs = waiting_for("jsonpath={.data.state}=ZG9uZQ==");
    bed.apply(secret(json!({"state": "aHVudGVyMjI="})));

    let (_, previewed) = patch.preview(inputs.clone()).unwrap();
    assert_eq!(previewed["metadata"]["name"], "issued");
    assert_eq!(previewed["metadata"]["uid"], UNKNOWN);
    let failure = patch.with_timeout(2.0).up(inputs.clone()).failed(&["was not ready after 2s"]);
    assert!(!failure.message.contains("aHVudGVyMjI"), "{failure:?}");
    assert_eq!(patch.tracked(), None);

    let seen = patch.statuses().len();
    let create = patch.start_up(inputs.clone());
    testbed::until("the wait", || patch.statuses().len() > seen);
    bed.delete("v1", "Secret", "issued");
    assert_held(&patch, &create, "waiting for it to exist");
    bed.apply(secret(json!({"state": "ZG9uZQ=="})));
    create.wait().unwrap();
    assert!(is_secret(&patch.state().outputs["data"]));
    assert!(!format!("{:?}", patch.messages()).contains("aHVudGVyMjI"));
    assert_eq!(patch.up(inputs).unwrap(), Change::Same);
    assert_eq!(patch.up(waiting_for("ready")).unwrap(), Change::Update);
    patch.destroy().unwrap();
    assert!(
        reader.requests().iter().all(|request| ["get", "list", "watch"].contains(&&*request.verb))
    );
}

#[test]
fn a_patch_that_is_edited_down_to_nothing_first_gives_up_its_fields() {
    let bed = Bed::new();
    bed.apply(secret(json!({})));
    let patch = Provider::start(&bed).resource("issued").with_token(SECRET_PATCH);
    let labelled = waiting_for("ready").with(json!({"metadata": {"labels": {"team": "a"}}}));
    let team = || bed.wait_for("v1", "Secret", "issued")["metadata"]["labels"]["team"].take();
    patch.up(labelled.clone()).unwrap();
    patch.with_timeout(2.0).up(waiting_for("jsonpath={.data.token}")).failed(&["was not ready"]);
    assert_eq!(team(), Value::Null);
    patch.up(labelled).unwrap();
    assert_eq!(team(), "a");
}

#[test]
fn it_waits_for_the_kind_of_a_custom_resource_too() {
    let bed = Bed::new();
    let group = format!("{}.example.com", bed.namespace);
    let widget = objects::object(&format!("{group}/v1"), "Widget", "app");
    let token = objects::token(&widget).unwrap() + "Patch";
    let patch = Provider::start(&bed).resource("app").with_token(&token);
    let inputs = widget.clone().option("waitFor", "jsonpath={.spec.size}");
    patch.preview(inputs.clone()).unwrap();
    let create = patch.start_up(inputs.clone());
    assert_held(&patch, &create, "does not serve the kind");
    bed.apply(objects::crd(&group, "Widget"));
    bed.list(&format!("{group}/v1"), "Widget");
    bed.apply(widget.spec(json!({"size": 2})));
    create.wait().unwrap();
    assert_eq!(patch.state().outputs["spec"]["size"], 2);
    assert_eq!(patch.up(inputs).unwrap(), Change::Same);
}
