//! The user's own Helm, version 3 or 4.
//!
//! [`Helm::fetch`] brings a chart to the local disk once, and every later command takes its path, so
//! only this module handles repositories and credentials. [`Helm::command`] starts any other command.

mod contents;
mod fetch;
pub mod option_filter;
mod post_renderer;
mod releases;
mod render;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use contents::{Contents, Mentions};
pub use fetch::{Chart, ChartSource, Dependencies, Metadata, Pem};
pub use post_renderer::PostRenderer;
use provider_core::config::HelmSettings;
use provider_core::object::Json;
pub use releases::{Deployment, Handle, Pace};
pub use render::{Capabilities, Render};
use tokio::sync::OnceCell;

use super::ToolError;
use super::memo::Memo;
use super::program::Program;
use super::scratch::Scratch;

const ADVICE: &str = "Install Helm 3 or 4 (https://helm.sh/docs/intro/install/) and put it on PATH, \
    or give its path in the provider's helmPath or in PULUMI_K8S_HELM_PATH.";

/// These would point Helm at another cluster, identity or namespace than the provider's, or make it
/// print values.
const IGNORED_VARIABLES: [&str; 10] = [
    "HELM_DEBUG",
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

pub struct Helm {
    program: String,
    settings: HelmSettings,
    version: OnceCell<Version>,
    charts: Memo<ChartSource, Arc<Chart>>,
    renderings: Memo<[u8; 32], Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

/// A kubeconfig in a private file, for as long as this lives.
pub struct Kubeconfig {
    path: PathBuf,
    _folder: Scratch,
}

impl Kubeconfig {
    pub fn write(text: &str) -> Result<Self, ToolError> {
        let folder = Scratch::new()?;
        Ok(Self { path: folder.write("kubeconfig.json", text)?, _folder: folder })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Helm {
    /// `path` defaults to `helm` on `PATH`.
    pub fn new(path: Option<&str>, settings: HelmSettings) -> Self {
        let (version, charts, renderings) = Default::default();
        Self { program: path.unwrap_or("helm").into(), settings, version, charts, renderings }
    }

    /// Starts a command such as `["get", "values"]`, with the provider's Helm settings and no cluster.
    pub fn command(&self, words: &[&str]) -> Program {
        let program =
            Program::new(&self.program, format!("helm {}", words.join(" ")), ADVICE).args(words);
        let program = IGNORED_VARIABLES.into_iter().fold(program, Program::without_env);
        let settings = [
            ("HELM_DRIVER", &self.settings.driver),
            ("HELM_PLUGINS", &self.settings.plugins_path),
            ("HELM_REGISTRY_CONFIG", &self.settings.registry_config_path),
            ("HELM_REPOSITORY_CONFIG", &self.settings.repository_config_path),
            ("HELM_REPOSITORY_CACHE", &self.settings.repository_cache),
        ];
        let set = settings.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        set.fold(program.env("KUBECONFIG", "/dev/null"), |program, (name, value)| {
            program.env(name, value)
        })
    }

    /// Starts a command against the cluster of a kubeconfig file.
    pub fn command_in(&self, words: &[&str], kubeconfig: &Path, namespace: &str) -> Program {
        self.command(words).env("KUBECONFIG", kubeconfig).option("--namespace", namespace)
    }

    /// Fails unless Helm is installed, in a version that we can drive.
    pub async fn version(&self) -> Result<Version, ToolError> {
        let ask = || async {
            let output = self.command(&["version"]).args(["--short"]).run().await?;
            let output = String::from_utf8_lossy(&output);
            parse_version(&output).filter(|version| version.major >= 3).ok_or_else(|| {
                let (program, version) = (&self.program, output.lines().next().unwrap_or_default());
                ToolError::Invalid(format!(
                    "{program:?} gives its version as {version:?}. {ADVICE}"
                ))
            })
        };
        self.version.get_or_try_init(ask).await.copied()
    }
}

fn parse_version(text: &str) -> Option<Version> {
    let mut numbers = text.trim().trim_start_matches('v').split(|c: char| !c.is_ascii_digit());
    Some(Version { major: numbers.next()?.parse().ok()?, minor: numbers.next()?.parse().ok()? })
}

/// Hands values to a command on its standard input, so that they are never on disk.
pub fn with_values(program: Program, values: &Json) -> Program {
    program.args(["--values=-"]).input(yaml_safe_json(values))
}

/// Helm reads JSON as YAML, which refuses or folds some characters that JSON leaves unescaped.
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
