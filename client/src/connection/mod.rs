//! One authenticated HTTP connection to one API server.
//!
//! `kubeconfig` finds the cluster and the user, `credential_cache` keeps the credentials fresh, and
//! `transport` carries requests. Retries, rate limits and the Kubernetes API itself belong to the
//! layer above. No error and no `Debug` output of this module holds a credential.

mod config;
mod credential_cache;
mod credentials;
mod dial;
mod environment;
mod error;
mod exec;
mod kubeconfig;
mod oidc;
mod proxy;
mod redirect;
mod server;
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

use config::Config;
use credential_cache::{AuthenticatedTransport, CredentialCache};
use kubeconfig::ResolvedContext;
use oidc::Oidc;
use proxy::Proxy;
use server::Server;

const AGENT: &str = concat!("pulumi-kubernetes/", env!("CARGO_PKG_VERSION"), " (rust)");

const MAX_REDIRECTS: usize = 10;

/// Which cluster to connect to, as with kubectl's flags of the same names. An empty string counts as unset.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Source {
    /// A path, a list of paths as in `$KUBECONFIG`, or the YAML or JSON itself. Unset means kubectl's own lookup.
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
    pub cluster: Option<String>,
}

impl Source {
    /// The URL of the server that this names, normalized so that equal servers compare equal. Credentials aren't read.
    pub fn server(&self) -> Result<String, ConnectError> {
        let (_, server) = self.resolve(&Environment::of_process())?;
        Ok(server.url)
    }

    fn resolve(
        &self,
        environment: &Environment,
    ) -> Result<(ResolvedContext, Server), ConnectError> {
        let context = ResolvedContext::load(self, environment)
            .map_err(ConnectError::kubeconfig)?
            .ok_or(ConnectError::NotConfigured)?;
        let server = Server::of(&context.cluster).map_err(ConnectError::kubeconfig)?;
        Ok((context, server))
    }
}

/// Whether a `kubeconfig` is the text itself, so that nothing on this machine decides which cluster it names.
pub fn is_given_as_text(kubeconfig: &str) -> bool {
    !kubeconfig.is_empty() && kubeconfig::is_content(kubeconfig)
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
    config: Arc<Config>,
    credential_cache: Arc<CredentialCache>,
    headers: HeaderMap,
}

impl Connection {
    /// Reads the kubeconfig and the files that it names. It makes no request and runs no exec plugin.
    pub fn open(source: &Source) -> Result<Self, ConnectError> {
        Self::open_in(source, &Environment::of_process())
    }

    pub fn open_in(source: &Source, environment: &Environment) -> Result<Self, ConnectError> {
        let (context, server) = source.resolve(environment)?;
        let proxy = Proxy::choose(context.cluster.proxy_url.as_deref(), &server, environment)
            .map_err(ConnectError::kubeconfig)?;
        let mut headers =
            credentials::impersonation(&context.user).map_err(ConnectError::kubeconfig)?;
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        let oidc = Oidc::of(&context, environment).filter(|_| server.is_https);
        let config = Arc::new(Config { context, server, proxy, oidc });
        let credential_cache =
            CredentialCache::new(Arc::clone(&config)).map_err(ConnectError::kubeconfig)?;
        Ok(Self { config, credential_cache: Arc::new(credential_cache), headers })
    }

    /// The context's namespace or, inside a cluster, the pod's.
    pub fn default_namespace(&self) -> Option<&str> {
        self.config.context.namespace.as_deref()
    }

    /// The server's URL, with no trailing slash.
    pub fn server(&self) -> &str {
        &self.config.server.url
    }

    /// Empty inside a pod.
    pub fn context_name(&self) -> &str {
        &self.config.context.name
    }

    pub fn is_loopback(&self) -> bool {
        self.config.server.address.is_loopback()
    }

    /// The cluster's certificate authority in PEM. It is empty if the kubeconfig names none.
    pub fn authority(&self) -> Vec<u8> {
        // The connection has read it once already, when it was opened.
        credentials::authority(&self.config.context.cluster).ok().flatten().unwrap_or_default()
    }

    /// Sends a request whose URI is a path and query, and returns once the response's head has arrived.
    ///
    /// After a 401 it renews the credentials and, if that changes them, sends once more. Nothing that the
    /// server may have acted on is sent again, and only connecting has a time limit.
    /// As with kubectl, an `http://` server gets no credentials.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, SendError> {
        let authenticated = self.credential_cache.current().await?;
        let response = self.send_with(&authenticated, &request).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let renewed = self.credential_cache.replace(&authenticated).await?;
        if renewed.credentials == authenticated.credentials {
            return Ok(response);
        }
        drop(response);
        self.send_with(&renewed, &request).await
    }

    async fn send_with(
        &self,
        authenticated: &AuthenticatedTransport,
        request: &Request<Bytes>,
    ) -> Result<Response<Incoming>, SendError> {
        let mut request = request.clone().map(Full::new);
        *request.uri_mut() = self.config.server.locate(request.uri())?;
        request.headers_mut().extend(self.headers.clone());
        if let Some(authorization) = &authenticated.credentials.authorization {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
        }
        for _ in 0..MAX_REDIRECTS {
            let response = authenticated.transport.send(request.clone()).await?;
            match redirect::target(&request, &response, authenticated.trusts_only_the_cluster())? {
                Some(target) => *request.uri_mut() = target,
                None => return Ok(response),
            }
        }
        Err(SendError::Redirected(format!("{} redirects too many times", self.server())))
    }

    /// What the user should know of the last renewal of the credentials. It is given once.
    pub fn take_warning(&self) -> Option<String> {
        self.config.oidc.as_ref()?.take_warning()
    }

    /// Renews what a program can't renew by itself from [`kubeconfig_for_tools`](Self::kubeconfig_for_tools).
    pub async fn renew_for_tools(&self) -> Result<(), SendError> {
        let config = Arc::clone(&self.config);
        // A task of its own, so that a cancelled caller loses no token that the issuer has given.
        let renewal = tokio::spawn(async move {
            let Some(oidc) = &config.oidc else { return Ok(()) };
            oidc.renew_for_tools().await
        });
        let renewed = renewal.await.map_err(|it| SendError::no_credentials(self.server(), it))?;
        renewed.map_err(|it| SendError::no_credentials(self.server(), it))
    }

    /// A kubeconfig whose only context is this one, for a program such as Helm. It holds credentials.
    pub fn kubeconfig_for_tools(&self) -> String {
        self.config
            .context
            .to_kubeconfig(self.config.oidc.as_ref().and_then(Oidc::id_token))
            .to_string()
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("server", &self.server()).finish_non_exhaustive()
    }
}
