//! Masks secret inputs in text that a user will see.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use crate::pulumi::value::Value;

const MASK: &str = "[secret]";

/// Shorter secrets, such as `1` or `app`, are masked only where they stand as a word of their own.
const SHORT: usize = 6;

/// The texts that give a set of secrets away.
#[derive(Clone, Default)]
pub struct Redactor {
    needles: Vec<String>,
}

impl Redactor {
    /// Learns every secret in a value. A Secret's data counts even if nobody marked it.
    pub fn learn(&mut self, value: &Value) {
        self.walk(value, false);
        self.needles.sort_unstable();
        self.needles.dedup();
    }

    fn walk(&mut self, value: &Value, secret: bool) {
        match value {
            Value::Secret(inner) => self.walk(inner, true),
            Value::Array(items) => items.iter().for_each(|item| self.walk(item, secret)),
            Value::Object(map) => {
                let is_secret_kind = value.get("kind").as_str() == Some("Secret");
                for (key, field) in map {
                    self.walk(
                        field,
                        secret || (is_secret_kind && matches!(key.as_str(), "data" | "stringData")),
                    );
                }
            }
            Value::String(text) if secret => self.learn_text(text),
            Value::Number(number) if secret && number.abs() >= 1000.0 => {
                self.learn_text(&number.to_string())
            }
            Value::Asset(asset) if secret => {
                if let crate::pulumi::value::AssetSource::Text(text) = &asset.source {
                    self.learn_text(text);
                }
            }
            _ => {}
        }
    }

    /// Learns one secret: as it is, in base64, out of base64, quoted, and line by line.
    pub fn learn_text(&mut self, text: &str) {
        let decoded = STANDARD.decode(text).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        for form in [Some(text), decoded.as_deref()]
            .into_iter()
            .flatten()
            .filter(|form| !form.trim().is_empty())
        {
            let quoted = serde_json::Value::from(form).to_string();
            let quoted = &quoted[1..quoted.len() - 1];
            // Go's JSON encoder, which the API server uses, also escapes these three.
            let html_safe =
                quoted.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
            let forms = [
                form.trim(),
                quoted,
                &html_safe,
                &STANDARD.encode(form),
                &STANDARD_NO_PAD.encode(form),
            ];
            let mut forms: Vec<&str> = forms.into();
            forms.extend(form.lines().map(str::trim).filter(|line| line.len() >= SHORT));
            forms.sort_unstable();
            forms.dedup();
            self.needles.extend(forms.into_iter().map(String::from));
        }
    }

    /// Whether the text holds a secret that is too long to be there by chance.
    pub fn finds(&self, text: &str) -> bool {
        self.needles.iter().any(|needle| needle.len() >= SHORT && text.contains(needle.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.needles.is_empty()
    }

    pub fn mask(&self, text: &str) -> String {
        let mut spans: Vec<(usize, usize)> = (self.needles.iter())
            .flat_map(|needle| text.match_indices(needle.as_str()))
            .map(|(start, found)| (start, start + found.len()))
            .filter(|(start, end)| end - start >= SHORT || stands_alone(text, *start, *end))
            .collect();
        // Masking is done again at each layer, so a secret that is part of the mask must leave it alone.
        spans.extend(text.match_indices(MASK).map(|(start, found)| (start, start + found.len())));
        spans.sort_unstable();
        let mut masked = String::with_capacity(text.len());
        let mut done = 0;
        for (start, end) in spans {
            if start >= done {
                masked.push_str(&text[done..start]);
                masked.push_str(MASK);
            }
            done = done.max(end);
        }
        masked + &text[done..]
    }
}

fn stands_alone(text: &str, start: usize, end: usize) -> bool {
    !text[..start].ends_with(char::is_alphanumeric)
        && !text[end..].starts_with(char::is_alphanumeric)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn mask(secret: &str, text: &str) -> String {
        let mut redactor = Redactor::default();
        redactor.learn(&Value::Array(vec!["public".into(), Value::from(secret).secret()]));
        redactor.mask(text)
    }

    #[test]
    fn a_secret_is_masked_in_each_form_that_a_server_quotes() {
        for (secret, text, masked) in [
            ("hunter22", "public xhunter22x", "public x[secret]x"),
            ("hunter22", "aHVudGVyMjI=", "[secret]"),
            ("aHVudGVyMjI=", "got hunter22", "got [secret]"),
            ("say \"<hi>\"", r#"value: "say \"\u003chi\u003e\"""#, r#"value: "[secret]""#),
            ("first line\nsecond line", "log: second line", "log: [secret]"),
            ("app", "apps: \"app\"", "apps: \"[secret]\""),
            ("secret", "a [secret] b", "a [secret] b"),
            ("", "nothing", "nothing"),
        ] {
            assert_eq!(mask(secret, text), masked);
        }
    }

    #[test]
    fn the_data_of_a_secret_needs_no_marking() {
        let mut redactor = Redactor::default();
        redactor.learn(
            &serde_json::json!({"kind": "Secret", "stringData": {"key": "hunter22"}}).into(),
        );
        assert_eq!(redactor.mask("Secret key hunter22"), "Secret key [secret]");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_secret_survives(secret in "[xyé]{6,9}", before in "[xyé ]{0,9}", after in "[xyé ]{0,9}") {
            let masked = mask(&secret, &format!("{before}{secret}{after}"));
            prop_assert!(!masked.contains(&secret));
        }
    }
}
