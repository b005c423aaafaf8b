//! CheckConfig, DiffConfig and Configure.

use std::collections::BTreeSet;

use client::connection::{Source, is_given_as_text};
use provider_core::config::Config;
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::path::Path;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::{Map, Value};
use provider_core::resource::diff::Kind;
use provider_core::resource::equality::same;

use super::Plugin;
use crate::call::Call;
use crate::resource::{Checked, Difference, Entry, Error};

/// The keys that together name a cluster.
const LOCATION: [&str; 3] = [Config::KUBECONFIG.name, Config::CONTEXT.name, Config::CLUSTER.name];
const IDENTIFIER: &str = Config::CLUSTER_IDENTIFIER.name;
const DIRECTORY: &str = Config::RENDER_YAML_TO_DIRECTORY.name;

fn parse(inputs: &Value, findings: &mut Findings) -> Config {
    Config::parse(inputs, &|name| std::env::var(name).ok(), findings)
}

/// The config, for a comparison that has no use for what is wrong with it.
fn parse_leniently(inputs: &Value) -> Config {
    parse(inputs, &mut Findings::default())
}

/// The kubeconfig, context and cluster that a config names.
pub(super) fn source_of(config: &Config) -> Source {
    Source {
        kubeconfig: config.kubeconfig.clone(),
        context: config.context.clone(),
        cluster: config.cluster.clone(),
    }
}

pub fn configure(inputs: &Value) -> Result<Plugin, Error> {
    let mut findings = Findings::default();
    let config = parse(inputs, &mut findings);
    findings
        .into_result()
        .map_err(|failures| Error::cannot("configure", "the Kubernetes provider", failures))?;
    Ok(Plugin::new(config))
}

/// Returns the inputs as they are: any default added here would show as a change.
pub fn check_config(call: &Call, inputs: Value) -> Checked {
    let mut findings = Findings::default();
    let config = parse(&inputs, &mut findings);
    check_strict_mode(call, &inputs, &config, &mut findings);
    check_render_mode(&inputs, &config, &mut findings);
    Checked::new(call, inputs, findings)
}

fn is_set(inputs: &Value, key: &str) -> bool {
    !inputs.get(key).is_null() && inputs.get(key).as_str() != Some("")
}

/// Strict mode needs an explicit provider that names its kubeconfig and its context.
fn check_strict_mode(call: &Call, inputs: &Value, config: &Config, findings: &mut Findings) {
    if !config.strict_mode {
        return;
    }
    if Urn::parse(call.urn()).name.starts_with("default") {
        findings.fail(
            "",
            "strict mode prohibits the default provider: give each resource an explicit one",
        );
        return;
    }
    for key in [Config::KUBECONFIG.name, Config::CONTEXT.name] {
        if !is_set(inputs, key) {
            findings.fail(key, format!("strict mode requires the provider's {key:?} to be set"));
        }
    }
}

/// Render mode excludes the keys that name a cluster, and `alwaysRender` needs render mode.
fn check_render_mode(inputs: &Value, config: &Config, findings: &mut Findings) {
    if !is_set(inputs, DIRECTORY) {
        if config.always_render {
            let key = Config::ALWAYS_RENDER.name;
            findings.fail(key, format!("{key:?} requires {DIRECTORY:?}"));
        }
        return;
    }
    for key in LOCATION {
        let is_ambient = key == Config::KUBECONFIG.name && config.has_ambient_kubeconfig;
        if is_set(inputs, key) && !is_ambient {
            findings.fail(
                key,
                format!("{key:?} cannot be set together with {DIRECTORY:?}, which uses no cluster"),
            );
        }
    }
}

