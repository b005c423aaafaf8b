//! Reads the OpenAPI v2 and v3 documents of an API server, and writes the v2 document of an extension.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::api::{Api, META, ObjectType, Shape, TypeName};
use crate::json_schema::{self, INT_OR_STRING, PRESERVE_UNKNOWN, Reader};
use crate::problem::{Invalid, Problem, child};

const GROUP_VERSION_KIND: &str = "x-kubernetes-group-version-kind";
const META_PACKAGE: &str = "io.k8s.apimachinery.pkg.apis.meta.v1";

/// Groups and kinds that get no resource: reviews, subresources and the API server's internal objects.
const UNMANAGED_GROUPS: [&str; 3] =
    ["authentication.k8s.io", "authorization.k8s.io", "internal.apiserver.k8s.io"];
const UNMANAGED_KINDS: [(&str, &str); 5] = [
    ("autoscaling", "Scale"),
    ("core", "ComponentStatus"),
    ("core", "ComponentStatusList"),
    ("core", "EphemeralContainers"),
    ("policy", "Eviction"),
];

/// The kinds in `document`, and the types that they need.
pub fn read(document: &Value) -> Result<Api, Invalid> {
    let invalid = |problems| Invalid { subject: "the OpenAPI document".to_owned(), problems };
    let places = [("definitions", "/definitions"), ("components.schemas", "/components/schemas")];
    let Some((root, definitions)) =
        places.into_iter().find_map(|(root, at)| Some((root, document.pointer(at)?.as_object()?)))
    else {
        return Err(invalid(vec![Problem::new(
            "definitions",
            "is missing, and so is components.schemas",
        )]));
    };

    let mut reader = Reader::default();
    let modules = modules(definitions);
    let mut objects = Vec::new();
    let mut others = Vec::new();
    for (key, schema) in definitions {
        let (package, name) = key.rsplit_once('.').unwrap_or(("", key));
        let module = modules.get(package);
        let name = TypeName::new(module.map_or(META, String::as_str), name);
        match schema.as_object().filter(|_| module.is_some()) {
            Some(node) if is_managed(&name, schema) || json_schema::is_class(node) => {
                reader.names.reserve(&name);
                reader.definitions.insert(key.clone(), Shape::Object(name.clone()));
                objects.push((key, name, schema, node));
            }
            _ => others.push((key, name, schema)),
        }
    }
    for (key, name, schema) in others {
        let shape = special_shape(key, &name).unwrap_or_else(|| match schema.get("properties") {
            Some(_) => Shape::free_form(),
            None => reader.shape(&name, schema, &child(root, key)),
        });
        reader.definitions.insert(key.clone(), shape);
    }
    for (key, name, schema, node) in objects {
        if is_managed(&name, schema) {
            reader.add_kind(&name, schema, &child(root, key));
        } else {
            reader.add_type(&name, node, &child(root, key));
        }
    }
    reader.api.prune();
    if reader.problems.is_empty() { Ok(reader.api) } else { Err(invalid(reader.problems)) }
}

/// The module of each package of definitions. Only the kinds in a package tell its real group.
fn modules(definitions: &Map<String, Value>) -> BTreeMap<&str, String> {
    let found = definitions
        .iter()
        .filter_map(|(key, schema)| Some((key.rsplit_once('.')?.0, kind(schema)?.module)));
    found.chain([(META_PACKAGE, META.to_owned())]).collect()
}

fn kind(schema: &Value) -> Option<TypeName> {
    let [only] = schema.get(GROUP_VERSION_KIND)?.as_array()?.as_slice() else { return None };
    Some(TypeName::of_kind(
        only["group"].as_str().unwrap_or(""),
        only["version"].as_str()?,
        only["kind"].as_str()?,
    ))
}

fn is_managed(name: &TypeName, schema: &Value) -> bool {
    kind(schema).is_some()
        && !UNMANAGED_GROUPS.contains(&name.group())
        && !UNMANAGED_KINDS.contains(&(name.group(), &name.name))
        // The official SDKs have a Status resource, and no other from this module.
        && (name.module != META || name.name == "Status")
}

/// Types with a JSON form of their own, which the documents describe loosely or not at all.
fn special_shape(key: &str, name: &TypeName) -> Option<Shape> {
    let schema_or =
        |other| Shape::OneOf(vec![Shape::Object(name.sibling("JSONSchemaProps")), other]);
    Some(match name.name.as_str() {
        _ if !key.starts_with("io.k8s.api") => return None,
        "Quantity" => Shape::String,
        "CustomResourceSubresourceStatus" | "FieldsV1" | "JSON" | "RawExtension" => Shape::Any,
        "JSONSchemaPropsOrArray" => schema_or(Shape::Any.list()),
        "JSONSchemaPropsOrBool" => schema_or(Shape::Boolean),
        "JSONSchemaPropsOrStringArray" => schema_or(Shape::String.list()),
        _ => return None,
    })
}

/// `api` as an OpenAPI v2 document without descriptions, from which [`read`] gets the same types back.
pub fn write(api: &Api, title: &str, version: &str) -> Value {
    let mut definitions: Map<_, _> = api
        .types
        .iter()
        .map(|(name, object)| (definition_key(name), definition(name, object)))
        .collect();
    // The base package has the shared types in full. Here they only need to exist.
    for shared in
        api.used_by(api.types.keys()).into_iter().filter(|name| !api.types.contains_key(name))
    {
        let placeholder = json!({"type": "object", "properties": {"name": {"type": "string"}}});
        definitions.insert(definition_key(shared), placeholder);
    }
    json!({"swagger": "2.0", "info": {"title": title, "version": version}, "paths": {}, "definitions": definitions})
}

fn definition_key(name: &TypeName) -> String {
    if name.module == META {
        return format!("{META_PACKAGE}.{}", name.name);
    }
    format!(
        "{}.{}.{}",
        name.group().rsplit('.').collect::<Vec<_>>().join("."),
        name.version(),
        name.name
    )
}

fn definition(name: &TypeName, object: &ObjectType) -> Value {
    let properties: Map<_, _> =
        object.fields.iter().map(|(key, field)| (key.clone(), schema(&field.shape))).collect();
    let mut definition = json!({"type": "object", "properties": properties});
    let required: Vec<_> =
        object.fields.iter().filter(|(_, field)| field.required).map(|(key, _)| key).collect();
    if !required.is_empty() {
        definition["required"] = json!(required);
    }
    if object.is_kind {
        definition[GROUP_VERSION_KIND] =
            json!([{"group": name.group(), "version": name.version(), "kind": name.name}]);
    }
    definition
}

fn schema(shape: &Shape) -> Value {
    match shape {
        Shape::List(element) => json!({"type": "array", "items": schema(element)}),
        Shape::Map(element) if **element == Shape::Any => {
            json!({"type": "object", PRESERVE_UNKNOWN: true})
        }
        Shape::Map(element) => json!({"type": "object", "additionalProperties": schema(element)}),
        Shape::Object(name) => json!({"$ref": format!("#/definitions/{}", definition_key(name))}),
        _ if *shape == Shape::int_or_string() => json!({INT_OR_STRING: true}),
        _ => shape
            .scalar_name()
            .map_or_else(|| json!({PRESERVE_UNKNOWN: true}), |name| json!({"type": name})),
    }
}
