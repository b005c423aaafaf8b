//! Puts into words what an install or an upgrade will change.

use std::collections::BTreeMap;
use std::fmt::Write;

use k8s::object::{Json, ObjectRef};

use super::secrets::{Coverage, OtherRenderings};
use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::resource::field_change::changed_fields;
use crate::resource::state::{edit_contents, edit_sensitive};
use crate::suggest::some_of;

/// How many objects are named for each verb, and shown field by field.
const MAX_OBJECTS: usize = 20;
const MAX_FIELDS: usize = 20;

/// What happens to one object.
pub enum Effect {
    Add,
    /// From one manifest to the other, each with its secrets marked.
    Change(Value, Value),
    /// Its manifest is as it was, but the object differs at these paths.
    Repair(Vec<String>),
    Remove,
    /// It leaves the release, and stays on the cluster.
    Leave,
}

/// The message that lists the effects by verb, and then the changed fields of each object.
///
/// `noun` is `install`, `upgrade` or `update`. `mask` hides the text of secrets, before a long
/// value is cut.
pub fn describe(
    noun: &str,
    effects: &[(ObjectRef, Effect)],
    mask: impl Fn(&str) -> String,
) -> String {
    let mut verbs: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    let mut details: Vec<(&ObjectRef, Vec<String>)> = Vec::new();
    for (object, effect) in effects {
        let verb = match effect {
            Effect::Add => "add",
            Effect::Change(old, new) => {
                let fields = changed_fields(old, new).into_iter();
                let lines = fields.map(|field| format!("{}: {}", field.path, field.values(&mask)));
                details.push((object, lines.collect()));
                "change"
            }
            Effect::Repair(paths) => {
                if !paths.is_empty() {
                    details.push((object, paths.clone()));
                }
                "repair"
            }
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
            let _ = write!(text, "\n  {field}");
        }
        if fields.len() > MAX_FIELDS {
            let _ = write!(text, "\n  and {} more", fields.len() - MAX_FIELDS);
        }
    }
    text
}

/// The objects of a manifest, with everything that a preview must not show marked as secret. The
/// keys of a Secret's data stay visible.
///
/// Nothing is shown on a guess: if the chart accepted no stand-in for some secret, all contents are
/// hidden.
pub fn with_secrets(objects: impl Iterator<Item = Json>, others: &OtherRenderings) -> Vec<Value> {
    let mut objects: Vec<_> = objects.map(Value::from).collect();
    others.hide_differences(&mut objects.iter_mut().collect::<Vec<_>>());
    for object in &mut objects {
        if others.coverage == Coverage::Incomplete {
            edit_contents(object, &mut |_, field| field.hide());
        }
        edit_sensitive(object, &mut |field| match field {
            Value::Object(data) => data.values_mut().for_each(Value::hide),
            other => other.hide(),
        });
    }
    objects
}

/// Cuts each path where it enters a secret part of the object, because the keys in there may be
/// secret too.
pub fn outside_secrets(paths: Vec<String>, object: &Value) -> Vec<String> {
    let cut = |text: String| {
        let Ok(Path(steps)) = Path::parse(&text) else { return text };
        let mut prefixes = (1..steps.len()).map(|length| Path(steps[..length].into()));
        let secret = prefixes.find(|prefix| prefix.find(object).is_some_and(Value::is_secret));
        secret.map_or(text, |prefix| prefix.to_string())
    };
    let mut paths: Vec<_> = paths.into_iter().map(cut).collect();
    paths.dedup();
    paths
}
