use proptest::prelude::*;

use super::*;
use crate::testing::yaml;
use k8s::object::Gvk;

/// Diffs `new` against an object `default/a` that was given `applied` and became `live`.
fn diff(kind: &str, applied: &str, live: &str, new: &str) -> String {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    let object = ObjectRef::from_id(Gvk::new(api_version, kind), "default/a");
    let (old, new) = (State::new(yaml(live), yaml(applied), String::new()), yaml(new));
    let ignored = [Path::parse("spec.ignored[*].my-key").unwrap()];
    let describe = |change: &Change| {
        let replace = replacement(change, &object.gvk, &old.live, &new, Mutable::default());
        let doubt = change.doubt.map(|doubt| format!(" ({doubt:?}?)")).unwrap_or_default();
        let replace =
            if replace == Replace::No { String::new() } else { format!(", replace: {replace:?}") };
        format!("{:?} {}{doubt}{replace}", change.kind, change.path)
    };
    changes(&object, &old, &old.inputs, &new, &ignored)
        .iter()
        .map(describe)
        .collect::<Vec<_>>()
        .join("; ")
}

#[test]
fn an_edit_shows_at_its_deepest_path() {
    for (kind, old, new, expected) in [
        (
            "v1 Service",
            "spec: {a: [1, 2], b: {c: 1}}",
            "spec: {a: [3], b: null, d: {e: 1}}",
            "Update spec.a[0]; Delete spec.a[1]; Delete spec.b; Add spec.d",
        ),
        ("v1 Service", "spec: {a: 1}", "spec: {a: {secret: 1}}", ""),
        ("v1 Service", "spec: {a: 1}", "spec: {a: '?'}", "Update spec.a"),
        ("v1 Service", "spec: {ignored: [{my-key: 1}]}", "spec: {ignored: [{my-key: 2}]}", ""),
        (
            "v1 Service",
            "metadata: {labels: {a.b/c: d}}",
            "metadata: {labels: {a.b/c: e}}",
            r#"Update metadata.labels["a.b/c"]"#,
        ),
        (
            "v1 Service",
            "spec: {resources: {limits: {cpu: 500m}}, env: 500m}",
            "spec: {resources: {limits: {cpu: 0.5}}, env: 0.5}",
            "Update spec.env",
        ),
        ("v1 Service", "spec: {a: 1}", "spec: {a: 1, b: false}", "Add spec.b (Zero?)"),
        ("example.com/v1 Service", "spec: {a: 1}", "spec: {a: 1, b: false}", "Add spec.b"),
    ] {
        assert_eq!(diff(kind, old, old, new), expected, "{old} to {new}");
    }
}

#[test]
fn only_what_cannot_be_updated_replaces() {
    for (kind, old, new, expected) in [
        (
            "apps/v1 Deployment",
            "spec: {selector: {a: b}}",
            "spec: {selector: {a: c}}",
            "Update spec.selector.a, replace: Yes",
        ),
        ("apps/v1 Deployment", "spec: {selector: {a: b}}", "spec: '?'", "Update spec"),
        (
            "apps/v1 StatefulSet",
            "spec: {serviceName: a}",
            "spec: {serviceName: b}",
            "Update spec.serviceName, replace: UnlessAccepted",
        ),
        (
            "batch/v1 Job",
            "spec: {parallelism: 1}",
            "spec: {parallelism: 2}",
            "Update spec.parallelism",
        ),
        (
            "v1 PersistentVolumeClaim",
            "spec: {storageClassName: a}",
            "spec: {storageClassName: '?'}",
            "Update spec.storageClassName, replace: UnlessAccepted",
        ),
        (
            "v1 PersistentVolumeClaim",
            "spec: {volumeMode: Block}",
            "spec: {volumeMode: Block, volumeName: a}",
            "Add spec.volumeName, replace: IfRefused",
        ),
        (
            "batch/v1 Job",
            "spec: {completions: 1}",
            "spec: {completions: 2}",
            "Update spec.completions, replace: UnlessAccepted",
        ),
        (
            "batch/v1 Job",
            "spec: {completions: 1, completionMode: Indexed}",
            "spec: {completions: 2, completionMode: Indexed}",
            "Update spec.completions, replace: IfRefused",
        ),
        ("v1 ConfigMap", "{}", "data: {a: b}", "Add data, replace: Yes"),
        ("v1 ConfigMap", "immutable: true", "immutable: false", "Update immutable, replace: Yes"),
        ("v1 Service", "{}", "spec: {clusterIP: None}", "Add spec, replace: Yes"),
        (
            "v1 Service",
            "spec: {clusterIP: None}",
            "spec: {}",
            "Delete spec.clusterIP, replace: Yes",
        ),
        ("v1 Service", "spec: {clusterIP: 10.0.0.1}", "spec: {}", "Delete spec.clusterIP"),
        ("example.com/v1 ConfigMap", "data: {a: b}", "data: {a: c}", "Update data.a"),
        ("v1 Service", "{}", "metadata: '?'", "Update metadata, replace: Yes"),
        ("v1 PersistentVolumeClaim", "{}", "metadata: '?'", "Update metadata"),
    ] {
        assert_eq!(diff(kind, old, old, new), expected, "{kind}: {old} to {new}");
    }
}

#[test]
fn identity_is_compared_with_the_id() {
    for (old, new, expected) in [
        ("{}", "{__autoName: other}", ""),
        ("{}", "metadata: {name: a, namespace: default}", ""),
        ("{}", "metadata: {name: b}", "Update metadata.name, replace: Yes"),
        ("metadata: {name: a}", "{}", "Delete metadata.name, replace: Yes"),
        ("{}", "metadata: {namespace: '?'}", "Update metadata.namespace, replace: Yes"),
    ] {
        assert_eq!(
            diff("v1 Service", old, "metadata: {name: a, namespace: default}", new),
            expected,
            "{old} to {new}"
        );
    }
}

#[test]
fn what_the_server_did_to_an_input_is_no_edit() {
    for (applied, live, new, expected) in [
        ("spec: {a: false, b: 1}", "spec: {b: 1, c: 1}", "spec: {a: false, b: 1}", ""),
        (
            "c: [{name: a, v: 1}]",
            "c: [{name: sidecar}, {name: a, v: 1}]",
            "c: [{name: a, v: 1}]",
            "",
        ),
        (
            "spec: {template: a}",
            "spec: {template: b}",
            "spec: {template: a}",
            "Update spec.template (Rewritten?)",
        ),
        (
            "spec: {template: {}}",
            "spec: {template: {a: b}}",
            "spec: {template: {a: b}}",
            "Add spec.template.a",
        ),
    ] {
        assert_eq!(diff("batch/v1 Job", applied, live, new), expected, "{applied} became {live}");
    }
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![any::<bool>().prop_map(Value::Bool), "[ab]?".prop_map(Value::String)];
    leaf.prop_recursive(4, 20, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::Array),
            prop::collection::btree_map("a|b|name", inner, 0..3).prop_map(Value::Object),
        ]
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn there_are_changes_exactly_when_the_values_differ(old in value(), new in value(), unchanged: bool) {
        let spec = |value: &Value| Value::Object([("spec".into(), value.clone())].into());
        let new = if unchanged { &old } else { &new };
        let object = ObjectRef::from_id(Gvk::new("example.com/v1", "A"), "a");
        let state = State::new(spec(&old), spec(&old), String::new());
        prop_assert_eq!(changes(&object, &state, &state.inputs, &spec(new), &[]).is_empty(), old == *new);
    }
}
