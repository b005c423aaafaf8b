//! The objects that the benchmark deploys. All are generated, so that it needs no download.

use std::cell::RefCell;
use std::io::Write;

use flate2::{Compression, write::GzEncoder};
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

const WORDS: &str = "a about after all an and any are as at be before but by can each for from has if in is it its \
    list may must name no not of on only or path pod port role rule same set size so than that the then this time \
    to type up use used user value was when which will with work zero zone";

/// A CRD of about `kilobytes` as YAML, shaped like an operator's: nested objects whose every field has a description.
/// Each of those has words of its own, so that the CRD compresses no better than a real one.
pub fn large_crd(group: &str, number: usize, kilobytes: usize) -> Value {
    let words: Vec<_> = WORDS.split_whitespace().collect();
    let random = RefCell::new(fastrand::Rng::with_seed(number as u64));
    let described = |what: String| {
        let own = [(); 11].map(|()| *random.borrow_mut().choice(&words).unwrap()).join(" ");
        json!({"description": format!("{what} says {own}. It is optional, and a default applies when it is left out.")})
    };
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

/// How many times smaller gzip makes an object's JSON.
pub fn compression(object: &Value) -> f64 {
    let (json, mut encoder) =
        (object.to_string(), GzEncoder::new(Vec::new(), Compression::default()));
    encoder.write_all(json.as_bytes()).unwrap();
    json.len() as f64 / encoder.finish().unwrap().len() as f64
}

pub fn manifest(objects: impl IntoIterator<Item = Value>) -> String {
    objects.into_iter().map(|object| format!("---\n{}", to_yaml(&object))).collect()
}
