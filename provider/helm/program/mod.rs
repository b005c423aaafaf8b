//! The Helm program, version 3 or 4.
//!
//! [`Helm::fetch`] brings a chart to the local disk once, and every later command takes its path, so
//! only this module handles repositories and credentials. [`Helm::command`] starts any other command.

mod contents;
mod crds;
mod download;
mod fetch;
mod lookup_copy;
mod post_renderer;
mod releases;
mod removed_apis;
mod source;
mod template;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

pub use contents::Contents;
pub use fetch::{Chart, Metadata};
use k8s::object::Json;
pub use post_renderer::PostRenderer;
use provider_core::config::{Config, HelmSettings};
pub use releases::{HelmCommand, InstallOrUpgrade, ReleaseCommands};
use semver::Version;
pub use source::{ChartSource, Dependencies};
pub use template::{Capabilities, Render};
use tokio::sync::OnceCell;

use crate::call::Call;
use crate::sys::memo::Memo;
use crate::sys::program::Program;
pub use crate::sys::server::Pem;
use crate::sys::server::Servers;
use crate::sys::temporary::TemporaryFolder;
use crate::sys::{SysError, bundled, os};

const ADVICE: &str = "Install Helm 3 or 4 (https://helm.sh/docs/intro/install/) and put it on PATH, \
    or give its path in the provider's helmPath or in PULUMI_K8S_HELM_PATH.";

/// These would point Helm at another cluster, identity, namespace or store of records than the
/// provider's, or make it print values.
const IGNORED_VARIABLES: [&str; 11] = [
    "HELM_DEBUG",
    "HELM_DRIVER",
    "HELM_KUBEAPISERVER",
    "HELM_KUBEASGROUPS",
    "HELM_KUBEASUSER",
    "HELM_KUBECAFILE",
    "HELM_KUBECONTEXT",
    "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
    "HELM_KUBETLS_SERVER_NAME",
    "HELM_KUBETOKEN",
    "HELM_NAMESPACE",
];

/// The program, and what all calls share of its results.
pub struct Installation {
    program: PathBuf,
    settings: HelmSettings,
    version: OnceCell<Version>,
    charts: Memo<ChartSource, Arc<Chart>>,
    repositories: download::Repositories,
    servers: Servers,
    renderings: Memo<[u8; 32], Arc<str>>,
}

/// Helm as one call runs it. That call's secrets are masked in what Helm says.
#[derive(Clone, Copy)]
pub struct Helm<'a> {
    installation: &'a Installation,
    call: &'a Call,
}

/// A kubeconfig in a private file, for as long as this lives.
pub struct Kubeconfig {
    path: PathBuf,
    _folder: TemporaryFolder,
}

