//! The little that the provider needs from a server's OpenAPI document: which fields a built-in
//! kind has, and how its lists merge.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::object::Gvk;
use crate::path::{Path, Step};
use crate::suggest::nearest;
use crate::value::Value;

/// The built-in types of one OpenAPI document, v2 or v3.
#[derive(Default)]
pub struct Document(BTreeMap<String, Node>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    #[serde(rename = "$ref")]
    reference: Option<String>,
    /// v3 wraps a reference in this to give it a description.
    #[serde(rename = "allOf")]
    all_of: Vec<Node>,
    properties: BTreeMap<String, Node>,
    items: Option<Box<Node>>,
    #[serde(rename = "additionalProperties")]
    values: Option<Box<Node>>,
    #[serde(rename = "x-kubernetes-patch-merge-key")]
    merge_key: Option<String>,
    #[serde(rename = "x-kubernetes-patch-strategy")]
    strategy: String,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<Kind>,
}

#[derive(Deserialize)]
struct Kind {
    group: String,
    version: String,
    kind: String,
}

impl Document {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        type Definitions<'a> = BTreeMap<String, &'a RawValue>;
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Outline<'a> {
            #[serde(borrow, alias = "schemas")]
            definitions: Definitions<'a>,
            components: Option<Box<Outline<'a>>>,
        }
        let outline: Outline = serde_json::from_slice(bytes)?;
        let definitions =
            outline.components.map_or(outline.definitions, |components| components.definitions);
        let built_in = definitions.into_iter().filter(|(name, _)| name.starts_with("io.k8s."));
        // A custom kind in a `k8s.io` group may not fit `Node`, and is not needed.
        Ok(Self(
            built_in
                .filter_map(|(name, raw)| Some((name, serde_json::from_str(raw.get()).ok()?)))
                .collect(),
        ))
    }

    pub fn schema(&self, gvk: &Gvk) -> Option<Schema<'_>> {
        let is_it = |kind: &Kind| {
            kind.group == gvk.group && kind.version == gvk.version && kind.kind == gvk.kind
        };
        self.0
            .values()
            .find(|node| node.kinds.iter().any(is_it))
            .map(|node| Schema { document: self, node })
    }
}

/// The type of one place in an object.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    document: &'a Document,
    node: &'a Node,
}

/// A field that the server does not know.
#[derive(Debug, PartialEq, Eq)]
pub struct UnknownField {
    pub path: Path,
    pub nearest: Option<String>,
}

impl<'a> Schema<'a> {
    fn resolved(self) -> &'a Node {
        let reference = self.node.all_of.first().unwrap_or(self.node).reference.as_deref();
        let name = reference.and_then(|reference| reference.rsplit('/').next());
        name.and_then(|name| self.document.0.get(name)).unwrap_or(self.node)
    }

    pub fn field(self, key: &str) -> Option<Self> {
        let node = self.resolved();
        node.properties.get(key).or(node.values.as_deref()).map(|node| Self { node, ..self })
    }

    pub fn element(self) -> Option<Self> {
        self.resolved().items.as_deref().map(|node| Self { node, ..self })
    }

    /// The field that identifies the elements of this list.
    pub fn merge_key(self) -> Option<&'a str> {
        self.node.merge_key.as_deref()
    }

    /// Whether the field has this patch strategy: `merge`, `replace` or `retainKeys`.
    pub fn has_strategy(self, strategy: &str) -> bool {
        self.node.strategy.split(',').any(|known| known == strategy)
    }

    /// Takes out the fields that the type does not have.
    pub fn remove_unknown_fields(self, value: &mut Value) -> Vec<UnknownField> {
        let mut unknown = Vec::new();
        self.sweep(value, &mut Path::default(), &mut unknown);
        unknown
    }

    fn sweep(self, value: &mut Value, path: &mut Path, unknown: &mut Vec<UnknownField>) {
        let properties = &self.resolved().properties;
        match value.plain_mut() {
            Value::Object(map) => map.retain(|key, field| {
                path.within(Step::Key(key.clone()), |path| match self.field(key) {
                    Some(schema) => {
                        schema.sweep(field, path, unknown);
                        true
                    }
                    // A type that lists no fields holds free-form JSON.
                    None if properties.is_empty() => true,
                    None => {
                        let nearest =
                            nearest(key, properties.keys().map(String::as_str)).map(String::from);
                        unknown.push(UnknownField { path: path.clone(), nearest });
                        false
                    }
                })
            }),
            Value::Array(elements) => {
                let Some(schema) = self.element() else { return };
                for (index, element) in elements.iter_mut().enumerate() {
                    path.within(Step::Index(index), |path| schema.sweep(element, path, unknown));
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::value::yaml;

    /// A Pod that is just large enough, in the layout of OpenAPI v3.
    pub(crate) fn pod_document() -> Document {
        let document = yaml(
            r##"components: {schemas: {
              io.k8s.Pod: {
                x-kubernetes-group-version-kind: [{group: "", version: v1, kind: Pod}],
                properties: {
                  labels: {additionalProperties: {type: string}},
                  raw: {type: object},
                  finalizers: {items: {type: string}, x-kubernetes-patch-strategy: merge},
                  strategy: {type: object, x-kubernetes-patch-strategy: retainKeys},
                  containers: {items: {allOf: [{$ref: "#/components/schemas/io.k8s.Container"}]},
                               x-kubernetes-patch-merge-key: name, x-kubernetes-patch-strategy: merge}}},
              io.k8s.Container: {properties: {name: {}, image: {}, args: {items: {}}}}}}"##,
        );
        Document::parse(document.to_json().unwrap().to_string().as_bytes()).unwrap()
    }

    #[test]
    fn unknown_fields_are_taken_out_with_the_nearest_name() {
        let mut pod = yaml(
            "{labels: {any: a}, raw: {any: {thing: 1}}, containers: [{name: a, imgae: b, zzz: c}]}",
        );
        let document = pod_document();
        let unknown =
            document.schema(&Gvk::new("v1", "Pod")).unwrap().remove_unknown_fields(&mut pod);
        let found: Vec<_> = unknown
            .iter()
            .map(|field| (field.path.to_string(), field.nearest.as_deref()))
            .collect();
        assert_eq!(
            found,
            [("containers[0].imgae".into(), Some("image")), ("containers[0].zzz".into(), None)]
        );
        assert_eq!(
            pod,
            yaml("{labels: {any: a}, raw: {any: {thing: 1}}, containers: [{name: a}]}")
        );
    }
}
