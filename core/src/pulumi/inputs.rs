//! Reads inputs by type, and collects what is wrong with them.
//!
//! Resource inputs, options and config keys all go through [`Input`]. So everywhere a null or unknown
//! value reads as unset, and a bad one is reported under its property path and reads as unset too.

use std::fmt::Display;

use crate::pulumi::findings::Findings;
use crate::pulumi::redact::Redactor;
use crate::pulumi::value::{Map, Value};

/// One value, and the property path at which the user wrote it.
pub struct Input<'a> {
    pub property: String,
    pub value: &'a Value,
    /// Whether a map that holds the value is secret.
    is_in_secret: bool,
}

/// A value is not of the type that its property takes. The text describes that type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be {0}")]
pub struct WrongType(pub &'static str);

impl<'a> Input<'a> {
    pub fn new(property: impl Into<String>, value: &'a Value) -> Self {
        Self { property: property.into(), value, is_in_secret: false }
    }

    /// The same input, as a part of `holder`.
    pub fn inside(self, holder: &Value) -> Self {
        Self { is_in_secret: self.is_in_secret || holder.is_secret(), ..self }
    }

    /// Whether a message must not repeat the value, or any part of it.
    pub fn has_secret(&self) -> bool {
        self.is_in_secret || self.value.contains_secret()
    }

    /// The input at a dotted path within `inputs`.
    pub fn at(inputs: &'a Value, path: &str) -> Self {
        Self::new(path, inputs.at(&path.split('.').collect::<Vec<_>>()))
    }

    /// The fields of an object, and none for any other value.
    pub fn fields(&self) -> impl Iterator<Item = (&'a str, Input<'a>)> {
        let fields = self.value.as_object().into_iter().flatten();
        fields.map(|(key, value)| {
            let property = format!("{}.{key}", self.property);
            let is_in_secret = self.is_in_secret || self.value.is_secret();
            (key.as_str(), Self { property, value, is_in_secret })
        })
    }

    /// Converts the value if it is set and known. `parse` gets it without its secret wrapper.
    pub fn parse<T, E: Display>(
        &self,
        findings: &mut Findings,
        parse: impl FnOnce(&'a Value) -> Result<T, E>,
    ) -> Option<T> {
        if self.value.is_null() || self.value.is_unknown() {
            return None;
        }
        match parse(self.value.plain()) {
            Ok(parsed) => Some(parsed),
            Err(error) => {
                // The error may repeat the value.
                let mut redactor = Redactor::default();
                redactor.learn(&self.value.clone().secret_if(self.is_in_secret));
                findings.fail(&self.property, redactor.mask(&error.to_string()));
                None
            }
        }
    }

    pub fn read<T: InputType<'a>>(&self, findings: &mut Findings) -> Option<T> {
        self.read_as(T::EXPECTED, findings)
    }

    /// Like [`Self::read`], with the caller's own words after "must be", such as an example.
    pub fn read_as<T: InputType<'a>>(
        &self,
        expected: &'static str,
        findings: &mut Findings,
    ) -> Option<T> {
        self.parse(findings, |value| T::from_value(value).ok_or(WrongType(expected)))
    }
}

/// A Rust type that an input can be read as.
pub trait InputType<'a>: Sized {
    /// What follows "must be" in the message about a value of another type.
    const EXPECTED: &'static str;

    fn from_value(value: &'a Value) -> Option<Self>;
}

impl InputType<'_> for bool {
    const EXPECTED: &'static str = "true or false";

    fn from_value(value: &Value) -> Option<Self> {
        value.as_bool()
    }
}

impl InputType<'_> for u64 {
    const EXPECTED: &'static str = "a whole number, 0 or more";

    fn from_value(value: &Value) -> Option<Self> {
        let number = value.as_f64()?;
        (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
    }
}

impl<'a> InputType<'a> for &'a str {
    const EXPECTED: &'static str = "text";

    fn from_value(value: &'a Value) -> Option<Self> {
        value.as_str()
    }
}

impl<'a> InputType<'a> for &'a [Value] {
    const EXPECTED: &'static str = "a list";

    fn from_value(value: &'a Value) -> Option<Self> {
        value.as_array()
    }
}

impl InputType<'_> for Vec<String> {
    const EXPECTED: &'static str = "a list of strings";

    fn from_value(value: &Value) -> Option<Self> {
        value.as_array()?.iter().map(|item| item.as_str().map(String::from)).collect()
    }
}

impl<'a> InputType<'a> for &'a Map {
    const EXPECTED: &'static str = "an object";

    fn from_value(value: &'a Value) -> Option<Self> {
        value.as_object()
    }
}

/// All inputs of a resource or an invoke, with the findings so far. A key may be a dotted path.
pub struct Inputs<'a> {
    inputs: &'a Value,
    pub findings: Findings,
}

impl<'a> Inputs<'a> {
    pub fn new(inputs: &'a Value) -> Self {
        Self { inputs, findings: Findings::default() }
    }

    pub fn get(&self, key: &str) -> &'a Value {
        Input::at(self.inputs, key).value
    }

    pub fn read<T: InputType<'a>>(&mut self, key: &str) -> Option<T> {
        Input::at(self.inputs, key).read(&mut self.findings)
    }

    pub fn text_or_empty(&mut self, key: &str) -> Option<&'a str> {
        self.read(key)
    }

    /// An empty text reads as unset.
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
        self.read(key).unwrap_or(false)
    }

    pub fn list(&mut self, key: &str) -> &'a [Value] {
        self.read(key).unwrap_or_default()
    }

    pub fn strings(&mut self, key: &str) -> Vec<String> {
        self.read(key).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn only_a_known_value_of_another_type_is_a_failure() {
        let inputs = yaml("{a: {secret: 3}, b: '?', c: null, d: {e: -1}, f: [x, 1]}");
        let mut read = Inputs::new(&inputs);
        let counts = ["a", "b", "b.inner", "c", "d.e"].map(|key| read.read::<u64>(key));
        assert_eq!(counts, [Some(3), None, None, None, None]);
        assert!(read.strings("f").is_empty());
        assert_eq!(
            read.findings.into_result().unwrap_err().to_string(),
            "d.e: must be a whole number, 0 or more\nf: must be a list of strings"
        );
    }
}
