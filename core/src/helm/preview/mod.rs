//! Puts into words what an install or an upgrade will change, for somebody who reviews a pull request.
//!
//! - `compare` compares two manifests of one object, with `lists`, `texts` and `crd` for those parts.
//! - `sections` folds the changes that many objects share, and shortens a preview that is too long.
//! - `essential` says what is never left out: images, permissions and ports.

mod change;
mod compare;
mod crd;
mod essential;
mod lists;
mod sections;
#[cfg(test)]
mod tests;
mod texts;

use k8s::object::ObjectRef;

use self::change::{Change, Mask};
use self::compare::{changes_between, essentials_of_new_object};
use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::resource::state::edit_sensitive;
use crate::suggest::some_of;

/// How many objects are named in a sentence that need not name them all.
const MAX_NAMES: usize = 20;

/// How many lines a preview has at most, unless it takes more to show what is essential.
const MAX_LINES: usize = 85;

/// What happens to one object. Each manifest has its secrets marked.
pub enum Effect {
    /// With the manifest whose images, permissions and ports are to be shown, or with null.
    Add(Value),
    /// From one manifest to the other.
    Change(Value, Value),
    /// The same for a hook. The first manifest is null if the hook is new.
    ChangeHook(Value, Value),
    /// Its manifest is as it was, but the object differs at these paths.
    Repair(Vec<String>),
    /// The workload gets new pods. It may have another effect too.
    Restart,
    Remove,
    /// It leaves the release, and stays on the cluster.
    Leave,
}

/// The verbs, in the order in which a reviewer needs them.
const VERBS: [&str; 6] = ["remove", "stop managing", "restart", "add", "change", "repair"];

impl Effect {
    /// One of the [`VERBS`]. A hook has none, since it is no object of the release.
    fn verb(&self) -> Option<&'static str> {
        match self {
            Self::Remove => Some("remove"),
            Self::Leave => Some("stop managing"),
            Self::Restart => Some("restart"),
            Self::Add(_) => Some("add"),
            Self::Change(..) => Some("change"),
            Self::Repair(_) => Some("repair"),
            Self::ChangeHook(..) => None,
        }
    }

    fn changes(&self, mask: Mask<'_>) -> Vec<Change> {
        match self {
            Self::Add(new) | Self::ChangeHook(Value::Null, new) => {
                essentials_of_new_object(new, mask)
            }
            Self::Change(old, new) | Self::ChangeHook(old, new) => changes_between(old, new, mask),
            Self::Repair(paths) => paths.iter().map(|path| Change::of_repair(path)).collect(),
            Self::Restart | Self::Remove | Self::Leave => Vec::new(),
        }
    }
}

/// The message with the totals, the objects for each verb, and then the changed fields.
///
/// `noun` is `install`, `upgrade` or `update`. `mask` hides the text of secrets.
pub fn describe(
    noun: &str,
    effects: &[(ObjectRef, Effect)],
    mask: impl Fn(&str) -> String,
) -> String {
    let mut totals = Vec::new();
    let mut lines = Vec::new();
    for verb in VERBS {
        let with_verb = effects.iter().filter(|(_, effect)| effect.verb() == Some(verb));
        let names: Vec<_> = with_verb.map(|(object, _)| object.to_string()).collect();
        if names.is_empty() {
            continue;
        }
        totals.push(format!("{} to {verb}", names.len()));
        // The changed objects are named again with their fields.
        let limit = if verb == "change" || noun == "install" { MAX_NAMES } else { names.len() };
        lines.push(format!("The {noun} will {verb} {}.", some_of(&names, limit)));
    }
    if totals.is_empty() {
        lines.push(format!("The {noun} will change no object."));
    } else {
        lines.insert(0, format!("Objects: {}.", totals.join(", ")));
    }

    let mut objects = Vec::new();
    for (object, effect) in effects {
        let name = match effect {
            Effect::Add(_) => format!("{object} (new)"),
            Effect::ChangeHook(Value::Null, _) => format!("{object} (new hook)"),
            Effect::ChangeHook(..) => format!("{object} (hook)"),
            _ => object.to_string(),
        };
        objects.push((name, effect.changes(&mask)));
    }
    lines.extend(sections::lay_out(&objects, MAX_LINES - lines.len()));
    lines.join("\n")
}

/// An effect for each of the `new` hooks that is not among the `old` ones as it is.
pub fn effects_on_hooks(old: &[Value], new: &[Value]) -> Vec<(ObjectRef, Effect)> {
    let identify = |hook: &Value| super::objects::identify(&hook.to_json().ok()?);
    let mut unpaired: Vec<_> =
        old.iter().filter_map(|hook| Some((identify(hook)?.key(), hook))).collect();
    let mut effects = Vec::new();
    for hook in new {
        let Some(object) = identify(hook) else { continue };
        let position = unpaired.iter().position(|(key, _)| *key == object.key());
        let before = position.map_or(Value::Null, |position| unpaired.remove(position).1.clone());
        effects.push((object, Effect::ChangeHook(before, hook.clone())));
    }
    effects
}

/// The objects of a manifest, with what is always secret marked too. The keys of a Secret's data stay visible.
pub fn with_secrets(mut objects: Vec<Value>) -> Vec<Value> {
    for object in &mut objects {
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
