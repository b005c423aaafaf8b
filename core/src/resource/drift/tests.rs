use k8s::object::{Gvk, Json};
use k8s::openapi::Schema;
use serde_json::json;

use super::additions::{NextUpdate, added_by_kubectl, judge};
use super::controllers::{Takeover, Takeovers};
use super::pairing::Pairing;
use super::replicas::{KeptReplicas, keep_declared_replicas};
use super::report::{Report, SecretKeys, up_to_secret};
use crate::pulumi::path::Path;
use crate::resource::state::{Imported, State};
use crate::testing::{pod_document, yaml};

fn json(text: &str) -> Json {
    yaml(text).to_json().unwrap()
}

fn path(text: &str) -> Path {
    Path::parse(text).unwrap()
}

/// The object with these field managers, each with the fields that it owns.
fn owned(object: &str, managers: &[(&str, &str)]) -> Json {
    let entry = |(manager, fields): &(&str, &str)| {
        let mut entry = json!({"manager": manager, "time": "noon", "fieldsV1": json(fields)});
        if *manager == "autoscaler" {
            entry["subresource"] = "scale".into();
        }
        entry
    };
    let mut object = json(object);
    object["metadata"]["managedFields"] = managers.iter().map(entry).collect();
    object
}

const CONTAINER_B: &str = r#"f:containers: {'k:{"name":"b"}': {.: {}, f:name: {}}}"#;

#[test]
fn only_what_kubectl_alone_has_added_is_an_addition() {
    let document = pod_document();
    let schema = document.schema(&Gvk::new("v1", "Pod"));
    let two_containers = "containers: [{name: b}, {name: a}]";
    let spec_a = "f:spec: {f:a: {}}";
    for (declared, live, managers, expected) in [
        ("spec: {}", "spec: {a: 1, default: 1}", &[("kubectl-edit", spec_a)][..], "spec.a"),
        ("{}", "spec: {a: 1}", &[("kubectl", spec_a), ("other", "f:spec: {}")], "spec.a"),
        ("spec: {a: 0}", "spec: {a: 1}", &[("kubectl-edit", spec_a)], ""),
        ("{}", "spec: {a: 1}", &[("controller", spec_a)], ""),
        ("{}", "spec: {a: 1}", &[("kubectl", spec_a), ("controller", spec_a)], ""),
        ("containers: [{name: a}]", two_containers, &[("kubectl", CONTAINER_B)], "containers[0]"),
        ("containers: [{name: a}]", two_containers, &[("injector", CONTAINER_B)], ""),
        (
            "rules: [{verbs: [a]}]",
            "rules: [{verbs: [a, b]}]",
            &[("kubectl", "f:rules: {}")],
            "rules[0].verbs[1]",
        ),
        ("{}", "spec: {replicas: 3}", &[("kubectl-edit", "f:spec: {f:replicas: {}}")], ""),
        ("{}", "spec: {metadata: {labels: {a: b}}}", &[("kubectl", "f:spec: {}")], ""),
        ("{}", "metadata: {finalizers: [a]}", &[("kubectl", "f:metadata: {f:finalizers: {}}")], ""),
        (
            "{}",
            "{apiVersion: v1, kind: Secret, data: {a: b}}",
            &[("kubectl", "f:data: {f:a: {}}")],
            "",
        ),
    ] {
        let added = added_by_kubectl(&json(declared), &owned(live, managers), "own", schema);
        let added: Vec<_> = added.iter().map(Path::to_string).collect();
        assert_eq!(added.join(" "), expected, "{live} by {managers:?}");
    }
}

#[test]
fn an_addition_is_drift_if_the_next_update_removes_it_and_it_is_no_hotfix_from_before() {
    let live = json("spec: {a: 1}");
    for (facts, expected) in [
        ("removed", Some(true)),
        ("removed, seen", Some(true)),
        ("removed, go", Some(false)),
        ("default", None),
        ("kept", Some(false)),
        ("untried", Some(true)),
        ("untried, seen", Some(false)),
        ("untried, seen, recorded", Some(true)),
        ("removed, imported", Some(true)),
        ("removed, imported, seen", None),
        ("removed, imported, seen, recorded", Some(true)),
    ] {
        let has = |fact: &str| facts.split(", ").any(|listed| listed == fact);
        let seen = if has("seen") { live.clone().into() } else { yaml("{}") };
        let mut old = State::new(seen, yaml("{}"), "own".into());
        old.tracks_additions = !has("go");
        old.imported = has("imported").then_some(Imported::Found);
        old.added.insert(path("spec.a"), has("recorded"));
        let next_update = match facts.split(", ").next() {
            Some("removed") => NextUpdate::Gives(json("spec: {}")),
            Some("default") => NextUpdate::Gives(live.clone()),
            Some("kept") => NextUpdate::KeepsAdditions,
            _ => NextUpdate::Untried,
        };
        let judged = judge(vec![path("spec.a")], &live, &old, &next_update, Default::default());
        assert_eq!(judged.get(&path("spec.a")).copied(), expected, "{facts}");
    }
}

