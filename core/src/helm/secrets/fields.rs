//! The fields of a revision's objects that depended on a secret when it was deployed.
//!
//! The state keeps them, because the chart of that revision may be gone by the time of the next preview.

use k8s::key::ObjectKey;
use k8s::object::ObjectRef;
use serde::{Deserialize, Serialize};

use crate::helm::record::Record;
use crate::pulumi::value::Value;
use crate::resource::naming::{NAME, NAMESPACE};
use crate::resource::state::gvk_of;
use crate::stored_text::digest;

/// The key in a Release's outputs.
pub const SECRET_FIELDS: &str = "__secretFields";

/// The keys that lead to a field. The position in a list is written as a key too.
type FieldPath = Vec<String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SecretFields {
    revision: u64,
    /// A digest of the manifest and the hooks, which a rollback to the revision has too.
    manifest: String,
    /// The chart's values that were secret.
    values: Vec<FieldPath>,
    /// Each object or hook that has secret fields, as its manifest names it.
    objects: Vec<(String, Vec<FieldPath>)>,
}

impl SecretFields {
    /// `objects` are the objects and hooks of the `record`, with their secrets marked.
    pub fn of(record: &Record, objects: &[Value]) -> Self {
        let with_secrets = objects.iter().filter(|object| object.contains_secret());
        Self {
            revision: record.number(),
            manifest: manifest_digest(record),
            values: Vec::new(),
            objects: with_secrets.map(|object| (key_of(object), secret_paths(object))).collect(),
        }
    }

    /// `None` for an import, and for outputs that the Go plugin or an older release has written.
    pub fn stored_in(outputs: &Value) -> Option<Self> {
        serde_json::from_str(outputs.get(SECRET_FIELDS).as_str()?).ok()
    }

    /// Adds these fields to the outputs of their revision. They are secret, since an object's name may
    /// be, and since the digest would confirm a guess at a password.
    pub fn store_in(mut self, outputs: &mut Value) {
        self.values = secret_paths(outputs.get("values"));
        let text = serde_json::to_string(&self).unwrap_or_default();
        outputs.set(&[SECRET_FIELDS], Value::from(text).secret());
    }

    /// Whether these are all the secret fields of the `record`, whose `values` have the marks that hold now.
    pub fn describe(&self, record: &Record, values: &Value) -> bool {
        self.manifest == manifest_digest(record) && self.cover(values)
    }

    /// Whether these are all the secret fields of the revision with this number.
    pub fn describe_revision(&self, number: u64, values: &Value) -> bool {
        self.revision == number && self.cover(values)
    }

    /// Whether each of the values that is secret now was so when the fields were found.
    fn cover(&self, values: &Value) -> bool {
        let was_secret = |path: &FieldPath| self.values.iter().any(|known| path.starts_with(known));
        secret_paths(values).iter().all(was_secret)
    }

    /// Marks the secret fields of one object or hook of the revision.
    pub fn mark(&self, object: &mut Value) {
        let key = key_of(object);
        for (_, paths) in self.objects.iter().filter(|(stored_key, _)| *stored_key == key) {
            for path in paths {
                if let Some(field) = find_mut(object, path) {
                    field.hide();
                }
            }
        }
    }

    /// Each object with secret fields, and a value that is secret at those. An object whose manifest
    /// names no namespace is given twice: as a cluster-scoped one, and in the release's `namespace`.
    pub fn outlines(&self, namespace: Option<&str>) -> Vec<(ObjectKey, Value)> {
        let mut outlines = Vec::new();
        for (key, paths) in &self.objects {
            let Some(key) = ObjectKey::parse(key) else { continue };
            let mut outline = Value::object();
            for path in paths {
                let keys: Vec<_> = path.iter().map(String::as_str).collect();
                outline.set(&keys, Value::Null.secret());
            }
            if key.namespace.is_none() {
                let namespace = namespace.map(String::from);
                outlines.push((ObjectKey { namespace, ..key.clone() }, outline.clone()));
            }
            outlines.push((key, outline));
        }
        outlines
    }
}

fn manifest_digest(record: &Record) -> String {
    let hooks: String = record.hooks().iter().map(|hook| hook.manifest()).collect();
    digest(hooks + record.manifest(), 16)
}

fn key_of(object: &Value) -> String {
    let Some(gvk) = gvk_of(object) else { return String::new() };
    let namespace = object.at(&NAMESPACE).text().map(String::from);
    let name = object.at(&NAME).text().unwrap_or_default().into();
    ObjectRef { gvk, namespace, name }.key().to_string()
}

/// The path of each outermost secret in a value.
fn secret_paths(value: &Value) -> Vec<FieldPath> {
    let children: Vec<(String, &Value)> = match value {
        Value::Secret(_) => return vec![FieldPath::new()],
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        Value::Array(items) => (0..).map(|index: usize| index.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    let mut paths = Vec::new();
    for (key, child) in children {
        for mut path in secret_paths(child) {
            path.insert(0, key.clone());
            paths.push(path);
        }
    }
    paths
}

fn find_mut<'a>(value: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, key| match value.plain_mut() {
        Value::Object(fields) => fields.get_mut(key),
        Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
        _ => None,
    })
}
