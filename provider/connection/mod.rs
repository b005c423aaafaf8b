//! One authenticated HTTP connection to one API server.
//!
//! `kubeconfig` finds the cluster and the user, `session` keeps their credentials fresh, and `transport`
//! carries requests. Retries, rate limits and the Kubernetes API itself belong to the layer above.
//! No error and no `Debug` output of this module holds a credential.

mod credentials;
mod dial;
mod environment;
mod error;
mod exec;
mod kubeconfig;
mod proxy;
mod server;
mod session;
mod tls;
mod transport;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;

pub use environment::Environment;
pub use error::{ConnectError, SendError};

use kubeconfig::Selection;
use proxy::Proxy;
use server::Server;
use session::{Session, Sessions, Settings};

const AGENT: &str = concat!("pulumi-kubernetes/", env!("CARGO_PKG_VERSION"), " (rust)");

/// The provider configuration that names a cluster. An empty string counts as unset.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Source {
    /// A path, a list of paths as in `$KUBECONFIG`, or the YAML or JSON itself. Unset means kubectl's own lookup.
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
    pub cluster: Option<String>,
}

impl Source {
    /// The URL of the server that this names, spelt so that equal servers compare equal. Credentials aren't read.
    pub fn server(&self) -> Result<String, ConnectError> {
        Ok(Server::of(&Selection::load(self, &Environment::of_process())?.cluster)?.url)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source")
            .field("context", &self.context)
            .field("cluster", &self.cluster)
            .finish_non_exhaustive()
    }
}

/// Clones share their sockets and credentials.
#[derive(Clone)]
pub struct Connection {
    settings: Arc<Settings>,
    sessions: Arc<Sessions>,
    headers: HeaderMap,
}

impl Connection {
    /// Reads the kubeconfig and the files that it names. It makes no request and runs no exec plugin.
    pub fn open(source: &Source) -> Result<Self, ConnectError> {
        Self::open_in(source, &Environment::of_process())
    }

    pub fn open_in(source: &Source, environment: &Environment) -> Result<Self, ConnectError> {
        let selection = Selection::load(source, environment)?;
        let server = Server::of(&selection.cluster)?;
        let proxy = Proxy::choose(selection.cluster.proxy_url.as_deref(), &server, environment)?;
        let mut headers = credentials::impersonation(&selection.user)?;
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        let settings = Arc::new(Settings { selection, server, proxy });
        Ok(Self { sessions: Arc::new(Sessions::new(Arc::clone(&settings))?), settings, headers })
    }

    /// The context's namespace or, inside a cluster, the pod's.
    pub fn default_namespace(&self) -> Option<&str> {
        self.settings.selection.namespace.as_deref()
    }

    /// The server's URL, with no trailing slash.
    pub fn server(&self) -> &str {
        &self.settings.server.url
    }

    /// Sends a request whose URI is a path and query, and returns once the response's head has arrived.
    ///
    /// After a 401 it renews the credentials and, if that changes them, sends once more. Nothing that the
    /// server may have acted on is sent again, and only connecting has a time limit.
    /// As with kubectl, an `http://` server gets no credentials.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, SendError> {
        let session = self.sessions.current().await?;
        let response = self.send_in(&session, &request).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let renewed = self.sessions.replace(&session).await?;
        if renewed.credentials == session.credentials {
            return Ok(response);
        }
        drop(response);
        self.send_in(&renewed, &request).await
    }

    async fn send_in(
        &self,
        session: &Session,
        request: &Request<Bytes>,
    ) -> Result<Response<Incoming>, SendError> {
        let mut request = request.clone().map(Full::new);
        *request.uri_mut() = self.settings.server.locate(request.uri())?;
        request.headers_mut().extend(self.headers.clone());
        if let Some(authorization) = &session.credentials.authorization {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
        }
        session.transport.send(request).await
    }

    /// A kubeconfig whose only context is this one, for Helm. It holds credentials.
    pub fn kubeconfig_for_tools(&self) -> String {
        self.settings.selection.to_kubeconfig().to_string()
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("server", &self.server()).finish_non_exhaustive()
    }
}
