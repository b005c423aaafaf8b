//! Caches credentials and renews them, with one renewal at a time however many requests need it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::SendError;
use super::config::Config;
use super::credentials::{self, Credentials, CredentialsError};
use super::exec::{self, ExecError};
use super::oidc::OidcError;
use super::tls::{TlsError, Trust};
use super::transport::Transport;

/// How often token, certificate and authority files are read again. The kubelet rotates those of a pod.
const REREAD_INTERVAL: SignedDuration = SignedDuration::from_secs(60);
/// How long before their expiry an exec plugin's credentials and an ID token are renewed, at most.
const EXPIRY_MARGIN: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub(super) enum AuthError {
    #[error(transparent)]
    ReadCredentials(#[from] CredentialsError),
    #[error(transparent)]
    RunExecPlugin(#[from] ExecError),
    #[error(transparent)]
    RefreshOidc(#[from] OidcError),
    #[error(transparent)]
    ConfigureTls(#[from] TlsError),
    /// The task panicked, or the runtime is shutting down.
    #[error("their renewal was interrupted")]
    RenewalAborted,
}

/// Credentials, with the sockets that may carry them: a client certificate is fixed when a socket opens.
pub(super) struct AuthenticatedTransport {
    pub credentials: Credentials,
    pub transport: Arc<Transport>,
    trust: Trust,
    /// By the wall clock, which unlike a monotonic one goes on while a laptop sleeps.
    renew_at: Timestamp,
}

impl AuthenticatedTransport {
    pub fn trusts_only_the_cluster(&self) -> bool {
        matches!(self.trust, Trust::Authorities(_))
    }

    fn from_files(config: &Config, previous: Option<&Self>) -> Result<Self, AuthError> {
        let credentials = match config.server.is_https && config.exec_plugin().is_none() {
            true => Credentials::read(&config.context.user)?,
            false => Credentials::default(),
        };
        Self::new(config, credentials, Timestamp::now() + REREAD_INTERVAL, previous)
    }

    /// Reuses the previous sockets, unless the client certificate or the certificate authority has changed.
    fn new(
        config: &Config,
        credentials: Credentials,
        renew_at: Timestamp,
        previous: Option<&Self>,
    ) -> Result<Self, AuthError> {
        let trust = match (credentials::trust(&config.context.cluster), previous) {
            // The file may be missing for a moment while it is rotated.
            (Err(_), Some(previous)) => previous.trust.clone(),
            (trust, _) => trust?,
        };
        let transport = match previous {
            Some(previous)
                if previous.trust == trust
                    && previous.credentials.identity == credentials.identity =>
            {
                Arc::clone(&previous.transport)
            }
            _ => {
                let Config { context, server, proxy, .. } = config;
                let (name, identity) =
                    (context.cluster.tls_server_name.as_deref(), credentials.identity.as_ref());
                Arc::new(Transport::new(server, name, proxy.as_ref(), &trust, identity)?)
            }
        };
        Ok(Self { credentials, transport, trust, renew_at })
    }

    async fn renew(
        config: Arc<Config>,
        previous: Arc<Self>,
        was_refused: bool,
    ) -> Result<Self, AuthError> {
        let credentials = match (config.exec_plugin(), &config.oidc) {
            (Some(plugin), _) => exec::run(plugin, &config.context.cluster).await?,
            (None, Some(oidc)) => oidc.authorize(Credentials::read(&config.context.user)?).await?,
            (None, None) => {
                return match Self::from_files(&config, Some(&previous)) {
                    // A file may be missing for a moment while it is rotated, and what we have still works.
                    Err(_) if !was_refused => Self::new(
                        &config,
                        previous.credentials.clone(),
                        Timestamp::now() + REREAD_INTERVAL,
                        Some(&previous),
                    ),
                    renewed => renewed,
                };
            }
        };
        let renew_at = credentials
            .expiry
            .map_or(Timestamp::MAX, |expiry| renewal_time(Timestamp::now(), expiry));
        Self::new(&config, credentials, renew_at, Some(&previous))
    }
}

fn renewal_time(now: Timestamp, expiry: Timestamp) -> Timestamp {
    let margin = (expiry.duration_since(now) / 5).clamp(SignedDuration::ZERO, EXPIRY_MARGIN);
    expiry.checked_sub(margin).unwrap_or(expiry)
}

/// The credentials in use, shared by all requests of a connection.
pub(super) struct CredentialCache {
    config: Arc<Config>,
    state: Mutex<State>,
}

struct State {
    current: Arc<AuthenticatedTransport>,
    /// A task of its own, so that a request that is cancelled doesn't end a sign-in that others wait for.
    renewal: Option<JoinHandle<Result<AuthenticatedTransport, AuthError>>>,
    /// When the last renewal ended, and how.
    last_renewal: Option<(Instant, Result<Arc<AuthenticatedTransport>, SendError>)>,
}

impl CredentialCache {
    pub fn new(config: Arc<Config>) -> Result<Self, AuthError> {
        let mut initial = AuthenticatedTransport::from_files(&config, None)?;
        if config.exec_plugin().is_some() || config.oidc.is_some() {
            initial.renew_at = Timestamp::MIN;
        }
        Ok(Self {
            config,
            state: Mutex::new(State {
                current: Arc::new(initial),
                renewal: None,
                last_renewal: None,
            }),
        })
    }

    /// Renews the credentials first if they are due.
    pub async fn current(&self) -> Result<Arc<AuthenticatedTransport>, SendError> {
        self.get_or_renew(None).await
    }

    /// What to use now that the server has answered `refused` with a 401.
    pub async fn replace(
        &self,
        refused: &Arc<AuthenticatedTransport>,
    ) -> Result<Arc<AuthenticatedTransport>, SendError> {
        self.get_or_renew(Some(refused)).await
    }

    async fn get_or_renew(
        &self,
        refused: Option<&Arc<AuthenticatedTransport>>,
    ) -> Result<Arc<AuthenticatedTransport>, SendError> {
        let asked = Instant::now();
        let state = &mut *self.state.lock().await;
        // Requests that queued behind a renewal share its result, even a failure or an expired token.
        // Otherwise each of them would run the exec plugin again.
        if let Some((_, result)) = state.last_renewal.as_ref().filter(|(ended, _)| *ended > asked) {
            return result.clone();
        }
        // A renewal whose request was cancelled may have failed long ago.
        if let Some(ended) = state.renewal.take_if(|it| it.is_finished())
            && let Ok(Ok(renewed)) = ended.await
        {
            state.current = Arc::new(renewed);
        }
        let was_refused = refused.is_some_and(|refused| Arc::ptr_eq(refused, &state.current));
        if !was_refused && state.renewal.is_none() && Timestamp::now() < state.current.renew_at {
            return Ok(Arc::clone(&state.current));
        }
        let renewal = state.renewal.get_or_insert_with(|| {
            tokio::spawn(AuthenticatedTransport::renew(
                Arc::clone(&self.config),
                Arc::clone(&state.current),
                was_refused,
            ))
        });
        let result = renewal
            .await
            .unwrap_or(Err(AuthError::RenewalAborted))
            .map(Arc::new)
            .map_err(|error| SendError::no_credentials(&self.config.server.url, error));
        state.renewal = None;
        state.last_renewal = Some((Instant::now(), result.clone()));
        if let Ok(renewed) = &result {
            state.current = Arc::clone(renewed);
        }
        result
    }
}
