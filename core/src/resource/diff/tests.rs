use proptest::prelude::*;

use super::*;
use crate::resource::state::Imported;
use crate::testing::yaml;
use k8s::object::Gvk;

fn comparison<'a>(object: &'a ObjectRef, old: &'a State) -> Comparison<'a> {
    Comparison {
        object,
        old,
        old_inputs: &old.inputs,
        ignored: &[],
        schema: Schema::default(),
        is_patch: false,
    }
}

fn diff(kind: &str, applied: &str, live: &str, new: &str) -> String {
    describe(kind, applied, live, new, false)
}

/// Diffs `new` against an object `default/a` that was given `applied` and became `live`.
fn describe(kind: &str, applied: &str, live: &str, new: &str, shows_rule: bool) -> String {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    let object = ObjectRef::from_id(Gvk::new(api_version, kind), "default/a");
    let (old, new) = (State::new(yaml(live), yaml(applied), String::new()), yaml(new));
    let ignored = [Path::parse("spec.ignored[*].my-key").unwrap()];
    let describe = |change: &Change| {
        let replace = replacement(
            change,
            KindSchema::without_schema(&object.gvk),
            &old.live,
            &new,
            Mutable::default(),
        );
        let needs_dry_run = change
            .needs_dry_run
            .map(|needs_dry_run| format!(" ({needs_dry_run:?}?)"))
            .unwrap_or_default();
        let is_usual = matches!(replace, Replace::Never | Replace::IfRefused) && !shows_rule;
        let replace = if is_usual { String::new() } else { format!(", replace: {replace:?}") };
        format!("{:?} {}{needs_dry_run}{replace}", change.kind, change.path)
    };
    Comparison { ignored: &ignored, ..comparison(&object, &old) }
        .changes(&new)
        .iter()
        .map(describe)
        .collect::<Vec<_>>()
        .join("; ")
}

