//! Everything that is wrong with an input, so that a user need not fix one field per run.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The path of the property at fault, or empty.
    pub property: String,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub failures: Vec<Failure>,
    pub warnings: Vec<String>,
}

/// One or more failures. It prints a line for each.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(Failure::to_string).collect::<Vec<_>>().join("\n"))]
pub struct InvalidInputs(pub Vec<Failure>);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.property.as_str() {
            "" => f.write_str(&self.reason),
            property => write!(f, "{property}: {}", self.reason),
        }
    }
}

impl Findings {
    pub fn fail(&mut self, property: impl Into<String>, reason: impl Into<String>) {
        self.failures.push(Failure { property: property.into(), reason: reason.into() });
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }

    /// The warnings, unless there are failures.
    pub fn into_result(self) -> Result<Vec<String>, InvalidInputs> {
        if self.failures.is_empty() { Ok(self.warnings) } else { Err(InvalidInputs(self.failures)) }
    }
}
