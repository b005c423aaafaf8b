//! The provider's configuration, parsed once. A key beats its environment variable, which beats the default.

mod keys;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use keys::{KEYS, Key, Type};

use crate::findings::Findings;
use crate::object::Json;
use crate::options::{Layer, Options, Rules};
use crate::suggest::nearest;
use crate::value::Value;

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Not `Debug`: a kubeconfig holds credentials.
#[derive(Clone, Default)]
pub struct Config {
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub namespace: Option<String>,
    pub cluster_identifier: Option<String>,
    pub apply_mode: ApplyMode,
    pub patch_force: bool,
    pub config_map_mutable: bool,
    pub secret_mutable: bool,
    pub delete_unreachable: bool,
    pub skip_update_unreachable: bool,
    pub render_directory: Option<String>,
    pub always_render: bool,
    pub suppress_deprecation_warnings: bool,
    pub suppress_helm_hook_warnings: bool,
    pub strict_mode: bool,
    pub reject_unknown_fields: bool,
    pub client: ClientSettings,
    pub helm: HelmSettings,
    pub await_rules: Rules,
    pub run_helm_hooks: bool,
    pub helm_path: Option<String>,
    pub kustomize_path: Option<String>,
    /// `PULUMI_K8S_AWAIT_ALL`
    pub await_all: bool,
    /// `PULUMI_K8S_KUSTOMIZE_HELM`
    pub kustomize_helm: bool,
    /// `PULUMI_KUBERNETES_MANAGED_BY_LABEL`, or `pulumi`
    pub managed_by: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ApplyMode {
    #[default]
    ServerSide,
    /// Server-side apply, in which a create takes over an object that exists.
    Upsert,
    ClientSide,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClientSettings {
    pub qps: Option<f64>,
    pub burst: Option<u32>,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HelmSettings {
    pub driver: Option<String>,
    pub plugins_path: Option<String>,
    pub registry_config_path: Option<String>,
    pub repository_config_path: Option<String>,
    pub repository_cache: Option<String>,
}

impl Config {
    /// Reads the provider's inputs. An unknown value counts as unset.
    pub fn parse(inputs: &Value, environment: Environment, findings: &mut Findings) -> Self {
        let stack_config =
            environment("PULUMI_CONFIG").and_then(|text| serde_json::from_str::<Json>(&text).ok());
        let values = resolve(
            KEYS,
            "",
            inputs,
            &stack_config.unwrap_or_default().into(),
            environment,
            findings,
        );
        let text = |keys: &[&str]| values.at(keys).text().map(String::from);
        let flag = |key| values.get(key).as_bool();
        let is_on = |key| flag(key) == Some(true);
        let client =
            |key| values.at(&["kubeClientSettings", key]).as_f64().filter(|number| *number > 0.0);
        let helm = |key| text(&["helmReleaseSettings", key]);
        warn_of_idle_keys(inputs, findings);
        Self {
            kubeconfig: text(&["kubeconfig"]),
            context: text(&["context"]),
            cluster: text(&["cluster"]),
            namespace: text(&["namespace"]),
            cluster_identifier: text(&["clusterIdentifier"]),
            apply_mode: match (flag("enableServerSideApply"), is_on("upsertExistingObjects")) {
                (Some(false), _) => ApplyMode::ClientSide,
                (_, true) => ApplyMode::Upsert,
                (_, false) => ApplyMode::ServerSide,
            },
            patch_force: is_on("enablePatchForce"),
            config_map_mutable: is_on("enableConfigMapMutable"),
            secret_mutable: is_on("enableSecretMutable"),
            delete_unreachable: is_on("deleteUnreachable"),
            skip_update_unreachable: is_on("skipUpdateUnreachable"),
            render_directory: text(&["renderYamlToDirectory"]),
            always_render: is_on("alwaysRender"),
            suppress_deprecation_warnings: is_on("suppressDeprecationWarnings"),
            suppress_helm_hook_warnings: is_on("suppressHelmHookWarnings"),
            strict_mode: is_on("strictMode"),
            reject_unknown_fields: is_on("rejectUnknownResources"),
            client: ClientSettings {
                qps: client("qps"),
                burst: client("burst").map(|burst| burst as u32),
                timeout: client("timeout")
                    .map(|seconds| Duration::from_secs((seconds as u32).into())),
            },
            helm: HelmSettings {
                driver: helm("driver"),
                plugins_path: helm("pluginsPath"),
                registry_config_path: helm("registryConfigPath"),
                repository_config_path: helm("repositoryConfigPath"),
                repository_cache: helm("repositoryCache"),
            },
            await_rules: Rules::parse(values.get("awaitRules"), findings),
            run_helm_hooks: is_on("runHelmHooks"),
            helm_path: text(&["helmPath"]),
            kustomize_path: text(&["kustomizePath"]),
            await_all: environment("PULUMI_K8S_AWAIT_ALL").is_some_and(|value| value == "true"),
            kustomize_helm: environment("PULUMI_K8S_KUSTOMIZE_HELM")
                .is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true")),
            managed_by: environment("PULUMI_KUBERNETES_MANAGED_BY_LABEL")
                .unwrap_or_else(|| "pulumi".into()),
        }
    }

    /// The options in force for an object. Bad ones are left unset and reported in `findings`.
    pub fn options_for(&self, object: &Value, findings: &mut Findings) -> Options {
        self.options_within(&Layer::default(), object, findings)
    }

    /// The same for an object inside something that has options of its own.
    pub fn options_within(
        &self,
        outer: &Layer,
        object: &Value,
        findings: &mut Findings,
    ) -> Options {
        let own = Layer::of_object(object, findings);
        let options = Options::from(own.or(outer).or(&self.await_rules.layer_for(object)));
        Options {
            await_all: self.await_all,
            patch_force: options.patch_force || self.patch_force,
            ..options
        }
    }
}

/// Gives each key its value, from whichever source has one, as the key's own type.
fn resolve(
    keys: &[Key],
    prefix: &str,
    inputs: &Value,
    stack_config: &Value,
    environment: Environment,
    findings: &mut Findings,
) -> Value {
    let mut values = Value::object();
    for key in keys {
        let property = format!("{prefix}{}", key.name);
        // Strict mode is there to catch a provider that nobody configured, so the stack decides it.
        let inherited =
            (!key.known_to_go || key.name == "strictMode").then(|| stack_config.get(key.name));
        let variable = key.variable.and_then(environment).map(Value::from);
        let sources = [Some(inputs.get(key.name)), inherited, variable.as_ref()];
        let given = sources
            .into_iter()
            .flatten()
            .find(|value| !value.is_null() && value.as_str() != Some(""));
        let value = given
            .filter(|value| !value.is_unknown())
            .map(|value| convert(key.value_type, value.plain()));
        let mut value = value.transpose().unwrap_or_else(|expected| {
            let variable = key
                .variable
                .map(|name| format!(" (as must {name}, if it is set)"))
                .unwrap_or_default();
            findings.fail(&property, format!("must be {expected}{variable}"));
            None
        });
        if let Type::Object(fields) = key.value_type {
            let given = value.unwrap_or_default();
            value = Some(resolve(
                fields,
                &format!("{property}."),
                &given,
                &Value::Null,
                environment,
                findings,
            ));
        }
        values.set(&[key.name], value.unwrap_or_default());
    }
    values
}

/// Stack config and the SDKs' `Provider` classes send every value as a string, in JSON if need be.
fn convert(value_type: Type, value: &Value) -> Result<Value, &'static str> {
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
        (Type::Text, other) => {
            Ok(other.to_json().map_or(Value::Null, |json| json.to_string().into()))
        }
        (Type::Integer, _) => number()
            .filter(|number| number.fract() == 0.0)
            .map(Value::Number)
            .ok_or("a whole number"),
        (Type::Number, _) => number().map(Value::Number).ok_or("a number"),
        (Type::Object(_), _) => decoded()
            .filter(|value| value.is_null() || value.as_object().is_some())
            .ok_or("an object"),
        (Type::AwaitRules, _) => decoded().ok_or("a list of rules, or such a list as JSON text"),
    }
}

fn warn_of_idle_keys(inputs: &Value, findings: &mut Findings) {
    for (name, value) in
        inputs.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
    {
        match KEYS.iter().find(|key| key.name == name) {
            Some(key) if key.name == "enableReplaceCRD" => {
                findings.warn("enableReplaceCRD is obsolete and has no effect: a CRD is always updated in place.");
            }
            Some(Key { value_type: Type::Boolean, .. }) => {
                if value.text().is_some_and(|text| text != "true" && text != "false") {
                    findings.warn(format!(
                        "{name} counts as false, because only the exact text \"true\" is true."
                    ));
                }
            }
            Some(_) => {}
            None => {
                if let Some(meant) = nearest(name, KEYS.iter().map(|key| key.name)) {
                    findings.warn(format!(
                        "The config key {name:?} has no effect. Did you mean {meant:?}?"
                    ));
                }
            }
        }
    }
}
