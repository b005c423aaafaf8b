//! Reads the JSON Schema dialect of CRDs and OpenAPI documents, giving each nested object a named type.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::api::{Api, Field, META, ObjectType, Shape, TypeName};
use crate::names::{self, TypeNames};
use crate::problem::{Problem, child};

/// Below this depth a value is left untyped, which bounds the recursion.
const MAX_DEPTH: usize = 100;

pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";

type Node = Map<String, Value>;

#[derive(Default)]
pub struct Reader {
    pub api: Api,
    pub names: TypeNames,
    pub problems: Vec<Problem>,
    /// The shape that each `$ref` stands for, by its last segment. CRDs have none.
    pub definitions: BTreeMap<String, Shape>,
    /// Whether each node must say its type, as the API server demands of a `v1` CRD.
    pub structural: bool,
    depth: usize,
}

impl Reader {
    /// Adds a whole Kubernetes object. Its name must have been reserved.
    pub fn add_kind(&mut self, name: &TypeName, schema: &Value, path: &str) {
        let Some(node) = self.node(schema, path) else { return };
        if node.get("type").map_or(self.structural, |given| given != "object") {
            self.problem(child(path, "type"), "must be \"object\" at the root");
        }
        let mut object = self.object(name, node, path);
        object.is_kind = true;
        if !has_properties(node) || is_set(node, PRESERVE_UNKNOWN) {
            for key in ["spec", "status"] {
                object.fields.entry(key.to_owned()).or_insert(Field::optional(Shape::free_form()));
            }
        }
        // A CRD may leave these out or narrow them, but every object has them in full.
        let metadata = match object.fields.get("metadata").map(|field| &field.shape) {
            Some(Shape::Object(shared)) if shared.module == META => shared.clone(),
            _ => TypeName::new(META, "ObjectMeta"),
        };
        let standard = [
            ("apiVersion", Shape::String),
            ("kind", Shape::String),
            ("metadata", Shape::Object(metadata)),
        ];
        object.fields.extend(standard.map(|(key, shape)| (key.to_owned(), Field::optional(shape))));
        self.api.types.insert(name.clone(), object);
    }

    /// Adds an object type that is not a kind. Its name must have been reserved.
    pub fn add_type(&mut self, name: &TypeName, node: &Node, path: &str) {
        let object = self.object(name, node, path);
        self.api.types.insert(name.clone(), object);
    }

    /// The shape of `schema`. If that is an object with known fields, its type gets a name like `wanted`.
    pub fn shape(&mut self, wanted: &TypeName, schema: &Value, path: &str) -> Shape {
        let Some(node) = self.node(schema, path).filter(|_| self.depth < MAX_DEPTH) else {
            return Shape::Any;
        };
        self.depth += 1;
        let shape = self.node_shape(wanted, node, path);
        self.depth -= 1;
        shape
    }

    fn node_shape(&mut self, wanted: &TypeName, node: &Node, path: &str) -> Shape {
        if let Some(reference) = reference(node) {
            let known =
                self.definitions.get(reference.rsplit('/').next().unwrap_or(reference)).cloned();
            return known.unwrap_or_else(|| {
                self.problem(
                    child(path, "$ref"),
                    format!("{reference:?} can't be followed; write the schema in place"),
                )
            });
        }
        if is_set(node, INT_OR_STRING)
            || node.get("format").is_some_and(|format| format == "int-or-string")
        {
            return Shape::int_or_string();
        }
        match node.get("type") {
            None | Some(Value::Null) if self.structural && !is_set(node, PRESERVE_UNKNOWN) => {
                let message =
                    format!("is required, unless {INT_OR_STRING} or {PRESERVE_UNKNOWN} is true");
                self.problem(child(path, "type"), message)
            }
            None | Some(Value::Null) if !has_properties(node) => Shape::Any,
            None | Some(Value::Null) => self.object_shape(wanted, node, path),
            Some(given) if given == "object" => self.object_shape(wanted, node, path),
            Some(given) if given == "array" => match node.get("items") {
                Some(items) => self.shape(wanted, items, &child(path, "items")).list(),
                None if self.structural => {
                    self.problem(child(path, "items"), "is required for an array")
                }
                None => Shape::Any.list(),
            },
            Some(given) => given.as_str().and_then(Shape::scalar).unwrap_or_else(|| {
                let message = format!(
                    "{given} is no type; use array, boolean, integer, number, object or string"
                );
                self.problem(child(path, "type"), message)
            }),
        }
    }

