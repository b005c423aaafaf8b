//! The types that an option can have, and how each is parsed.

use std::time::Duration;

use crate::expression::{Expression, ParseError};
use crate::pulumi::inputs::InputType;
use crate::pulumi::value::Value;

/// Ten years: longer than any wait, and safe to add to a clock.
const MAX_SECONDS: u64 = 315_360_000;

/// The API server's limit on the name of a field manager.
const MAX_TEXT: usize = 128;

/// What an option's value may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Boolean,
    /// A whole number of seconds, zero or more.
    Seconds,
    Text,
    /// One of these words, in any case.
    Choice(&'static [&'static str]),
    /// One expression or a list of them.
    Expressions,
}

/// A valid value of an option.
#[derive(Clone, Debug)]
pub(super) enum Setting {
    Boolean(bool),
    Seconds(u64),
    Text(String),
    /// An index into the words of [`Type::Choice`].
    Choice(usize),
    Expressions(Vec<Expression>),
}

/// Why a value is not valid. The text follows the option's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum InvalidValue {
    #[error("must be {}, not {given:?}", .expected.describe())]
    WrongType { expected: Type, given: Value },
    #[error("starts with \"[\" but is not a JSON list of strings: {0}")]
    NotJsonList(#[from] serde_json::Error),
    #[error("must list only strings")]
    NotStrings,
    #[error("is an empty list; give at least one expression, or leave the option out")]
    EmptyList,
    #[error("is not valid: {0}")]
    Expression(ParseError),
    #[error("must be {}, not \"[secret]\"", .0.describe())]
    Secret(Type),
}

impl Type {
    /// Annotations and stack config hold only strings, so each type is also read from its text.
    pub(super) fn parse(self, value: &Value) -> Result<Setting, InvalidValue> {
        let setting = match (self, value) {
            (Self::Boolean, Value::Bool(flag)) => Some(Setting::Boolean(*flag)),
            (Self::Boolean, Value::String(text)) => text.parse().ok().map(Setting::Boolean),
            (Self::Seconds, Value::Number(number)) => seconds(&number.to_string()),
            (Self::Seconds, Value::String(text)) => seconds(text),
            (Self::Text, Value::String(text))
                if text.len() <= MAX_TEXT && !text.contains(char::is_control) =>
            {
                Some(Setting::Text(text.clone()))
            }
            (Self::Choice(words), Value::String(text)) => {
                words.iter().position(|word| word.eq_ignore_ascii_case(text)).map(Setting::Choice)
            }
            (Self::Expressions, Value::String(_) | Value::Array(_)) => {
                Some(Setting::Expressions(expressions(value)?))
            }
            _ => None,
        };
        setting.ok_or_else(|| InvalidValue::WrongType { expected: self, given: value.clone() })
    }

    fn describe(self) -> String {
        match self {
            Self::Boolean => bool::EXPECTED.into(),
            Self::Seconds => format!("a whole number of seconds from 0 to {MAX_SECONDS}"),
            Self::Text => format!("a string of at most {MAX_TEXT} printable characters"),
            Self::Choice(words) => format!("one of {}", words.join(", ")),
            Self::Expressions => "an expression or a list of expressions".into(),
        }
    }
}

fn seconds(text: &str) -> Option<Setting> {
    text.trim().parse().ok().filter(|seconds| *seconds <= MAX_SECONDS).map(Setting::Seconds)
}

fn expressions(value: &Value) -> Result<Vec<Expression>, InvalidValue> {
    let texts: Vec<String> = match value {
        Value::String(text) if text.trim_start().starts_with('[') => serde_json::from_str(text)?,
        Value::String(text) => vec![text.clone()],
        list => InputType::from_value(list).ok_or(InvalidValue::NotStrings)?,
    };
    if texts.is_empty() {
        return Err(InvalidValue::EmptyList);
    }
    texts.iter().map(|text| Expression::parse(text).map_err(InvalidValue::Expression)).collect()
}

/// The Rust type of an option's field. It decides how the option is parsed and how the schema types it.
pub(super) trait OptionType: Sized {
    const TYPE: Type;

    /// `None` only for a setting that was not parsed as [`Self::TYPE`].
    fn from_setting(setting: &Setting) -> Option<Self>;
}

impl OptionType for bool {
    const TYPE: Type = Type::Boolean;

    fn from_setting(setting: &Setting) -> Option<Self> {
        let Setting::Boolean(flag) = setting else { return None };
        Some(*flag)
    }
}

impl OptionType for Duration {
    const TYPE: Type = Type::Seconds;

    fn from_setting(setting: &Setting) -> Option<Self> {
        let Setting::Seconds(seconds) = setting else { return None };
        Some(Self::from_secs(*seconds))
    }
}

impl OptionType for String {
    const TYPE: Type = Type::Text;

    fn from_setting(setting: &Setting) -> Option<Self> {
        let Setting::Text(text) = setting else { return None };
        Some(text.clone())
    }
}

impl OptionType for Vec<Expression> {
    const TYPE: Type = Type::Expressions;

    fn from_setting(setting: &Setting) -> Option<Self> {
        let Setting::Expressions(expressions) = setting else { return None };
        Some(expressions.clone())
    }
}

impl<T: OptionType> OptionType for Option<T> {
    const TYPE: Type = T::TYPE;

    fn from_setting(setting: &Setting) -> Option<Self> {
        T::from_setting(setting).map(Some)
    }
}
