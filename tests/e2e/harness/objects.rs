//! The smallest valid objects of the kinds that many tests use. [`With::with`] adds to one.

use serde_json::{Value, json};

pub trait With {
    /// The value with a JSON merge patch applied: objects merge, null removes, and anything else replaces.
    fn with(self, patch: Value) -> Value;
    /// The object with one more annotation.
    fn annotated(self, key: &str, value: &str) -> Value;
}

impl With for Value {
    fn with(self, patch: Value) -> Value {
        let Value::Object(patch) = patch else { return patch };
        let mut fields = if let Value::Object(fields) = self { fields } else { Default::default() };
        for (key, value) in patch {
            let old = fields.remove(&key).unwrap_or_default();
            fields.extend((!value.is_null()).then(|| (key, old.with(value))));
        }
        fields.into()
    }

    fn annotated(self, key: &str, value: &str) -> Value {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }
}

/// An empty `name` leaves the object to be auto-named. So it does in every function here.
pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    let metadata = if name.is_empty() { json!({}) } else { json!({"name": name}) };
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

pub fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name).with(json!({"data": data}))
}

/// A pod template labelled `app: <app>`, with one container named `main`.
pub fn template(app: &str, image: &str) -> Value {
    json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"name": "main", "image": image}]}})
}

pub fn deployment(name: &str, image: &str) -> Value {
    let spec =
        json!({"selector": {"matchLabels": {"app": name}}, "template": template(name, image)});
    object("apps/v1", "Deployment", name).with(json!({"spec": spec}))
}

/// Selects the pods of [`deployment`] of the same name.
pub fn service(name: &str) -> Value {
    object("v1", "Service", name)
        .with(json!({"spec": {"selector": {"app": name}, "ports": [{"port": 80}]}}))
}

/// Routes to the [`service`] of the same name.
pub fn ingress(name: &str) -> Value {
    let backend = json!({"service": {"name": name, "port": {"number": 80}}});
    let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
    object("networking.k8s.io/v1", "Ingress", name)
        .with(json!({"spec": {"rules": [{"http": {"paths": paths}}]}}))
}

/// Defines the namespaced `<group>/v1` `kind`, which takes any fields and has a status subresource.
pub fn crd(group: &str, kind: &str) -> Value {
    crd_with_schema(
        group,
        kind,
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
    )
}

pub fn crd_with_schema(group: &str, kind: &str, schema: Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let version = json!({
        "name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
    });
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}"))
        .with(json!({"spec": spec}))
}

/// The Pulumi type of an object, if it has an `apiVersion` and a `kind`.
pub fn token(object: &Value) -> Option<String> {
    let (api_version, kind) =
        (super::reveal(&object["apiVersion"]), super::reveal(&object["kind"]));
    let core = if api_version.as_str()?.contains('/') { "" } else { "core/" };
    Some(format!("kubernetes:{core}{}:{}", api_version.as_str()?, kind.as_str()?))
}

/// A Pulumi YAML program that declares each object as a resource of the given name.
pub fn program(objects: impl IntoIterator<Item = (String, Value)>) -> String {
    let resource = |(name, object)| (name, json!({"type": token(&object), "properties": object}));
    json!({"resources": objects.into_iter().map(resource).collect::<Value>()}).to_string()
}
