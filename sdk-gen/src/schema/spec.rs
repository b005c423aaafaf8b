//! The building blocks of Pulumi's package schema.

use serde_json::{Map, Value, json};

/// A package's resources and types, by token.
#[derive(Default)]
pub struct Members {
    pub resources: Map<String, Value>,
    pub types: Map<String, Value>,
}

#[derive(Clone, Default)]
pub struct Properties {
    all: Map<String, Value>,
    required: Vec<String>,
}

/// A row of a hand-written table of properties: the name, with `!` after it if required, the type, the description.
pub type Row<'a> = (&'a str, Value, &'a str);

impl Properties {
    pub fn from_rows<'a>(rows: impl IntoIterator<Item = Row<'a>>) -> Self {
        let mut properties = Self::default();
        for (name, of, description) in rows {
            properties.add(
                name.trim_end_matches('!'),
                described(of, description),
                name.ends_with('!'),
            );
        }
        properties
    }

    pub fn add(&mut self, name: &str, property: Value, required: bool) {
        self.all.insert(name.to_owned(), property);
        if required {
            self.required.push(name.to_owned());
        }
    }

    pub fn names(&self) -> Vec<&String> {
        self.all.keys().collect()
    }

    pub fn into_map(self) -> Map<String, Value> {
        self.all
    }

    pub fn into_type(self, description: Option<&str>) -> Value {
        let mut spec = of_type("object");
        spec["properties"] = self.all.into();
        if !self.required.is_empty() {
            spec["required"] = self.required.into();
        }
        match description {
            Some(description) => described(spec, description),
            None => spec,
        }
    }

    /// A resource that has these properties as its outputs.
    pub fn into_resource(self, description: &str, inputs: Self) -> Value {
        let mut spec = self.into_type(Some(description));
        spec["inputProperties"] = inputs.all.into();
        if !inputs.required.is_empty() {
            spec["requiredInputs"] = inputs.required.into();
        }
        spec
    }
}

pub fn described(mut spec: Value, description: &str) -> Value {
    spec["description"] = json!(description);
    spec
}

pub fn secret(mut property: Value) -> Value {
    property["secret"] = json!(true);
    property
}

pub fn of_type(name: &str) -> Value {
    json!({"type": name})
}

pub fn boolean() -> Value {
    of_type("boolean")
}

pub fn integer() -> Value {
    of_type("integer")
}

pub fn string() -> Value {
    of_type("string")
}

pub fn any() -> Value {
    json!({"$ref": "pulumi.json#/Any"})
}

pub fn asset() -> Value {
    json!({"$ref": "pulumi.json#/Asset"})
}

pub fn array(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

pub fn map(values: Value) -> Value {
    json!({"type": "object", "additionalProperties": values})
}

pub fn reference(token: &str) -> Value {
    json!({"$ref": format!("#/types/{}", token.replace('/', "%2F"))})
}