    fn object_shape(&mut self, wanted: &TypeName, node: &Node, path: &str) -> Shape {
        if node
            .get("properties")
            .is_none_or(|given| given.is_null() || given.as_object().is_some_and(Map::is_empty))
        {
            return match node.get("additionalProperties") {
                None | Some(Value::Bool(_) | Value::Null) => Shape::free_form(),
                Some(values) => {
                    self.shape(wanted, values, &child(path, "additionalProperties")).map()
                }
            };
        }
        // The fields are read even where they get no class, so that a mistake in them is still reported.
        let name = self.names.take(wanted);
        self.add_type(&name, node, path);
        if is_class(node) { Shape::Object(name) } else { Shape::free_form() }
    }

    fn object(&mut self, name: &TypeName, node: &Node, path: &str) -> ObjectType {
        let required = match node.get("required") {
            None | Some(Value::Null) => &[][..],
            Some(Value::Array(keys)) if keys.iter().all(Value::is_string) => keys,
            Some(_) => {
                self.problem(child(path, "required"), "must be a list of field names");
                &[]
            }
        };
        let path = child(path, "properties");
        let properties = node
            .get("properties")
            .filter(|given| !given.is_null())
            .and_then(|all| self.node(all, &path));
        let fields = properties.into_iter().flatten().map(|(key, schema)| {
            let wanted = name.sibling(name.name.clone() + &names::pascal_case(key));
            let shape = self.shape(&wanted, schema, &child(&path, key));
            // The server fills in a default before it checks for required fields.
            let defaulted = self.structural && schema.get("default").is_some();
            let required = required.iter().any(|known| known == key) && !defaulted;
            (
                key.clone(),
                Field { shape, required, description: schema.as_object().and_then(describe) },
            )
        });
        ObjectType { is_kind: false, fields: fields.collect(), description: describe(node) }
    }

    fn node<'a>(&mut self, schema: &'a Value, path: &str) -> Option<&'a Node> {
        if !schema.is_object() {
            self.problem(path, "must be an object");
        }
        schema.as_object()
    }

    /// Records a problem, and returns the shape to go on with, so that one run reports them all.
    fn problem(&mut self, path: impl Into<String>, message: impl Into<String>) -> Shape {
        self.problems.push(Problem::new(path, message));
        Shape::Any
    }
}

/// Whether a class can hold all that this object may contain. If not it is a map, so that any field can be set.
pub fn is_class(node: &Node) -> bool {
    has_properties(node) && !is_open(node) && names::why_no_class(property_names(node)).is_none()
}

fn is_open(node: &Node) -> bool {
    let additional =
        node.get("additionalProperties").is_some_and(|given| given == true || given.is_object());
    additional || is_set(node, PRESERVE_UNKNOWN) || is_set(node, EMBEDDED)
}

fn has_properties(node: &Node) -> bool {
    property_names(node).next().is_some()
}

fn property_names(node: &Node) -> impl Iterator<Item = &String> {
    node.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys)
}

fn is_set(node: &Node, key: &str) -> bool {
    node.get(key).is_some_and(|value| value == true)
}

/// OpenAPI v3 wraps a `$ref` in `allOf`, to give it a description.
fn reference(node: &Node) -> Option<&str> {
    node.get("$ref").or_else(|| node.get("allOf")?.get(0)?.get("$ref"))?.as_str()
}

/// The schema's description, followed by what the generated type can't express: enum values, the default
/// and the known fields of a map.
fn describe(node: &Node) -> Option<String> {
    let mut paragraphs: Vec<String> =
        node.get("description").and_then(Value::as_str).map(Into::into).into_iter().collect();
    if let Some(Value::Array(values)) = node.get("enum") {
        paragraphs.push(format!("One of {}.", code_list(values)));
    }
    if let Some(default) = node.get("default").filter(|default| !default.is_object()) {
        paragraphs.push(format!("Default: `{default}`."));
    }
    if has_properties(node) && !is_class(node) {
        paragraphs.push(format!("Its known fields are {}.", code_list(property_names(node))));
    }
    Some(paragraphs.join("\n\n")).filter(|text| !text.is_empty())
}

fn code_list(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| format!("`{item}`")).collect::<Vec<_>>().join(", ")
}
