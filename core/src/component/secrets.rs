//! Makes secret the fields of a Chart's children that come from a secret value.

use std::cell::LazyCell;
use std::collections::HashSet;

use super::draft::Draft;
use crate::helm::secrets::{Coverage, OtherRenderings};
use crate::manifest;
use crate::pulumi::findings::Findings;
use crate::pulumi::redact::Redactor;
use crate::pulumi::value::Value;
use crate::resource::naming::NAME;
use crate::resource::state::edit_contents;

/// Hides what differs in the `others`, and where those may have missed a secret, what holds its text.
///
/// A chart that `reads_cluster` may get its secret back from there, whatever the values say.
pub fn hide_secrets(
    drafts: &mut [Draft],
    values: &Value,
    others: &OtherRenderings,
    reads_cluster: bool,
    findings: &mut Findings,
) {
    let mut objects: Vec<_> = drafts.iter_mut().map(|draft| &mut draft.object).collect();
    let renamed = others.hide_differences(&mut objects);
    let search = LazyCell::new(|| TextSearch::new(values));
    let is_searched = reads_cluster || others.coverage != Coverage::Whole;
    if others.coverage == Coverage::Incomplete {
        findings.warn(
            "The chart takes no other value in the place of some secret, or of what it reads by `lookup`. A field that holds its text is \
             secret, but not one that holds a part or a hash of it. Mark as secret only the values that are.",
        );
    }
    for (index, draft) in drafts.iter_mut().enumerate() {
        if is_searched && !search.texts.is_empty() {
            edit_contents(&mut draft.object, &mut |_, field| search.hide_in(field));
        }
        let may_be_named_by_secret =
            renamed.contains(&index) || others.coverage == Coverage::Incomplete;
        let name = draft.object.at(&NAME).text().filter(|_| may_be_named_by_secret);
        if name.is_some_and(|name| search.texts.finds(name)) {
            findings.warn(format!(
                "{}: a secret value is part of this object's name, which Pulumi shows and stores in clear.",
                draft.origin
            ));
        }
    }
}

/// Recognises the secret texts and numbers of a chart's values, also after the usual template
/// functions: `quote`, `b64enc`, `b64dec`, `upper`, `lower`, `urlquery`, `toJson`, `indent`, `printf`.
#[derive(Default)]
struct TextSearch {
    texts: Redactor,
    /// What each secret becomes when a template prints it without quotes, as the bits of a double.
    numbers: HashSet<u64>,
}

impl TextSearch {
    fn new(values: &Value) -> Self {
        let mut search = Self::default();
        search.learn(values, false);
        search
    }

    fn learn(&mut self, value: &Value, is_secret: bool) {
        match value {
            Value::Secret(inner) => self.learn(inner, true),
            Value::Array(items) => items.iter().for_each(|item| self.learn(item, is_secret)),
            Value::Object(map) => map.values().for_each(|field| self.learn(field, is_secret)),
            Value::String(text) if is_secret => {
                self.texts.learn_text(text);
                match manifest::read_value("", text).map(Value::from) {
                    Ok(Value::Number(number)) => drop(self.numbers.insert(number.to_bits())),
                    // Printed without quotes, a secret is cut at a `#`. If it is JSON, a chart may print only parts.
                    Ok(read) if read.as_str() != Some(text) => self.texts.learn(&read.secret()),
                    // A text that is not YAML has no other form to look for.
                    _ => {}
                }
            }
            Value::Number(number) if is_secret => {
                self.numbers.insert(number.to_bits());
                self.texts.learn_text(&number.to_string());
                // Templates print large numbers with an exponent of two digits.
                self.texts.learn_text(
                    &format!("{number:e}").replace('e', if *number < 1e10 { "e+0" } else { "e+" }),
                );
            }
            _ => {}
        }
    }

    fn hide_in(&self, value: &mut Value) {
        let holds_secret = match value {
            Value::String(text) => self.texts.mask(text) != *text,
            Value::Number(number) => self.numbers.contains(&number.to_bits()),
            Value::Object(map) if map.keys().any(|key| self.texts.finds(key)) => true,
            Value::Object(map) => return map.values_mut().for_each(|field| self.hide_in(field)),
            Value::Array(items) => return items.iter_mut().for_each(|item| self.hide_in(item)),
            _ => false,
        };
        if holds_secret {
            value.hide();
        }
    }
}
