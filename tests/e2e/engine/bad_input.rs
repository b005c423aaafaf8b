//! Bad input gets an error that names the cause, and nothing is written.

use serde_json::{Value, json};
use testbed::{Bed, Stack};

use crate::harness::objects::{self, With};

#[test]
fn a_bad_kubeconfig_option_or_object_is_named_and_writes_nothing() {
    let bed = Bed::new();
    let good = objects::config_map("settings", json!({"a": "b"}));
    let stack = Stack::yaml(&bed, "");
    let check = |object: Value, needles: &[&str]| {
        stack.program(&objects::program([("settings".to_owned(), object)]));
        stack.up().failed(needles);
        assert!(stack.resources().is_empty());
    };

    check(good.clone().annotated("pulumi.com/timeoutSeconds", "soon"), &["timeoutSeconds", "soon"]);
    check(good.clone().annotated("pulumi.com/waitFor", "status=up"), &["waitFor", "status=up"]);
    assert!(bed.writes().is_empty(), "{:#?}", bed.writes());

    check(
        good.clone().with(json!({"data": {"no spaces": "b"}})),
        &["ConfigMap", "settings", "no spaces"],
    );

    stack.write("broken.yaml", "clusters: [").env("KUBECONFIG", stack.dir.join("broken.yaml"));
    check(good.clone(), &["kubeconfig", "broken.yaml"]);
    stack.env("KUBECONFIG", &bed.admin.kubeconfig_path).config("kubernetes:context", "prodution");
    check(good, &["context", "prodution"]);

    assert!(bed.writes().iter().all(|write| write.status >= 400), "{:#?}", bed.writes());
    assert_eq!(bed.get("v1", "ConfigMap", "settings"), None);
}
