//! What a config key is, and which Rust types its field can have.

use std::time::Duration;

use crate::options::Rules;
use crate::pulumi::findings::Findings;
use crate::pulumi::value::Value;
use crate::target_version::TargetVersion;

#[derive(Clone, Copy, Debug)]
pub enum Type {
    Boolean,
    Integer,
    Number,
    Text,
    Object(&'static [Key]),
    /// A list of `{match, ...options}`.
    AwaitRules,
}

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub value_type: Type,
    /// The environment variable that applies when the key is not set.
    pub variable: Option<&'static str>,
    pub description: &'static str,
    /// Whether the Go plugin has the key.
    pub known_to_go: bool,
    /// Whether an explicit provider that leaves the key unset takes it from the stack's config.
    pub is_inherited: bool,
    /// Whether the key decides which cluster or directory the objects go to.
    pub names_target: bool,
}

impl Key {
    pub(super) const fn new(
        name: &'static str,
        value_type: Type,
        description: &'static str,
    ) -> Self {
        Self {
            name,
            value_type,
            variable: None,
            description,
            known_to_go: true,
            is_inherited: false,
            names_target: false,
        }
    }

    pub(super) const fn variable(self, name: &'static str) -> Self {
        Self { variable: Some(name), ..self }
    }

    /// The official SDKs' `Provider` classes cannot take such a key, so it is inherited too.
    pub(super) const fn not_in_go(self) -> Self {
        Self { known_to_go: false, ..self.inherited() }
    }

    pub(super) const fn inherited(self) -> Self {
        Self { is_inherited: true, ..self }
    }

    pub(super) const fn names_target(self) -> Self {
        Self { names_target: true, ..self }
    }
}

/// The Rust type of a key's field. It decides how the key is parsed, how the schema types it, and
/// what the default is.
pub(super) trait KeyType {
    const TYPE: Type;

    /// `value` has been converted to [`Self::TYPE`] already, and is null if the key is unset.
    fn from_resolved(value: &Value, findings: &mut Findings) -> Self;
}

impl KeyType for bool {
    const TYPE: Type = Type::Boolean;

    fn from_resolved(value: &Value, _: &mut Findings) -> Self {
        value.as_bool() == Some(true)
    }
}

impl KeyType for Option<String> {
    const TYPE: Type = Type::Text;

    fn from_resolved(value: &Value, _: &mut Findings) -> Self {
        value.text().map(String::from)
    }
}

impl KeyType for Option<f64> {
    const TYPE: Type = Type::Number;

    fn from_resolved(value: &Value, _: &mut Findings) -> Self {
        positive(value)
    }
}

impl KeyType for Option<u32> {
    const TYPE: Type = Type::Integer;

    fn from_resolved(value: &Value, _: &mut Findings) -> Self {
        positive(value).map(|number| number as u32)
    }
}

/// Given in whole seconds.
impl KeyType for Option<Duration> {
    const TYPE: Type = Type::Integer;

    fn from_resolved(value: &Value, findings: &mut Findings) -> Self {
        Option::<u32>::from_resolved(value, findings)
            .map(|seconds| Duration::from_secs(seconds.into()))
    }
}

impl KeyType for Rules {
    const TYPE: Type = Type::AwaitRules;

    fn from_resolved(value: &Value, findings: &mut Findings) -> Self {
        Self::parse(value, findings)
    }
}

impl KeyType for Option<TargetVersion> {
    const TYPE: Type = Type::Text;

    fn from_resolved(value: &Value, findings: &mut Findings) -> Self {
        let parsed = TargetVersion::parse(value.text()?);
        let version = parsed
            .map_err(|error| findings.fail("targetKubernetesVersion", error.to_string()))
            .ok()?;
        if let Some(warning) = version.warning() {
            findings.warn(warning);
        }
        Some(version)
    }
}

/// Every numeric key is a limit, for which zero or less means unset.
fn positive(value: &Value) -> Option<f64> {
    value.as_f64().filter(|number| *number > 0.0)
}
