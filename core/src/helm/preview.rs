//! Puts into words what an install or an upgrade will change.

use std::collections::BTreeMap;
use std::fmt::Write;

use k8s::kinds;
use k8s::lists::pair;
use k8s::object::{Json, Object, ObjectRef};
use k8s::openapi::Schema;

use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::{Map, Value};

/// How many objects are named for each verb, and shown field by field.
const MAX_OBJECTS: usize = 20;
const MAX_FIELDS: usize = 20;
const MAX_CHARACTERS: usize = 200;

const SECRET: &str = "[secret]";

static NULL: Value = Value::Null;

/// What happens to one object.
pub enum Effect {
    Add,
    /// From one manifest to the other, each with its secrets marked.
    Change(Value, Value),
    /// It has drifted, and is written as it was.
    Repair,
    Remove,
    /// It leaves the release, and stays on the cluster.
    Leave,
}

/// A field that differs. A side that lacks it is null.
pub struct FieldChange<'a> {
    pub path: Path,
    old: &'a Value,
    new: &'a Value,
}

/// `noun` is `install` or `upgrade`. `mask` hides the text of secrets, before a value is cut.
pub fn describe(
    noun: &str,
    effects: &[(ObjectRef, Effect)],
    mask: impl Fn(&str) -> String,
) -> String {
    let (mut verbs, mut details) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for (object, effect) in effects {
        let verb = match effect {
            Effect::Add => "add",
            Effect::Change(old, new) => {
                details.push((object, changed_fields(old, new)));
                "change"
            }
            Effect::Repair => "repair",
            Effect::Remove => "remove",
            Effect::Leave => "stop managing",
        };
        verbs.entry(verb).or_default().push(object.to_string());
    }
    if verbs.is_empty() {
        return format!("The {noun} will change no object.");
    }
    let lines = verbs
        .into_iter()
        .map(|(verb, names)| format!("The {noun} will {verb} {}.", some_of(&names, MAX_OBJECTS)));
    let mut text = lines.collect::<Vec<_>>().join("\n");
    for (object, fields) in details.iter().take(MAX_OBJECTS) {
        let _ = write!(text, "\n{object}:");
        for field in fields.iter().take(MAX_FIELDS) {
            let _ = write!(text, "\n  {}: {}", field.path, field.values(&mask));
        }
        if let Some(more @ 1..) = fields.len().checked_sub(MAX_FIELDS) {
            let _ = write!(text, "\n  and {more} more");
        }
    }
    text
}

/// The first few, and how many more there are.
pub fn some_of(names: &[String], limit: usize) -> String {
    match names.split_at(names.len().min(limit)) {
        (named, []) => named.join(", "),
        (named, others) => format!("{} and {} more", named.join(", "), others.len()),
    }
}

/// The deepest fields that differ. It does not look into a secret of `new`, whose keys may be secret too.
pub fn changed_fields<'a>(old: &'a Value, new: &'a Value) -> Vec<FieldChange<'a>> {
    fn compare<'a>(
        path: &mut Path,
        old: &'a Value,
        new: &'a Value,
        found: &mut Vec<FieldChange<'a>>,
    ) {
        match (old, new) {
            (Value::Object(before), Value::Object(after)) => {
                let removed = before.keys().filter(|key| !after.contains_key(*key));
                for key in after.keys().chain(removed) {
                    path.within(Step::Key(key.clone()), |path| {
                        compare(path, old.get(key), new.get(key), found)
                    });
                }
            }
            (Value::Array(before), Value::Array(after)) => {
                let positions = pair(Schema::default(), after, before);
                if !positions.iter().flatten().is_sorted() {
                    return found.push(FieldChange { path: path.clone(), old, new });
                }
                for (index, position) in positions.iter().enumerate() {
                    let old = position.map_or(&NULL, |it| &before[it]);
                    path.within(Step::Index(index), |path| {
                        compare(path, old, &after[index], found)
                    });
                }
                for (index, kept) in pair(Schema::default(), before, after).into_iter().enumerate()
                {
                    if kept.is_none() {
                        path.within(Step::Index(index), |path| {
                            compare(path, &before[index], &NULL, found)
                        });
                    }
                }
            }
            _ if old.to_json() == new.to_json() => {}
            _ => found.push(FieldChange { path: path.clone(), old, new }),
        }
    }
    let mut found = Vec::new();
    compare(&mut Path::default(), old, new, &mut found);
    found
}

impl FieldChange<'_> {
    fn values(&self, mask: &impl Fn(&str) -> String) -> String {
        let text = |value: &Value, is_hidden: bool| match value.as_str() {
            _ if value.is_null() => "(none)".into(),
            _ if is_hidden || value.contains_secret() => SECRET.into(),
            Some(text) => Json::from(mask(text)).to_string(),
            None => mask(&value.to_json().unwrap_or_default().to_string()),
        };
        // Where the new value is secret, the old one came from the same template.
        let [old, new] = [text(self.old, self.new.contains_secret()), text(self.new, false)];
        let [old, new] = [old, new].map(|text| text.chars().collect::<Vec<_>>());
        let same = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        let is_long = old.len().max(new.len()) > MAX_CHARACTERS;
        let start = if is_long { same.saturating_sub(MAX_CHARACTERS / 5) } else { 0 };
        let cut = |text: &[char]| {
            let end = text.len().min(start + MAX_CHARACTERS);
            let [before, after] =
                [start > 0, end < text.len()].map(|is_cut| if is_cut { "…" } else { "" });
            format!("{before}{}{after}", String::from_iter(&text[start..end]))
        };
        format!("{} => {}", cut(&old), cut(&new))
    }
}

