//! The type of `pulumiOptions`, from the provider's one definition of the options.

use provider_core::options::{DEFINITIONS, Definition, Type};
use serde_json::{Value, json};

use super::spec::{Members, Properties, array, boolean, described, integer, reference, string};
use crate::names::pascal_case;

pub use provider_core::options::INPUT;

const DESCRIPTION: &str =
    "How the provider treats this resource. Options stay in the state and never reach the cluster.";

/// The input of a resource in `package`. Each package has its own type, as the official SDKs have none to refer to.
pub fn property(package: &str) -> Value {
    described(reference(&token(package, INPUT)), DESCRIPTION)
}

pub fn add(members: &mut Members, package: &str) {
    members.types.insert(token(package, INPUT), properties(package).into_type(Some(DESCRIPTION)));
    for option in DEFINITIONS {
        if let Type::Choice(words) = option.value_type {
            let values: Vec<_> = words
                .iter()
                .map(|word| json!({"name": pascal_case(word), "value": word}))
                .collect();
            members
                .types
                .insert(token(package, option.name), json!({"type": "string", "enum": values}));
        }
    }
}

pub fn properties(package: &str) -> Properties {
    let mut properties = Properties::default();
    for option in DEFINITIONS {
        let of = match option.value_type {
            Type::Boolean => boolean(),
            Type::Seconds => integer(),
            Type::Text => string(),
            Type::Choice(_) => reference(&token(package, option.name)),
            Type::Expressions => json!({"oneOf": [string(), array(string())]}),
        };
        properties.add(option.name, described(of, &describe(option)), false);
    }
    properties
}

pub fn describe(option: &Definition) -> String {
    format!("{} Default: {}.", option.description, option.default)
}

/// The token of a type at the root of `package`.
pub fn token(package: &str, name: &str) -> String {
    format!("{package}:index:{}", pascal_case(name))
}
