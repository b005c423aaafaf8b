//! The ways in which a request can fail.

use std::time::Duration;

use k8s::refusal::Refusal;

use crate::Stop;
use crate::connection::SendError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The server answered with an error.
    #[error("{refusal}")]
    Refused { refusal: Box<Refusal>, retry_after: Option<Duration> },
    /// No connection could be made, so nothing was sent.
    #[error("{0}")]
    Unreachable(String),
    /// The request may have arrived, but no whole reply did.
    #[error("{0}")]
    Interrupted(String),
    /// Trying again will not help: TLS, credentials, or a reply that is not from Kubernetes.
    #[error("{0}")]
    Unusable(String),
    /// The budget ended first. `last` is the fault that was being retried.
    #[error("{stop}{}", last.as_ref().map(|last| format!(" while retrying after this error: {last}")).unwrap_or_default())]
    Stopped { stop: Stop, last: Option<Box<Error>> },
}

impl Error {
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused { refusal, .. } => Some(refusal),
            _ => None,
        }
    }

    pub fn is_refusal(&self, test: impl FnOnce(&Refusal) -> bool) -> bool {
        self.refusal().is_some_and(test)
    }

    /// The HTTP status, if the server answered.
    pub fn code(&self) -> Option<u16> {
        self.refusal().map(|refusal| refusal.code)
    }

    /// Whether the identity may not do this, or the server can't.
    pub fn is_forbidden_or_unserved(&self) -> bool {
        matches!(self.code(), Some(403..=405))
    }

    /// Whether the same request may succeed in a moment.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Interrupted(_))
            || self.is_refusal(Refusal::is_transient)
    }

    /// The parser's message is left out, since it may quote the reply, and so a secret.
    pub(crate) fn unexpected_json(error: serde_json::Error) -> Self {
        let fault = if error.is_data() { "has an unexpected shape" } else { "is not JSON" };
        Self::Unusable(format!(
            "the server's reply {fault} (at line {}, column {}). Is the kubeconfig's server an API server?",
            error.line(),
            error.column()
        ))
    }

    pub(crate) fn leaves_doubt(&self) -> bool {
        matches!(self, Self::Interrupted(_)) || self.is_refusal(Refusal::leaves_doubt)
    }
}

/// A write that did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{error}")]
pub struct FailedWrite {
    pub error: Error,
    /// Whether an attempt may have been stored although no reply said so.
    pub in_doubt: bool,
}

impl From<FailedWrite> for Error {
    fn from(failed: FailedWrite) -> Self {
        failed.error
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        Self::Stopped { stop, last: None }
    }
}

impl From<SendError> for Error {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Unreachable { .. } => Self::Unreachable(error.to_string()),
            SendError::Interrupted { .. } => Self::Interrupted(error.to_string()),
            _ => Self::Unusable(error.to_string()),
        }
    }
}
