//! The credentials that a kubeconfig holds or points to.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use kube::config::{AuthInfo, AuthProviderConfig, Cluster, ExecConfig};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::ExposeSecret;

use super::tls::{Identity, TlsError, Trust};
use crate::files;

/// The size of a file with a token, a key or certificates.
const MAX_FILE: usize = 16 << 20;

/// A variant holds a path only once it is known not to be a token or a key in the wrong field.
#[derive(Debug, thiserror::Error)]
pub(super) enum CredentialsError {
    #[error("`{field}-data` is not base64")]
    DecodeData { field: &'static str },
    #[error("`{field}` must be a path; the content goes in `{field}-data`, in base64")]
    PemInPlaceOfPath { field: &'static str },
    #[error("the `{field}` file {path} can't be read: {source}")]
    ReadFile { field: &'static str, path: String, source: io::Error },
    #[error("there is a client certificate but no key for it")]
    MissingKey,
    #[error("there is a client key but no certificate for it")]
    MissingCertificate,
    #[error("`tokenFile` must be a path; the token itself goes in `token`")]
    TokenInPlaceOfPath,
    #[error("the token file {path} can't be read: {source}")]
    ReadTokenFile { path: String, source: io::Error },
    #[error("the token file {path} is empty")]
    EmptyTokenFile { path: String },
    #[error("the token contains a line break, or another character that an HTTP header can't have")]
    EncodeToken,
    #[error(
        "Kubernetes has removed the `gcp` auth provider; use the exec plugin gke-gcloud-auth-plugin"
    )]
    GcpAuthProvider,
    #[error("Kubernetes has removed the `azure` auth provider; run `kubelogin convert-kubeconfig`")]
    AzureAuthProvider,
    #[error("there is no auth provider {0:?}; use an exec plugin")]
    UnknownAuthProvider(String),
    #[error(
        "the cluster has both a certificate authority and `insecure-skip-tls-verify`; remove `insecure-skip-tls-verify`"
    )]
    AuthorityWithSkipVerify,
    #[error(transparent)]
    LoadAuthority(TlsError),
    #[error("`as-groups`, `as-uid` and `as-user-extra` need a user in `as`")]
    ImpersonationWithoutUser,
    #[error("the {header} to impersonate holds a control character")]
    EncodeImpersonation { header: String },
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Credentials {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    pub expiry: Option<Timestamp>,
}

impl Credentials {
    /// Reads what the user's entry holds, and the files that it names.
    pub fn read(user: &AuthInfo) -> Result<Self, CredentialsError> {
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
            (None, None, Some(provider)) => check_auth_provider(provider).map(|()| None)?,
            (None, None, None) => None,
        };
        Ok(Self { authorization, identity, expiry: None })
    }
}

/// The user's exec plugin, unless the entry has credentials of its own. Those win, as they do with kubectl.
pub(super) fn exec_plugin(user: &AuthInfo) -> Option<&ExecConfig> {
    let own =
        [&user.token_file, &user.username, &user.client_certificate, &user.client_certificate_data];
    user.exec.as_ref().filter(|_| user.token.is_none() && own.iter().all(|field| field.is_none()))
}

pub(super) fn identity(
    certificate: Option<Vec<u8>>,
    key: Option<Vec<u8>>,
) -> Result<Option<Identity>, CredentialsError> {
    match (certificate, key) {
        (Some(certificate), Some(key)) => Ok(Some(Identity { certificate, key })),
        (None, None) => Ok(None),
        (Some(_), None) => Err(CredentialsError::MissingKey),
        (None, Some(_)) => Err(CredentialsError::MissingCertificate),
    }
}

/// A token file is rotated, so it is preferred. As in client-go, an inline token is the fallback.
fn token(user: &AuthInfo) -> Result<Option<String>, CredentialsError> {
    let read = |path: &String| match read_text(path) {
        Ok(token) if token.trim().is_empty() => {
            Err(CredentialsError::EmptyTokenFile { path: path.clone() })
        }
        Ok(token) => Ok(token),
        // Every JWT starts with `eyJ`, and a token must not be quoted as a file's name.
        Err(_) if path.contains("eyJ") => Err(CredentialsError::TokenInPlaceOfPath),
        Err(source) => Err(CredentialsError::ReadTokenFile { path: path.clone(), source }),
    };
    match (user.token_file.as_ref().map(read), &user.token) {
        (None | Some(Err(_)), Some(inline)) => Ok(Some(inline.expose_secret().into())),
        (from_file, _) => from_file.transpose(),
    }
}

fn read_text(path: &str) -> io::Result<String> {
    io::read_to_string(&files::read(path.as_ref(), MAX_FILE)?[..])
}

/// The module `oidc` gives the token of the one auth provider that Kubernetes still has.
fn check_auth_provider(provider: &AuthProviderConfig) -> Result<(), CredentialsError> {
    match provider.name.as_str() {
        "oidc" => Ok(()),
        "gcp" => Err(CredentialsError::GcpAuthProvider),
        "azure" => Err(CredentialsError::AzureAuthProvider),
        name => Err(CredentialsError::UnknownAuthProvider(name.into())),
    }
}

pub(super) fn bearer(token: &str) -> Result<HeaderValue, CredentialsError> {
    let mut header = HeaderValue::from_str(&format!("Bearer {}", token.trim()))
        .map_err(|_| CredentialsError::EncodeToken)?;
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

pub(super) fn authority(cluster: &Cluster) -> Result<Option<Vec<u8>>, CredentialsError> {
    data_or_file(
        "certificate-authority",
        cluster.certificate_authority_data.as_deref(),
        &cluster.certificate_authority,
    )
}

pub(super) fn trust(cluster: &Cluster) -> Result<Trust, CredentialsError> {
    match (authority(cluster)?, cluster.insecure_skip_tls_verify == Some(true)) {
        (Some(_), true) => Err(CredentialsError::AuthorityWithSkipVerify),
        (Some(pem), false) => Trust::from_pem(&pem).map_err(CredentialsError::LoadAuthority),
        (None, true) => Ok(Trust::Insecure),
        (None, false) => Ok(Trust::System),
    }
}

fn data_or_file(
    field: &'static str,
    data: Option<&str>,
    path: &Option<String>,
) -> Result<Option<Vec<u8>>, CredentialsError> {
    match (data, path) {
        (Some(data), _) => {
            let unwrapped: String = data.split_whitespace().collect();
            BASE64_STANDARD
                .decode(unwrapped)
                .map(Some)
                .map_err(|_| CredentialsError::DecodeData { field })
        }
        // The key itself, put where its path belongs, must not be quoted as a file's name.
        (None, Some(path)) if path.contains("-----BEGIN") || path.contains("LS0tLS1CRUdJTi") => {
            Err(CredentialsError::PemInPlaceOfPath { field })
        }
        (None, Some(path)) => files::read(path.as_ref(), MAX_FILE)
            .map(Some)
            .map_err(|source| CredentialsError::ReadFile { field, path: path.clone(), source }),
        (None, None) => Ok(None),
    }
}

/// The headers that make the server treat us as another user.
pub(super) fn impersonation(user: &AuthInfo) -> Result<HeaderMap, CredentialsError> {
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
        return Err(CredentialsError::ImpersonationWithoutUser);
    }
    let header = |(suffix, value): (String, &String)| {
        let name = HeaderName::try_from(format!("impersonate-{suffix}")).ok();
        name.zip(HeaderValue::from_bytes(value.as_bytes()).ok())
            .ok_or(CredentialsError::EncodeImpersonation { header: suffix })
    };
    pairs.into_iter().map(header).collect()
}
