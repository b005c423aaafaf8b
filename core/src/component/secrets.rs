//! Follows a chart's secret values into what it renders.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use super::Draft;
use crate::findings::Findings;
use crate::manifest;
use crate::redact::Redactor;
use crate::value::Value;

/// The fields that make a child's URN, which is never secret.
pub(super) const IDENTITY: [&[&str]; 4] =
    [&["apiVersion"], &["kind"], &["metadata", "name"], &["metadata", "namespace"]];

/// How many encodings deep a secret is looked for, as in base64 of JSON that holds base64.
const MAX_ENCODINGS: usize = 2;

/// Recognises the secret texts and numbers of a chart's values, also after the usual template
/// functions: `quote`, `b64enc`, `b64dec`, `upper`, `lower`, `urlquery`, `toJson`, `indent`, `printf`.
#[derive(Default)]
pub struct Tracer {
    texts: Redactor,
    /// What each secret becomes when a template prints it without quotes.
    numbers: Vec<f64>,
}

impl Tracer {
    pub fn new(values: &Value) -> Self {
        let mut tracer = Self::default();
        tracer.learn(values, false);
        tracer
    }

    fn learn(&mut self, value: &Value, is_secret: bool) {
        match value {
            Value::Secret(inner) => self.learn(inner, true),
            Value::Array(items) => items.iter().for_each(|item| self.learn(item, is_secret)),
            Value::Object(map) => map.values().for_each(|field| self.learn(field, is_secret)),
            Value::String(text) if is_secret => {
                let mut forms = vec![text.clone(), text.to_lowercase(), text.to_uppercase()];
                forms.extend([url_query(text), text.replace('\'', "''")]);
                forms.dedup();
                forms.iter().for_each(|form| self.texts.learn_text(form));
                match manifest::read_value("", text).map(Value::from) {
                    Ok(Value::Number(number)) => self.numbers.push(number),
                    // Without quotes, YAML cuts it at a comment; from a JSON text, a chart may pick parts.
                    Ok(read) if read.as_str() != Some(text) => self.texts.learn(&read.secret()),
                    _ => {}
                }
            }
            Value::Number(number) if is_secret => {
                self.numbers.push(*number);
                self.texts.learn_text(&number.to_string());
                // Templates print large numbers with an exponent of two digits.
                self.texts.learn_text(
                    &format!("{number:e}").replace('e', if *number < 1e10 { "e+0" } else { "e+" }),
                );
            }
            _ => {}
        }
    }

    /// Makes secret each field that holds a secret.
    pub fn mark(&self, draft: &mut Draft, findings: &mut Findings) {
        if self.texts.is_empty() {
            return;
        }
        edit_contents(&mut draft.object, &mut |field| self.mark_value(field));
        if draft
            .object
            .at(&["metadata", "name"])
            .as_str()
            .is_some_and(|name| self.texts.finds(name))
        {
            findings.warn(format!(
                "{}: a secret value is part of this object's name, which Pulumi shows and stores in clear.",
                draft.origin
            ));
        }
    }

    fn mark_value(&self, value: &mut Value) {
        let holds_secret = match value {
            Value::String(text) => self.is_in(text, MAX_ENCODINGS),
            Value::Number(number) => self.numbers.contains(number),
            Value::Object(map) if map.keys().any(|key| self.texts.finds(key)) => true,
            Value::Object(map) => return map.values_mut().for_each(|field| self.mark_value(field)),
            Value::Array(items) => return items.iter_mut().for_each(|item| self.mark_value(item)),
            _ => false,
        };
        *value = std::mem::take(value).secret_if(holds_secret);
    }

    fn is_in(&self, text: &str, encodings: usize) -> bool {
        let runs = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '+' && c != '/');
        let mut decoded = runs
            .filter(|run| run.len() >= 4)
            .filter_map(|run| String::from_utf8(BASE64_STANDARD_NO_PAD.decode(run).ok()?).ok());
        self.texts.mask(text) != text
            || encodings > 0 && decoded.any(|inner| self.is_in(&inner, encodings - 1))
    }
}

/// Visits each top-level field, and each field of `metadata`, that is not part of the identity.
pub(super) fn edit_contents(object: &mut Value, edit: &mut impl FnMut(&mut Value)) {
    for (key, field) in object.as_object_mut().into_iter().flatten() {
        if key == "metadata" {
            let fields = field.as_object_mut().into_iter().flatten();
            fields
                .filter(|(key, _)| !IDENTITY.contains(&&["metadata", key][..]))
                .for_each(|(_, field)| edit(field));
        } else if !IDENTITY.contains(&&[key.as_str()][..]) {
            edit(field);
        }
    }
}

fn url_query(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' ' => "+".into(),
        _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(escape).collect()
}
