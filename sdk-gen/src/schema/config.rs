//! The provider's config and inputs, from the provider's one definition of its keys.

use provider_core::config::{Config, Key, Type};
use serde_json::{Value, json};

use super::base_package::BASE;
use super::options;
use super::spec::{
    Members, Properties, array, boolean, described, integer, map, of_type, reference, string,
};

/// Adds the types of config values. Returns the schema's `config` and `provider`.
pub fn add(members: &mut Members) -> (Value, Value) {
    let inputs = properties(members, Config::KEYS);
    let config = json!({"variables": inputs.clone().into_map()});
    let description = "A connection to one cluster, and how to manage the objects on it.";
    (config, Properties::default().into_resource(description, inputs))
}

fn properties(members: &mut Members, keys: &[Key]) -> Properties {
    let mut all = Properties::default();
    for key in keys {
        let of = match key.value_type {
            Type::Boolean => boolean(),
            Type::Integer => integer(),
            Type::Number => of_type("number"),
            Type::Text => string(),
            Type::Object(nested) => {
                let nested = properties(members, nested);
                add_type(members, key.name, nested, key.description)
            }
            Type::AwaitRules => array(await_rule(members)),
        };
        let mut property = described(of, key.description);
        // The official SDKs copy these variables into an explicit provider's inputs. Doing the same keeps
        // the provider unchanged in a program that moves from one SDK to the other.
        let variable =
            if key.name == Config::KUBECONFIG.name { Some("KUBECONFIG") } else { key.variable };
        if let Some(variable) = variable.filter(|_| key.known_to_go) {
            property["defaultInfo"] = json!({"environment": [variable]});
        }
        if key.name == Config::KUBECONFIG.name {
            // The official C# SDK spells it so.
            property["language"] = json!({"csharp": {"name": "KubeConfig"}});
        }
        all.add(key.name, property, false);
    }
    all
}

fn await_rule(members: &mut Members) -> Value {
    let pattern = Properties::from_rows([
        ("apiVersion", string(), "Such as `apps/v1` or `cert-manager.io/*`."),
        ("kind", string(), "Such as `Deployment`."),
        ("namespace", string(), "The object's namespace."),
        ("name", string(), "The object's name."),
        ("labels", map(string()), "Labels that the object must all have."),
    ]);
    let description = "The objects that a rule is for. `*` stands for any text, and what is left out matches all.";
    let pattern = add_type(members, "awaitRuleMatch", pattern, description);
    let mut rule = options::properties(BASE);
    rule.add("match", described(pattern, description), false);
    add_type(
        members,
        "awaitRule",
        rule,
        "Options for matching objects. For each option, the first rule to set it wins.",
    )
}

fn add_type(members: &mut Members, name: &str, properties: Properties, description: &str) -> Value {
    let token = options::token(BASE, name);
    members.types.insert(token.clone(), properties.into_type(Some(description)));
    reference(&token)
}