/// A replaced provider replaces all its resources, so only another cluster or directory replaces it.
pub fn diff_config(call: &Call, old: &Value, new: &Value) -> Result<Difference, Error> {
    let keys: BTreeSet<&String> =
        [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
    let is_changed = |key: &str| !same(old.get(key), new.get(key));
    let is_identified = !old.get(IDENTIFIER).is_null() && !new.get(IDENTIFIER).is_null();
    let has_moved = !is_identified
        && LOCATION.into_iter().any(is_changed)
        && names_another_server(call, old, new)?;
    let entry = |key: &String| Entry {
        path: Path::of(&[key]),
        kind: if old.get(key).is_null() {
            Kind::Add
        } else if new.get(key).is_null() {
            Kind::Delete
        } else {
            Kind::Update
        },
        replaces: match key.as_str() {
            IDENTIFIER => is_identified,
            DIRECTORY => !is_identified,
            key => has_moved && LOCATION.contains(&key),
        },
        old_is_input: true,
    };
    let entries =
        keys.into_iter().filter(|key| *key != "__internal" && is_changed(key)).map(entry).collect();
    Ok(Difference::of(entries))
}

impl Plugin {
    /// The resource that the engine has just checked comes from a provider with the `old` config.
    /// If the program names another kubeconfig, context or cluster for it now, that is no mistake
    /// of the machine's.
    pub fn compare_with_former_provider(&self, old: &Value, new: &Value) {
        let old = parse_leniently(old);
        let new = parse_leniently(new);
        let is_other_file = old.kubeconfig != new.kubeconfig
            && new.kubeconfig.is_some()
            && !new.has_ambient_kubeconfig;
        if is_other_file || old.context != new.context || old.cluster != new.cluster {
            self.run.state().on_other_provider();
        }
    }
}

/// Whether the new config names another API server than the old one, or may do so once it is known.
/// A new credential, CA or proxy for the same server does not count.
fn names_another_server(call: &Call, old: &Value, new: &Value) -> Result<bool, Error> {
    if LOCATION.iter().any(|key| new.get(key).is_unknown()) {
        return Ok(true);
    }
    let old_config = parse_leniently(old);
    let new_config = parse_leniently(new);
    if follows_the_environment(&old_config, &new_config) {
        return Ok(false);
    }
    let may_be_unusable = new_config.skip_update_unreachable;
    let old = source_of(&old_config);
    let new = source_of(&new_config);
    if old.kubeconfig.is_none() || new.kubeconfig.is_none() {
        return Ok(false);
    }
    let server = match new.server() {
        Ok(server) => server,
        Err(error) if may_be_unusable => {
            call.warn(format!(
                "The provider assumes that its cluster has not changed, because \
                skipUpdateUnreachable is set and {error}"
            ));
            return Ok(false);
        }
        Err(error) => return Err(Error::Failed(error.to_string())),
    };
    // The old one may be a path that is gone, and then nothing shows that the cluster is another.
    Ok(old.server().is_ok_and(|old| old != server))
}

/// Whether only `$KUBECONFIG` has changed, which is no wish of the program's to move its resources.
/// Each resource's record then says whether this is still its cluster.
fn follows_the_environment(old: &Config, new: &Config) -> bool {
    let is_text = |config: &Config| config.kubeconfig.as_deref().is_some_and(is_given_as_text);
    new.has_ambient_kubeconfig
        && is_text(old) == is_text(new)
        && old.context == new.context
        && old.cluster == new.cluster
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Recorder;
    use serde_json::json;

    fn kubeconfig(cluster: serde_json::Value) -> String {
        let context = json!({"name": "a", "context": {"cluster": "a"}});
        json!({"current-context": "a", "contexts": [context], "clusters": [{"name": "a", "cluster": cluster}]}).to_string()
    }

    #[test]
    fn only_another_cluster_replaces_a_provider() {
        let here = kubeconfig(json!({"server": "https://127.0.0.1:1"}));
        let proxied = kubeconfig(
            json!({"server": "https://127.0.0.1:1/", "proxy-url": "http://127.0.0.1:3"}),
        );
        let there = kubeconfig(json!({"server": "https://127.0.0.1:2"}));
        for (old, new, replaced) in [
            (json!({"version": "4.1.0"}), json!({"version": "4.2.0"}), None),
            (json!({"kubeconfig": here}), json!({"kubeconfig": proxied}), None),
            (json!({"kubeconfig": here}), json!({"kubeconfig": there}), Some("kubeconfig")),
            (json!({"kubeconfig": "/gone"}), json!({"kubeconfig": there}), None),
            (
                json!({"kubeconfig": here, "skipUpdateUnreachable": true}),
                json!({"kubeconfig": "/gone", "skipUpdateUnreachable": true}),
                None,
            ),
            (json!({"context": "a"}), json!({"context": "b"}), None),
            (
                json!({"kubeconfig": here, "clusterIdentifier": "a"}),
                json!({"kubeconfig": there, "clusterIdentifier": "a"}),
                None,
            ),
            (
                json!({"clusterIdentifier": "a"}),
                json!({"clusterIdentifier": "b"}),
                Some("clusterIdentifier"),
            ),
            (json!({}), json!({"clusterIdentifier": "b"}), None),
            (json!({}), json!({"renderYamlToDirectory": "out"}), Some("renderYamlToDirectory")),
        ] {
            let call = Call::new("", std::sync::Arc::new(Recorder::default()), Default::default());
            let entries = diff_config(&call, &old.into(), &new.clone().into()).unwrap().entries;
            assert_eq!(entries.len(), 1, "{new}");
            assert_eq!(
                entries[0].replaces.then(|| entries[0].path.to_string()).as_deref(),
                replaced,
                "{new}"
            );
        }
    }
}
