//! The options from one source, checked against their definitions.

use std::collections::BTreeMap;

use super::{ANNOTATION_PREFIX, DEFINITIONS, Definition, INPUT, Type};
use crate::expression::Expression;
use crate::findings::Findings;
use crate::path::Path;
use crate::suggest::{did_you_mean, nearest};
use crate::value::Value;

/// Ten years: longer than any wait, and safe to add to a clock.
const MAX_SECONDS: u64 = 315_360_000;

/// The API server's limit on the name of a field manager.
const MAX_TEXT: usize = 128;

#[derive(Clone, Debug)]
pub(super) enum Setting {
    Boolean(bool),
    Seconds(u64),
    Text(String),
    Expressions(Vec<Expression>),
}

/// The options that one source sets. An unknown or bad value sets nothing.
#[derive(Clone, Debug, Default)]
pub struct Layer(pub(super) BTreeMap<&'static str, Setting>);

impl Layer {
    /// Reads what an object itself sets: `pulumiOptions` first, then its annotations.
    pub fn of_object(object: &Value, findings: &mut Findings) -> Self {
        let layer = Self::of_map(object.get(INPUT), INPUT, findings);
        layer.or(&Self::of_annotations(object.at(&["metadata", "annotations"]), findings))
    }

    /// Reads a map from option names to values. `property` is where the user wrote it.
    pub fn of_map(options: &Value, property: &str, findings: &mut Findings) -> Self {
        let mut layer = Self::default();
        if options.as_object().is_none() && !options.is_null() && !options.is_unknown() {
            findings.fail(property, "must be an object such as {skipAwait: true}");
        }
        for (name, value) in options.as_object().into_iter().flatten() {
            let property = format!("{property}.{name}");
            match definition(name) {
                Some(definition) => layer.set(definition, value, &property, findings),
                None => findings.fail(
                    property,
                    format!("{name:?} is not an option.{}", did_you_mean(name, names())),
                ),
            }
        }
        layer
    }

    fn of_annotations(annotations: &Value, findings: &mut Findings) -> Self {
        let mut layer = Self::default();
        for (key, value) in annotations.as_object().into_iter().flatten() {
            let Some(name) = key.strip_prefix(ANNOTATION_PREFIX) else { continue };
            if let Some(definition) = definition(name) {
                layer.set(
                    definition,
                    value,
                    &Path::of(&["metadata", "annotations", key]).to_string(),
                    findings,
                );
            } else if let Some(meant) = nearest(name, names()) {
                findings.warn(format!(
                    "The annotation {key:?} is not an option, so it is sent to the cluster as it is. \
                     Did you mean \"{ANNOTATION_PREFIX}{meant}\"?"
                ));
            }
        }
        layer
    }

    /// Fills in what this layer leaves unset from a weaker one.
    pub fn or(mut self, weaker: &Self) -> Self {
        for (name, setting) in &weaker.0 {
            self.0.entry(name).or_insert_with(|| setting.clone());
        }
        self
    }

    pub fn sets(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn set(
        &mut self,
        definition: &Definition,
        value: &Value,
        property: &str,
        findings: &mut Findings,
    ) {
        // A chart that templates an annotation leaves it empty when it has no value for it.
        if value.is_null() || value.as_str() == Some("") || value.contains_unknown() {
            return;
        }
        match parse(definition.value_type, value.plain()) {
            Ok(setting) => drop(self.0.insert(definition.name, setting)),
            Err(reason) => findings.fail(property, format!("{} {reason}", definition.name)),
        }
    }
}

pub(super) fn definition(name: &str) -> Option<&'static Definition> {
    DEFINITIONS.iter().find(|definition| definition.name == name)
}

fn names() -> impl Iterator<Item = &'static str> {
    DEFINITIONS.iter().map(|definition| definition.name)
}

/// Annotations and stack config hold only strings, so each type is also read from its text.
fn parse(value_type: Type, value: &Value) -> Result<Setting, String> {
    let setting = match (value_type, value) {
        (Type::Boolean, Value::Bool(flag)) => Some(Setting::Boolean(*flag)),
        (Type::Boolean, Value::String(text)) => text.parse().ok().map(Setting::Boolean),
        (Type::Seconds, Value::Number(number)) => seconds(&number.to_string()),
        (Type::Seconds, Value::String(text)) => seconds(text),
        (Type::Text, Value::String(text))
            if text.len() <= MAX_TEXT && !text.contains(char::is_control) =>
        {
            Some(Setting::Text(text.clone()))
        }
        (Type::Choice(words), Value::String(text)) => words
            .iter()
            .find(|word| word.eq_ignore_ascii_case(text))
            .map(|word| Setting::Text((*word).into())),
        (Type::Expressions, Value::String(_) | Value::Array(_)) => {
            return expressions(value).map(Setting::Expressions);
        }
        _ => None,
    };
    let expected = match value_type {
        Type::Boolean => "true or false".into(),
        Type::Seconds => format!("a whole number of seconds from 0 to {MAX_SECONDS}"),
        Type::Text => format!("a text of at most {MAX_TEXT} printable characters"),
        Type::Choice(words) => format!("one of {}", words.join(", ")),
        Type::Expressions => "an expression or a list of expressions".into(),
    };
    setting.ok_or_else(|| format!("must be {expected}, not {value:?}"))
}

fn seconds(text: &str) -> Option<Setting> {
    text.trim().parse().ok().filter(|seconds| *seconds <= MAX_SECONDS).map(Setting::Seconds)
}

fn expressions(value: &Value) -> Result<Vec<Expression>, String> {
    let texts: Vec<String> = match value {
        Value::String(text) if text.trim_start().starts_with('[') => serde_json::from_str(text)
            .map_err(|error| {
                format!("starts with \"[\" but is not a JSON list of strings: {error}")
            })?,
        Value::String(text) => vec![text.clone()],
        list => (list.as_array().unwrap_or_default().iter())
            .map(|item| item.as_str().map(String::from).ok_or("must list only strings"))
            .collect::<Result<_, _>>()?,
    };
    if texts.is_empty() {
        return Err(
            "is an empty list; give at least one expression, or leave the option out".into()
        );
    }
    texts
        .iter()
        .map(|text| Expression::parse(text).map_err(|error| format!("is not valid: {error}")))
        .collect()
}
