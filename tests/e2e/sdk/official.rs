//! The schema against the classes of the official Python SDK.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use sdk_gen::facts;
use sdk_gen::schema::{self, Sdks};
use serde_json::Value;
use testbed::{SDK_VERSION, Tool};

use super::{cached, run};

static OURS: LazyLock<Value> = LazyLock::new(|| schema::base(&facts::built_in(), Sdks::Official));

/// The `inputs`, `required` inputs, `outputs` and `aliases` of the official `resources`, `types` and `provider`.
pub fn classes() -> &'static Value {
    static CLASSES: LazyLock<Value> = LazyLock::new(|| {
        let script = include_str!("official_sdk.py");
        let folder =
            cached("official-classes", &[script.as_bytes(), SDK_VERSION.as_bytes()], |folder| {
                let classes =
                    run(Command::new(Tool::PythonSdks.program("python")).args(["-c", script]));
                fs::write(folder.join("classes.json"), classes).unwrap();
            });
        serde_json::from_slice(&fs::read(folder.join("classes.json")).unwrap()).unwrap()
    });
    &CLASSES
}

/// The keys of a map, or the strings or alias tokens of a list.
fn names(value: &Value) -> BTreeSet<&str> {
    let listed = value
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|item| item.as_str().or(item["type"].as_str()));
    listed.chain(value.as_object().into_iter().flatten().map(|(key, _)| key.as_str())).collect()
}

/// Each token that both have in a section, with its official form and ours.
fn shared(section: &str) -> Vec<(&'static String, &'static Value, &'static Value)> {
    let official = classes()[section].as_object().unwrap().iter();
    official
        .filter_map(|(token, official)| Some((token, official, OURS[section].get(token)?)))
        .collect()
}

fn assert_within(what: String, some: &Value, all: &Value, problems: &mut Vec<String>) {
    let outside: Vec<_> = names(some)
        .difference(&names(all))
        .copied()
        .filter(|name| *name != "pulumiOptions")
        .collect();
    problems.extend((!outside.is_empty()).then(|| format!("{what}: {outside:?}")));
}

#[test]
fn resources_have_the_official_properties_and_aliases_and_take_options() {
    assert_eq!(OURS["version"], SDK_VERSION);
    let resources = shared("resources");
    assert!(resources.len() > 300, "only {} resources were compared", resources.len());
    let mut problems = Vec::new();
    for (token, official, ours) in resources {
        for (theirs, own) in
            [("inputs", "inputProperties"), ("outputs", "properties"), ("aliases", "aliases")]
        {
            assert_within(
                format!("{token} lacks {theirs}"),
                &official[theirs],
                &ours[own],
                &mut problems,
            );
        }
        assert_within(
            format!("{token} adds inputs"),
            &ours["inputProperties"],
            &official["inputs"],
            &mut problems,
        );
        assert_within(
            format!("{token} adds outputs"),
            &ours["properties"],
            &official["outputs"],
            &mut problems,
        );
        assert_within(
            format!("{token} requires"),
            &ours["requiredInputs"],
            &official["required"],
            &mut problems,
        );
    }
    assert_within(
        "the provider lacks".into(),
        &classes()["provider"]["inputs"],
        &OURS["provider"]["inputProperties"],
        &mut problems,
    );
    assert!(problems.is_empty(), "{problems:#?}");

    for (token, resource) in OURS["resources"].as_object().unwrap() {
        assert!(resource["inputProperties"].get("pulumiOptions").is_some(), "{token}");
    }
}

/// The official types come from a later Kubernetes, so they may have more fields.
#[test]
fn nested_types_have_the_official_field_names_and_require_no_more() {
    let types = shared("types");
    assert!(types.len() > 1000, "only {} types were compared", types.len());
    let mut problems = Vec::new();
    // This alpha type has lost two fields since 1.34.
    for (token, official, ours) in
        types.into_iter().filter(|(token, ..)| !token.contains("v1alpha3:DeviceTaintSelector"))
    {
        assert_within(
            format!("{token} adds"),
            &ours["properties"],
            &official["inputs"],
            &mut problems,
        );
        assert_within(
            format!("{token} requires"),
            &ours["required"],
            &official["required"],
            &mut problems,
        );
    }
    assert!(problems.is_empty(), "{problems:#?}");
}
