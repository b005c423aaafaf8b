//! Keeps credentials fresh, with one renewal at a time however many requests need it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::credentials::{self, Credentials};
use super::kubeconfig::Selection;
use super::proxy::Proxy;
use super::server::Server;
use super::tls::Trust;
use super::transport::Transport;
use super::{ConnectError, SendError, exec};

/// How often token, certificate and authority files are read again. A pod's are rotated under it.
const REREAD_INTERVAL: SignedDuration = SignedDuration::from_secs(60);
/// How long before their expiry a plugin's credentials are renewed, at most.
const EXPIRY_MARGIN: SignedDuration = SignedDuration::from_secs(30);

pub(super) struct Settings {
    pub selection: Selection,
    pub server: Server,
    pub proxy: Option<Proxy>,
}

impl Settings {
    fn plugin(&self) -> Option<&kube::config::ExecConfig> {
        credentials::plugin(&self.selection.user).filter(|_| self.server.is_https)
    }
}

/// Credentials, and the sockets that go with them.
pub(super) struct Session {
    pub credentials: Credentials,
    pub transport: Arc<Transport>,
    trust: Trust,
    /// By the wall clock, which unlike a monotonic one goes on while a laptop sleeps.
    renew_at: Timestamp,
}

impl Session {
    fn from_files(settings: &Settings, previous: Option<&Self>) -> Result<Self, String> {
        let credentials = match settings.server.is_https && settings.plugin().is_none() {
            true => Credentials::read(&settings.selection.user)?,
            false => Credentials::default(),
        };
        Self::new(settings, credentials, Timestamp::now() + REREAD_INTERVAL, previous)
    }

    /// Keeps the sockets of the previous session, unless they show another certificate or trust another authority.
    fn new(
        settings: &Settings,
        credentials: Credentials,
        renew_at: Timestamp,
        previous: Option<&Self>,
    ) -> Result<Self, String> {
        let trust = match (credentials::trust(&settings.selection.cluster), previous) {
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
            _ => Arc::new(Transport::new(settings, &trust, credentials.identity.as_ref())?),
        };
        Ok(Self { credentials, transport, trust, renew_at })
    }

    async fn renew(
        settings: Arc<Settings>,
        previous: Arc<Self>,
        was_refused: bool,
    ) -> Result<Self, String> {
        let Some(plugin) = settings.plugin() else {
            return match Self::from_files(&settings, Some(&previous)) {
                // A file may be missing for a moment while it is rotated, and what we have still works.
                Err(_) if !was_refused => Self::new(
                    &settings,
                    previous.credentials.clone(),
                    Timestamp::now() + REREAD_INTERVAL,
                    Some(&previous),
                ),
                renewed => renewed,
            };
        };
        let credentials = exec::run(plugin, &settings.selection.cluster).await?;
        let renew_at = credentials
            .expiry
            .map_or(Timestamp::MAX, |expiry| renewal_time(Timestamp::now(), expiry));
        Self::new(&settings, credentials, renew_at, Some(&previous))
    }
}

fn renewal_time(now: Timestamp, expiry: Timestamp) -> Timestamp {
    let margin = (expiry.duration_since(now) / 5).clamp(SignedDuration::ZERO, EXPIRY_MARGIN);
    expiry.checked_sub(margin).unwrap_or(expiry)
}

pub(super) struct Sessions {
    settings: Arc<Settings>,
    state: Mutex<State>,
}

struct State {
    session: Arc<Session>,
    /// A task of its own, so that a request that is cancelled doesn't end a sign-in that others wait for.
    renewal: Option<JoinHandle<Result<Session, String>>>,
    /// When the last renewal ended, and how.
    renewed: Option<(Instant, Result<Arc<Session>, SendError>)>,
}

impl Sessions {
    pub fn new(settings: Arc<Settings>) -> Result<Self, ConnectError> {
        let mut session = Session::from_files(&settings, None).map_err(ConnectError::Kubeconfig)?;
        if settings.plugin().is_some() {
            session.renew_at = Timestamp::MIN;
        }
        Ok(Self {
            settings,
            state: Mutex::new(State { session: Arc::new(session), renewal: None, renewed: None }),
        })
    }

    pub async fn current(&self) -> Result<Arc<Session>, SendError> {
        self.other_than(None).await
    }

    /// The session to use now that the server has refused this one.
    pub async fn replace(&self, refused: &Arc<Session>) -> Result<Arc<Session>, SendError> {
        self.other_than(Some(refused)).await
    }

    async fn other_than(&self, refused: Option<&Arc<Session>>) -> Result<Arc<Session>, SendError> {
        let asked = Instant::now();
        let state = &mut *self.state.lock().await;
        // Whoever queued behind a renewal shares its result, even a failure or a token that is already old.
        if let Some((_, result)) = state.renewed.as_ref().filter(|(ended, _)| *ended > asked) {
            return result.clone();
        }
        let was_refused = refused.is_some_and(|refused| Arc::ptr_eq(refused, &state.session));
        if !was_refused && state.renewal.is_none() && Timestamp::now() < state.session.renew_at {
            return Ok(Arc::clone(&state.session));
        }
        let renewal = state.renewal.get_or_insert_with(|| {
            tokio::spawn(Session::renew(
                Arc::clone(&self.settings),
                Arc::clone(&state.session),
                was_refused,
            ))
        });
        let result = renewal
            .await
            .unwrap_or_else(|_| Err("the renewal was cut short".into()))
            .map(Arc::new)
            .map_err(|problem| {
                SendError::Credentials(format!(
                    "no credentials for {}: {problem}",
                    self.settings.server.url
                ))
            });
        state.renewal = None;
        state.renewed = Some((Instant::now(), result.clone()));
        if let Ok(session) = &result {
            state.session = Arc::clone(session);
        }
        result
    }
}
