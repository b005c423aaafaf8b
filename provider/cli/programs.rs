//! Runs `pulumi` and `helm` for `install`, to learn their versions and what the stacks' states ask for.

use std::env;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use k8s::object::Json;
use provider_core::config::{Config, Key};
use provider_core::helm;
use semver::Version;

use super::sdk_versions::{self, Wanted};
use super::{block_on, say};
use crate::sys::program::Program;
use crate::sys::{SysError, bundled};

/// The oldest engine that the plugin has been run under. Those before 3.89 don't send a resource's
/// old inputs with every call.
const OLDEST_ENGINE: Version = Version::new(3, 90, 0);

/// Earlier engines look for the launchers in the current folder, and not in the project's.
const FINDS_LAUNCHERS_FROM_ANYWHERE: Version = Version::new(3, 157, 0);

/// How long one run of `pulumi` or `helm` may take.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Each outside program, the config key whose variable may give its path, and what needs it.
const TOOLS: [(&str, Key, &str); 2] = [
    ("helm", Config::HELM_PATH, "Helm charts and releases"),
    ("kustomize", Config::KUSTOMIZE_PATH, "Kustomize directories"),
];

/// Prints where the plugin at this path will find Helm and kustomize.
pub(super) fn report_tools(plugin: &Path) {
    for (name, key, users) in TOOLS {
        let variable = key.variable.unwrap_or_default();
        let configured = env::var(variable).ok().filter(|path| !path.is_empty());
        match which::which(bundled::locate_for(plugin, name, configured.as_deref())) {
            Ok(path) => {
                say(format!("{name}: found at {}", path.display()));
                if name == "helm" {
                    warn_of_old_helm(&path);
                }
            }
            Err(_) => say(format!(
                "{name}: not found. {users} need it on $PATH, or its path in ${variable}."
            )),
        }
    }
}

/// Prints a warning unless the program at this path is a Helm that is new enough.
fn warn_of_old_helm(path: &Path) {
    let oldest = helm::version::OLDEST;
    let output = block_on(output_of(path, "helm", &["version", "--short"]));
    match output.map(|output| helm::version::parse(&output)) {
        Ok(Some(version)) if version >= oldest => {}
        Ok(Some(version)) => say(format!(
            "warning: Helm {version} is too old. Releases, and charts that use `lookup`, need {oldest} or later."
        )),
        Ok(None) => say(format!("warning: that program is not Helm {oldest} or later.")),
        Err(error) => say(format!("warning: Helm's version is not known: {error}")),
    }
}

/// Prints the version of the `pulumi` on `$PATH`. Returns true if that is too old for this plugin.
pub(super) fn report_engine(is_pinned: bool) -> bool {
    let version = block_on(pulumi(&["version"])).map(|output| sdk_versions::parse(output.trim()));
    match version {
        Ok(Some(version)) if version < OLDEST_ENGINE => {
            say(format!(
                "pulumi: {version} is too old. This plugin needs {OLDEST_ENGINE} or later."
            ));
            return true;
        }
        Ok(Some(version)) if is_pinned && version < FINDS_LAUNCHERS_FROM_ANYWHERE => say(format!(
            "pulumi: {version}, which may not find the launchers when it is run from a subfolder, or if the project sets `main`. Upgrade to {FINDS_LAUNCHERS_FROM_ANYWHERE} or later."
        )),
        Ok(Some(version)) => say(format!("pulumi: {version}")),
        Ok(None) => say(format!("pulumi: gives no version. It must be {OLDEST_ENGINE} or later.")),
        Err(error) => say(format!("pulumi: {error}")),
    }
    false
}

/// The plugin versions that the states of these stacks name. Without `stacks`, it reads all of the project's. The
/// engine asks for those versions in a refresh, in a destroy and in the first update after a change of SDK.
pub(super) fn versions_in_state(stacks: &[String]) -> Wanted {
    block_on(read_states(stacks)).unwrap_or_else(|error| {
        say(format!(
            "warning: no stack's state was read, so a stack may use an SDK version that is not listed below: {error}"
        ));
        Wanted::new()
    })
}

/// [`versions_in_state`], which fails only if the stacks can't be listed. A state that can't be read logs a warning.
async fn read_states(stacks: &[String]) -> Result<Wanted, SysError> {
    let stacks = if stacks.is_empty() { all_stacks().await? } else { stacks.into() };
    let mut wanted = Wanted::new();
    // Each export loads a whole state, so only a few run at once.
    for stacks in stacks.chunks(4) {
        let states = join_all(stacks.iter().map(|stack| state_of(stack))).await;
        for (stack, state) in stacks.iter().zip(states) {
            match state {
                Ok(state) => {
                    for version in provider_versions(&state) {
                        wanted.insert(version, format!("the state of {stack}"));
                    }
                }
                Err(error) => say(format!(
                    "warning: the state of {stack} was not read, so it may use an SDK version that is not listed below: {error}"
                )),
            }
        }
    }
    Ok(wanted)
}

/// The names of the project's stacks.
async fn all_stacks() -> Result<Vec<String>, SysError> {
    let stacks = parse_json(&pulumi(&["stack", "ls", "--json"]).await?)?;
    let names = stacks.as_array().into_iter().flatten().filter_map(|stack| stack["name"].as_str());
    Ok(names.map(Into::into).collect())
}

/// Exports a stack's state. Secrets stay encrypted, so that needs no passphrase.
async fn state_of(stack: &str) -> Result<Json, SysError> {
    parse_json(&pulumi(&["stack", "export", &format!("--stack={stack}")]).await?)
}

/// The plugin version of each Kubernetes provider in an exported state.
fn provider_versions(state: &Json) -> impl Iterator<Item = Version> {
    let resources = state["deployment"]["resources"].as_array().into_iter().flatten();
    resources.filter_map(|resource| {
        let package = resource["type"].as_str()?.strip_prefix("pulumi:providers:")?;
        let inputs = &resource["inputs"];
        // The provider of a package that extends ours keeps the plugin's name and version under `__internal`.
        let internal = &inputs["__internal"];
        let plugin = internal["name"].as_str().unwrap_or(package);
        if plugin != "kubernetes" {
            return None;
        }
        sdk_versions::parse(internal["version"].as_str().or(inputs["version"].as_str())?)
    })
}

fn parse_json(output: &str) -> Result<Json, SysError> {
    serde_json::from_str(output)
        .map_err(|error| SysError::Invalid(format!("pulumi's output is not JSON: {error}")))
}

/// Runs `pulumi` with these arguments, and returns its output.
async fn pulumi(words: &[&str]) -> Result<String, SysError> {
    output_of("pulumi".as_ref(), "pulumi", &[words, &["--non-interactive"]].concat()).await
}

/// Runs a program within [`TIME_LIMIT`], and returns its output. Errors call the program `name`.
async fn output_of(program: &Path, name: &str, words: &[&str]) -> Result<String, SysError> {
    let label = format!("{name} {}", words[0]);
    let run = Program::new(program, &label, "Put it on $PATH.", Arc::default())
        .env("PULUMI_SKIP_UPDATE_CHECK", "true")
        .args(words)
        .run();
    let output = tokio::time::timeout(TIME_LIMIT, run).await;
    let output = output
        .map_err(|_| SysError::Invalid(format!("{label} did not finish within two minutes")))??;
    Ok(String::from_utf8_lossy(&output).into())
}