impl Kubeconfig {
    pub fn write(text: &str) -> Result<Self, SysError> {
        let folder = TemporaryFolder::new()?;
        Ok(Self { path: folder.write("kubeconfig.json", text)?, _folder: folder })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Installation {
    /// Finds the program, without running it. A missing one is no error until it is needed.
    pub fn new(config: &Config) -> Self {
        let program = bundled::locate("helm", config.helm_path.as_deref());
        Self {
            program,
            settings: config.helm.clone(),
            version: OnceCell::new(),
            charts: Memo::default(),
            repositories: download::Repositories::default(),
            servers: Servers::default(),
            renderings: Memo::default(),
        }
    }

    pub fn for_call<'a>(&'a self, call: &'a Call) -> Helm<'a> {
        Helm { installation: self, call }
    }
}

impl Helm<'_> {
    /// Starts a command such as `["get", "values"]`, with the provider's Helm settings and no cluster.
    pub fn command(&self, words: &[&str]) -> Program {
        let Installation { program, settings, .. } = self.installation;
        let label = format!("helm {}", words.join(" "));
        let mut command = Program::new(program, label, ADVICE, self.call.secrets()).args(words);
        for name in IGNORED_VARIABLES {
            command = command.without_env(name);
        }
        command = command.env("KUBECONFIG", os::NULL_DEVICE);
        let settings = [
            ("HELM_DRIVER", &settings.driver),
            ("HELM_PLUGINS", &settings.plugins_path),
            ("HELM_REGISTRY_CONFIG", &settings.registry_config_path),
            ("HELM_REPOSITORY_CONFIG", &settings.repository_config_path),
            ("HELM_REPOSITORY_CACHE", &settings.repository_cache),
        ];
        for (name, value) in settings {
            if let Some(value) = value {
                command = command.env(name, value);
            }
        }
        command
    }

    /// Starts a command against the cluster of a kubeconfig file.
    pub fn command_in(&self, words: &[&str], kubeconfig: &Path, namespace: &str) -> Program {
        // The variable is a list of paths, which a colon may split. The flag is one path.
        let command = self.command(words).env("KUBECONFIG", kubeconfig);
        command.option("--kubeconfig", kubeconfig).option("--namespace", namespace)
    }

    /// Helm's version, which is asked for only once. It fails unless Helm 3 or later is installed.
    pub async fn version(&self) -> Result<Version, SysError> {
        let ask = || async {
            let output = self.command(&["version"]).args(["--short"]).run().await?;
            let output = String::from_utf8_lossy(&output);
            let version = provider_core::helm::version::parse(&output);
            version.filter(|version| version.major >= 3).ok_or_else(|| {
                let program = &self.installation.program;
                let first_line = output.lines().next().unwrap_or_default();
                let version = self.call.show(&first_line.into());
                SysError::Invalid(format!("{program:?} gives its version as {version:?}. {ADVICE}"))
            })
        };
        self.installation.version.get_or_try_init(ask).await.cloned()
    }
}

/// Gives a command these records in the place of those on the cluster. Helm then checks no object against the cluster either.
fn with_records(program: Program, records: &[Json]) -> Result<Program, SysError> {
    const FILE: &str = "records.json";
    let files = TemporaryFolder::new()?;
    let path = files.write(FILE, yaml_safe_json(&records.into()))?;
    // Helm splits this path at each colon, also at that of a Windows drive.
    let path = without_current_drive(&path);
    let (program, path) = if path.to_string_lossy().contains(':') {
        (program.in_folder(files.path()), Path::new(FILE))
    } else {
        (program, path)
    };
    Ok(program.env("HELM_DRIVER", "memory").env("HELM_MEMORY_DRIVER_DATA", path).keeping(files))
}

/// A Windows path without its drive, if that is the current one. Any other path stays as it is.
fn without_current_drive(path: &Path) -> &Path {
    let mut parts = path.components();
    let is_current = |drive| std::env::current_dir().is_ok_and(|folder| folder.starts_with(drive));
    match parts.next() {
        Some(drive @ Component::Prefix(_)) if is_current(drive) => parts.as_path(),
        _ => path,
    }
}

/// Hands values to a command on its standard input, so that they are in no argument. Values that an
/// upgrade reuses come with its records, in a private temporary file: see [`with_records`].
pub fn with_values(program: Program, values: &Json) -> Program {
    program.args(["--values=-"]).input(yaml_safe_json(values))
}

/// The value as JSON that is also valid YAML. Helm reads JSON as YAML, which refuses or folds some
/// characters that JSON leaves unescaped.
fn yaml_safe_json(value: &Json) -> String {
    let mut text = String::new();
    for character in value.to_string().chars() {
        match character {
            '\u{7F}'..='\u{9F}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{FEFF}'
            | '\u{FFFE}'
            | '\u{FFFF}' => {
                text.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => text.push(character),
        }
    }
    // Helm 4 drops a last line that has no line break and fills its buffer of 4,096 bytes exactly.
    text + "\n"
}

/// Parses what Helm has printed. The error does not quote the output, which may hold secrets.
fn parse_json(output: &[u8]) -> Result<Json, SysError> {
    let problem = |error: serde_json::Error| {
        format!("Helm printed something other than JSON, at line {}", error.line())
    };
    k8s::object::parse_json(output).map_err(|error| SysError::Invalid(problem(error)))
}
