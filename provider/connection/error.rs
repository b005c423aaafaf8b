//! What can go wrong, classified where it arises. Each text is a whole message, free of credentials.

use std::error::Error;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConnectError {
    /// Nothing names a cluster: no configuration, no kubeconfig file and no pod around us.
    #[error(
        "no cluster is configured: set the provider's `kubeconfig`, or $KUBECONFIG, or put a kubeconfig in ~/.kube/config"
    )]
    NotConfigured,
    #[error("the kubeconfig can't be used: {0}")]
    Kubeconfig(String),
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
    /// Credentials couldn't be had, or the proxy refused its own. Nothing was acted on.
    #[error("{0}")]
    Credentials(String),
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

pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
