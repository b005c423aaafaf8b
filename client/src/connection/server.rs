//! The API server's address.

use std::net::IpAddr;

use http::Uri;
use kube::config::Cluster;

use super::SendError;

/// The URL may hold a password, so no variant quotes it.
#[derive(Debug, thiserror::Error)]
pub(super) enum ServerUrlError {
    #[error("the cluster's `server` is not set")]
    Missing,
    #[error("the cluster's `server` must start with https:// or http://")]
    UnsupportedScheme,
    #[error("the cluster's `server` is not a URL")]
    Parse,
    #[error(
        "the cluster's `server` holds a user name; move it to the user's `username` and `password`"
    )]
    HasUserName,
}

/// A host and port to dial. An IPv6 address keeps its brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// `None` if there is no host, or the port is no number. `Uri` would take such a port for an absent one.
    pub fn of(uri: &Uri, default_port: u16) -> Option<Self> {
        let host = uri.host().filter(|host| !host.is_empty())?;
        let port = match uri.authority()?.as_str().rsplit('@').next()?.strip_prefix(host)? {
            "" | ":" => default_port,
            _ => uri.port_u16()?,
        };
        Some(Self { host: host.to_ascii_lowercase(), port })
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost"
            || self.bare_host().parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    pub fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Server {
    /// In lower case up to the path, with no default port and no trailing slash.
    pub url: String,
    pub address: Address,
    pub is_https: bool,
}

impl Server {
    pub fn of(cluster: &Cluster) -> Result<Self, ServerUrlError> {
        let written = cluster.server.as_deref().ok_or(ServerUrlError::Missing)?;
        let has_tls_settings = cluster.certificate_authority.is_some()
            || cluster.certificate_authority_data.is_some()
            || cluster.insecure_skip_tls_verify == Some(true);
        let (scheme, rest) = written
            .split_once("://")
            .unwrap_or((if has_tls_settings { "https" } else { "http" }, written));
        let (scheme, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "https" => ("https", 443),
            "http" => ("http", 80),
            _ => return Err(ServerUrlError::UnsupportedScheme),
        };
        let uri: Uri = format!("{scheme}://{rest}").parse().map_err(|_| ServerUrlError::Parse)?;
        if uri.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            return Err(ServerUrlError::HasUserName);
        }
        let address = Address::of(&uri, default_port).ok_or(ServerUrlError::Parse)?;
        let authority =
            if address.port == default_port { address.host.clone() } else { address.to_string() };
        let url = format!("{scheme}://{authority}{}", uri.path().trim_end_matches('/'));
        Ok(Self { url, address, is_https: scheme == "https" })
    }

    /// Puts a request's path and query under the server's own path. Whatever host the request names is ignored.
    pub fn locate(&self, request: &Uri) -> Result<Uri, SendError> {
        let target = request.path_and_query().map_or("", |target| target.as_str());
        format!("{}/{}", self.url, target.trim_start_matches('/')).parse().map_err(|error| {
            SendError::Interrupted(format!("a request to {} has no valid URL: {error}", self.url))
        })
    }
}
