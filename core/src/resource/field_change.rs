//! The fields in which two objects differ, and the words for each.

use k8s::lists::pair;
use k8s::object::Json;
use k8s::openapi::Schema;

use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;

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
    FieldChange { path: Path::default(), old, new, is_in_old_secret: false }.narrow(&mut found);
    found
}

impl<'a> FieldChange<'a> {
    /// For a field that is in no secret.
    pub fn at(path: Path, old: &'a Value, new: &'a Value) -> Self {
        let [old, new] = [old, new].map(|object| path.find(object).unwrap_or(&NULL));
        Self { path, old, new, is_in_old_secret: false }
    }

    fn narrow(self, found: &mut Vec<Self>) {
        let is_in_old_secret = self.is_in_old_secret || self.old.is_secret();
        let mut within = |step, old, new| {
            let path = Path(self.path.0.iter().cloned().chain([step]).collect());
            Self { path, old, new, is_in_old_secret }.narrow(found);
        };
        match (self.old.plain(), self.new) {
            (Value::Object(before), Value::Object(after)) => {
                for (key, new) in after {
                    within(Step::Key(key.clone()), self.old.get(key), new);
                }
                for (key, old) in before.iter().filter(|(key, _)| !after.contains_key(*key)) {
                    within(
                        Step::Key(if is_in_old_secret { "*".into() } else { key.clone() }),
                        old,
                        &NULL,
                    );
                }
            }
            (Value::Array(before), Value::Array(after))
                if pair(Schema::default(), after, before).iter().flatten().is_sorted() =>
            {
                for (index, position) in
                    pair(Schema::default(), after, before).into_iter().enumerate()
                {
                    within(
                        Step::Index(index),
                        position.map_or(&NULL, |it| &before[it]),
                        &after[index],
                    );
                }
                for (index, kept) in pair(Schema::default(), before, after).into_iter().enumerate()
                {
                    if kept.is_none() {
                        within(Step::Index(index), &before[index], &NULL);
                    }
                }
            }
            _ if self.old.to_json() == self.new.to_json() => {}
            _ => found.push(self),
        }
    }

    /// `old => new`, with secrets hidden. `mask` hides their text elsewhere, before a long value is cut.
    pub fn values(&self, mask: &impl Fn(&str) -> String) -> String {
        let text = |value: &Value, is_hidden: bool| match value.as_str() {
            _ if value.is_null() => "(none)".into(),
            _ if is_hidden || value.contains_secret() => SECRET.into(),
            Some(text) => Json::from(mask(text)).to_string(),
            None => mask(&value.to_json().unwrap_or_default().to_string()),
        };
        // Where the new value is secret, the old one came from the same template.
        let [old, new] = [
            text(self.old, self.is_in_old_secret || self.new.contains_secret()),
            text(self.new, false),
        ];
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
