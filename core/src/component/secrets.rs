//! Finds a chart's secret values in the objects that it renders, and marks those fields secret.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use super::draft::{Draft, edit_contents};
use crate::manifest;
use crate::pulumi::findings::Findings;
use crate::pulumi::redact::Redactor;
use crate::pulumi::value::Value;

/// How many encodings deep a secret is looked for, as in base64 of JSON that holds base64.
const MAX_ENCODINGS: usize = 2;

/// Recognises the secret texts and numbers of a chart's values, also after the usual template
/// functions: `quote`, `b64enc`, `b64dec`, `upper`, `lower`, `urlquery`, `toJson`, `indent`, `printf`.
#[derive(Default)]
pub struct SecretTracer {
    texts: Redactor,
    /// What each secret becomes when a template prints it without quotes.
    numbers: Vec<f64>,
}

impl SecretTracer {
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
                    // Printed without quotes, a secret is cut at a `#`. If it is JSON, a chart may print only parts.
                    Ok(read) if read.as_str() != Some(text) => self.texts.learn(&read.secret()),
                    // A text that is not YAML has no other form to look for.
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
