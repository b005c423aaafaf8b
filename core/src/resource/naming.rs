//! Names for objects whose program gives none.
//!
//! An object that we name has no `metadata.name` in its inputs. The name is in the input
//! `__autoName` until the object is created, and in the resource's ID afterwards. The Go plugin
//! keeps the name in `metadata.name`, beside an annotation. That form needs the annotation on the
//! cluster too, or the Go plugin would replace the object after a refresh.

use sha2::{Digest, Sha256};

use crate::pulumi::findings::Findings;
use crate::pulumi::value::Value;

/// The input that holds the name that Check has chosen for an object.
pub const AUTO_NAME: &str = "__autoName";

/// The annotation that the Go plugin puts on an object that it has named. The inputs of such an object
/// keep the annotation and `metadata.name` until the object is replaced.
pub const GO_MARK: [&str; 3] = ["metadata", "annotations", "pulumi.com/autonamed"];

pub const NAME: [&str; 2] = ["metadata", "name"];
pub const NAMESPACE: [&str; 2] = ["metadata", "namespace"];
pub const GENERATE_NAME: [&str; 2] = ["metadata", "generateName"];

/// How to name a new object, by the stack's auto-naming settings.
pub enum Naming<'a> {
    /// The resource's name and a suffix made from the engine's seed.
    Suffix { resource: &'a str, seed: &'a [u8] },
    /// The name that the engine proposes.
    Proposed(&'a str),
    /// Auto-naming is off, so the program must give a name.
    Disabled,
}

/// Whether the program names the object, even if the name is not known yet.
pub fn is_named(inputs: &Value) -> bool {
    inputs.at(&NAME).text().is_some() || inputs.at(&NAME).is_unknown()
}

/// Whether these inputs say that the Go plugin has chosen the object's name.
pub fn has_autonamed_annotation(inputs: &Value) -> bool {
    inputs.at(&GO_MARK).as_str() == Some("true")
}

/// If the program gives no name, puts one into `inputs`: a new name for a new object, and for an existing
/// object the name that it was given before. An object with `generateName` gets its name in Create.
pub fn assign(inputs: &mut Value, old_inputs: &Value, naming: &Naming, findings: &mut Findings) {
    inputs.remove(&[AUTO_NAME]);
    if is_named(inputs) {
        return;
    }
    inputs.remove(&NAME);
    if has_autonamed_annotation(old_inputs) && is_named(old_inputs) {
        inputs.set(&NAME, old_inputs.at(&NAME).clone());
        inputs.set(&GO_MARK, "true".into());
    } else if !old_inputs.get(AUTO_NAME).is_null() {
        inputs.set(&[AUTO_NAME], old_inputs.get(AUTO_NAME).clone());
    } else if old_inputs.is_empty() && inputs.at(&GENERATE_NAME).is_null() {
        match naming {
            Naming::Suffix { resource, seed } => {
                inputs.set(&[AUTO_NAME], with_suffix(resource, seed).into())
            }
            Naming::Proposed(name) => inputs.set(&[AUTO_NAME], (*name).into()),
            Naming::Disabled => findings
                .fail("metadata.name", "a name is required, because auto-naming is disabled"),
        }
    }
}

/// `<prefix>-<8 hex digits>`, the same for the same seed.
pub fn with_suffix(prefix: &str, seed: &[u8]) -> String {
    let digest = Sha256::digest(seed);
    format!("{prefix}-{:08x}", u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]))
}

/// Makes a name from a `generateName` prefix as the API server would: at most 58 characters of the prefix,
/// and five random ones. Choosing the name here, and not on the server, makes a create safe to retry.
pub fn generated(prefix: &str, seed: &[u8]) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let digest = Sha256::digest(seed);
    let suffix =
        digest[..5].iter().map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]));
    prefix.chars().take(58).chain(suffix).collect()
}

/// Whether another run of the same program may have chosen `other` where this one chose `name`.
///
/// Two such names differ only in their random part, whose length is fixed. The rest comes from
/// `generateName` or from the name of the resource, unless an auto-naming pattern leaves that out.
pub fn could_be_chosen(other: &str, name: &str, inputs: &Value, resource: &str) -> bool {
    let stem = inputs.at(&GENERATE_NAME).text().unwrap_or(resource);
    let stem_range = match name.find(stem) {
        Some(start) => start..start + stem.len(),
        None => 0..0,
    };
    other.len() == name.len() && other.get(stem_range.clone()) == name.get(stem_range)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn another_runs_name_differs_only_in_its_random_part() {
        for (other, name, inputs, expected) in [
            ("web-00000000", "web-19b25856", "{}", true),
            ("api-00000000", "web-19b25856", "{}", false),
            ("web-00000000-abcde", "web-19b25856", "{}", false),
            ("cd-web-dev", "ab-web-dev", "{}", true),
            ("dev-cd", "dev-ab", "{}", true),
            ("run-bcdfg", "run-hjklm", "metadata: {generateName: run-}", true),
            ("job-bcdfg", "run-hjklm", "metadata: {generateName: run-}", false),
        ] {
            assert_eq!(could_be_chosen(other, name, &yaml(inputs), "web"), expected, "{other}");
        }
    }

    #[test]
    fn a_name_is_made_once_and_kept_in_the_shape_of_whoever_made_it() {
        let by_go = "metadata: {name: web-1, annotations: {pulumi.com/autonamed: 'true'}}";
        for (old, new, checked) in [
            ("{}", "kind: A", "{kind: A, __autoName: web-19b25856}"),
            ("{kind: A, __autoName: web-1}", "kind: A", "{kind: A, __autoName: web-1}"),
            // Go has had the stack in between, and dropped the key.
            ("kind: A", "kind: A", "kind: A"),
            (by_go, "{}", by_go),
            (by_go, "metadata: {name: mine}", "metadata: {name: mine}"),
            ("metadata: {name: mine}", "kind: A", "kind: A"),
            ("{}", "metadata: '?'", "metadata: '?'"),
            ("{}", "metadata: {generateName: a-}", "metadata: {generateName: a-}"),
        ] {
            let mut inputs = yaml(new);
            assign(
                &mut inputs,
                &yaml(old),
                &Naming::Suffix { resource: "web", seed: b"seed" },
                &mut Findings::default(),
            );
            assert_eq!(inputs, yaml(checked), "{old} to {new}");
        }
    }
}