#[test]
fn a_refused_dry_run_fails_a_preview_only_if_no_earlier_write_can_change_the_answer() {
    use EarlierWrites::{Related, SameRelease, Unrelated};
    use Forecast::{MayFail, Unknown, WillFail};
    for (code, message, expected) in [
        (422, "spec.replicas: Invalid value", [WillFail, WillFail, MayFail]),
        (422, "provided port is already allocated", [WillFail, MayFail, MayFail]),
        (400, r#"admission webhook "a" denied the request: no"#, [WillFail, MayFail, MayFail]),
        (403, "exceeded quota: a", [MayFail, MayFail, MayFail]),
        (403, r#"User "a" cannot patch resource "pods""#, [Unknown, Unknown, Unknown]),
        (404, r#"namespaces "shop" not found"#, [Unknown, Unknown, Unknown]),
    ] {
        let status = serde_json::json!({"status": "Failure", "message": message}).to_string();
        let refusal = k8s::refusal::Refusal::new(code, status.as_bytes(), &Default::default());
        let found =
            [Unrelated, SameRelease, Related].map(|earlier| Forecast::of(&refusal, earlier));
        assert_eq!(found, expected, "{message}");
    }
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
        ("example.com/v1 A", "spec: {a: 500m}", "spec: {a: '0.5'}", "Update spec.a (Spelling?)"),
        ("example.com/v1 A", "spec: {a: null}", "spec: {b: null}", "Delete spec.a (Zero?)"),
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
            "Update spec.selector.a, replace: UnlessAccepted",
        ),
        (
            "apps/v1 Deployment",
            "spec: {selector: {a: b}}",
            "spec: '?'",
            "Update spec, replace: IfRefused",
        ),
        (
            "apps/v1 Deployment",
            "metadata: {labels: {a: b}}",
            "metadata: {labels: {a: c}}",
            "Update metadata.labels.a, replace: Never",
        ),
        (
            "batch/v1 Job",
            "spec: {template: {}}",
            "spec: '?'",
            "Update spec, replace: UnlessAccepted",
        ),
        (
            "v1 Pod",
            "spec: {containers: [a]}",
            "spec: {containers: [b]}",
            "Update spec.containers[0], replace: ByPolicy",
        ),
        (
            "apps/v1 StatefulSet",
            "spec: {serviceName: a}",
            "spec: {serviceName: b}",
            "Update spec.serviceName, replace: IfRefusedOrNotAsked",
        ),
        (
            "apps/v1 StatefulSet",
            "spec: {replicas: 1}",
            "spec: {replicas: 2}",
            "Update spec.replicas, replace: Never",
        ),
        (
            "batch/v1 Job",
            "spec: {parallelism: 1}",
            "spec: {parallelism: 2}",
            "Update spec.parallelism, replace: IfRefused",
        ),
        (
            "v1 PersistentVolumeClaim",
            "spec: {storageClassName: a}",
            "spec: {storageClassName: '?'}",
            "Update spec.storageClassName, replace: IfRefusedOrNotAsked",
        ),
        (
            "v1 PersistentVolumeClaim",
            "spec: {volumeMode: Block}",
            "spec: {volumeMode: Block, volumeName: a}",
            "Add spec.volumeName, replace: IfRefused",
        ),
        (
            "v1 PersistentVolumeClaim",
            "spec: {volumeMode: Block}",
            "spec: {volumeMode: Filesystem}",
            "Update spec.volumeMode, replace: Never",
        ),
        (
            "apiextensions.k8s.io/v1 CustomResourceDefinition",
            "spec: {scope: a}",
            "spec: {scope: b}",
            "Update spec.scope, replace: Never",
        ),
        (
            "batch/v1 Job",
            "spec: {completions: 1}",
            "spec: {completions: 2}",
            "Update spec.completions, replace: IfRefusedOrNotAsked",
        ),
        (
            "batch/v1 Job",
            "spec: {completions: 1, completionMode: Indexed}",
            "spec: {completions: 2, completionMode: Indexed}",
            "Update spec.completions, replace: IfRefused",
        ),
        ("v1 ConfigMap", "{}", "data: {a: b}", "Add data, replace: ByPolicy"),
        (
            "v1 ConfigMap",
            "immutable: true",
            "immutable: false",
            "Update immutable, replace: UnlessAccepted",
        ),
        ("v1 Service", "{}", "spec: {clusterIP: None}", "Add spec, replace: UnlessAccepted"),
        (
            "v1 Service",
            "spec: {clusterIP: None}",
            "spec: {}",
            "Delete spec.clusterIP, replace: ByPolicy",
        ),
        (
            "v1 Service",
            "spec: {clusterIP: 10.0.0.1}",
            "spec: {}",
            "Delete spec.clusterIP, replace: Never",
        ),
        (
            "example.com/v1 ConfigMap",
            "data: {a: b}",
            "data: {a: c}",
            "Update data.a, replace: Never",
        ),
        ("v1 Service", "{}", "metadata: '?'", "Update metadata, replace: ByPolicy"),
        ("v1 PersistentVolumeClaim", "{}", "metadata: '?'", "Update metadata, replace: Never"),
    ] {
        assert_eq!(describe(kind, old, old, new, true), expected, "{kind}: {old} to {new}");
    }
}

#[test]
fn identity_is_compared_with_the_id() {
    for (old, new, expected) in [
        ("{}", "{__autoName: other}", ""),
        ("{}", "metadata: {name: a, namespace: default}", ""),
        ("{}", "metadata: {name: b}", "Update metadata.name, replace: ByPolicy"),
        ("metadata: {name: a}", "{}", "Delete metadata.name, replace: ByPolicy"),
        ("{}", "metadata: {namespace: '?'}", "Update metadata.namespace, replace: ByPolicy"),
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

#[test]
fn what_admission_did_is_no_change_and_what_an_import_found_may_be_none() {
    let object = ObjectRef::from_id(Gvk::new("batch/v1", "Job"), "a");
    let state =
        State::new(yaml("spec: {a: raised, b: 1}"), yaml("spec: {a: 1, b: 1}"), String::new());
    let admitted = State { admitted: vec![Path::of(&["spec", "a"])], ..state };
    assert_eq!(comparison(&object, &admitted).changes(&yaml("spec: {a: 1, b: 1}")), []);
    assert_eq!(comparison(&object, &admitted).changes(&yaml("spec: {a: 2, b: 1}")).len(), 1);

    let (imported, program) =
        (State { imported: Some(Imported::Found), ..admitted }, yaml("spec: {a: 1}"));
    assert_eq!(
        comparison(&object, &imported).changes(&program)[0].needs_dry_run,
        Some(NeedsDryRun::Omitted)
    );
    assert_eq!(
        Comparison { old_inputs: &program, ..comparison(&object, &imported) }.changes(&program),
        []
    );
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
        prop_assert_eq!(comparison(&object, &state).changes(&spec(new)).is_empty(), old == *new);
    }
}
