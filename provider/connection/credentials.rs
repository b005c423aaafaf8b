//! The credentials that a kubeconfig holds or points to.

use std::fs;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use kube::config::{AuthInfo, AuthProviderConfig, Cluster, ExecConfig};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::ExposeSecret;

use super::ConnectError;
use super::tls::{Identity, Trust};

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Credentials {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    pub expiry: Option<Timestamp>,
}

impl Credentials {
    /// Reads what the user's entry holds, and the files that it names.
    pub fn read(user: &AuthInfo) -> Result<Self, String> {
        let key_data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
        let certificate = data_or_file(
            "client-certificate",
            user.client_certificate_data.as_deref(),
            &user.client_certificate,
        )?;
        let identity =
            identity(certificate, data_or_file("client-key", key_data, &user.client_key)?)?;
        let password = user.password.as_ref().map_or("", ExposeSecret::expose_secret);
        let authorization = match (token(user)?, &user.username, &user.auth_provider) {
            (Some(token), ..) => Some(bearer(&token)?),
            (None, Some(username), _) => Some(basic(username, password)),
            (None, None, Some(provider)) => Some(bearer(oidc_token(provider)?)?),
            (None, None, None) => None,
        };
        Ok(Self { authorization, identity, expiry: None })
    }
}

/// The user's exec plugin, unless the entry has credentials of its own. Those win, as they do with kubectl.
pub(super) fn plugin(user: &AuthInfo) -> Option<&ExecConfig> {
    let own =
        [&user.token_file, &user.username, &user.client_certificate, &user.client_certificate_data];
    user.exec.as_ref().filter(|_| user.token.is_none() && own.iter().all(|field| field.is_none()))
}

pub(super) fn identity(
    certificate: Option<Vec<u8>>,
    key: Option<Vec<u8>>,
) -> Result<Option<Identity>, String> {
    match (certificate, key) {
        (Some(certificate), Some(key)) => Ok(Some(Identity { certificate, key })),
        (None, None) => Ok(None),
        (Some(_), None) => Err("there is a client certificate but no key for it".into()),
        (None, Some(_)) => Err("there is a client key but no certificate for it".into()),
    }
}

/// A token file is rotated, so it beats an inline token while it can be read.
fn token(user: &AuthInfo) -> Result<Option<String>, String> {
    let read = |path: &String| match fs::read_to_string(path) {
        Ok(token) if token.trim().is_empty() => Err(format!("the token file {path} is empty")),
        Ok(token) => Ok(token),
        Err(_) if path.contains("eyJ") => {
            Err("`tokenFile` must be a path; the token itself goes in `token`".into())
        }
        Err(error) => Err(format!("the token file {path} can't be read: {error}")),
    };
    match (user.token_file.as_ref().map(read), &user.token) {
        (None | Some(Err(_)), Some(inline)) => Ok(Some(inline.expose_secret().into())),
        (from_file, _) => from_file.transpose(),
    }
}

/// We never redeem the refresh token: an issuer that rotates it would leave the user's file with a dead one.
fn oidc_token(provider: &AuthProviderConfig) -> Result<&str, String> {
    const WAY_OUT: &str = "run any kubectl command to renew it, or switch to an exec plugin such as `kubectl oidc-login`";
    match (provider.name.as_str(), provider.config.get("id-token").filter(|token| !token.is_empty())) {
        ("oidc", Some(token)) => match expiry_of(token).filter(|expiry| *expiry <= Timestamp::now()) {
            Some(expiry) => Err(format!("the OIDC `id-token` expired at {expiry}; {WAY_OUT}")),
            None => Ok(token),
        },
        ("oidc", None) => Err(format!("the OIDC `id-token` is not set; {WAY_OUT}")),
        ("gcp", _) => Err("the `gcp` auth provider is gone from Kubernetes; use the exec plugin gke-gcloud-auth-plugin".into()),
        ("azure", _) => Err("the `azure` auth provider is gone from Kubernetes; run `kubelogin convert-kubeconfig`".into()),
        (name, _) => Err(format!("there is no auth provider {name:?}; use an exec plugin")),
    }
}

