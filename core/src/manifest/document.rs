//! A document of a manifest, where it was read, and the error that names that place.

use std::fmt;
use std::sync::Arc;

use k8s::object::Json;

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

    pub(super) fn at(&self, line: usize) -> Self {
        Self { source: self.source.clone(), line: Some(line) }
    }

    pub fn error(&self, problem: impl fmt::Display) -> ManifestError {
        ManifestError { origin: self.clone(), problem: problem.to_string() }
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

/// An error in a manifest. It never quotes a value, since any of them may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct ManifestError {
    pub origin: Origin,
    pub problem: String,
}
