//! The little that the provider needs from a server's OpenAPI document: which fields a built-in
//! kind has, and how its lists merge.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::object::Gvk;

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

    /// The names of the type's fields. A map, and free-form JSON, have none.
    pub fn field_names(self) -> impl Iterator<Item = &'a str> {
        self.resolved().properties.keys().map(String::as_str)
    }
}
