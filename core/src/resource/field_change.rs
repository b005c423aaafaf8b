//! Finds the fields in which two objects differ, and describes each as `old => new`.

use k8s::lists::pair;
use k8s::object::Json;
use k8s::openapi::Schema;

use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;

/// How much of a long value a message shows.
const MAX_CHARACTERS: usize = 200;

const SECRET: &str = "[secret]";

static NULL: Value = Value::Null;

/// A field that differs. A side that lacks it is null.
pub struct FieldChange<'a> {
    pub path: Path,
    old: &'a Value,
    new: &'a Value,
    is_in_old_secret: bool,
}

/// The deepest fields that differ. It does not look into a secret of `new`, whose keys may be secret too.
pub fn changed_fields<'a>(old: &'a Value, new: &'a Value) -> Vec<FieldChange<'a>> {
    let mut found = Vec::new();
    FieldChange { path: Path::default(), old, new, is_in_old_secret: false }
        .collect_deepest(&mut found);
    found
}

impl<'a> FieldChange<'a> {
    /// The change of the field at `path` between two whole objects. The field must not be inside a secret.
    pub fn at(path: Path, old: &'a Value, new: &'a Value) -> Self {
        let old = path.find(old).unwrap_or(&NULL);
        let new = path.find(new).unwrap_or(&NULL);
        Self { path, old, new, is_in_old_secret: false }
    }

    /// Adds to `found` the deepest fields at or inside this one that differ.
    fn collect_deepest(self, found: &mut Vec<Self>) {
        let is_in_old_secret = self.is_in_old_secret || self.old.is_secret();
        let mut descend = |step, old, new| {
            let mut path = self.path.clone();
            path.0.push(step);
            Self { path, old, new, is_in_old_secret }.collect_deepest(found);
        };
        match (self.old.plain(), self.new) {
            (Value::Object(before), Value::Object(after)) => {
                for (key, new) in after {
                    descend(Step::Key(key.clone()), self.old.get(key), new);
                }
                for (key, old) in before.iter().filter(|(key, _)| !after.contains_key(*key)) {
                    let shown_key = if is_in_old_secret { "*".into() } else { key.clone() };
                    descend(Step::Key(shown_key), old, &NULL);
                }
            }
            // A list whose elements have changed places is reported as a whole.
            (Value::Array(before), Value::Array(after)) if keeps_order(before, after) => {
                let old_positions = pair(Schema::default(), after, before);
                for (index, old_position) in old_positions.into_iter().enumerate() {
                    let old = old_position.map_or(&NULL, |position| &before[position]);
                    descend(Step::Index(index), old, &after[index]);
                }
                let new_positions = pair(Schema::default(), before, after);
                for (index, new_position) in new_positions.into_iter().enumerate() {
                    if new_position.is_none() {
                        descend(Step::Index(index), &before[index], &NULL);
                    }
                }
            }
            _ if self.old.to_json() == self.new.to_json() => {}
            _ => found.push(self),
        }
    }

    /// Describes the change as `old => new`, with secrets hidden and long values cut.
    ///
    /// `mask` hides the text of secrets inside other values. It runs before a long value is cut.
    pub fn values(&self, mask: &impl Fn(&str) -> String) -> String {
        // Where the new value is secret, the old one came from the same template, and is hidden too.
        let hides_old = self.is_in_old_secret || self.new.contains_secret();
        let old: Vec<char> = show_value(self.old, hides_old, mask).chars().collect();
        let new: Vec<char> = show_value(self.new, false, mask).chars().collect();
        // Long values are shown from a little before their first difference.
        let common_prefix = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        let is_long = old.len().max(new.len()) > MAX_CHARACTERS;
        let start = if is_long { common_prefix.saturating_sub(MAX_CHARACTERS / 5) } else { 0 };
        format!("{} => {}", excerpt(&old, start), excerpt(&new, start))
    }
}

/// Whether the elements that both lists have are in the same order in both.
fn keeps_order(before: &[Value], after: &[Value]) -> bool {
    pair(Schema::default(), after, before).iter().flatten().is_sorted()
}

/// A value as JSON, or a placeholder if it is absent, is secret or must be hidden.
fn show_value(value: &Value, is_hidden: bool, mask: &impl Fn(&str) -> String) -> String {
    if value.is_null() {
        "(none)".into()
    } else if is_hidden || value.contains_secret() {
        SECRET.into()
    } else if let Some(text) = value.as_str() {
        Json::from(mask(text)).to_string()
    } else {
        mask(&value.to_json().unwrap_or_default().to_string())
    }
}

/// At most [`MAX_CHARACTERS`] of `text`, from `start` on, with `…` at each end that is cut.
fn excerpt(text: &[char], start: usize) -> String {
    let end = text.len().min(start + MAX_CHARACTERS);
    let before = if start > 0 { "…" } else { "" };
    let after = if end < text.len() { "…" } else { "" };
    format!("{before}{}{after}", String::from_iter(&text[start..end]))
}
