//! What the tests of several modules share.

use k8s::openapi::Document;
use proptest::test_runner::{Config, RngSeed};

use crate::pulumi::value::Value;

/// Makes a property test repeatable.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Reads YAML for a test. `?` is an unknown, and `{secret: x}` a secret.
pub fn yaml(text: &str) -> Value {
    fn mark(value: Value) -> Value {
        match value {
            Value::String(text) if text == "?" => Value::Unknown,
            Value::Array(items) => Value::Array(items.into_iter().map(mark).collect()),
            Value::Object(mut map) => match map.remove("secret") {
                Some(inner) => mark(inner).secret(),
                None => {
                    Value::Object(map.into_iter().map(|(key, value)| (key, mark(value))).collect())
                }
            },
            other => other,
        }
    }
    mark(crate::manifest::read_value("test", text).unwrap().into())
}

/// A Pod that is just large enough, in the layout of OpenAPI v3.
pub fn pod_document() -> Document {
    let document = yaml(
        r##"components: {schemas: {
              io.k8s.Pod: {
                x-kubernetes-group-version-kind: [{group: "", version: v1, kind: Pod}],
                properties: {
                  labels: {additionalProperties: {type: string}},
                  raw: {type: object},
                  rules: {items: {properties: {verbs: {items: {}}}}},
                  optional: {nullable: true},
                  free: {x-kubernetes-preserve-unknown-fields: true},
                  finalizers: {items: {type: string}, x-kubernetes-patch-strategy: merge},
                  strategy: {type: object, x-kubernetes-patch-strategy: retainKeys},
                  containers: {items: {allOf: [{$ref: "#/components/schemas/io.k8s.Container"}]},
                               x-kubernetes-patch-merge-key: name, x-kubernetes-patch-strategy: merge}}},
              io.k8s.Container: {properties: {
                name: {}, image: {}, args: {items: {}},
                size: {$ref: "#/components/schemas/io.k8s.apimachinery.pkg.api.resource.Quantity"},
                mounts: {items: {}, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [path]}}}}}"##,
    );
    Document::parse(document.to_json().unwrap().to_string().as_bytes()).unwrap()
}
