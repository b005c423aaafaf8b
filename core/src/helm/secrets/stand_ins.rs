//! Other values in the place of a chart's secrets.
//!
//! A stand-in should share as little as it can with its secret, or `len` and `trunc 1` would give the
//! same for both. But a chart may check or parse a value. So the first attempt changes everything,
//! and each one after a refusal changes fewer secrets, or less of them.

use std::ops::{Range, RangeInclusive};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s::object::Json;

use crate::manifest;
use crate::pulumi::value::{Map, Value};

/// Into how many groups the secrets are split, to find those whose stand-ins a chart refuses.
const GROUPS: usize = 8;

/// A text grows by so many bytes. That changes the length and the padding of its base64 and base32 too.
const GROWTH: usize = 7;

/// A character is replaced within its class, so that a number or a hexadecimal key stays one.
const CLASSES: [RangeInclusive<u8>; 5] =
    [b'0'..=b'9', b'a'..=b'f', OTHER_LOWERCASE, b'A'..=b'F', b'G'..=b'Z'];
/// The lowercase letters that are no hexadecimal digits.
const OTHER_LOWERCASE: RangeInclusive<u8> = b'g'..=b'z';

/// A chart's values, and the secrets in them.
pub struct StandIns<'a> {
    values: &'a Value,
    /// The secrets, each as its position in the values. The short ones come first, so that settings
    /// which a schema restricts seldom share a group with a password.
    by_size: Vec<usize>,
}

/// Which secrets one rendering replaces, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    secrets: Range<usize>,
    pub likeness: Likeness,
}

/// What a stand-in shares with its secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    Nothing,
    /// The length, the punctuation and the keys.
    Shape,
    /// Also a prefix such as `sk_live_`, by which a chart may know a key.
    Prefix,
}

impl<'a> StandIns<'a> {
    pub fn new(values: &'a Value) -> Self {
        let mut sizes = Vec::new();
        replace(values, false, &mut |secret| {
            sizes.push(secret.as_str().map_or(0, str::len));
            None
        });
        let mut by_size: Vec<_> = (0..sizes.len()).collect();
        by_size.sort_by_key(|position| sizes[*position]);
        Self { values, by_size }
    }

    /// The attempt that replaces every secret by something wholly different. `None` if the values
    /// have no secret.
    pub fn first_attempt(&self) -> Option<Attempt> {
        let count = self.by_size.len();
        (count > 0).then_some(Attempt { secrets: 0..count, likeness: Likeness::Nothing })
    }

    /// The attempts to make if the chart did not render with the `refused` one. Together they
    /// replace the same secrets, and the longer secrets come first. Empty if nothing is left to
    /// try.
    pub fn after_refusal(&self, refused: &Attempt) -> Vec<Attempt> {
        let Range { start, end } = refused.secrets;
        let count = end - start;
        let is_all = count == self.by_size.len();
        let (groups, likeness) = match refused.likeness {
            Likeness::Nothing if is_all && count > 1 => (count.min(GROUPS), Likeness::Nothing),
            Likeness::Nothing => (1, Likeness::Shape),
            Likeness::Shape if count > 1 => (2, Likeness::Shape),
            Likeness::Shape => (1, Likeness::Prefix),
            Likeness::Prefix => return Vec::new(),
        };
        let group = |number| start + number * count / groups..start + (number + 1) * count / groups;
        (0..groups).rev().map(|number| Attempt { secrets: group(number), likeness }).collect()
    }

    /// The chart's values, with stand-ins for the secrets that this attempt replaces.
    pub fn values(&self, attempt: &Attempt) -> Json {
        let mut is_replaced = vec![false; self.by_size.len()];
        for &position in &self.by_size[attempt.secrets.clone()] {
            is_replaced[position] = true;
        }
        let mut is_replaced = is_replaced.into_iter();
        let mut choose = |_: &Value| is_replaced.next()?.then_some(attempt.likeness);
        replace(self.values, false, &mut choose).to_json().unwrap_or_default()
    }
}