/// What may be shown of the manifests of a release.
pub struct Secrecy {
    /// Whether its values have, or had, a secret.
    pub has_secrets: bool,
    /// Whether a secret of the old values is gone, so that any old field may hold it.
    pub has_lost_secrets: bool,
}

impl Secrecy {
    /// Marks the secrets of an object's two manifests. `other` is the new one as it renders with [`other_secrets`].
    pub fn mark(&self, old: &Json, new: &Json, other: &Json) -> Effect {
        let (mut old, mut new) = (
            Value::from(old.clone()),
            match self.has_secrets {
                true => differing(new, other),
                false => new.clone().into(),
            },
        );
        if self.has_secrets {
            self.hide_old(&mut old, &new);
        }
        for object in [&mut old, &mut new] {
            let is_secret =
                object.to_json().is_ok_and(|it| it.gvk().is_some_and(|gvk| kinds::is_secret(&gvk)));
            for key in ["data", "stringData"].into_iter().filter(|_| is_secret) {
                object.at_mut(&[key]).into_iter().for_each(hide_values);
            }
        }
        Effect::Change(old, new)
    }

    /// No rendering says whether a field that has gone was secret.
    fn hide_old(&self, old: &mut Value, new: &Value) {
        match (old, new) {
            (old, new) if *old == *new => {}
            (Value::Object(fields), Value::Object(_)) => {
                fields.iter_mut().for_each(|(key, field)| self.hide_old(field, new.get(key)))
            }
            (Value::Array(before), Value::Array(after)) => {
                let positions = pair(Schema::default(), before, after);
                for (old, position) in before.iter_mut().zip(positions) {
                    self.hide_old(old, position.map_or(&NULL, |it| &after[it]));
                }
            }
            (old @ (Value::Object(_) | Value::Array(_)), _) | (old, Value::Null) => hide(old),
            (old, _) if self.has_lost_secrets => hide(old),
            _ => {}
        }
    }
}

/// The first, with all that differs from the second as a secret.
fn differing(value: &Json, other: &Json) -> Value {
    match (value, other) {
        _ if value == other => value.clone().into(),
        (Json::Object(fields), Json::Object(others))
            if fields.keys().all(|it| others.contains_key(it)) =>
        {
            fields
                .iter()
                .map(|(key, field)| (key.clone(), differing(field, &others[key])))
                .collect::<Map>()
                .into()
        }
        (Json::Array(items), Json::Array(others)) if items.len() == others.len() => Value::Array(
            items.iter().zip(others).map(|(item, other)| differing(item, other)).collect(),
        ),
        _ => Value::from(value.clone()).secret(),
    }
}

fn hide(value: &mut Value) {
    *value = std::mem::take(value).secret();
}

fn hide_values(map: &mut Value) {
    match map {
        Value::Object(fields) => fields.values_mut().for_each(hide),
        other => hide(other),
    }
}

/// The values with another of the same shape in the place of each secret. What then renders differently depends on one.
pub fn other_secrets(values: &Value) -> Value {
    fn other(value: &Value, is_secret: bool) -> Value {
        let next = |character: char| match character {
            'z' => 'a',
            'Z' => 'A',
            '9' => '0',
            'a'..='y' | 'A'..='Y' | '0'..='8' => char::from(character as u8 + 1),
            _ if character.is_ascii() => character,
            _ => 'x',
        };
        match value {
            Value::Secret(inner) => other(inner, true),
            Value::Array(items) => {
                Value::Array(items.iter().map(|it| other(it, is_secret)).collect())
            }
            Value::Object(map) => map
                .iter()
                .map(|(key, it)| (key.clone(), other(it, is_secret)))
                .collect::<Map>()
                .into(),
            Value::String(text) if is_secret => match text.chars().map(next).collect::<String>() {
                same if same == *text => (same + "x").into(),
                other => other.into(),
            },
            Value::Number(number) if is_secret => Value::Number(number + 1.0),
            Value::Bool(flag) if is_secret => Value::Bool(!flag),
            plain => plain.clone(),
        }
    }
    other(values, false)
}

/// Whether `old` has a secret at a place that `new` lacks.
pub fn has_lost_secrets(old: &Value, new: &Value) -> bool {
    match old.plain() {
        _ if !old.contains_secret() => false,
        Value::Object(fields) => fields.iter().any(|(key, field)| {
            has_lost_secrets(&field.clone().secret_if(old.is_secret()), new.get(key))
        }),
        Value::Array(items) => new.as_array().is_none_or(|it| it.len() < items.len()),
        _ => new.is_null(),
    }
}
