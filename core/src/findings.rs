//! Everything that is wrong with an input, so that a user need not fix one field per run.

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

impl Findings {
    pub fn fail(&mut self, property: impl Into<String>, reason: impl Into<String>) {
        self.failures.push(Failure { property: property.into(), reason: reason.into() });
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }

    /// The warnings, or else the failures as one message with a line for each.
    pub fn into_result(self) -> Result<Vec<String>, String> {
        if self.failures.is_empty() {
            return Ok(self.warnings);
        }
        let line = |Failure { property, reason }| {
            if property.is_empty() { reason } else { format!("{property}: {reason}") }
        };
        Err(self.failures.into_iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}
