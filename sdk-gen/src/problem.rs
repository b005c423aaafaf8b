//! What is wrong with a CRD or an OpenAPI document, and where.

use std::fmt;

/// More than this many problems in one message would bury the first.
const MAX_SHOWN: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// A path inside the document, such as `spec.versions[0].name`.
    pub path: String,
    pub message: String,
}

/// A document that can't be used, with all of its problems.
#[derive(Debug, PartialEq, thiserror::Error)]
pub struct Invalid {
    /// Names the document, as in `CustomResourceDefinition "widgets.example.com"`.
    pub subject: String,
    pub problems: Vec<Problem>,
}

impl Problem {
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into() }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is not valid:", self.subject)?;
        for Problem { path, message } in self.problems.iter().take(MAX_SHOWN) {
            write!(f, "\n  {path}: {message}")?;
        }
        match self.problems.len().saturating_sub(MAX_SHOWN) {
            0 => Ok(()),
            rest => write!(f, "\n  and {rest} more"),
        }
    }
}

/// The path of `key` inside the object at `path`.
pub fn child(path: &str, key: &str) -> String {
    if key.contains(['.', '[', ']', '"', ' ']) || key.is_empty() {
        format!("{path}[{key:?}]")
    } else {
        format!("{path}.{key}")
    }
}