#[test]
fn what_another_field_manager_has_done_is_told_apart() {
    for (declared, live, manager, expected) in [
        ("a: ''", "a: x", "controller", Some(Takeover::Filled)),
        ("a: []", "a: [x]", "controller", Some(Takeover::Filled)),
        ("a: {b: c}", "a: {b: c, d: e}", "controller", Some(Takeover::Extended)),
        ("a: 1", "a: 2", "autoscaler", Some(Takeover::Scaled)),
        ("a: 1", "a: 2", "controller", Some(Takeover::Changed)),
        ("a: [b]", "a: [b, c]", "controller", Some(Takeover::Changed)),
        ("a: ''", "a: x", "kubectl-edit", None),
        ("a: 1", "a: 2", "own", None),
        ("a: 1", "a: 1", "controller", None),
    ] {
        let takeovers = Takeovers {
            declared: &json(&format!("spec: {{{declared}}}")),
            live: &owned(
                &format!("spec: {{{live}}}"),
                &[("own", "f:spec: {}"), (manager, "f:spec: {f:a: {}}")],
            ),
            is_own_manager: &|name| name == "own",
            replaces_lists: false,
            schema: Default::default(),
        };
        let expected = Vec::from_iter(expected.map(|takeover| (path("spec.a"), takeover)));
        assert_eq!(takeovers.find(), expected, "{live} by {manager}");
    }
}

#[test]
fn a_refresh_keeps_the_declared_replicas_if_going_back_would_delete_claims() {
    for (when_scaled, found, in_inputs, kept) in [
        ("Delete", 3, 2, Some(KeptReplicas { found: 3, declared: 2 })),
        ("Delete", 1, 1, None),
        ("Retain", 3, 3, None),
    ] {
        let replicas = |count: i64| yaml(&format!("spec: {{replicas: {count}}}"));
        let live = yaml(&format!(
            "spec: {{persistentVolumeClaimRetentionPolicy: {{whenScaled: {when_scaled}}}}}"
        ));
        let mut inputs = replicas(found);
        assert_eq!(keep_declared_replicas(&mut inputs, &replicas(2), &live), kept);
        assert_eq!(inputs, replicas(in_inputs));
    }
}

#[test]
fn a_list_element_is_found_at_its_other_position_with_its_owners() {
    let declared = json("containers: [{name: b, image: old}, {name: gone, image: old}]");
    let live =
        owned("containers: [{name: a}, {name: b, image: new}]", &[("kubectl-set", CONTAINER_B)]);
    let mut pairing = Pairing::new(&declared, &live, Schema::default());
    assert_eq!(pairing.at(&path("containers[0].image")).other_value, "new");
    assert_eq!(pairing.at(&path("containers[0]")).owners()[0]["manager"], "kubectl-set");

    let removed = pairing.at(&path("containers[1].image"));
    assert_eq!((removed.value, removed.other_value), (&json!("old"), &Json::Null));
    assert!(removed.owners().is_empty());
}

#[test]
fn a_report_groups_the_fields_by_their_editor() {
    let live = owned(
        "{a: 1, b: 1, containers: [{name: b}]}",
        &[("kubectl-edit", "{f:a: {}, f:b: {}}"), ("kubectl-set", CONTAINER_B)],
    );
    let declared = json("{a: 0, b: 0, removed: 0}");
    let mut report = Report::new(&declared, &live, "own");
    assert_eq!(report.line(), None);
    for field in ["a", "removed", "b"] {
        report.changed(&path(field), &path(field));
    }
    report.added(&path("containers[0]"), &path("containers[0]"));
    assert_eq!(
        report.line().unwrap(),
        "a, b (kubectl-edit, noon); removed (no field manager is recorded); containers[name=b] (kubectl-set, noon)"
    );
}

#[test]
fn a_key_that_may_be_secret_is_not_shown() {
    let object = yaml("labels: {secret: {hidden: a}}");
    assert_eq!(up_to_secret(&path("labels.hidden"), &[&object]), path("labels"));

    let document = pod_document();
    let values = yaml("{open: a, extra: {secret: {hidden: a, labels: b}}}");
    let schema = document.schema(&Gvk::new("v1", "Pod"));
    for (field, shown) in [("labels.hidden", "labels[*]"), ("labels.open", "labels.open")] {
        assert_eq!(SecretKeys::of(&values).hide_in(&path(field), schema).to_string(), shown);
    }
}
