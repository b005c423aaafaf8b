//! The ways in which a request can fail.

use std::time::Duration;

use provider_core::refusal::Refusal;

use crate::connection::SendError;
use crate::operation::Stop;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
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
    /// The operation ended first. `last` is the fault that was being retried.
    #[error("{stop}{}", last.as_ref().map(|last| format!(" while retrying after this error: {last}")).unwrap_or_default())]
    Stopped { stop: Stop, last: Option<Box<ApiError>> },
}

impl ApiError {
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

    /// Whether the same request may succeed in a moment.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Interrupted(_))
            || self.is_refusal(Refusal::is_transient)
    }

    pub(super) fn leaves_doubt(&self) -> bool {
        matches!(self, Self::Interrupted(_)) || self.is_refusal(Refusal::leaves_doubt)
    }
}

impl From<Stop> for ApiError {
    fn from(stop: Stop) -> Self {
        Self::Stopped { stop, last: None }
    }
}

impl From<SendError> for ApiError {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Unreachable { .. } => Self::Unreachable(error.to_string()),
            SendError::Interrupted { .. } => Self::Interrupted(error.to_string()),
            _ => Self::Unusable(error.to_string()),
        }
    }
}
