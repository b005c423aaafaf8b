//! The resources and types of Kubernetes kinds: each as it is, as a Patch, and in a List.

use serde_json::{Value, json};

use super::base_package::{BASE, BASE_VERSION};
use super::spec::{Members, Properties, any, array, map, of_type, reference};
use super::{aliases, options};
use crate::api::{Api, Field, META, ObjectType, Shape, TypeName};
use crate::names;

/// A Patch has the same fields as the whole object, and none of them is required.
#[derive(Clone, Copy, PartialEq)]
enum Variant {
    Whole,
    Patch,
}

/// Top-level property names that Pulumi or the provider reserves.
const RESERVED: [&str; 3] = ["id", "urn", options::INPUT];

pub fn add(members: &mut Members, package: &str, api: &Api) {
    let writer = Writer { package, api };
    for variant in [Variant::Whole, Variant::Patch] {
        let kinds: Vec<_> = api
            .kinds()
            .filter(|(name, _)| variant == Variant::Whole || !api.is_list(name))
            .collect();
        for (name, kind) in &kinds {
            members
                .resources
                .insert(writer.token(name, variant), writer.resource(name, kind, variant));
        }
        for name in api.used_by(kinds.iter().map(|(name, _)| *name)) {
            if let Some(object) = api.types.get(name).filter(|_| !writer.is_external(name)) {
                members
                    .types
                    .insert(writer.token(name, variant), writer.object_type(name, object, variant));
            }
        }
    }
    if package == BASE {
        let values = ["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]
            .map(|value| json!({"value": value}));
        members.types.insert(SERVICE_TYPE.to_owned(), json!({"type": "string", "enum": values}));
    }
}

/// The only enum in the official SDKs. Programs refer to it, so it has to exist here too.
const SERVICE_TYPE: &str = "kubernetes:core/v1:ServiceSpecType";

struct Writer<'a> {
    package: &'a str,
    api: &'a Api,
}

