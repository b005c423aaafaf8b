//! `auth-provider: oidc`: uses the kubeconfig's ID token, and redeems its refresh token for the next.

mod file;
mod issuer;

use std::collections::HashMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::Environment;
use super::credentials::{self, Credentials, CredentialsError};
use super::kubeconfig::{ResolvedContext, UserFile};
use issuer::IssuerError;

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";

/// A token with less time left is refreshed. That outlasts the margin of the cache.
const MARGIN: SignedDuration = SignedDuration::from_secs(31);
/// A program such as Helm can't refresh its token, so it gets one that lasts this long, or half of its life.
const TOOL_MARGIN: SignedDuration = SignedDuration::from_mins(5);

type Settings = HashMap<String, String>;

#[derive(Debug, thiserror::Error)]
pub(super) enum OidcError {
    #[error(
        "the OIDC `id-token` has expired or is not set, and there is no `{0}` to refresh it with; sign in again"
    )]
    Missing(&'static str),
    #[error("the OIDC `id-token` can't be refreshed: {0}")]
    Issuer(#[from] IssuerError),
    #[error(
        "the OIDC `id-token` can't be refreshed while {0} exists; delete that file if no kubectl is running"
    )]
    Locked(String),
    #[error(
        "the OIDC `id-token` can't be refreshed while another run holds {0}.refresh-lock; try again, or delete that file if none is running"
    )]
    Busy(String),
    #[error(transparent)]
    Credentials(#[from] CredentialsError),
}

pub(super) struct Oidc {
    /// The auth provider's `config`, with the newest tokens.
    settings: Mutex<Settings>,
    /// Held during a refresh. It has the ID token whose refresh for a tool last failed.
    refreshing: tokio::sync::Mutex<Option<String>>,
    file: Option<UserFile>,
    environment: Environment,
    warning: Mutex<Option<String>>,
}

impl Oidc {
    /// `None` unless the user has this auth provider, and no token or password that beats it.
    pub fn of(context: &ResolvedContext, environment: &Environment) -> Option<Self> {
        let user = &context.user;
        let is_beaten =
            user.token.is_some() || user.token_file.is_some() || user.username.is_some();
        let provider = user.auth_provider.as_ref().filter(|it| it.name == "oidc" && !is_beaten)?;
        let (file, environment) = (context.user_file.clone(), environment.clone());
        Some(Self {
            settings: Mutex::new(provider.config.clone()),
            refreshing: Default::default(),
            file,
            environment,
            warning: Mutex::default(),
        })
    }

    pub fn take_warning(&self) -> Option<String> {
        self.warning.lock().take()
    }

    pub fn id_token(&self) -> Option<String> {
        setting(&self.settings.lock(), ID_TOKEN).ok().map(Into::into)
    }

    /// Adds an ID token that is valid, refreshing it if need be.
    pub async fn authorize(&self, credentials: Credentials) -> Result<Credentials, OidcError> {
        let _refreshing = self.refreshing.lock().await;
        let result = self.make_last(MARGIN).await;
        let settings = self.settings.lock();
        if !lasts(&settings, SignedDuration::ZERO) {
            result?;
        }
        let token = setting(&settings, ID_TOKEN)?;
        let authorization = Some(credentials::bearer(token)?);
        Ok(Credentials { authorization, expiry: expiry_of(token), ..credentials })
    }

    /// Refreshes a token that might expire under a tool. It fails only if there is no valid one.
    pub async fn renew_for_tools(&self) -> Result<(), OidcError> {
        let mut failed = self.refreshing.lock().await;
        let token = self.id_token();
        // An issuer that is down would otherwise hold up each of many charts.
        let margin = match &token {
            Some(token) if failed.as_ref() != Some(token) => tool_margin(token),
            _ => SignedDuration::ZERO,
        };
        let Err(error) = self.make_last(margin).await else { return Ok(()) };
        *failed = token;
        if lasts(&self.settings.lock(), SignedDuration::ZERO) { Ok(()) } else { Err(error) }
    }

    async fn make_last(&self, margin: SignedDuration) -> Result<(), OidcError> {
        let known = self.settings.lock().clone();
        if !lasts(&known, margin) {
            let refreshed = self.refresh(&known, margin).await?;
            *self.settings.lock() = refreshed;
        }
        Ok(())
    }

