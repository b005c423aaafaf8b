use super::*;
use crate::resource::equality::KindSchema;
use crate::testing::{pod_document, yaml};

fn outputs(inputs: &str, live: &str) -> Value {
    State::new(yaml(live), yaml(inputs), "manager".into()).into_outputs()
}

#[test]
fn options_are_in_the_outputs_and_the_auto_name_is_not() {
    let options =
        "pulumiOptions: {failFast: false}, metadata: {annotations: {pulumi.com/skipAwait: 'true'}";
    assert_eq!(
        outputs(
            &format!("{{apiVersion: v1, __autoName: a-1, {options}}}}}"),
            "{apiVersion: v1, metadata: {name: a-1, annotations: {pulumi.com/patchForce: 'true'}}}"
        ),
        yaml(&format!(
            "{{apiVersion: v1, {options}, name: a-1}}, __inputs: {{apiVersion: v1, {options}}}}},
              __initialApiVersion: v1, __fieldManager: manager, __tracksAdditions: true}}"
        ))
    );
}

#[test]
fn a_secret_input_is_secret_wherever_the_server_puts_it() {
    let outputs = outputs(
        "spec: {image: {secret: hunter22}, env: [a, {secret: hunter33}], open: b}",
        "{spec: {image: hunter22, env: [hunter33, a], open: b}, status: {phase: Up, images: [docker/hunter22]},
          metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: older-secret}}}",
    );
    let printed = format!("{outputs:?}");
    assert!(!printed.contains("hunter") && !printed.contains("older-secret"), "{printed}");
    assert!(
        printed.contains(r#""open": "b""#) && printed.contains(r#""phase": "Up""#),
        "{printed}"
    );
}

#[test]
fn a_crds_schema_is_stored_once_and_read_back_whole() {
    let crd = |extra: &str| {
        format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {{versions: [
               {{schema: {{a: {{x-kubernetes-int-or-string: true}}}}}}, {{schema: {{b: {{c: 1}}, {extra}}}}}]}}}}"
        )
    };
    let stored = outputs(&crd("nullable: false"), &crd(""));
    assert_eq!(
        stored.at(&["__inputs", "spec"]),
        &yaml(
            "versions: [{schema: (as in the outputs)}, {schema: {b: (as in the outputs), nullable: false}}]"
        )
    );
    assert!(format!("{stored:?}").contains("x_kubernetes_int_or_string"));
    let state = State::from_outputs(stored, &Value::Null);
    assert_eq!((state.inputs, state.live), (yaml(&crd("nullable: false")), yaml(&crd(""))));
}

#[test]
fn the_oldest_layout_opens() {
    let state = State::from_outputs(
        yaml("{inputs: {apiVersion: v1, kind: A}, live: {kind: A, b: 1}}"),
        &Value::Null,
    );
    assert_eq!((state.initial_api_version.as_str(), state.field_manager), ("v1", None));
    assert_eq!(state.live, yaml("{kind: A, b: 1}"));
}

#[test]
fn abridged_outputs_are_filled_in_from_the_engines_inputs() {
    let inputs = "{apiVersion: v1, kind: ConfigMap, data: {big: text}}";
    let live =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a-1, uid: u}, data: {big: text}}";
    let abridged = abridge(&outputs(inputs, live));
    assert!(!format!("{abridged:?}").contains("big"));
    assert_eq!(
        State::from_outputs(abridged, &yaml(inputs)),
        State::new(yaml(live), yaml(inputs), "manager".into())
    );
}

#[test]
fn a_refresh_changes_only_what_has_drifted() {
    for (inputs, seen, live, refreshed) in [
        ("{a: 1, b: 1, c: 1}", "{a: 1, b: 1, c: 1}", "{a: 1, b: 2, d: 1}", "{a: 1, b: 2}"),
        ("{image: a, zero: 0}", "image: mirror/a", "image: mirror/a", "{image: a, zero: 0}"),
        ("overhead: {cpu: 0.5}", "{}", "overhead: {cpu: 500m}", "overhead: {cpu: 0.5}"),
        (
            "c: [{name: a, v: 1}]",
            "c: [{name: a, v: 1}]",
            "c: [{name: sidecar}, {name: a, v: 2}]",
            "c: [{name: a, v: 2}]",
        ),
        ("args: [a, {secret: b}]", "args: [a, b]", "args: [b]", "args: {secret: [b]}"),
        (
            "{a: '', caBundle: Cg==}",
            "{a: '', caBundle: Cg==}",
            "{a: b, caBundle: c}",
            "{a: '', caBundle: Cg==}",
        ),
        ("a: {b: {secret: c}}", "a: {b: c}", "a: c", "a: {secret: c}"),
        (
            "metadata: {annotations: {pulumi.com/skipAwait: 'true'}}",
            "metadata: {annotations: {pulumi.com/skipAwait: 'true'}}",
            "metadata: {name: a}",
            "metadata: {annotations: {pulumi.com/skipAwait: 'true'}}",
        ),
    ] {
        assert_eq!(
            refreshed_inputs(
                KindSchema::without_schema(&Gvk::new("v1", "Pod")),
                &yaml(inputs),
                &yaml(seen),
                &yaml(live),
                true
            ),
            yaml(refreshed),
            "{inputs} to {live}"
        );
    }
}

