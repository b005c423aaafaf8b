//! The outside programs (Helm, kustomize, post-renderers) and downloads. Nothing here knows Pulumi.
//!
//! Dropping a future stops its program. Values and passwords travel on standard input or in private
//! files, never in arguments.

pub mod download;
pub mod helm;
pub mod kustomize;
mod memo;
pub mod program;
pub mod scratch;
pub mod url;

use std::io;

use provider_core::config::Config;

/// The tools of one run, which remember what they have fetched and rendered.
pub struct Tools {
    pub helm: helm::Helm,
    pub kustomize: kustomize::Kustomize,
    pub downloads: download::Downloads,
}

impl Tools {
    /// No program is looked for until it is needed.
    pub fn new(config: &Config) -> Self {
        Self {
            helm: helm::Helm::new(config.helm_path.as_deref(), config.helm.clone()),
            kustomize: kustomize::Kustomize::new(config),
            downloads: download::Downloads::default(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("{program} was not found. {advice}")]
    Missing { program: String, advice: &'static str },
    /// `message` is what the program wrote to standard error, which may quote its input.
    #[error("{command} failed: {message}")]
    Failed { command: String, message: String },
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    /// A whole sentence about something that the user can put right.
    #[error("{0}")]
    Invalid(String),
}

impl ToolError {
    /// For `map_err`. The action follows "cannot".
    pub fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { action: action.into(), cause }
    }
}
