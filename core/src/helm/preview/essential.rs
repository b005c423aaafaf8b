//! What a preview shows in full however long it gets: images, permissions and ports.

use k8s::kinds;

use crate::pulumi::value::Value;
use crate::resource::state::gvk_of;

/// The words by which a field or a line of text is known to be about one of those.
const WORDS: [&str; 20] = [
    "image",
    "images",
    "repository",
    "registry",
    "tag",
    "digest",
    "port",
    "ports",
    "listen",
    "permission",
    "permissions",
    "verbs",
    "role",
    "roles",
    "subjects",
    "privileged",
    "capabilities",
    "security",
    "allow",
    "deny",
];

/// Whether every field of the object is essential. That holds for Kubernetes' own kinds, except those
/// that hold a program's files or a schema.
pub fn is_whole_object(object: &Value) -> bool {
    gvk_of(object).is_some_and(|gvk| {
        kinds::is_built_in(&gvk) && !kinds::is_crd(&gvk) && gvk.group_kind() != ("", "ConfigMap")
    })
}

/// Whether a path, a value or a line of text may be about an image, a permission or a port.
pub fn is_in(text: &str) -> bool {
    words(text).iter().any(|word| WORDS.contains(&word.as_str())) || has_tag_or_port(text)
}

/// The words of a text in lower case, also those inside `containerPort` or `HTTP_PORT`.
///
/// A word before `!`, `,` or `)` sets nothing, and is left out. Many Prometheus queries have `image!=""`.
fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lowercase = false;
    for character in text.chars() {
        if matches!(character, '!' | ',' | ')') {
            spaced.truncate(spaced.rfind(' ').unwrap_or(0));
        }
        if follows_lowercase && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        follows_lowercase = character.is_ascii_lowercase();
        spaced.push(if character.is_ascii_alphabetic() {
            character.to_ascii_lowercase()
        } else {
            ' '
        });
    }
    spaced.split_whitespace().map(String::from).collect()
}

/// Whether the text has something like `quay.io/app:latest`, `app:v1.2` or `db:5432`.
fn has_tag_or_port(text: &str) -> bool {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"./:-_@".contains(c);
    let mut pairs = text.split(is_separator).filter_map(|word| word.rsplit_once(':'));
    pairs.any(|(name, tag)| {
        let is_number = tag.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
        let is_in_registry = name.contains('/') && !tag.is_empty();
        !name.is_empty() && (is_number || is_in_registry)
    })
}
