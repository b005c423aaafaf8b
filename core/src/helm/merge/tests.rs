use super::*;
use crate::testing::{pod_document, yaml};

fn json(text: &str) -> Json {
    yaml(text).to_json().unwrap()
}

fn patch_of(gvk: &Gvk, earlier: &[&str], new: &str, live: &str, restore: Restore) -> Option<Patch> {
    let earlier: Vec<_> = earlier.iter().map(|text| json(text)).collect();
    let document = pod_document();
    let update = Update {
        gvk,
        earlier: &earlier.iter().collect::<Vec<_>>(),
        new: &json(new),
        live: &json(live),
        schema: document.schema(gvk),
        restore,
    };
    update.patch()
}

#[test]
fn a_built_in_kind_gets_a_strategic_patch_of_what_differs_from_the_live_object() {
    for (earlier, new, live, expected) in [
        (&["raw: {a: 1}"][..], "raw: {a: 1}", "raw: {a: 1, theirs: 1}", None),
        (&["raw: {a: 1}"], "raw: {a: 1}", "raw: {a: edited}", Some("raw: {a: 1}")),
        (&["raw: {a: 1}"], "raw: {a: null}", "raw: {a: 1}", Some("raw: {a: null}")),
        (&["labels: {a: b}"], "{}", "labels: {a: b, c: d}", Some("labels: null")),
        (
            &["raw: {a: 1}", "raw: {failed: 1, unwritten: 1}"],
            "raw: {}",
            "raw: {a: 1, failed: 1}",
            Some("raw: {a: null, failed: null}"),
        ),
        (
            &[],
            "strategy: {type: Recreate}",
            "strategy: {type: Rolling, rolling: {}}",
            Some("strategy: {type: Recreate, $retainKeys: [type]}"),
        ),
        (&[], "strategy: {}", "strategy: {type: Rolling}", None),
        (
            &["finalizers: [a]"],
            "finalizers: [b]",
            "finalizers: [a, theirs]",
            Some(
                "{finalizers: [b], $deleteFromPrimitiveList/finalizers: [a], $setElementOrder/finalizers: [b]}",
            ),
        ),
        (
            &[],
            "containers: [{name: a}]",
            "containers: [{name: sidecar}, {name: a, image: x}]",
            None,
        ),
        (
            &[],
            "containers: [{name: a}, {name: b}]",
            "containers: [{name: b}, {name: a}]",
            Some("$setElementOrder/containers: [{name: a}, {name: b}]"),
        ),
        (
            &["containers: [{name: a, image: x}, {name: b}]"],
            "containers: [{name: a, args: [z]}]",
            "containers: [{name: sidecar}, {name: a, image: x, args: [w]}, {name: b}]",
            Some(
                "{containers: [{name: a, image: null, args: [z]}, {name: b, $patch: delete}],
                  $setElementOrder/containers: [{name: a}]}",
            ),
        ),
        (
            &["containers: [{name: a, image: tcp}]"],
            "containers: [{name: a, image: tcp}, {name: a, image: udp}]",
            "containers: [{name: a, image: tcp}]",
            Some("containers: [{name: a, image: tcp}, {name: a, image: udp}, {$patch: replace}]"),
        ),
    ] {
        let patch = patch_of(&Gvk::new("v1", "Pod"), earlier, new, live, Restore::Nothing);
        assert_eq!(patch, expected.map(|text| Patch::Strategic(json(text))), "{new} over {live}");
    }
}

#[test]
fn without_a_schema_a_list_is_replaced_by_a_merge_patch() {
    let (old, new) = ("ports: [{port: 1}, {port: 2}]", "ports: [{port: 1}]");
    let patch = patch_of(&Gvk::new("v1", "Service"), &[old], new, old, Restore::Nothing);
    assert_eq!(patch, Some(Patch::Merge(json(new))));
}

#[test]
fn a_custom_resource_and_an_api_service_keep_an_edit_unless_it_is_restored() {
    let old = "spec: {edited: 1, unwritten: 1, changed: 1, dropped: 1}";
    let new = "spec: {edited: 1, unwritten: 1, changed: 2, cleared: null}";
    let live = "{spec: {edited: 9, changed: 1, dropped: 1, cleared: 1, theirs: 1},
                 metadata: {managedFields: [{manager: injector, fieldsV1: {'f:spec': {'f:edited': {}}}}]}}";
    for gvk in [Gvk::new("x.io/v1", "Widget"), Gvk::new("apiregistration.k8s.io/v1", "APIService")]
    {
        for (restore, restored) in [
            (Restore::Nothing, ""),
            (Restore::UnlessSetByOthers, "unwritten: 1"),
            (Restore::Everything, "unwritten: 1, edited: 1"),
        ] {
            let expected =
                format!("spec: {{changed: 2, dropped: null, cleared: null, {restored}}}");
            let patch = patch_of(&gvk, &[old], new, live, restore);
            assert_eq!(patch, Some(Patch::Merge(json(&expected))), "{restore:?}");
        }
        assert_eq!(patch_of(&gvk, &[old], old, live, Restore::Nothing), None);
    }
}
