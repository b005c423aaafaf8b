//! The errors that leave this module. Each holds a whole message, free of credentials.
//!
//! Inside the module, each file has an enum of the steps that can fail. It becomes text only here.

use std::error::Error;

use super::tls;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConnectError {
    /// Nothing names a cluster: the `Source` is empty, there is no kubeconfig file, and this is not a pod.
    #[error(
        "no cluster is configured: set the provider's `kubeconfig`, or $KUBECONFIG, or put a kubeconfig in ~/.kube/config"
    )]
    NotConfigured,
    #[error("the kubeconfig can't be used: {0}")]
    Kubeconfig(String),
}

impl ConnectError {
    pub(super) fn kubeconfig(cause: impl Error) -> Self {
        Self::Kubeconfig(cause.to_string())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    /// No connection could be made, so nothing was sent.
    #[error("{0}")]
    Unreachable(String),
    /// The connection broke before a reply came. The server may have acted on the request.
    #[error("{0}")]
    Interrupted(String),
    /// Something answered, but one side doesn't trust the other. Nothing was acted on.
    #[error("{0}")]
    Tls(String),
    /// Credentials couldn't be obtained, or the proxy refused its login. Nothing was acted on.
    #[error("{0}")]
    Credentials(String),
    /// The server sent the request on to where it may not go. Nothing was acted on.
    #[error("{0}")]
    Redirected(String),
}

impl SendError {
    pub(super) fn unreachable(peer: &str, cause: &(dyn Error + 'static)) -> Self {
        Self::Unreachable(format!("can't connect to {peer}: {}", root_cause(cause)))
    }

    pub(super) fn interrupted(server: &str, cause: &(dyn Error + 'static)) -> Self {
        Self::Interrupted(format!("the connection to {server} broke: {}", root_cause(cause)))
    }

    pub(super) fn tls(peer: &str, cause: &rustls::Error) -> Self {
        Self::Tls(format!("no secure connection to {peer}: {}", tls::explain(cause)))
    }

    pub(super) fn no_credentials(server: &str, cause: impl Error) -> Self {
        Self::Credentials(format!("no credentials for {server}: {cause}"))
    }
}

/// An error and everything under it. An `io::Error` leaves what it wraps out of `source`, so this looks inside.
pub(super) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| match error.downcast_ref::<std::io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => (*error).source(),
    })
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
