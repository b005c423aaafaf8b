use serde_json::json;

use super::inputs::{self, Defaults};
use super::{CHECKSUM, Revision, objects, state};
use crate::pulumi::findings::Findings;
use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::testing::yaml;

fn check(given: &str) -> (Value, Findings) {
    let (given, mut findings) = (yaml(given), Findings::default());
    let defaults = Defaults { name: "web-1", namespace: "shop", keyring: "/keys" };
    let values = Some(given.get("values").clone()).filter(|it| !it.is_null());
    (
        inputs::check(&given, values.unwrap_or_else(Value::object), &defaults, &mut findings),
        findings,
    )
}

fn installed(inputs: &Value, values: serde_json::Value) -> Value {
    let revision = Revision { status: "deployed".into(), values, ..Revision::default() };
    state::outputs(inputs, Some(&revision), &Value::Null)
}

fn changes(outputs: &Value, new: &Value) -> Vec<String> {
    let changes = state::changes(outputs, &Value::Null, new, &[]);
    changes.iter().map(|change| format!("{:?} {}", change.kind, change.path)).collect()
}

#[test]
fn unset_inputs_get_their_defaults() {
    for (given, key, expected) in [
        ("{}", "name", "web-1"),
        ("{namespace: ''}", "namespace", "shop"),
        ("{}", "timeout", "300"),
        ("{skipAwait: true}", "timeout", "0"),
        ("{}", "keyring", "''"),
        ("{verify: true}", "keyring", "/keys"),
        ("{}", "atomic", "false"),
        ("{atomic: '?'}", "atomic", "'?'"),
        ("{}", "maxHistory", "null"),
        ("{}", "takeOwnership", "null"),
        ("{compat: 'true'}", "compat", "null"),
        (
            "{repositoryOpts: {password: p}}",
            "repositoryOpts",
            "{caFile: '', certFile: '', keyFile: '', password: {secret: p}, repo: '', username: ''}",
        ),
    ] {
        assert_eq!(*check(given).0.get(key), yaml(expected), "{given}");
    }
}

#[test]
fn bad_inputs_are_all_named() {
    let (_, findings) = check(
        "{name: Web, timeout: -1, atomic: 'yes', pulumiOptions: {skipAwai: true}, atomik: true}",
    );
    let properties: Vec<_> = findings.failures.iter().map(|it| it.property.as_str()).collect();
    assert_eq!(properties, ["atomic", "timeout", "chart", "name", "pulumiOptions.skipAwai"]);
    assert_eq!(findings.warnings, ["A Release has no input \"atomik\". Did you mean \"atomic\"?"]);
}

#[test]
fn a_diff_shows_edits_and_drift_in_declared_values() {
    let (mut old, _) = check("{chart: c, values: {a: 1, b: {c: [1], d: null}}}");
    old.set(&[CHECKSUM], "".into());
    let same = json!({"a": 1, "b": {"c": [1], "d": null}});
    for (live, new, expected) in [
        (same.clone(), "values: {a: {secret: 1}, b: {c: [1], d: null}}", vec![]),
        (
            json!({"a": 1, "theirs": 2}),
            "takeOwnership: false, values: {a: 1, b: {c: [1], d: null}}",
            vec![],
        ),
        (json!({"a": 2}), "values: {a: 1, b: {c: [1], d: null}}", vec!["Update values.a"]),
        (
            same.clone(),
            "values: {a: 1, b: {c: [2]}}",
            vec!["Update values.b.c", "Delete values.b.d"],
        ),
        (
            same.clone(),
            "values: {a: '?', b: {c: [1], d: null}, e: null}",
            vec!["Update values.a", "Add values.e"],
        ),
        (
            same,
            "atomic: true, maxHistory: 0",
            vec!["Update atomic", "Add maxHistory", "Delete values.a", "Delete values.b"],
        ),
    ] {
        assert_eq!(
            changes(&installed(&old, live), &check(&format!("{{chart: c, {new}}}")).0),
            expected
        );
    }
}

