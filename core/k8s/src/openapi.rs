//! The little that the provider needs from a kind's schema: which fields it has, which of them are
//! quantities or may be null, and what tells the elements of its lists apart.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::object::{Gvk, Json};

/// The types of one OpenAPI document, v2 or v3, or the versions of one CRD.
#[derive(Default)]
pub struct Document(BTreeMap<String, Node>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    #[serde(rename = "$ref")]
    reference: Option<String>,
    /// v3 wraps a reference in this to give it a description.
    #[serde(rename = "allOf")]
    all_of: Box<[Node]>,
    /// Boxed, since a map sets aside room for eleven values at a time.
    properties: BTreeMap<String, Box<Node>>,
    required: Box<[String]>,
    items: Option<Box<Node>>,
    #[serde(rename = "additionalProperties", deserialize_with = "schema_or_flag")]
    values: Option<Box<Node>>,
    nullable: bool,
    default: Option<Json>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    keeps_unknown_fields: bool,
    #[serde(rename = "x-kubernetes-list-type")]
    list_type: Option<String>,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    list_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-patch-merge-key")]
    merge_key: Option<String>,
    #[serde(rename = "x-kubernetes-patch-strategy")]
    strategy: String,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<Kind>,
}

/// Any JSON at all.
static FREE_FORM: LazyLock<Node> = LazyLock::new(Node::free_form);

impl Node {
    fn free_form() -> Self {
        Self { nullable: true, keeps_unknown_fields: true, ..Self::default() }
    }
}

fn schema_or_flag<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Box<Node>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Values {
        Flag(bool),
        Schema(Box<Node>),
    }
    Ok(match Values::deserialize(from)? {
        Values::Flag(any) => any.then(|| Box::new(Node::free_form())),
        Values::Schema(node) => Some(node),
    })
}

#[derive(Deserialize)]
struct Kind {
    group: String,
    version: String,
    kind: String,
}

impl Document {
    /// A type that can't be read is left out, and counts as one without a schema.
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
        // v2 lacks parts of a custom kind's schema, such as `nullable`.
        let (definitions, prefix) = match outline.components {
            Some(components) => (components.definitions, ""),
            None => (outline.definitions, "io.k8s."),
        };
        let wanted = definitions.into_iter().filter(|(name, _)| name.starts_with(prefix));
        let read =
            |(name, raw): (_, &RawValue)| Some((name, serde_json::from_str(raw.get()).ok()?));
        Ok(Self(wanted.filter_map(read).collect()))
    }

    /// The schemas of a CustomResourceDefinition's versions.
    pub fn of_crd(crd: &Json) -> Self {
        let spec = &crd["spec"];
        let read = |version: &Json| {
            let mut node = Node::deserialize(&version["schema"]["openAPIV3Schema"]).ok()?;
            let [group, version, kind] = [&spec["group"], &version["name"], &spec["names"]["kind"]]
                .map(|text| text.as_str().unwrap_or_default().to_owned());
            // The server reads `metadata` by its own type, whatever the CRD says.
            node.properties.insert("metadata".into(), object_meta().into());
            node.kinds = vec![Kind { group, version: version.clone(), kind }];
            Some((version, node))
        };
        Self(crate::object::items(&spec["versions"]).iter().filter_map(read).collect())
    }

    pub fn schema(&self, gvk: &Gvk) -> Schema<'_> {
        let is_it = |kind: &Kind| {
            kind.group == gvk.group && kind.version == gvk.version && kind.kind == gvk.kind
        };
        Schema(self.0.values().find(|node| node.kinds.iter().any(is_it)).map(|node| (self, node)))
    }
}

