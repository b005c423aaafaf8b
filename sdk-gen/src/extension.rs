//! A package that adds typed custom resources to the `kubernetes` package.

use serde_json::Value;

use crate::api::Api;
use crate::problem::{Invalid, Problem};
use crate::{openapi, schema};

/// What an extension is versioned as when its author doesn't say.
pub const DEFAULT_VERSION: &str = "1.0.0";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub name: String,
    pub version: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum IdentityError {
    #[error("name={0:?} must start with a letter, and hold only letters, digits, \"-\" and \"_\"")]
    Name(String),
    #[error("name={0:?} is taken; choose another")]
    TakenName(String),
    #[error("version={0:?} must be a semantic version, such as 1.2.0")]
    Version(String),
}

impl Identity {
    /// Checks what a user chose. A `v` before the version is dropped.
    pub fn new(name: &str, version: &str) -> Result<Self, IdentityError> {
        if !name.starts_with(|c: char| c.is_ascii_alphabetic())
            || !name.chars().all(is_name_character)
        {
            return Err(IdentityError::Name(name.to_owned()));
        }
        if is_taken(name) {
            return Err(IdentityError::TakenName(name.to_owned()));
        }
        let parsed = semver::Version::parse(version.strip_prefix('v').unwrap_or(version));
        let version = parsed.map_err(|_| IdentityError::Version(version.to_owned()))?;
        Ok(Self { name: name.to_owned(), version: version.to_string() })
    }
}

/// A valid name that is as close as can be to `text`, such as a file's stem.
pub fn name_from(text: &str) -> String {
    let name = text.replace(|c| !is_name_character(c), "-");
    let name = name.trim_start_matches(|c: char| !c.is_ascii_alphabetic()).trim_end_matches('-');
    if name.is_empty() || is_taken(name) { "crds".to_owned() } else { name.to_owned() }
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

fn is_taken(name: &str) -> bool {
    [schema::BASE, "pulumi", "input"].iter().any(|taken| taken.eq_ignore_ascii_case(name))
}

/// The schema of a new extension.
///
/// Its parameter is an OpenAPI v2 document, as with the Go plugin. It has no descriptions, because the engine
/// writes it to the state again at every step.
pub fn from_api(identity: &Identity, api: &Api) -> Value {
    let parameter = openapi::write(api, &identity.name, &identity.version).to_string();
    schema::extension(&identity.name, &identity.version, api, parameter.as_bytes())
}

/// The schema of an extension again, from the parameter that its SDK carries.
pub fn from_parameter(identity: &Identity, parameter: &[u8]) -> Result<Value, Invalid> {
    let subject = format!("the parameter of the extension {:?}", identity.name);
    let document = serde_json::from_slice(parameter)
        .map_err(|error| vec![Problem::new("JSON", error.to_string())]);
    let api =
        document.and_then(|document| openapi::read(&document).map_err(|invalid| invalid.problems));
    let api = api.map_err(|problems| Invalid { subject, problems })?;
    Ok(schema::extension(&identity.name, &identity.version, &api, parameter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_versions_are_checked() {
        assert_eq!(Identity::new("gateway-api", "v1.2.0-rc.1").unwrap().version, "1.2.0-rc.1");
        assert_eq!(Identity::new("1st", "1.0.0"), Err(IdentityError::Name("1st".into())));
        assert_eq!(Identity::new("a/b", "1.0.0"), Err(IdentityError::Name("a/b".into())));
        assert_eq!(
            Identity::new("kubernetes", "1.0.0"),
            Err(IdentityError::TakenName("kubernetes".into()))
        );
        assert_eq!(Identity::new("a", "1.2"), Err(IdentityError::Version("1.2".into())));
    }

    #[test]
    fn any_file_name_gives_a_valid_name() {
        let cases = [
            ("gateway-api-crds", "gateway-api-crds"),
            ("00_cert-manager.crds", "cert-manager-crds"),
        ];
        for (stem, name) in
            cases.into_iter().chain([("123", "crds"), ("kubernetes", "crds"), ("größe", "gr--e")])
        {
            assert_eq!(name_from(stem), name);
            Identity::new(name, DEFAULT_VERSION).unwrap();
        }
    }
}