#[test]
fn an_addition_is_drift_where_an_apply_would_remove_it() {
    let (document, gvk) = (pod_document(), Gvk::new("v1", "Pod"));
    let shape = KindSchema { gvk: &gvk, schema: document.schema(&gvk) };
    let (one, two) = ("containers: [{name: a}, {name: b}]", "containers: [{name: b}, {name: a}]");
    // What kubectl owns, the inputs, the live object, and whether the inputs become that.
    for (by_kubectl, inputs, live, is_drift) in [
        ("f:other: {}", "rules: [{verbs: [get]}]", "rules: [{verbs: [get, delete]}]", true),
        (
            "f:other: {}",
            "rules: [{verbs: [get]}]",
            "rules: [{verbs: [get]}, {verbs: [list]}]",
            true,
        ),
        ("f:other: {}", "rules: [{verbs: [get]}]", "rules: [{verbs: [get], names: [a]}]", true),
        ("f:rules: {}", "rules: [{verbs: [get]}]", "rules: [{verbs: [get], names: [a]}]", true),
        ("f:other: {}", "rules: []", "rules: [{verbs: [get]}]", false),
        ("f:rules: {}", "rules: []", "rules: [{verbs: [get]}]", true),
        ("f:raw: {}", "raw: {a: b}", "raw: {a: b, c: d}", true),
        ("f:labels: {f:c: {}}", "labels: {a: b}", "labels: {a: b, c: d}", false),
        ("f:other: {}", "finalizers: [a]", "finalizers: [b, a]", false),
        ("f:other: {}", "containers: [{name: a}]", two, false),
        ("f:other: {}", one, two, true),
    ] {
        let mut object = yaml(live);
        let entries = yaml(&format!("[{{manager: kubectl-edit, fieldsV1: {{{by_kubectl}}}}}]"));
        object.set(&["metadata", "managedFields"], entries);
        let refreshed = refreshed_inputs(shape, &yaml(inputs), &yaml(inputs), &object, true);
        assert_eq!(refreshed, yaml(if is_drift { live } else { inputs }), "{live} by {by_kubectl}");
        // Of these, the Go plugin sees only the new order.
        let after_go = refreshed_inputs(shape, &yaml(inputs), &yaml(inputs), &object, false);
        assert_eq!(after_go, yaml(if inputs == one { live } else { inputs }), "{live} after Go");
    }
}

#[test]
fn a_password_that_older_state_has_in_clear_is_hidden_in_each_copy() {
    let object = yaml("spec: {env: [{value: 'postgres://app:hunter22@db'}]}");
    let state = State::new(object.clone(), object.clone(), "manager".into());
    let printed = format!("{:?}", State { last_ready: Some(object), ..state }.into_outputs());
    assert!(!printed.contains("hunter22"), "{printed}");
}

#[test]
fn a_write_of_the_status_leaves_the_stored_metadata_as_it_is() {
    let object = |version: u8, entries: &str| {
        yaml(&format!(
            "metadata: {{resourceVersion: '{version}', managedFields: [{{manager: own}}, {entries}]}}"
        ))
    };
    let seen = object(1, "{manager: controller, subresource: status, time: a}");
    for (entries, is_kept) in [
        ("{manager: controller, subresource: status, time: b}", true),
        ("{manager: controller, fieldsV1: {f:status: {}}}", true),
        ("{manager: kubectl-edit, fieldsV1: {f:spec: {}}}", false),
    ] {
        let mut live = object(2, entries);
        keep_unchanged_metadata(&mut live, &seen);
        assert_eq!(live, if is_kept { seen.clone() } else { object(2, entries) }, "{entries}");
    }
}