#[test]
fn a_checksum_counts_only_against_an_earlier_one() {
    let with = |checksum: &str| {
        let mut inputs = check("{chart: c}").0;
        inputs.set(&[CHECKSUM], checksum.into());
        inputs
    };
    let (by_go, by_us) =
        (installed(&check("{chart: c}").0, json!(null)), installed(&with("a"), json!(null)));
    assert!(by_us.at(&["__inputs", CHECKSUM]).is_null() && by_us.get("__inputs").is_secret());
    assert!(changes(&by_go, &with("b")).is_empty());
    assert_eq!(changes(&by_us, &with("b")), ["Update chartChecksum"]);
    assert_eq!(state::changes(&by_go, &with("a"), &with("b"), &[]).len(), 1);
    assert_eq!(state::changes(&by_us, &with("a"), &with("b"), &[Path::of(&["chart"])]), []);
}

#[test]
fn a_null_that_go_did_not_store_is_no_change_but_a_later_one_is() {
    let ours = |values: &str| {
        let mut inputs = check(&format!("{{chart: c, values: {values}}}")).0;
        inputs.set(&[CHECKSUM], "".into());
        inputs
    };
    let by_go = installed(&check("{chart: c}").0, json!({}));
    let (first, second) = (ours("{a: null}"), ours("{a: null, b: null}"));
    assert!(
        changes(&by_go, &first).is_empty()
            && state::changes(&by_go, &first, &first, &[]).is_empty()
    );
    assert_eq!(state::changes(&by_go, &first, &second, &[])[0].path.to_string(), "values.b");
}

#[test]
fn a_reused_value_stays_secret() {
    let old = installed(&check("{chart: c, values: {key: {secret: k}}}").0, json!({"key": "k"}));
    let revision = Revision { values: json!({"key": "k", "size": 2}), ..Revision::default() };
    let new = state::outputs(&check("{chart: c, values: {size: 2}}").0, Some(&revision), &old);
    assert_eq!(*new.get("values"), yaml("{key: {secret: k}, size: 2}"));
}

const MANIFEST: &str = "---
# Source: c/templates/a.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: a}   # mentions pulumi.com/skipAwait
data:
  text: |
    ---
---
# Source: c/templates/b.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: b
  namespace: shop
  annotations: {pulumi.com/skipAwait: 'true', pulumi.com/other: x}
spec: {big: 9007199254740993}
";

#[test]
fn options_come_off_and_the_rest_stays() {
    let (stream, stubs) = objects::take_off_options(MANIFEST);
    assert!(stream.starts_with(MANIFEST.split("apiVersion: apps").next().unwrap()));
    let expected = MANIFEST.replace("pulumi.com/skipAwait: 'true', ", "");
    assert_eq!(objects::read(&stream), objects::read(&expected));
    let metadata =
        json!({"name": "b", "namespace": "shop", "annotations": {"pulumi.com/skipAwait": "true"}});
    assert_eq!(
        stubs,
        [json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata})]
    );
}

#[test]
fn objects_are_named_as_go_names_them() {
    assert_eq!(
        objects::names(MANIFEST),
        json!({"ConfigMap/v1": ["a"], "Deployment.apps/apps/v1": ["shop/b"]})
    );
}

#[test]
fn an_upgrade_is_described_by_its_objects() {
    let new = MANIFEST.replace("{name: a}", "{name: z}").replace("apps/v1", "apps/v2");
    assert_eq!(
        objects::describe_upgrade(MANIFEST, &new),
        "The upgrade will add ConfigMap z.\nThe upgrade will change Deployment shop/b.\nThe upgrade will remove ConfigMap a."
    );
    assert_eq!(objects::describe_upgrade(MANIFEST, MANIFEST), "The upgrade will change no object.");
}

#[test]
fn a_selector_never_matches_every_pod() {
    let of = |selector| {
        objects::pod_selector(
            &json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"selector": selector}}),
        )
    };
    let expressions = json!([{"key": "b", "operator": "In", "values": ["1", "2"]}, {"key": "c", "operator": "DoesNotExist"}]);
    assert_eq!(
        of(json!({"matchLabels": {"a": "x"}, "matchExpressions": expressions})).unwrap(),
        "a=x,b in (1,2),!c"
    );
    assert_eq!(of(json!({"matchLabels": {}})), None);
}
