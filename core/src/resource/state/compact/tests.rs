use proptest::prelude::*;

use super::*;
use crate::resource::state::State;
use crate::testing::{seeded, yaml};

const SCHEMA: &str = "{openAPIV3Schema: {description: hunter2, x-kubernetes-int-or-string: true}}";

fn crd(spec: &str) -> Value {
    let spec = spec.replace("SCHEMA", SCHEMA);
    yaml(&format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: a}}, spec: {spec}}}"
    ))
}

fn outputs_of(mut live: Value, inputs: &Value) -> Value {
    live.set(&MANAGED_FIELDS, yaml("[{manager: own, fieldsV1: {'f:spec': {}}}]"));
    State::new(live, inputs.clone(), "own".into()).into_outputs()
}

/// The inputs and the outputs as the engine stores them.
fn compacted(inputs: &Value, outputs: &Value) -> [Value; 2] {
    let [mut inputs, mut outputs] = [inputs, outputs].map(Value::clone);
    compact_inputs(&mut inputs, &Schemas::default());
    compact_outputs(&mut outputs, &Schemas::take_from(&mut inputs.clone()));
    [inputs, outputs]
}

fn expanded([mut inputs, mut outputs]: [Value; 2]) -> [Value; 2] {
    let mut known = Schemas::take_from(&mut inputs);
    known.extend(&Schemas::take_from(&mut outputs));
    expand_inputs(&mut inputs, &known);
    expand_outputs(&mut outputs, &known);
    [inputs, outputs]
}

#[test]
fn a_schema_is_stored_once() {
    let inputs = crd("{versions: [{name: v1, schema: SCHEMA}, {name: v2, schema: SCHEMA}]}");
    let outputs = outputs_of(inputs.clone(), &inputs);
    let stored = compacted(&inputs, &outputs);
    assert_eq!(stored[0].get(SCHEMAS).as_object().unwrap().len(), 1);
    assert!(stored[1].get(SCHEMAS).is_null());
    assert!(!["hunter2", "managedFields"].iter().any(|it| format!("{stored:?}").contains(it)));
    assert_eq!([&stored[1], &outputs].map(Form::of), [Form::Compact, Form::Plain]);
    assert_eq!(expanded(stored), [inputs, outputs]);
}

/// A later release must read what this one has stored, and find it under the same digest.
#[test]
fn the_format_stays() {
    let mut inputs = crd("{validation: SCHEMA}");
    compact_inputs(&mut inputs, &Schemas::default());
    let digest = "sha256:f5d01829558964aea8b6df8d54432861";
    assert_eq!(inputs.at(&["spec", "validation"]).as_str(), Some(digest));
    let text = "H4sIAAAAAAACAwXBMQqAMAwF0Lv82S66dXN0EwR3rcEGMS1pCkLp3X2vIWWSeV32aQuR3gO+4aISlLNxEnjEKkY6YsDnnnqSChkVx2IuqSumLDe8aaXef/U7AdlPAAAA";
    inputs.set(&[SCHEMAS, digest], text.into());
    assert_eq!(expanded([inputs, Value::Null])[0], crd("{validation: SCHEMA}"));
}

#[test]
fn nothing_of_a_secret_schema_is_in_clear() {
    for spec in [
        "{secret: {versions: [{schema: SCHEMA}]}}",
        "{versions: {secret: [{schema: SCHEMA}]}}",
        "{versions: [{schema: {secret: SCHEMA}}]}",
        "{versions: [{schema: {openAPIV3Schema: {description: {secret: hunter2}}}}]}",
    ] {
        let inputs = crd(spec);
        let outputs = outputs_of(inputs.clone().revealed(), &inputs);
        let stored = compacted(&inputs, &outputs);
        // `Debug` prints no secret.
        for properties in &stored {
            let text = format!("{properties:?}");
            assert!(!text.contains("hunter2") && !text.contains("sha256:"), "{spec}: {text}");
        }
        assert_eq!(expanded(stored), [inputs, outputs], "{spec}");
    }
}

#[test]
fn a_schema_with_an_unknown_is_unknown() {
    let mut inputs =
        crd("{versions: [{schema: {openAPIV3Schema: {type: '?'}}}, {schema: SCHEMA}]}");
    compact_inputs(&mut inputs, &Schemas::default());
    assert_eq!(inputs.remove(&[SCHEMAS]), Some(Value::Unknown));
    assert_eq!(inputs, crd("{versions: [{schema: '?'}, {schema: '?'}]}"));
}

#[test]
fn a_damaged_schema_is_missed_and_not_passed_on() {
    let inputs = crd("{validation: SCHEMA}");
    let [mut stored, outputs] = compacted(&inputs, &outputs_of(inputs.clone(), &inputs));
    let sound = stored.clone();
    let texts = stored.at_mut(&[SCHEMAS]).and_then(Value::as_object_mut).unwrap();
    texts.values_mut().for_each(|text| *text = "H4sIAAAA".into());
    let [_, mut outputs] = expanded([stored.clone(), outputs]);
    assert!(has_digests(&outputs));
    fill_schemas(&mut outputs, &inputs);
    assert_eq!(outputs, outputs_of(inputs.clone(), &inputs));

    let mut checked = inputs;
    compact_inputs(&mut checked, &Schemas::take_from(&mut stored));
    assert_eq!(checked, sound);
}

fn schema() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::Bool),
        (-1e18..1e18).prop_map(Value::Number),
        ".{0,4}".prop_map(Value::String),
    ];
    let key = || "[ab]|x-kubernetes-list-type";
    let field = leaf.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            1 => inner.clone().prop_map(Value::secret),
            2 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::Array),
            6 => prop::collection::btree_map(key(), inner, 0..3).prop_map(Value::Object),
        ]
    });
    prop::collection::btree_map(key(), field, 0..3).prop_map(Value::Object)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn expanding_undoes_compacting(declared in schema(), live in schema()) {
        let [mut inputs, mut object] = [crd("{}"), crd("{}")];
        inputs.set(&["spec", "validation"], declared);
        object.set(&["spec", "validation"], live);
        let outputs = outputs_of(object, &inputs);
        prop_assert_eq!(expanded(compacted(&inputs, &outputs)), [inputs, outputs]);
    }
}

#[test]
fn an_empty_schema_is_an_ignored_one_only_where_no_program_could_have_it() {
    let mut old = crd("{versions: [{schema: SCHEMA}]}");
    compact_inputs(&mut old, &Schemas::default());
    for (version, is_ignored) in [("v1", true), ("v1beta1", false)] {
        let mut inputs = crd("{versions: [{schema: {}}]}");
        inputs.set(&["apiVersion"], format!("apiextensions.k8s.io/{version}").into());
        assert_eq!(lost_schemas(&inputs).len(), usize::from(is_ignored));
        keep_ignored_schemas(&mut inputs, &old);
        assert_eq!(inputs.get("spec") == old.get("spec"), is_ignored);
    }
}
