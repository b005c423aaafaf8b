//! Reads inputs by type, and collects what is wrong with them.

use provider_core::findings::Findings;
use provider_core::value::Value;

use super::Error;
use crate::operation::Operation;

/// A null or unknown input reads as unset. A key may be a dotted path.
pub(super) struct Inputs<'a> {
    inputs: &'a Value,
    pub findings: Findings,
}

impl<'a> Inputs<'a> {
    pub fn new(inputs: &'a Value) -> Self {
        Self { inputs, findings: Findings::default() }
    }

    pub fn get(&self, key: &str) -> &'a Value {
        self.inputs.at(&key.split('.').collect::<Vec<_>>())
    }

    fn typed<T>(
        &mut self,
        key: &str,
        expected: &str,
        read: impl Fn(&'a Value) -> Option<T>,
    ) -> Option<T> {
        let value = Some(self.get(key)).filter(|value| !value.is_null() && !value.is_unknown())?;
        let read = read(value);
        if read.is_none() {
            self.findings.fail(key, format!("must be {expected}"));
        }
        read
    }

    pub fn text_or_empty(&mut self, key: &str) -> Option<&'a str> {
        self.typed(key, "text", Value::as_str)
    }

    pub fn text(&mut self, key: &str) -> Option<&'a str> {
        self.text_or_empty(key).filter(|text| !text.is_empty())
    }

    pub fn string(&mut self, key: &str) -> Option<String> {
        self.text(key).map(String::from)
    }

    pub fn required(&mut self, key: &str) -> &'a str {
        if self.get(key).is_null() || self.get(key).as_str() == Some("") {
            self.findings.fail(key, "is required");
        }
        self.text(key).unwrap_or_default()
    }

    pub fn flag(&mut self, key: &str) -> bool {
        self.typed(key, "true or false", Value::as_bool).unwrap_or(false)
    }

    pub fn list(&mut self, key: &str) -> &'a [Value] {
        self.typed(key, "a list", Value::as_array).unwrap_or_default()
    }

    pub fn strings(&mut self, key: &str) -> Vec<String> {
        let read = |list: &Value| {
            list.as_array()?.iter().map(|item| item.as_str().map(String::from)).collect()
        };
        self.typed(key, "a list of texts", read).unwrap_or_default()
    }

    pub fn finish(self, operation: &Operation) -> Result<(), Error> {
        report(self.findings, operation)
    }
}

/// Shows the warnings, or fails with all of the failures.
pub(super) fn report(findings: Findings, operation: &Operation) -> Result<(), Error> {
    findings
        .into_result()
        .map_err(Error::Invalid)?
        .into_iter()
        .for_each(|warning| operation.warn(warning));
    Ok(())
}
