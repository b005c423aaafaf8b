//! Writes Pulumi package schemas: that of the `kubernetes` package, and those of its extensions.

mod aliases;
mod base_package;
mod components;
mod config;
pub(crate) mod helm;
mod languages;
mod objects;
pub(crate) mod options;
mod spec;

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub use self::base_package::{BASE, BASE_VERSION};
pub use self::languages::Sdks;
use self::spec::Members;
use crate::api::Api;

/// The schema of the `kubernetes` package, with the kinds of `api`.
pub fn base(api: &Api, sdks: Sdks) -> Value {
    let mut members = Members::default();
    objects::add(&mut members, BASE, api);
    components::add(&mut members);
    helm::add(&mut members);
    options::add(&mut members, BASE);
    let (config, provider) = config::add(&mut members);

    let language = languages::base(&modules(&members), sdks);
    let mut schema = package(BASE, BASE_VERSION, members, language);
    schema["displayName"] = json!("Kubernetes");
    schema["description"] = json!("Kubernetes objects, manifests and Helm charts.");
    // Left out, the C# package would name Pulumi as its author.
    schema["publisher"] = json!("pulumi-kubernetes-rs");
    schema["license"] = json!("Apache-2.0");
    schema["config"] = config;
    schema["provider"] = provider;
    schema
}

/// The schema of a package that adds the kinds of `api` to the base package.
///
/// The engine keeps `parameter` in the SDK and in the state, and gives it back to the provider on each run.
pub fn extension(name: &str, version: &str, api: &Api, parameter: &[u8]) -> Value {
    let mut members = Members::default();
    objects::add(&mut members, name, api);
    options::add(&mut members, name);

    let language = languages::extension(&modules(&members));
    let mut schema = package(name, version, members, language);
    let base = json!({"name": BASE, "version": BASE_VERSION});
    schema["description"] = json!("Typed Kubernetes custom resources.");
    schema["dependencies"] = json!([base]);
    schema["extensionParameterization"] =
        json!({"baseProvider": base, "parameter": BASE64_STANDARD.encode(parameter)});
    schema
}

fn package(name: &str, version: &str, members: Members, language: Value) -> Value {
    let mut schema = json!({"name": name, "version": version, "meta": {"supportPack": true}});
    schema["language"] = language;
    schema["resources"] = members.resources.into();
    schema["types"] = members.types.into();
    schema
}

fn modules(members: &Members) -> BTreeSet<&str> {
    let tokens = members.resources.keys().chain(members.types.keys());
    tokens.filter_map(|token| token.split(':').nth(1)).filter(|module| *module != "index").collect()
}
