//! Finds the fields of a rendered chart that depend on a secret value.
//!
//! The chart is rendered again with [`StandIns`] for its secrets. Whatever that rendering has too
//! was made without them, and all else is secret, whatever the template did.

mod fields;
mod stand_ins;
pub mod templates;
#[cfg(test)]
mod tests;
pub mod values;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::Hash;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use fields::{SECRET_FIELDS, SecretFields};
use k8s::object::items;
pub use stand_ins::{Attempt, Likeness, StandIns};

use super::record::Record;
use crate::pulumi::value::Value;
use crate::resource::naming::{NAME, NAMESPACE};
use crate::resource::state::edit_contents;

/// What a chart renders with stand-ins for its secrets.
#[derive(Clone, Default)]
pub struct OtherRenderings {
    /// The objects of each rendering. There is none for a chart that gets no secret: not among its
    /// values, not by `lookup`, and not at random.
    pub objects: Vec<Vec<Value>>,
    pub coverage: Coverage,
}

/// How much of the secrets the stand-ins have changed, from most to least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    #[default]
    Whole,
    /// For some secret, the chart took only a stand-in with the same length, punctuation and keys.
    AllButShape,
    /// For some secret, the chart took no stand-in.
    Incomplete,
}

impl OtherRenderings {
    /// Marks as secret each field that differs in some other rendering, and all contents of an
    /// object that some other rendering lacks. Returns the indexes of the objects whose name or
    /// namespace depends on a secret.
    pub fn hide_differences(&self, objects: &mut [&mut Value]) -> BTreeSet<usize> {
        let mut renamed = BTreeSet::new();
        for others in &self.objects {
            let counterparts = counterparts(objects, others);
            for (index, (object, other)) in objects.iter_mut().zip(counterparts).enumerate() {
                if other.is_none_or(|other| identity(other) != identity(object)) {
                    renamed.insert(index);
                }
                edit_contents(object, &mut |keys, field| match other {
                    Some(other) => hide_difference(field, other.at(keys)),
                    None => field.hide(),
                });
            }
        }
        renamed
    }

    /// [Hides the differences](Self::hide_differences). Nothing is shown on a guess: if the chart
    /// accepted no stand-in for some secret, it hides all contents.
    pub fn hide_all_that_may_be_secret(&self, objects: &mut [Value]) {
        self.hide_differences(&mut objects.iter_mut().collect::<Vec<_>>());
        if self.coverage == Coverage::Incomplete {
            for object in objects {
                edit_contents(object, &mut |_, field| field.hide());
            }
        }
    }
}

/// Whether the chart of a revision may have looked a secret up, or made one at random. A record has
/// only the templates of the chart itself, so this can't tell for its subcharts.
pub fn may_have_unmarked_secrets(record: &Record) -> bool {
    let files = items(&record.json()["chart"]["templates"]).iter();
    let mut contents = files.filter_map(|file| BASE64_STANDARD.decode(file["data"].as_str()?).ok());
    contents.any(|bytes| {
        let text = String::from_utf8_lossy(&bytes);
        templates::calls_lookup(&text) || templates::calls_random_function(&text)
    })
}

/// For each object, the one among the `others` that has its name, or else the next one of its kind
/// that is left over.
///
/// A wrong pair only hides more, because none of the `others` was made from the secrets.
fn counterparts<'a>(objects: &[&mut Value], others: &'a [Value]) -> Vec<Option<&'a Value>> {
    let mut unpaired: Vec<_> = others.iter().map(Some).collect();
    let mut pairs = vec![None; objects.len()];
    pair_by(identity, objects, &mut unpaired, &mut pairs);
    pair_by(
        |object| object.get("kind").text().map(String::from),
        objects,
        &mut unpaired,
        &mut pairs,
    );
    pairs.into_iter().map(|pair| Some(&others[pair?])).collect()
}

/// Gives each object that has no pair yet the index of the first `unpaired` object with the same
/// `key`, and takes that one out of `unpaired`.
fn pair_by<K: Eq + Hash>(
    key: fn(&Value) -> K,
    objects: &[&mut Value],
    unpaired: &mut [Option<&Value>],
    pairs: &mut [Option<usize>],
) {
    let mut candidates = HashMap::<_, VecDeque<_>>::new();
    for (index, other) in unpaired.iter().enumerate() {
        if let Some(other) = other {
            candidates.entry(key(other)).or_default().push_back(index);
        }
    }
    for (object, pair) in objects.iter().zip(pairs).filter(|(_, pair)| pair.is_none()) {
        *pair = candidates.get_mut(&key(object)).and_then(VecDeque::pop_front);
        if let Some(index) = *pair {
            unpaired[index] = None;
        }
    }
}

/// The kind, the namespace and the name.
fn identity(object: &Value) -> [Option<String>; 3] {
    let text_at = |keys: &[&str]| object.at(keys).text().map(String::from);
    [text_at(&["kind"]), text_at(&NAMESPACE), text_at(&NAME)]
}

/// Marks as secret each part of `value` that differs in `other`. A map with other keys, or a list
/// of another length, is hidden whole, because those reveal something of a secret too.
fn hide_difference(value: &mut Value, other: &Value) {
    match (&mut *value, other) {
        (Value::Object(fields), Value::Object(others)) if fields.keys().eq(others.keys()) => {
            fields.values_mut().zip(others.values()).for_each(|(a, b)| hide_difference(a, b));
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.iter_mut().zip(others).for_each(|(a, b)| hide_difference(a, b));
        }
        (same, other) if same == other => {}
        _ => value.hide(),
    }
}