/// A copy of `value` with stand-ins for its secrets. It asks `choose` about each secret text,
/// number, flag, list and map, always in the same order. `choose` answers `None` to keep the value.
///
/// The keys and the length of a collection are secret too, so its stand-in has more elements.
fn replace(
    value: &Value,
    is_secret: bool,
    choose: &mut dyn FnMut(&Value) -> Option<Likeness>,
) -> Value {
    let has_content = match value {
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        other => matches!(other, Value::String(_) | Value::Number(_) | Value::Bool(_)),
    };
    let likeness = if is_secret && has_content { choose(value) } else { None };
    let grows = likeness == Some(Likeness::Nothing);
    match (value, likeness) {
        (Value::Secret(inner), _) => replace(inner, true, choose),
        (Value::Array(items), _) => {
            let added = items.last().filter(|_| grows).map(in_same_shape);
            let items = items.iter().map(|item| replace(item, is_secret, choose));
            Value::Array(items.chain(added).collect())
        }
        (Value::Object(fields), _) => {
            let added = if grows { outer_fields(fields) } else { Vec::new() };
            let fields =
                fields.iter().map(|(key, field)| (key.clone(), replace(field, is_secret, choose)));
            added.into_iter().chain(fields).collect::<Map>().into()
        }
        (Value::String(text), Some(Likeness::Prefix)) => with_same_prefix(text).into(),
        (Value::String(text), Some(Likeness::Shape)) => text_in_same_shape(text).into(),
        (Value::String(text), Some(Likeness::Nothing)) => shifted(text, false, GROWTH).into(),
        // A small number may count replicas, and a chart may make an object for each, so it grows little.
        (Value::Number(number), Some(_)) if grows && (0.0..10.0).contains(number) => {
            Value::Number(if *number == 1.0 { 20.0 } else { 10.0 + (number + 1.0) % 10.0 })
        }
        (Value::Number(number), Some(_)) => {
            let other = shifted(&number.to_string(), true, usize::from(grows)).parse();
            Value::Number(
                other.ok().filter(|other: &f64| other.is_finite()).unwrap_or(number / 3.0),
            )
        }
        (Value::Bool(flag), Some(_)) => Value::Bool(!flag),
        (kept, _) => kept.clone(),
    }
}

/// A new first and a new last field. The map's own keys stay, since the chart may ask for them.
fn outer_fields(fields: &Map) -> Vec<(String, Value)> {
    let ends = [("0", fields.first_key_value()), ("zzz", fields.last_key_value())];
    let field = |(start, end): (&str, Option<(&String, &Value)>)| {
        let (key, value) = end?;
        Some((format!("{start}{}", &shifted(key, false, GROWTH)[1..]), in_same_shape(value)))
    };
    ends.into_iter().filter_map(field).collect()
}

/// A stand-in for all of `value` that keeps its lengths, its punctuation and its keys.
fn in_same_shape(value: &Value) -> Value {
    replace(value, true, &mut |_| Some(Likeness::Shape))
}

/// A stand-in that a chart can still parse. A URL keeps its scheme, JSON and YAML keep their keys,
/// and base64 holds the stand-in of what it held.
fn text_in_same_shape(text: &str) -> String {
    let url = || {
        let (scheme, rest) = text.split_once("://")?;
        let is_scheme = scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+');
        is_scheme.then(|| format!("{scheme}://{}", shifted(rest, true, 0)))
    };
    let document = || {
        let read = manifest::read_value("", text).ok()?;
        if !read.is_object() && !read.is_array() {
            return None;
        }
        let other = in_same_shape(&read.clone().into()).to_json().ok()?;
        if other == read {
            return None;
        }
        let is_json = text.trim_start().starts_with(['{', '[']);
        Some(if is_json { other.to_string() } else { manifest::to_yaml(&other) })
    };
    let encoded = || {
        let decoded = String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()?;
        (!decoded.is_empty()).then(|| BASE64_STANDARD.encode(text_in_same_shape(&decoded)))
    };
    url().or_else(document).or_else(encoded).unwrap_or_else(|| shifted(text, true, 0))
}

/// A stand-in that starts like the text. The prefix ends at the last punctuation in the text's
/// first half, or else after four characters at most.
fn with_same_prefix(text: &str) -> String {
    let half = &text[..text.floor_char_boundary(text.len() / 2)];
    let punctuation = half.rfind(|c: char| c.is_ascii_punctuation());
    let (prefix, rest) =
        text.split_at(punctuation.map_or(half.floor_char_boundary(4), |at| at + 1));
    prefix.to_owned() + &shifted(rest, true, 0)
}

/// A stand-in that is `growth` bytes longer than `text`. Its letters and digits differ from those of
/// `text`, whether the two are aligned at the start or at the end.
fn shifted(text: &str, keeps_punctuation: bool, growth: usize) -> String {
    let bytes = text.as_bytes();
    let replacement_at = |position: usize| {
        let from_end = position.checked_sub(growth).and_then(|index| bytes.get(index));
        let byte = *bytes.get(position).or(from_end).or(bytes.last()).unwrap_or(&b'x');
        let class = match CLASSES.iter().find(|class| class.contains(&byte)) {
            Some(class) => class,
            None if keeps_punctuation && byte.is_ascii() => return char::from(byte),
            None => &OTHER_LOWERCASE,
        };
        let start = *class.start();
        let size = class.end() - start + 1;
        let step = |step| start + (byte.wrapping_sub(start) % size + step) % size;
        // Half way round the class, a digit has the other parity, and a byte other high bits.
        let first = step(size / 2);
        let matches_from_end = from_end.is_some_and(|byte| byte.eq_ignore_ascii_case(&first));
        let is_leading_zero = position == 0 && first == b'0';
        char::from(if matches_from_end || is_leading_zero { step(size / 2 + 2) } else { first })
    };
    (0..bytes.len() + growth).map(replacement_at).collect()
}
