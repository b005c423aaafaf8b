//! The provider's configuration, parsed once. A key beats its environment variable, which beats the default.

mod key;
mod keys;
mod sources;
#[cfg(test)]
mod tests;

pub use key::{Key, Type};
pub use keys::{ApplyMode, ClientSettings, Config, HelmSettings};
pub use sources::Environment;

use crate::options::{Layer, Options, Propagation};
use crate::pulumi::findings::Findings;
use crate::pulumi::value::Value;
use crate::resource::state::gvk_of;
use crate::suggest::nearest;
use k8s::kinds;
use key::KeyType;

/// The environment variable with which a user lets a stack go on under another cluster.
pub const ACCEPT_VARIABLE: &str = "PULUMI_K8S_ACCEPT_CLUSTER";

/// Go's create took over an existing object until this version, and programs on older SDKs count on it.
const FIRST_SDK_WITHOUT_UPSERT: (u32, u32) = (4, 29);

/// Go left nulls out of an invoke's objects until this version. Older SDKs throw on `annotations: null`, and
/// put `namespace: null` into a child's name.
const FIRST_SDK_WITH_NULLS: (u32, u32) = (4, 30);

impl Config {
    /// Reads the provider's inputs. An unknown value counts as unset.
    pub fn parse(inputs: &Value, environment: Environment, findings: &mut Findings) -> Self {
        let stack_config = sources::stack_config(environment, findings);
        let values = sources::resolve(Self::KEYS, "", inputs, &stack_config, environment, findings);
        warn_of_ineffective_keys(inputs, findings);
        let flag = |key: Key| values.get(key.name).as_bool();
        Self {
            apply_mode: match (
                flag(Self::ENABLE_SERVER_SIDE_APPLY),
                flag(Self::UPSERT_EXISTING_OBJECTS),
            ) {
                (Some(false), _) => ApplyMode::ClientSide,
                (_, Some(true)) => ApplyMode::Upsert,
                (_, None) if is_sdk_before(inputs, FIRST_SDK_WITHOUT_UPSERT) => ApplyMode::Upsert,
                _ => ApplyMode::ServerSide,
            },
            is_target_unknown: Self::KEYS
                .iter()
                .any(|key| key.names_target && inputs.at(&[key.name]).contains_unknown()),
            has_ambient_kubeconfig: environment("KUBECONFIG")
                .is_some_and(|ambient| values.get(Self::KUBECONFIG.name).text() == Some(&ambient)),
            invokes_omit_nulls: is_sdk_before(inputs, FIRST_SDK_WITH_NULLS),
            has_secret_context: inputs.get(Self::CONTEXT.name).is_secret(),
            await_all: environment("PULUMI_K8S_AWAIT_ALL").is_some_and(|value| value == "true"),
            kustomize_helm: environment("PULUMI_K8S_KUSTOMIZE_HELM")
                .is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true")),
            accepted_cluster: environment(ACCEPT_VARIABLE).map(|uid| uid.trim().into()),
            managed_by: environment("PULUMI_KUBERNETES_MANAGED_BY_LABEL")
                .unwrap_or_else(|| "pulumi".into()),
            ..Self::from_resolved(&values, findings)
        }
    }

    /// The options in force for an object. Bad ones are left unset and reported in `findings`.
    pub fn options_for(&self, object: &Value, findings: &mut Findings) -> Options {
        let layer = Layer::of_object(object, findings).or(&self.await_rules.layer_for(object));
        // A delete in the foreground takes three writes, and a turn of the garbage collector.
        match gvk_of(object).is_some_and(|gvk| kinds::has_no_dependents_to_await(&gvk)) {
            true => self.complete(layer, Propagation::Background),
            false => self.complete(layer, Propagation::Foreground),
        }
    }

    /// Like [`Self::options_for`], for an object of a Release, whose own options are `outer`.
    pub fn options_in_release(&self, outer: &Layer, object: &Value) -> Options {
        let own = Layer::of_object(object, &mut Findings::default());
        let layer = own.or(outer).or(&self.await_rules.layer_for(object));
        // Helm deletes in the background.
        self.complete(layer, Propagation::Background)
    }

    fn complete(&self, layer: Layer, default_policy: Propagation) -> Options {
        let has_policy = layer.sets(Options::DELETION_PROPAGATION_POLICY);
        let options = Options::from(layer);
        Options {
            propagation: if has_policy { options.propagation } else { default_policy },
            await_all: self.await_all,
            patch_force: options.patch_force || self.patch_force,
            ..options
        }
    }
}

/// Whether the program's SDK is older than this major and minor version. The engine gives the SDK's version
/// as an input of the provider.
fn is_sdk_before(inputs: &Value, first_version: (u32, u32)) -> bool {
    let version = inputs.get("version").text().unwrap_or_default().trim_start_matches('v');
    let numbers: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    matches!(numbers[..], [major, minor, ..] if (major, minor) < first_version)
}

fn warn_of_ineffective_keys(inputs: &Value, findings: &mut Findings) {
    for (name, value) in
        inputs.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
    {
        match Config::KEYS.iter().find(|key| key.name == name) {
            Some(key) if key.name == Config::ENABLE_REPLACE_CRD.name => {
                findings.warn(format!(
                    "{name} is obsolete and has no effect, because a CRD is always updated in place. You can remove it."
                ));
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
                if let Some(meant) = nearest(name, Config::KEYS.iter().map(|key| key.name)) {
                    findings.warn(format!(
                        "The config key {name:?} has no effect. Did you mean {meant:?}?"
                    ));
                }
            }
        }
    }
}
