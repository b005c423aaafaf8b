//! The objects that the benchmark deploys. All are generated, so that it needs no download.

use provider_core::manifest::to_yaml;
use serde_json::{Value, json};

use crate::harness::objects::{self, With};

pub fn config_map(number: usize) -> Value {
    objects::config_map(
        &format!("settings-{number}"),
        json!({"number": number.to_string(), "mode": "production"}),
    )
}

/// A Deployment with its Service and ConfigMap.
pub fn service(number: usize) -> [Value; 3] {
    let name = format!("web-{number}");
    [objects::deployment(&name, "nginx"), objects::service(&name), config_map(number)]
}

/// A CRD of about `kilobytes` as YAML, shaped like an operator's: nested objects whose every field has a description.
pub fn large_crd(group: &str, number: usize, kilobytes: usize) -> Value {
    let described = |what: String| json!({"description": format!("{what} says how the operator sets up this part of the workload. It is optional, and a default applies when it is left out.")});
    let object = |what: String, properties: Value| {
        described(what).with(json!({"type": "object", "properties": properties}))
    };
    let fields = |section: usize, part: usize| -> Value {
        let field = |field| {
            (
                format!("field{field}"),
                described(format!("Field {section}.{part}.{field}"))
                    .with(json!({"type": "string"})),
            )
        };
        (0..7).map(field).collect()
    };
    let section = |section: usize| {
        let parts = (0..5).map(|part| {
            (format!("part{part}"), object(format!("Part {section}.{part}"), fields(section, part)))
        });
        (format!("section{section}"), object(format!("Section {section}"), parts.collect()))
    };
    let spec = object("The spec".into(), (0..kilobytes.div_ceil(10)).map(section).collect());
    objects::crd_with_schema(
        group,
        &format!("Part{number}x"),
        json!({"type": "object", "properties": {"spec": spec}}),
    )
}

pub fn manifest(objects: impl IntoIterator<Item = Value>) -> String {
    objects.into_iter().map(|object| format!("---\n{}", to_yaml(&object))).collect()
}
