//! Says in one line which fields of an object were edited, by which field manager and when. It shows no value.

use std::collections::BTreeSet;

use k8s::managed_fields::manager;
use k8s::object::{Json, text};
use k8s::openapi::Schema;

use super::pairing::Pairing;
use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;
use crate::suggest::some_of;

/// How many fields are named for each field manager.
const MAX_FIELDS: usize = 5;

/// The edits of one live object.
pub struct Report<'a> {
    /// The declared fields, each with its owners in the live object.
    declared: Pairing<'a>,
    /// The fields of the live object, each with its owners.
    live: Pairing<'a>,
    /// The field manager of the resource or the Release, which is never named as an editor.
    own_manager: &'a str,
    /// Each editor, with the names of its fields.
    edits: Vec<(String, Vec<String>)>,
}

impl<'a> Report<'a> {
    pub fn new(declared: &'a Json, live: &'a Json, own_manager: &'a str) -> Self {
        Self {
            declared: Pairing::new(declared, live, Schema::default()),
            live: Pairing::new(live, live, Schema::default()),
            own_manager,
            edits: Vec::new(),
        }
    }

    /// Adds a declared field that was changed or removed. `path` is its path among the declared fields, and
    /// `shown` is that path without what may be secret.
    pub fn changed(&mut self, path: &Path, shown: &Path) {
        let owners = self.declared.at(path).owners();
        self.add(owners, shown.to_string());
    }

    /// Adds a field that only the live object has. A list element is called by its name, if it has one.
    pub fn added(&mut self, path: &Path, shown: &Path) {
        let added = self.live.at(path);
        let field = match (shown.0.split_last(), text(&added.value["name"])) {
            (Some((Step::Index(_), list)), Some(name)) if shown == path => {
                format!("{}[name={name}]", Path(list.to_vec()))
            }
            _ => shown.to_string(),
        };
        let owners = added.owners();
        self.add(owners, field);
    }

    fn add(&mut self, owners: Vec<&Json>, field: String) {
        let editor = self.editor(owners);
        match self.edits.iter_mut().find(|(known, _)| *known == editor) {
            Some((_, fields)) => fields.push(field),
            None => self.edits.push((editor, vec![field])),
        }
    }

    /// The one of a field's `owners` that has last written the object, and the time of that write.
    fn editor(&self, owners: Vec<&Json>) -> String {
        let others = owners.into_iter().filter(|entry| manager(entry) != self.own_manager);
        let Some(entry) = others.max_by_key(|entry| text(&entry["time"])) else {
            // The server keeps no record of who has removed a field or has set it to zero.
            return "no field manager is recorded".into();
        };
        match text(&entry["time"]) {
            Some(time) => format!("{}, {time}", manager(entry)),
            None => manager(entry).into(),
        }
    }

    /// Such as `spec.type (kubectl-patch, 2026-03-01T10:15:00Z)`. `None` if there is no edit.
    pub fn line(&self) -> Option<String> {
        let describe = |(editor, fields): &(String, Vec<String>)| {
            // The fields inside one secret all have the same name.
            let mut named = BTreeSet::new();
            let names = fields.iter().map(String::as_str);
            let fields: Vec<_> = names.filter(|name| named.insert(*name)).collect();
            format!("{} ({editor})", some_of(&fields, MAX_FIELDS))
        };
        let parts: Vec<_> = self.edits.iter().map(describe).collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}

/// The path as far as the first secret in any of these versions of the object. The keys inside a secret
/// may be secret too.
pub fn up_to_secret(path: &Path, versions: &[&Value]) -> Path {
    let mut prefixes = (1..path.0.len()).map(|length| Path(path.0[..length].into()));
    let is_secret = |prefix: &Path| {
        versions.iter().any(|version| prefix.find(version).is_some_and(Value::is_secret))
    };
    prefixes.find(is_secret).unwrap_or_else(|| path.clone())
}

/// The keys inside the secrets of a Release's values, which a template may have made keys of an object.
pub struct SecretKeys<'a>(BTreeSet<&'a str>);

impl<'a> SecretKeys<'a> {
    pub fn of(values: &'a Value) -> Self {
        let mut keys = Self(BTreeSet::new());
        keys.learn(values, false);
        keys
    }

    fn learn(&mut self, value: &'a Value, is_in_secret: bool) {
        let is_in_secret = is_in_secret || value.is_secret();
        for (key, field) in value.as_object().into_iter().flatten() {
            if is_in_secret {
                self.0.insert(key);
            }
            self.learn(field, is_in_secret);
        }
        for element in value.as_array().unwrap_or_default() {
            self.learn(element, is_in_secret);
        }
    }

    /// The path with `*` for each of these keys, unless the object's schema has a field of that name there.
    pub fn hide_in(&self, path: &Path, mut schema: Schema) -> Path {
        let mut shown = path.clone();
        for step in &mut shown.0 {
            let Step::Key(key) = step else {
                schema = schema.element();
                continue;
            };
            let is_hidden =
                self.0.contains(key.as_str()) && !schema.field_names().any(|name| name == key);
            schema = schema.field(key);
            if is_hidden {
                *step = Step::Any;
            }
        }
        shown
    }
}
