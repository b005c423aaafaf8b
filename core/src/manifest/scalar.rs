//! What a scalar means in Kubernetes' dialect of YAML 1.1, where `yes` is true and `0644` is 420.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::problem::Problem;
use k8s::object::Json;

/// What a scalar's quotes or tag say about its type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hint {
    Plain,
    Text,
    Null,
    Bool,
    Int,
    Float,
    Binary,
    Merge,
}

enum Plain {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text,
}

pub(super) fn value(text: Cow<'_, str>, hint: Hint) -> Result<Json, Problem> {
    Ok(match resolve(&text, hint)? {
        Plain::Null => Json::Null,
        Plain::Bool(value) => value.into(),
        Plain::Int(value) => serde_json::Number::from_i128(value).into(),
        Plain::Float(value) if value.is_finite() => number(value),
        Plain::Float(_) => return Err(Problem::NotFinite),
        Plain::Text if hint == Hint::Binary => binary(&text)?.into(),
        Plain::Text => text.into_owned().into(),
    })
}

/// Keys are resolved like values and then printed, so `on` becomes `"true"`.
pub(super) fn key(text: &str, hint: Hint) -> Result<String, Problem> {
    match resolve(text, hint)? {
        Plain::Text if hint != Hint::Binary => Ok(text.into()),
        Plain::Float(value) => Ok(float_key(value)),
        _ => key_from_value(value(text.into(), hint)?),
    }
}

pub(super) fn key_from_value(value: Json) -> Result<String, Problem> {
    match value {
        Json::String(text) => Ok(text),
        Json::Number(number) if number.is_f64() => Ok(float_key(number.as_f64().unwrap_or(0.0))),
        Json::Bool(_) | Json::Number(_) => Ok(value.to_string()),
        Json::Null => Err(Problem::NullKey),
        _ => Err(Problem::CollectionKey),
    }
}

/// A whole number is an integer, as it is once kubectl has turned YAML into JSON.
pub(super) fn number(value: f64) -> Json {
    if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
        (value as i64).into()
    } else {
        value.into()
    }
}

/// Makes every whole number an integer.
pub(super) fn normalize_numbers(value: &mut Json) {
    match value {
        Json::Array(items) => items.iter_mut().for_each(normalize_numbers),
        Json::Object(fields) => fields.values_mut().for_each(normalize_numbers),
        _ => {
            if let Some(float) = value.as_f64().filter(|_| value.is_f64()) {
                *value = number(float);
            }
        }
    }
}

fn resolve(text: &str, hint: Hint) -> Result<Plain, Problem> {
    if matches!(hint, Hint::Text | Hint::Binary | Hint::Merge) {
        return Ok(Plain::Text);
    }
    match (hint, plain(text)) {
        (Hint::Float, Plain::Int(value)) => Ok(Plain::Float(value as f64)),
        (Hint::Plain, value)
        | (Hint::Null, value @ Plain::Null)
        | (Hint::Bool, value @ Plain::Bool(_))
        | (Hint::Int, value @ Plain::Int(_))
        | (Hint::Float, value @ Plain::Float(_)) => Ok(value),
        _ => Err(Problem::WrongTag),
    }
}

fn plain(text: &str) -> Plain {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Plain::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Plain::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Plain::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" => Plain::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Plain::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Plain::Float(f64::NEG_INFINITY),
        _ if text.starts_with('.') && !underscores_join_digits(text) => Plain::Text,
        _ if text.starts_with(|c| matches!(c, '0'..='9' | '+' | '-' | '.')) => {
            let digits = text.replace('_', "");
            let float = || digits.parse().ok().filter(|value: &f64| value.is_finite());
            integer(&digits)
                .map(Plain::Int)
                .or_else(|| float().map(Plain::Float))
                .unwrap_or(Plain::Text)
        }
        _ => Plain::Text,
    }
}

fn underscores_join_digits(text: &str) -> bool {
    let is_digit = |index: usize| text.as_bytes().get(index).is_some_and(u8::is_ascii_digit);
    text.match_indices('_').all(|(index, _)| is_digit(index.wrapping_sub(1)) && is_digit(index + 1))
}

/// An integer literal of the Go language that fits in 64 bits.
fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let value = if text.starts_with('-') { -magnitude } else { magnitude };
    (unsigned.len() == text.len() || i64::try_from(value).is_ok()).then_some(value)
}

/// kubectl prints a float key in single precision, with an exponent from a million up.
fn float_key(value: f64) -> String {
    let value = value as f32;
    let scientific = format!("{value:e}");
    match scientific.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) if !(-4..6).contains(&exponent) => {
            format!("{digits}e{exponent:+03}")
        }
        Some(_) => value.to_string(),
        None => scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
    }
}

fn binary(text: &str) -> Result<String, Problem> {
    let bytes = BASE64_STANDARD.decode(text.replace(['\n', '\r'], ""));
    let text = bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.ok_or(Problem::InvalidBinary)
}
