//! Finds each key's value in the provider's inputs, the stack's config or the environment, in that order.

use super::key::{Key, Type};
use crate::pulumi::findings::Findings;
use crate::pulumi::inputs::{Input, WrongType};
use crate::pulumi::value::{NotJson, Value};
use k8s::object::Json;

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Debug, thiserror::Error)]
enum InvalidKey {
    #[error("{0}")]
    Value(WrongType),
    #[error("{0}. If the value comes from the environment, correct {1}")]
    ValueOrVariable(WrongType, &'static str),
}

/// The stack's config for this provider, which the engine passes in `PULUMI_CONFIG`.
pub(super) fn stack_config(environment: Environment, findings: &mut Findings) -> Value {
    let Some(text) = environment("PULUMI_CONFIG").filter(|text| !text.is_empty()) else {
        return Value::Null;
    };
    match serde_json::from_str::<Json>(&text) {
        Ok(config) => config.into(),
        Err(error) => {
            findings.warn(format!(
                "The provider inherits nothing from the stack's config, because PULUMI_CONFIG is not JSON: {error}."
            ));
            Value::Null
        }
    }
}

/// An object with each key's value, converted to the key's type. An unset, unknown or bad one is null.
pub(super) fn resolve(
    keys: &[Key],
    prefix: &str,
    inputs: &Value,
    stack_config: &Value,
    environment: Environment,
    findings: &mut Findings,
) -> Value {
    let mut values = Value::object();
    for key in keys {
        let inherited = key.is_inherited.then(|| stack_config.get(key.name));
        let variable = key.variable.and_then(environment).map(Value::from);
        let sources = [Some(inputs.get(key.name)), inherited, variable.as_ref()];
        let given = sources
            .into_iter()
            .flatten()
            .find(|value| !value.is_null() && value.as_str() != Some(""));
        let property = format!("{prefix}{}", key.name);
        let value = given.and_then(|given| read(key, &Input::new(&property, given), findings));
        let mut value = value.unwrap_or(Value::Null);
        if let Type::Object(fields) = key.value_type {
            let prefix = format!("{property}.");
            value = resolve(fields, &prefix, &value, &Value::Null, environment, findings);
        }
        values.set(&[key.name], value);
    }
    values
}

fn read(key: &Key, input: &Input<'_>, findings: &mut Findings) -> Option<Value> {
    if let Type::Text = key.value_type
        && let Err(NotJson::Asset | NotJson::NotFinite) = input.value.to_json()
    {
        findings.warn(format!("{} counts as unset, because it is not text.", input.property));
    }
    input.parse(findings, |value| {
        convert(key.value_type, value).map_err(|wrong| match key.variable {
            Some(variable) => InvalidKey::ValueOrVariable(wrong, variable),
            None => InvalidKey::Value(wrong),
        })
    })
}

/// Stack config and the SDKs' `Provider` classes send every value as a string, in JSON if need be.
fn convert(value_type: Type, value: &Value) -> Result<Value, WrongType> {
    let decoded = || match value {
        Value::String(text) => serde_json::from_str::<Json>(text).ok().map(Value::from),
        other => Some(other.clone()),
    };
    let number = || decoded().and_then(|number| number.as_f64());
    match (value_type, value) {
        (Type::Boolean, _) => {
            Ok(Value::Bool(value.as_bool().unwrap_or(value.as_str() == Some("true"))))
        }
        (Type::Text, Value::String(_)) => Ok(value.clone()),
        // A kubeconfig may be given as an object. If part of that is unknown, it is unset for now.
        (Type::Text, other) => {
            Ok(other.to_json().map_or(Value::Null, |json| json.to_string().into()))
        }
        (Type::Integer, _) => number()
            .filter(|number| number.fract() == 0.0)
            .map(Value::Number)
            .ok_or(WrongType("a whole number")),
        (Type::Number, _) => number().map(Value::Number).ok_or(WrongType("a number")),
        (Type::Object(_), _) => decoded()
            .filter(|value| value.is_null() || value.as_object().is_some())
            .ok_or(WrongType("an object")),
        (Type::AwaitRules, _) => {
            decoded().ok_or(WrongType("a list of rules, or such a list as JSON text"))
        }
    }
}