fn expiry_of(jwt: &str) -> Option<Timestamp> {
    let claims: serde_json::Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?)
            .ok()?;
    Timestamp::from_second(claims["exp"].as_i64()?).ok()
}

pub(super) fn bearer(token: &str) -> Result<HeaderValue, String> {
    let mut header = HeaderValue::from_str(&format!("Bearer {}", token.trim()))
        .map_err(|_| "the token holds a line break, or another character that HTTP can't carry")?;
    header.set_sensitive(true);
    Ok(header)
}

pub(super) fn basic(user: &str, password: &str) -> HeaderValue {
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    let mut header =
        HeaderValue::from_str(&format!("Basic {encoded}")).expect("base64 is valid in a header");
    header.set_sensitive(true);
    header
}

pub(super) fn authority(cluster: &Cluster) -> Result<Option<Vec<u8>>, String> {
    data_or_file(
        "certificate-authority",
        cluster.certificate_authority_data.as_deref(),
        &cluster.certificate_authority,
    )
}

pub(super) fn trust(cluster: &Cluster) -> Result<Trust, String> {
    match (authority(cluster)?, cluster.insecure_skip_tls_verify == Some(true)) {
        (Some(_), true) => Err(
            "the cluster has both a certificate authority and `insecure-skip-tls-verify`; drop one"
                .into(),
        ),
        (Some(pem), false) => Trust::from_pem(&pem),
        (None, true) => Ok(Trust::Anyone),
        (None, false) => Ok(Trust::System),
    }
}

fn data_or_file(
    field: &str,
    data: Option<&str>,
    path: &Option<String>,
) -> Result<Option<Vec<u8>>, String> {
    match (data, path) {
        (Some(data), _) => {
            let unwrapped: String = data.split_whitespace().collect();
            BASE64_STANDARD
                .decode(unwrapped)
                .map(Some)
                .map_err(|_| format!("`{field}-data` is not base64"))
        }
        // The key itself, put where its path belongs, must not be quoted as a file's name.
        (None, Some(path)) if path.contains("-----BEGIN") || path.contains("LS0tLS1CRUdJTi") => {
            Err(format!("`{field}` must be a path; the content goes in `{field}-data`, in base64"))
        }
        (None, Some(path)) => fs::read(path)
            .map(Some)
            .map_err(|error| format!("the `{field}` file {path} can't be read: {error}")),
        (None, None) => Ok(None),
    }
}

/// The headers that make the server treat us as another user.
pub(super) fn impersonation(user: &AuthInfo) -> Result<HeaderMap, ConnectError> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    let mut pairs: Vec<(String, &String)> = Vec::new();
    pairs.extend(user.impersonate.iter().map(|name| ("user".into(), name)));
    pairs.extend(user.impersonate_uid.iter().map(|uid| ("uid".into(), uid)));
    pairs.extend(user.impersonate_groups.iter().flatten().map(|group| ("group".into(), group)));
    for (key, values) in user.impersonate_user_extra.iter().flatten() {
        pairs.extend(
            values
                .iter()
                .map(|value| (format!("extra-{}", utf8_percent_encode(key, ESCAPED)), value)),
        );
    }
    if user.impersonate.is_none() && !pairs.is_empty() {
        return Err(ConnectError::Kubeconfig(
            "`as-groups`, `as-uid` and `as-user-extra` need a user in `as`".into(),
        ));
    }
    let header = |(suffix, value): (String, &String)| {
        let name = HeaderName::try_from(format!("impersonate-{suffix}")).ok();
        name.zip(HeaderValue::from_bytes(value.as_bytes()).ok()).ok_or_else(|| {
            ConnectError::Kubeconfig(format!(
                "the {suffix} to impersonate holds a control character"
            ))
        })
    };
    pairs.into_iter().map(header).collect()
}