    /// An issuer may take each refresh token only once. So those who share the file take turns,
    /// and each starts from what the one before has saved.
    async fn refresh(
        &self,
        known: &Settings,
        margin: SignedDuration,
    ) -> Result<Settings, OidcError> {
        let Some(user_file) = &self.file else { return self.redeem(known).await };
        let busy = || OidcError::Busy(user_file.path.display().to_string());
        let _turn = file::Turn::take(&user_file.path).await.ok_or_else(busy)?;
        let lock = file::Lock::take(&user_file.path).await.map_err(OidcError::Locked)?;
        let saved = file::read(user_file).unwrap_or_else(|| known.clone());
        drop(lock);
        // A file that could not be written is behind.
        let expiry = |settings| setting(settings, ID_TOKEN).ok().and_then(expiry_of);
        let newest = if expiry(&saved) >= expiry(known) { &saved } else { known };
        if lasts(newest, margin) {
            return Ok(newest.clone());
        }
        let redeemed = self.redeem(newest).await;
        // The old refresh token may be spent now, so a lock that stays must not cost us the new one.
        let _lock = file::Lock::take(&user_file.path).await;
        // kubectl takes no turn, and may have been faster.
        let is_new = |it: &Settings| it.get(ID_TOKEN) != saved.get(ID_TOKEN) && lasts(it, MARGIN);
        if let Some(theirs) = file::read(user_file).filter(is_new) {
            return Ok(theirs);
        }
        let refreshed = redeemed?;
        if let Err(cause) = file::save(user_file, &saved, &refreshed) {
            let path = user_file.path.display();
            *self.warning.lock() = Some(format!(
                "The new OIDC tokens are not saved in {path}, so you may have to sign in again: {cause}"
            ));
        }
        Ok(refreshed)
    }

    async fn redeem(&self, settings: &Settings) -> Result<Settings, OidcError> {
        let request = issuer::Refresh {
            refresh_token: setting(settings, REFRESH_TOKEN)?,
            issuer: setting(settings, "idp-issuer-url")?,
            client_id: setting(settings, "client-id")?,
            client_secret: setting(settings, "client-secret").unwrap_or_default(),
            authority: setting(settings, "idp-certificate-authority").ok(),
            authority_data: setting(settings, "idp-certificate-authority-data").ok(),
            environment: &self.environment,
        };
        let (tokens, mut refreshed) = (request.send().await?, settings.clone());
        refreshed.insert(ID_TOKEN.into(), tokens.id_token);
        refreshed.extend(tokens.refresh_token.map(|token| (REFRESH_TOKEN.into(), token)));
        Ok(refreshed)
    }
}

fn setting<'a>(settings: &'a Settings, key: &'static str) -> Result<&'a str, OidcError> {
    settings.get(key).map(String::as_str).filter(|it| !it.is_empty()).ok_or(OidcError::Missing(key))
}

/// The server decides whether a token without an expiry is valid.
fn lasts(settings: &Settings, time: SignedDuration) -> bool {
    let token = setting(settings, ID_TOKEN);
    token.is_ok_and(|token| expiry_of(token).is_none_or(|expiry| expiry > Timestamp::now() + time))
}

fn tool_margin(jwt: &str) -> SignedDuration {
    let life =
        expiry_of(jwt).zip(time_in(jwt, "iat")).map(|(end, start)| end.duration_since(start));
    life.map_or(TOOL_MARGIN, |life| (life / 2).clamp(MARGIN, TOOL_MARGIN))
}

fn expiry_of(jwt: &str) -> Option<Timestamp> {
    time_in(jwt, "exp")
}

fn time_in(jwt: &str, claim: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?;
    let claims: serde_json::Value = serde_json::from_slice(&claims).ok()?;
    Timestamp::from_second(claims[claim].as_f64()? as i64).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_lived_token_is_not_refreshed_for_every_tool() {
        for (claims, seconds) in [
            (r#"{"iat": 0, "exp": 3600}"#, 300),
            (r#"{"iat": 0, "exp": 300}"#, 150),
            (r#"{"iat": 0, "exp": 40}"#, 31),
            (r#"{"exp": 40}"#, 300),
        ] {
            let token = format!("a.{}.c", BASE64_URL_SAFE_NO_PAD.encode(claims));
            assert_eq!(tool_margin(&token).as_secs(), seconds, "{claims}");
        }
    }
}
