//! Manifests: files of Kubernetes objects, read as kubectl reads them, and written back as YAML.

mod encoding;
mod list;
pub mod order;
mod scalar;
mod stream;
mod yaml;

#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

pub use list::{expand_lists, is_list};

use crate::object::Json;

/// The largest manifest that is read, in bytes.
pub const MAX_BYTES: usize = 128 << 20;
/// How deeply maps and lists may nest. Each level of a CRD's schema takes two.
pub const MAX_DEPTH: usize = 250;
/// How many values the anchors and aliases of one manifest may copy. Text counts once more for
/// every 64 bytes.
pub const MAX_ALIASED_VALUES: usize = 1_000_000;

/// One top-level map of a manifest.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub object: Json,
    pub origin: Origin,
}

/// Where something was read. It prints as `app.yaml, line 12`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// A file name, or a description such as `the output of kustomize`.
    pub source: Arc<str>,
    pub line: Option<usize>,
}

impl Origin {
    pub fn new(source: &str) -> Self {
        Self { source: source.into(), line: None }
    }

    fn at(&self, line: usize) -> Self {
        Self { source: self.source.clone(), line: Some(line) }
    }

    pub fn error(&self, problem: impl Into<String>) -> ManifestError {
        ManifestError { origin: self.clone(), problem: problem.into() }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}", self.source),
            None => f.write_str(&self.source),
        }
    }
}

/// A fault in a manifest. It never quotes a value, since any of them may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct ManifestError {
    pub origin: Origin,
    pub problem: String,
}

/// Reads a file's bytes, in UTF-8 or UTF-16. See [`read_text`].
pub fn read_bytes(source: &str, bytes: &[u8]) -> Result<Vec<Document>, ManifestError> {
    let origin = Origin::new(source);
    check_size(&origin, bytes.len())?;
    stream::read(&origin, &encoding::decode(&origin, bytes)?)
}

/// Reads a stream of YAML documents or JSON values, each a map. Empty documents are skipped, and
/// Lists are left whole: see [`expand_lists`]. `source` names the text in errors.
pub fn read_text(source: &str, text: &str) -> Result<Vec<Document>, ManifestError> {
    let origin = Origin::new(source);
    check_size(&origin, text.len())?;
    stream::read(&origin, &encoding::repair(&origin, text)?)
}

/// Reads YAML of any shape, as Helm reads a values file: the value of each document that has one.
pub fn read_values(source: &str, bytes: &[u8]) -> Result<Vec<Json>, ManifestError> {
    let origin = Origin::new(source);
    let values = yaml::Reader::new().read(&encoding::decode(&origin, bytes)?);
    let values = values.map_err(|fault| origin.at(fault.line).error(fault.problem))?;
    Ok(values.into_iter().map(|(_, value)| value).collect())
}

/// The first of [`read_values`], or null.
pub fn read_value(source: &str, text: &str) -> Result<Json, ManifestError> {
    Ok(read_values(source, text.as_bytes())?.into_iter().next().unwrap_or_default())
}

/// Writes one document in block style. Text that YAML 1.1 would take for something else is quoted.
pub fn to_yaml(value: &Json) -> String {
    let mut value = value.clone();
    scalar::settle_numbers(&mut value);
    let mut options = serde_saphyr::SerializerOptions::default();
    // A line that is never folded shows up whole in a diff.
    options.folded_wrap_chars = usize::MAX;
    // JSON is YAML too.
    serde_saphyr::to_string_with_options(&value, options).unwrap_or_else(|_| format!("{value:#}\n"))
}

fn check_size(origin: &Origin, bytes: usize) -> Result<(), ManifestError> {
    if bytes > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(origin.error(format!("it is over the limit of {limit} MiB; split it up")));
    }
    Ok(())
}

fn too_deep() -> String {
    format!("maps and lists are nested more than {MAX_DEPTH} deep")
}