impl Writer<'_> {
    fn resource(&self, name: &TypeName, kind: &ObjectType, variant: Variant) -> Value {
        let mut outputs = Properties::default();
        let mut inputs = Properties::default();
        let (fields, left_out) = resource_fields(kind);
        for (key, field) in fields {
            let property = self.property(name, kind, key, field, variant);
            let key = property_name(key);
            if key != "status" {
                inputs.add(&key, property.clone(), variant == Variant::Whole && field.required);
            }
            outputs.add(&key, property, variant == Variant::Whole && key != "status");
        }
        inputs.add(options::INPUT, options::property(self.package), false);

        let mut description = self.describe(name, kind, variant);
        if !left_out.is_empty() {
            description += &format!(
                "\n\nTo set `{}`, use a `CustomResource` or a manifest.",
                left_out.join("`, `")
            );
        }
        let mut resource = outputs.into_resource(&description, inputs);
        let aliases = aliases::of(self.package, self.api, name);
        if !aliases.is_empty() {
            resource["aliases"] = aliases
                .iter()
                .map(|alias| json!({"type": alias.clone() + suffix(variant)}))
                .collect();
        }
        if variant == Variant::Whole && !self.api.is_list(name) {
            resource["listInputs"] = list_query();
        }
        resource
    }

    fn describe(&self, name: &TypeName, kind: &ObjectType, variant: Variant) -> String {
        let (kind_name, api_version) = (&name.name, name.api_version());
        let explain = format!(
            "`kubectl explain {kind_name} --api-version={api_version}` describes the fields."
        );
        match (variant, &kind.description) {
            (Variant::Patch, _) => format!(
                "Manages some fields of an existing `{kind_name}`, named in `metadata`, through server-side apply. \
                 Deleting this resource gives up those fields and leaves the object. {explain}"
            ),
            _ if self.api.is_list(name) => {
                "A list as the API server returns it. It can't be deployed.".to_owned()
            }
            (Variant::Whole, Some(description)) => description.clone(),
            (Variant::Whole, None) => {
                format!("A Kubernetes `{kind_name}` of `{api_version}`. {explain}")
            }
        }
    }

    fn object_type(&self, name: &TypeName, object: &ObjectType, variant: Variant) -> Value {
        let mut properties = Properties::default();
        for (key, field) in &object.fields {
            let property = self.property(name, object, key, field, variant);
            properties.add(
                &property_name(key),
                property,
                variant == Variant::Whole && field.required,
            );
        }
        // As in the official SDK, TypeScript reads `status.loadBalancer.ingress[0]` with no checks for undefined.
        let language = json!({"nodejs": {"requiredOutputs": properties.names()}});
        let mut spec = properties.into_type(object.description.as_deref());
        spec["language"] = language;
        spec
    }

    fn property(
        &self,
        owner: &TypeName,
        object: &ObjectType,
        key: &str,
        field: &Field,
        variant: Variant,
    ) -> Value {
        let mut property = self.type_of(&field.shape, variant);
        match (owner.module.as_str(), owner.name.as_str(), key) {
            (_, _, "apiVersion") if object.is_kind => {
                property["const"] = json!(owner.api_version())
            }
            (_, kind, "kind") if object.is_kind => property["const"] = json!(kind),
            ("core/v1", "Secret", "data" | "stringData") => property["secret"] = json!(true),
            ("core/v1", "ServiceSpec", "type") if self.package == BASE => {
                property = json!({"oneOf": [of_type("string"), reference(SERVICE_TYPE)]});
            }
            _ => {}
        }
        if let Some(description) = &field.description {
            property["description"] = json!(description);
        }
        let class = format!("{}{}", owner.name, suffix(variant));
        if let Some(name) = csharp_name(&property_name(key), &class) {
            property["language"] = json!({"csharp": {"name": name}});
        }
        property
    }

    fn type_of(&self, shape: &Shape, variant: Variant) -> Value {
        match shape {
            Shape::List(element) => array(self.type_of(element, variant)),
            Shape::Map(element) => map(self.type_of(element, variant)),
            Shape::OneOf(choices) => {
                json!({"oneOf": choices.iter().map(|choice| self.type_of(choice, variant)).collect::<Vec<_>>()})
            }
            Shape::Object(name) if self.is_external(name) => {
                let token = format!("{BASE}:{name}{}", suffix(variant)).replace('/', "%2F");
                json!({"$ref": format!("/{BASE}/v{BASE_VERSION}/schema.json#/types/{token}")})
            }
            Shape::Object(name) => reference(&self.token(name, variant)),
            scalar => scalar.scalar_name().map_or_else(any, of_type),
        }
    }

    /// An extension takes `ObjectMeta` from the base package, so that one value fits the resources of both.
    fn is_external(&self, name: &TypeName) -> bool {
        self.package != BASE && name.module == META
    }

    fn token(&self, name: &TypeName, variant: Variant) -> String {
        format!("{}:{name}{}", self.package, suffix(variant))
    }
}

fn suffix(variant: Variant) -> &'static str {
    match variant {
        Variant::Whole => "",
        Variant::Patch => "Patch",
    }
}

/// The fields that a resource can have as properties, and the names of those that it can't.
fn resource_fields(kind: &ObjectType) -> (Vec<(&String, &Field)>, Vec<&str>) {
    let mut fields: Vec<_> = kind.fields.iter().collect();
    fields.sort_by_key(|(key, _)| {
        !["apiVersion", "kind", "metadata", "spec", "status"].contains(&key.as_str())
    });
    let mut taken = RESERVED.map(String::from).to_vec();
    let mut left_out = Vec::new();
    fields.retain(|(key, _)| {
        let fits = names::why_no_class(taken.iter().chain([*key])).is_none();
        if fits {
            taken.push(key.to_string())
        } else {
            left_out.push(key.as_str())
        }
        fits
    });
    (fields, left_out)
}

/// The provider returns these keys with underscores, and takes them either way.
fn property_name(key: &str) -> String {
    if provider_core::resource::normalize::is_extension(key) {
        key.replace('-', "_")
    } else {
        key.to_owned()
    }
}

/// Another name for a property, if its own is not a C# identifier or is the same as its class's.
fn csharp_name(key: &str, class: &str) -> Option<String> {
    let name = names::pascal_case(key);
    if name == class {
        Some(name + "Value")
    } else if name.starts_with(|c: char| c.is_ascii_digit()) {
        Some(format!("_{name}"))
    } else {
        Some(name).filter(|_| key.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
    }
}

fn list_query() -> Value {
    let keys = ["fieldSelector", "labelSelector", "name", "namespace"];
    json!({"type": "object", "properties": keys.into_iter().map(|key| (key, of_type("string"))).collect::<Value>()})
}
