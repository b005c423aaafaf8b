//! Previews a chart some of whose values are unknown.
//!
//! The chart is rendered with two different guesses at those values. A field on which the two
//! renderings disagree is unknown, whatever the template did with the value, and an object that
//! either one has is kept, so that it does not show as deleted.

use std::collections::{BTreeSet, HashMap};

use super::{Draft, known_json};
use crate::object::Json;
use crate::value::Value;

/// Digits pass for a name, a tag, a port or a count, with or without quotes.
const FIRST: u16 = 30617;
const SECOND: u16 = 31728;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guess {
    /// Something of the default's type that is not the default.
    First,
    /// The default.
    Omitted,
    /// For a chart that insists on a value.
    Second,
}

/// The values with a guess in place of each unknown. `defaults` tells their types.
pub fn guessed(values: &Value, defaults: &Json, guess: Guess) -> Json {
    fill(values, defaults, guess).unwrap_or_else(|| Json::Object(Default::default()))
}

/// `None` leaves the value out.
fn fill(value: &Value, default: &Json, guess: Guess) -> Option<Json> {
    let digits = if guess == Guess::First { FIRST } else { SECOND };
    match (value.plain(), default) {
        (Value::Object(map), _) => {
            let field = |(key, field): (&String, _)| {
                Some((key.clone(), fill(field, &default[key], guess)?))
            };
            Some(map.iter().filter_map(field).collect())
        }
        (Value::Array(items), _) => {
            let guess = if guess == Guess::Omitted { Guess::Second } else { guess };
            Some(items.iter().filter_map(|item| fill(item, &default[0], guess)).collect())
        }
        (Value::Unknown, _) if guess == Guess::Omitted => None,
        (Value::Unknown, Json::Bool(default)) => Some((*default != (guess == Guess::First)).into()),
        (Value::Unknown, Json::Number(_)) => Some(digits.into()),
        (Value::Unknown, Json::Null | Json::String(_)) => Some(digits.to_string().into()),
        (Value::Unknown, Json::Object(_)) if default["enabled"].is_boolean() => {
            Some(serde_json::json!({"enabled": fill(value, &default["enabled"], guess)}))
        }
        (Value::Unknown, _) => None,
        (known, _) => Some(known_json(known)),
    }
}

/// Whether some unknown stands for a whole map or list, whose contents can't be guessed.
pub fn hides_structure(values: &Value, defaults: &Json) -> bool {
    match values.plain() {
        Value::Object(map) => map.iter().any(|(key, field)| hides_structure(field, &defaults[key])),
        Value::Unknown => defaults.is_object() || defaults.is_array(),
        _ => false,
    }
}

/// Joins the renderings of two guesses. The flag tells whether they had the same objects.
pub fn reconcile(first: Vec<Draft>, second: Vec<Draft>) -> (Vec<Draft>, bool) {
    let identity = |draft: &Draft| {
        let field = |key| known_json(draft.object.at(&["metadata", key])).to_string();
        (draft.gvk(), field("namespace"), field("name"))
    };
    let identities = |drafts: &[Draft]| drafts.iter().map(identity).collect::<BTreeSet<_>>();
    let are_alike = identities(&first) == identities(&second);
    let mut others: HashMap<_, _> =
        second.iter().map(|draft| (identity(draft), &draft.object)).collect();
    let in_first = identities(&first);
    let mut drafts = first;
    for draft in &mut drafts {
        if let Some(other) = others.remove(&identity(draft)) {
            blur(&mut draft.object, other);
            continue;
        }
        blur_guesses(&mut draft.object);
    }
    for mut draft in second.iter().filter(|draft| !in_first.contains(&identity(draft))).cloned() {
        blur_guesses(&mut draft.object);
        drafts.push(draft);
    }
    drafts.retain(|draft| !draft.has_unknown_identity());
    (drafts, are_alike)
}

/// Makes unknown whatever differs from `other`.
fn blur(value: &mut Value, other: &Value) {
    match (&mut *value, other) {
        (Value::Object(map), Value::Object(other)) => {
            for key in other.keys() {
                map.entry(key.clone()).or_default();
            }
            map.iter_mut()
                .for_each(|(key, field)| blur(field, other.get(key).unwrap_or(&Value::Null)));
            map.retain(|key, _| !is_guess(key));
        }
        (Value::Array(items), Value::Array(other)) if items.len() == other.len() => {
            items.iter_mut().zip(other).for_each(|(item, other)| blur(item, other));
        }
        (same, other) if same == other => {}
        _ => *value = Value::Unknown,
    }
}

/// With nothing to compare to, only a guess that is still recognisable can be found.
fn blur_guesses(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(blur_guesses),
        Value::Array(items) => items.iter_mut().for_each(blur_guesses),
        Value::String(text) if is_guess(text) => *value = Value::Unknown,
        Value::Number(number) if is_guess(&number.to_string()) => *value = Value::Unknown,
        _ => {}
    }
}

fn is_guess(text: &str) -> bool {
    [FIRST, SECOND].iter().any(|digits| text.contains(&digits.to_string()))
}
