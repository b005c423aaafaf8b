//! Which of the values in Helm's record are secret. The record itself does not say.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s::object::Json;
use k8s::text::{Secrets, url};

use crate::pulumi::value::Value;
use crate::resource::equality::same;
use crate::resource::state::copy_secrets;

/// How the name of a value ends, in lower case and without punctuation, if it is a credential.
const CREDENTIALS: [&str; 16] = [
    "password",
    "passwords",
    "passwd",
    "passphrase",
    "token",
    "tokens",
    "credentials",
    "connectionstring",
    "secret",
    "apikey",
    "secretkey",
    "privatekey",
    "accesskey",
    "licensekey",
    "encryptionkey",
    "signingkey",
];

/// How the name of a value ends if it only names a Secret.
const NAMES_OF_SECRETS: [&str; 3] = ["existingsecret", "pullsecret", "tlssecret"];

/// A shorter text, such as `1` or `on`, is part of a longer one by chance.
const SHORTEST_PART: usize = 3;

const LONGEST_SETTING: usize = 5;
const LONGEST_WORD: usize = 12;

/// Makes secret each of the `values` that was secret among the `old` ones. Of a value that the program
/// has `declared` as it is, the program says whether it is secret.
pub fn keep_secrets(values: &mut Value, old: &Value, declared: &Value) {
    if !old.contains_secret() || (!declared.is_null() && same(values, declared)) {
        return;
    }
    match (&mut *values, old) {
        (Value::Object(fields), Value::Object(_)) => {
            for (key, field) in fields {
                keep_secrets(field, old.get(key), declared.get(key));
            }
        }
        _ => copy_secrets(values, old),
    }
}

/// Makes secret each of a record's `values` that is not among the `stored` ones. This is for a revision
/// that the state never stored, as after a kill or a rollback.
pub fn hide_unstored_values(values: &mut Value, stored: &Value) {
    match &mut *values {
        Value::Object(fields) if stored.as_object().is_some() => {
            for (key, field) in fields {
                hide_unstored_values(field, stored.get(key));
            }
        }
        other if other.is_empty() || same(other, stored) => {}
        other => other.hide(),
    }
}

/// Makes secret each of the `values` that appears in a Secret among the release's `objects`, that
/// contains such a Secret's data, or whose name says that it is a credential. This is for values that
/// no program has marked.
pub fn hide_likely_secrets(values: &mut Value, objects: &[Json]) {
    hide_likely(values, "", &SecretData::of(objects));
}

/// Like [`hide_likely_secrets`], for values whose texts are then searched for in all of a chart's objects.
///
/// It leaves a word such as `namespace` or `30s` that is only a part of a config file in a Secret, since
/// most objects have such a word by chance.
pub fn hide_distinctive_secrets(values: &mut Value, objects: &[Json]) {
    hide_likely(values, "", &SecretData { ignores_words: true, ..SecretData::of(objects) });
}

/// Whether this is one word in lower case, or a text as short as a port or a duration.
fn is_ordinary_word(text: &str) -> bool {
    text.len() <= LONGEST_SETTING
        || (text.len() <= LONGEST_WORD && text.bytes().all(|byte| byte.is_ascii_lowercase()))
}

/// The data of a release's Secrets.
#[derive(Default)]
struct SecretData {
    /// Whether an ordinary word does not count if it is only a part of a value.
    ignores_words: bool,
    /// Each value, as its manifest has it and out of base64.
    texts: Vec<String>,
    search: Secrets,
}

impl SecretData {
    fn of(objects: &[Json]) -> Self {
        let mut data = Self::default();
        for secret in objects.iter().filter(|object| object["kind"] == "Secret") {
            let maps = ["data", "stringData"].into_iter().filter_map(|key| secret[key].as_object());
            for text in maps.flat_map(|map| map.values()).filter_map(Json::as_str) {
                data.texts.push(text.to_owned());
                if let Ok(bytes) = BASE64_STANDARD.decode(text.replace(['\n', '\r'], "")) {
                    data.texts.push(String::from_utf8_lossy(&bytes).into_owned());
                }
            }
        }
        for text in &data.texts {
            data.search.learn(text);
        }
        data
    }

    /// Whether a Secret has the text, alone or inside a longer one, or the text has a Secret's data.
    fn overlaps(&self, text: &str) -> bool {
        let mut search = Secrets::default();
        if text.len() >= SHORTEST_PART && !(self.ignores_words && is_ordinary_word(text)) {
            search.learn(text);
        }
        let has_text = |data: &String| {
            data.trim() == text.trim()
                || url::passwords(data).any(|span| data[span] == *text)
                || search.mask(data) != *data
        };
        self.texts.iter().any(has_text) || self.search.finds(text)
    }
}

