//! Which of the values in Helm's record are secret. The record itself does not say.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s::object::Json;
use k8s::text::Secrets;

use crate::pulumi::value::Value;
use crate::resource::equality::same;
use crate::resource::state::copy_secrets;

/// How the name of a value ends, in lower case and without punctuation, if it is surely a credential.
const CREDENTIALS: [&str; 8] = [
    "password",
    "passphrase",
    "token",
    "apikey",
    "secretkey",
    "privatekey",
    "accesskey",
    "clientsecret",
];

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

/// Makes secret each of the `values` that appears in a Secret among the release's `objects`, or whose
/// name says that it is a credential. This is for values that no program has given.
pub fn hide_likely_secrets(values: &mut Value, objects: &[Json]) {
    let mut secret_data = Vec::new();
    for secret in objects.iter().filter(|object| object["kind"] == "Secret") {
        let maps = ["data", "stringData"].into_iter().filter_map(|key| secret[key].as_object());
        for text in maps.flat_map(|map| map.values()).filter_map(Json::as_str) {
            secret_data.push(text.to_owned());
            let decoded = BASE64_STANDARD.decode(text).ok();
            secret_data.extend(decoded.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
        }
    }
    hide_likely(values, "", &secret_data);
}

fn hide_likely(value: &mut Value, name: &str, secret_data: &[String]) {
    let text = match value {
        Value::Object(fields) => {
            // An element of a list of variables is named by a field of its own.
            let variable = fields.get("name").and_then(Value::text).map(String::from);
            for (key, field) in fields {
                let name = variable.as_deref().filter(|_| key == "value").unwrap_or(key);
                hide_likely(field, name, secret_data);
            }
            return;
        }
        Value::Array(items) => {
            return items.iter_mut().for_each(|item| hide_likely(item, name, secret_data));
        }
        Value::String(text) if !text.is_empty() => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => return,
    };
    if names_a_credential(name) || appears_in(&text, secret_data) {
        value.hide();
    }
}

fn names_a_credential(name: &str) -> bool {
    let letters = name.replace(['_', '-', '.'], "").to_ascii_lowercase();
    CREDENTIALS.iter().any(|ending| letters.ends_with(ending))
}

/// A short text, which a longer one may have by chance, counts only if it is all of a Secret's value.
fn appears_in(text: &str, secret_data: &[String]) -> bool {
    let mut search = Secrets::default();
    search.learn(text);
    secret_data.iter().any(|data| data.trim() == text.trim() || search.finds(data))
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
            "{db: {key: {secret: hunter22}, user: app, pin: {secret: 1234}}, list: [{secret: abc}, d],
              image: 'web:1.4.0', adminPassword: {secret: x}, mountToken: true,
              env: [{name: API_KEY, value: {secret: z}}]}",
        );
        let mut values = expected.clone().revealed();
        hide_likely_secrets(&mut values, &objects);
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
