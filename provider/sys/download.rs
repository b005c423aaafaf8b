//! Reads manifests and assets, from files and over HTTP.

use std::error::Error;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use provider_core::manifest::MAX_BYTES;
use reqwest::{Client, StatusCode};
use tokio::sync::Semaphore;

use super::memo::Memo;
use super::url::{self, Url};
use super::{SysError, files};

/// How long a server may take to accept the connection, or to send the next part of its answer.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// How long one request may take in all.
const TIME_LIMIT: Duration = Duration::from_secs(300);
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// How many downloads run at once.
static PERMITS: Semaphore = Semaphore::const_new(16);

/// Downloads files, and remembers each one's contents for the rest of the run.
#[derive(Default)]
pub struct Downloads {
    bodies: Memo<Url, Bytes>,
}

impl Downloads {
    /// Reads a path, or a `file`, `http` or `https` URL. Each URL is downloaded once.
    pub async fn read(&self, location: &str) -> Result<Bytes, SysError> {
        let Some(url) = url::parse(location) else { return read_file(Path::new(location)).await };
        let body = match (url.scheme(), url.to_file_path()) {
            ("file", Ok(path)) => return read_file(&path).await,
            ("http" | "https", _) => self.bodies.get(url.clone(), get_with_retries(&url)).await,
            _ => Err(Failure::Scheme),
        };
        body.map_err(|cause| {
            SysError::Invalid(format!("cannot download {}: {cause}", url::redacted(location)))
        })
    }
}

/// Reads a file of at most [`MAX_BYTES`], without blocking an async worker.
pub async fn read_file(path: &Path) -> Result<Bytes, SysError> {
    let failed = SysError::io(format!("read {}", url::redacted(&path.to_string_lossy())));
    let path = path.to_owned();
    let bytes = files::blocking(move || client::files::read(&path, MAX_BYTES)).await;
    let bytes = bytes.map_err(failed)?;
    Ok(bytes.into())
}

/// Why a download has failed.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("only http, https and local file URLs can be read")]
    Scheme,
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("it is over the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("{}", root_cause(.0))]
    Transport(reqwest::Error),
}

impl Failure {
    /// Whether another try may succeed.
    fn is_temporary(&self) -> bool {
        match self {
            Self::Status(status) => {
                status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
            }
            Self::Transport(error) => !error.is_timeout() && !error.is_redirect(),
            Self::Scheme | Self::TooLarge => false,
        }
    }
}

/// Downloads the URL, and tries again after each of the [`RETRY_DELAYS`] while the failure is temporary.
async fn get_with_retries(url: &Url) -> Result<Bytes, Failure> {
    let _permit = PERMITS.acquire().await;
    let client = client(url)?;
    for delay in RETRY_DELAYS {
        match get(&client, url).await {
            Err(failure) if failure.is_temporary() => tokio::time::sleep(delay).await,
            result => return result,
        }
    }
    get(&client, url).await
}

/// An HTTP client for this URL. It uses the environment's proxy, unless the URL is on this machine.
fn client(url: &Url) -> reqwest::Result<Client> {
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "the cluster's connection uses ring too")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("pulumi-resource-kubernetes/", env!("CARGO_PKG_VERSION")))
        .referer(false)
        .connect_timeout(SILENCE_LIMIT)
        .read_timeout(SILENCE_LIMIT)
        .timeout(TIME_LIMIT);
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local =
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    if is_local {
        builder = builder.no_proxy();
    }
    builder.build()
}

/// Sends one request, and returns a body of at most [`MAX_BYTES`].
async fn get(client: &Client, url: &Url) -> Result<Bytes, Failure> {
    let mut response = client.get(url.clone()).send().await?;
    let status = response.status();
    if status != StatusCode::OK {
        return Err(Failure::Status(status));
    }
    if response.content_length().is_some_and(|length| length > MAX_BYTES as u64) {
        return Err(Failure::TooLarge);
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_BYTES {
            return Err(Failure::TooLarge);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}

/// Takes the URL out of the error, since it may hold a password.
impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self::Transport(error.without_url())
    }
}

/// The innermost error, which says what went wrong, such as "connection refused".
fn root_cause(error: &reqwest::Error) -> &dyn Error {
    let mut cause: &dyn Error = error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause
}