fn hide_likely(value: &mut Value, name: &str, secret_data: &SecretData) {
    let spellings = match value {
        Value::Object(fields) => {
            // An element of a list of variables is named by a field of its own.
            let variable = fields.get("name").and_then(Value::text).map(String::from);
            for (key, field) in fields {
                let name = if key == "value" { variable.as_deref().unwrap_or(name) } else { key };
                hide_likely(field, name, secret_data);
            }
            return;
        }
        Value::Array(items) => {
            return items.iter_mut().for_each(|item| hide_likely(item, name, secret_data));
        }
        Value::String(text) if !text.is_empty() => vec![text.clone()],
        Value::Number(number) => vec![number.to_string(), with_exponent(*number)],
        _ => return,
    };
    if names_a_credential(name) || spellings.iter().any(|text| secret_data.overlaps(text)) {
        value.hide();
    }
}

/// A number as a template prints a large one, which is with an exponent of two digits.
pub fn with_exponent(number: f64) -> String {
    format!("{number:e}").replace('e', if number < 1e10 { "e+0" } else { "e+" })
}

fn names_a_credential(name: &str) -> bool {
    let letters = name.replace(['_', '-', '.'], "").to_ascii_lowercase();
    let ends_with = |ending: &&str| letters.ends_with(ending);
    CREDENTIALS.iter().any(ends_with) && !NAMES_OF_SECRETS.iter().any(ends_with)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::yaml;

    #[test]
    fn a_value_in_a_secret_or_with_a_credentials_name_is_hidden() {
        let objects = [
            json!({"kind": "Secret", "data": {"a": BASE64_STANDARD.encode("user: app\nkey: hunter22")}}),
            json!({"kind": "Secret", "stringData": {"pin": "1234", "b": "abc"}}),
            json!({"kind": "ConfigMap", "data": {"image": "web:1.4.0"}}),
        ];
        let expected = yaml(
            "{db: {key: {secret: hunter22}, user: {secret: app}, pin: {secret: 1234}}, list: [{secret: abc}, d],
              image: 'web:1.4.0', adminPassword: {secret: x}, mountToken: true,
              env: [{name: API_KEY, value: {secret: z}}]}",
        );
        let mut values = expected.clone().revealed();
        hide_likely_secrets(&mut values, &objects);
        assert_eq!(values, expected);
    }

    #[test]
    fn a_value_is_found_in_each_form_that_a_secret_gives_it() {
        let encoded = |text: &str| BASE64_STANDARD.encode(text);
        for (value, data) in [
            (json!("hunter22"), "postgres://app:hunter22@db".to_owned()),
            (json!("p@ss w/rd"), "postgres://app:p%40ss+w%2Frd@db".to_owned()),
            (json!("ab1c"), "[db]\npass=ab1c\n".to_owned()),
            (json!("x"), "redis://:x@cache".to_owned()),
            (json!("hunter22"), json!({"auth": encoded("app:hunter22")}).to_string()),
            (json!(encoded("hunter22")), "hunter22".to_owned()),
            (json!("one line\nanother"), "key: |\n  one line\n  another".to_owned()),
            (json!(12345678), "pin: 1.2345678e+07".to_owned()),
            (json!("--login=hunter22"), "hunter22".to_owned()),
        ] {
            let wrapped = format!("{}\n{}", &encoded(&data)[..6], &encoded(&data)[6..]);
            for (key, text) in
                [("stringData", &data), ("data", &encoded(&data)), ("data", &wrapped)]
            {
                let mut values = json!({"a": value, "b": "plain", "c": 1}).into();
                hide_likely_secrets(&mut values, &[json!({"kind": "Secret", key: {"k": text}})]);
                let hidden = ["a", "b", "c"].map(|name| values.get(name).is_secret());
                assert_eq!(hidden, [true, false, false], "{value} in {key} {text}");
            }
        }
    }

    #[test]
    fn an_ordinary_word_of_a_config_file_is_no_distinctive_secret() {
        let file =
            "by: [namespace]\nwait: 30s\nport: 9093\nkey: hunter22\nurl: db://app:letmein@db";
        let secret = json!({"kind": "Secret", "stringData": {"file": file, "whole": "sesame"}});
        let expected = yaml(
            "{by: [namespace], wait: 30s, port: 9093, key: {secret: hunter22}, inUrl: {secret: letmein},
              whole: {secret: sesame}, password: {secret: admin}}",
        );
        let mut values = expected.clone().revealed();
        hide_distinctive_secrets(&mut values, &[secret]);
        assert_eq!(values, expected);
    }

    #[test]
    fn a_credential_is_told_from_the_name_of_a_secret() {
        let expected = yaml(
            "{jwtSecret: {secret: a}, existingSecret: b, password: {value: {secret: c}, length: 9}}",
        );
        let mut values = expected.clone().revealed();
        hide_likely_secrets(&mut values, &[]);
        assert_eq!(values, expected);
    }

    #[test]
    fn an_unstored_value_is_secret_until_the_program_declares_it() {
        let mut refreshed = yaml("{same: 1, changed: 2, new: {a: b}}");
        hide_unstored_values(&mut refreshed, &yaml("{same: 1, changed: 1}"));
        assert_eq!(refreshed, yaml("{same: 1, changed: {secret: 2}, new: {secret: {a: b}}}"));

        let mut updated = refreshed.clone().revealed();
        keep_secrets(&mut updated, &refreshed, &yaml("{changed: 2}"));
        assert_eq!(updated, yaml("{same: 1, changed: 2, new: {secret: {a: b}}}"));
    }
}