/// The fields of `metadata` that hold other values.
fn object_meta() -> Node {
    let map = || Node { values: Some(Box::default()), ..Node::default() };
    let list = |list_type: &str, key: Option<&str>| Node {
        list_type: Some(list_type.into()),
        list_keys: key.into_iter().map(Into::into).collect(),
        ..Node::default()
    };
    let properties = [
        ("annotations", map()),
        ("labels", map()),
        ("finalizers", list("set", None)),
        ("ownerReferences", list("map", Some("uid"))),
    ];
    Node { properties: properties.map(|(name, node)| (name.into(), node.into())).into(), ..map() }
}

/// The type of one place in an object. The default is that of a place of which nothing is known.
#[derive(Clone, Copy, Default)]
pub struct Schema<'a>(Option<(&'a Document, &'a Node)>);

impl<'a> Schema<'a> {
    pub fn is_known(self) -> bool {
        self.0.is_some()
    }

    /// The node that describes the field, as opposed to its type.
    fn node(self) -> Option<&'a Node> {
        self.0.map(|(_, node)| node)
    }

    fn type_name(self) -> Option<&'a str> {
        let node = self.node()?;
        node.all_of.first().unwrap_or(node).reference.as_deref()?.rsplit('/').next()
    }

    fn resolved(self) -> Option<&'a Node> {
        let (document, node) = self.0?;
        Some(self.type_name().and_then(|name| document.0.get(name)).unwrap_or(node))
    }

    fn descend(self, child: impl FnOnce(&'a Node) -> Option<&'a Node>) -> Self {
        let child = self
            .resolved()
            .and_then(|node| child(node).or(node.keeps_unknown_fields.then_some(&*FREE_FORM)));
        Self(self.0.zip(child).map(|((document, _), node)| (document, node)))
    }

    pub fn field(self, key: &str) -> Self {
        self.descend(|node| node.properties.get(key).or(node.values.as_ref()).map(Box::as_ref))
    }

    pub fn element(self) -> Self {
        self.descend(|node| node.items.as_deref())
    }

    /// The names of the type's fields. A map, and free-form JSON, have none.
    pub fn field_names(self) -> impl Iterator<Item = &'a str> {
        self.resolved().into_iter().flat_map(|node| node.properties.keys().map(String::as_str))
    }

    /// Whether an object of this type must have the field.
    pub fn requires(self, key: &str) -> bool {
        self.resolved().is_some_and(|node| node.required.iter().any(|name| name == key))
    }

    pub fn is_quantity(self) -> bool {
        self.type_name() == Some("io.k8s.apimachinery.pkg.api.resource.Quantity")
    }

    pub fn is_nullable(self) -> bool {
        self.node().is_some_and(|node| node.nullable)
    }

    pub fn default_value(self) -> Option<&'a Json> {
        self.node()?.default.as_ref()
    }

    /// `atomic`, `set` or `map`. Older servers have only a patch strategy.
    pub(crate) fn list_type(self) -> &'a str {
        match self.node().and_then(|node| node.list_type.as_deref()) {
            Some(list_type) => list_type,
            None if !self.has_strategy("merge") => "atomic",
            None if self.list_keys().is_empty() => "set",
            None => "map",
        }
    }

    /// The fields that identify the elements of this list.
    pub fn list_keys(self) -> Vec<&'a str> {
        let Some(node) = self.node() else { return Vec::new() };
        match (&node.list_keys[..], node.merge_key.as_deref()) {
            // One number may be there for both TCP and UDP.
            ([], Some(port @ ("port" | "containerPort"))) => vec![port, "protocol"],
            ([], key) => key.into_iter().collect(),
            (keys, _) => keys.iter().map(String::as_str).collect(),
        }
    }

    /// The one field by which a strategic merge patch identifies the elements of this list.
    pub fn merge_key(self) -> Option<&'a str> {
        self.node()?.merge_key.as_deref()
    }

    /// Whether the field has this patch strategy: `merge`, `replace` or `retainKeys`.
    pub fn has_strategy(self, strategy: &str) -> bool {
        self.node().is_some_and(|node| node.strategy.split(',').any(|known| known == strategy))
    }
}
