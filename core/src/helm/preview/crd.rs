//! Sums up how a CustomResourceDefinition changes. Its schemas have thousands of lines, most of which
//! are descriptions.

use std::collections::BTreeSet;

use super::change::Change;
use crate::pulumi::value::Value;
use crate::suggest::some_of;

/// How many added or changed fields are named. All removed fields are, since objects may still have them.
const MAX_FIELDS: usize = 8;

/// The keywords of a schema that hold the schema of a list's elements or a map's values.
const NESTED: [&str; 2] = ["items", "additionalProperties"];

/// A line for each version that is added or removed, or whose schema changes.
pub fn summary(old: &Value, new: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut add = |name: &str, what: &str, is_essential| {
        let line = format!("version {name}: {what}");
        changes.push(Change::of_line(format!("version {name}"), line, is_essential));
    };
    for version in versions(old).iter().filter(|version| counterpart(version, new).is_none()) {
        add(name_of(version), "removed", true);
    }
    for version in versions(new) {
        let Some(old_version) = counterpart(version, old) else {
            add(name_of(version), "added", true);
            continue;
        };
        let mut schema_changes = SchemaChanges::default();
        schema_changes.compare("", schema_of(old_version, old), schema_of(version, new));
        if let Some(sentence) = schema_changes.describe() {
            add(name_of(version), &sentence, !schema_changes.removed.is_empty());
        }
    }
    changes
}

/// The two CRDs without their schemas, and without the versions that only one of them has.
pub fn without_what_is_summed_up(old: &Value, new: &Value) -> (Value, Value) {
    let strip = |crd: &Value, other: &Value| {
        let mut stripped = crd.clone();
        stripped.remove(&["spec", "validation"]);
        if let Some(Value::Array(versions)) = stripped.at_mut(&["spec", "versions"]) {
            versions.retain(|version| counterpart(version, other).is_some());
            for version in versions {
                version.remove(&["schema"]);
            }
        }
        stripped
    };
    (strip(old, new), strip(new, old))
}

fn versions(crd: &Value) -> &[Value] {
    crd.at(&["spec", "versions"]).as_array().unwrap_or_default()
}

fn name_of(version: &Value) -> &str {
    version.get("name").as_str().unwrap_or_default()
}

fn counterpart<'a>(version: &Value, crd: &'a Value) -> Option<&'a Value> {
    versions(crd).iter().find(|other| name_of(other) == name_of(version))
}

/// The version's own schema, or else the one that all versions of a `v1beta1` CRD share.
fn schema_of<'a>(version: &'a Value, crd: &'a Value) -> &'a Value {
    let own = version.at(&["schema", "openAPIV3Schema"]);
    if own.is_null() { crd.at(&["spec", "validation", "openAPIV3Schema"]) } else { own }
}

#[derive(Default)]
struct SchemaChanges {
    added: Vec<String>,
    removed: Vec<String>,
    /// The fields that have another type, default or validation, each with those keywords.
    changed: Vec<String>,
    descriptions: usize,
}

impl SchemaChanges {
    /// Compares the schemas of the `field`, which is empty for the whole object.
    fn compare(&mut self, field: &str, old: &Value, new: &Value) {
        if old == new {
            return;
        }
        let mut changed_keywords = Vec::new();
        for keyword in keys(old, new) {
            let before = old.get(keyword);
            let after = new.get(keyword);
            let is_nested =
                NESTED.contains(&keyword) && before.as_object().and(after.as_object()).is_some();
            match keyword {
                _ if before == after => {}
                "description" => self.descriptions += 1,
                "properties" => self.compare_properties(field, before, after),
                _ if is_nested => self.compare(&format!("{field}[*]"), before, after),
                _ => changed_keywords.push(keyword),
            }
        }
        if !changed_keywords.is_empty() {
            let field = if field.is_empty() { "the object" } else { field };
            self.changed.push(format!("{field} ({})", changed_keywords.join(", ")));
        }
    }

    fn compare_properties(&mut self, parent: &str, old: &Value, new: &Value) {
        for name in keys(old, new) {
            let field = if parent.is_empty() { name.into() } else { format!("{parent}.{name}") };
            match (old.get(name), new.get(name)) {
                (Value::Null, _) => self.added.push(field),
                (_, Value::Null) => self.removed.push(field),
                (before, after) => self.compare(&field, before, after),
            }
        }
    }

    /// `None` if nothing has changed.
    fn describe(&self) -> Option<String> {
        let mut parts = Vec::new();
        for (verb, fields, limit) in [
            ("removes", &self.removed, self.removed.len()),
            ("adds", &self.added, MAX_FIELDS),
            ("changes", &self.changed, MAX_FIELDS),
        ] {
            if !fields.is_empty() {
                parts.push(format!("{verb} {}", some_of(fields, limit)));
            }
        }
        match self.descriptions {
            0 => {}
            1 => parts.push("rewords 1 description".into()),
            count => parts.push(format!("rewords {count} descriptions")),
        }
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}

/// The keys that either of two maps has.
fn keys<'a>(first: &'a Value, second: &'a Value) -> BTreeSet<&'a str> {
    let maps = [first, second].into_iter().filter_map(Value::as_object);
    maps.flat_map(|map| map.keys()).map(String::as_str).collect()
}
