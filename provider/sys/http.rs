//! What all of the plugin's own downloads share: the client's settings, redirects, the size limit and the errors.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use provider_core::manifest::MAX_BYTES;
use reqwest::header::{AUTHORIZATION, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, RequestBuilder, Response, StatusCode};
use tokio::sync::Semaphore;

use super::url::Url;

/// How long a server may take to accept the connection, or to send the next part of its answer.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// How long one request may take in all.
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// How many redirects one request may follow.
const REDIRECT_LIMIT: usize = 10;

/// How many downloads run at once.
pub(super) static PERMITS: Semaphore = Semaphore::const_new(16);

/// Why a download has failed.
#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error("only http, https and local file URLs can be read")]
    Scheme,
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("it is over the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the server redirects more than {REDIRECT_LIMIT} times")]
    TooManyRedirects,
    #[error("{}", root_cause(.0))]
    Transport(reqwest::Error),
}

impl HttpError {
    /// Whether another try may succeed.
    pub(super) fn is_temporary(&self) -> bool {
        match self {
            Self::Status(status) => {
                status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
            }
            Self::Transport(error) => !error.is_timeout() && !error.is_builder(),
            Self::Scheme | Self::TooLarge | Self::TooManyRedirects => false,
        }
    }
}

/// Takes the URL out of the error, since it may hold a password.
impl From<reqwest::Error> for HttpError {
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

/// Whether the URL is on this machine.
pub(super) fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Starts an HTTP client for this URL. It uses the environment's proxy, unless the URL is on this machine.
pub(super) fn client_for(url: &Url) -> ClientBuilder {
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "the cluster's connection uses ring too")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder()
        .user_agent(concat!("pulumi-resource-kubernetes/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .connect_timeout(SILENCE_LIMIT)
        .read_timeout(SILENCE_LIMIT)
        .timeout(TIME_LIMIT);
    if is_local(url) { builder.no_proxy() } else { builder }
}

/// Sends a request that has no body, and follows redirects. Once a redirect leads to another scheme, host
/// or port, the login stays behind for good. The client's own redirects would put it back as soon as that
/// other server redirects to itself.
pub(super) async fn send(request: RequestBuilder) -> Result<Response, HttpError> {
    let (client, request) = request.build_split();
    let mut request = request?;
    for _ in 0..=REDIRECT_LIMIT {
        let copy = request.try_clone().expect("a request without a body can be copied");
        let response = client.execute(copy).await?;
        let Some(target) = redirect_target(&response) else { return Ok(response) };
        if target.origin() != request.url().origin() {
            request.headers_mut().remove(AUTHORIZATION);
        }
        *request.url_mut() = target;
    }
    Err(HttpError::TooManyRedirects)
}

/// Where the answer sends us, if it is a redirect.
fn redirect_target(response: &Response) -> Option<Url> {
    if !matches!(response.status().as_u16(), 301 | 302 | 303 | 307 | 308) {
        return None;
    }
    let location = str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?;
    response.url().join(location).ok()
}

/// The body of a successful answer, which may have at most [`MAX_BYTES`].
pub(super) async fn body_of(mut response: Response) -> Result<Vec<u8>, HttpError> {
    let status = response.status();
    if status != StatusCode::OK {
        return Err(HttpError::Status(status));
    }
    let length = response.content_length().unwrap_or_default();
    if length > MAX_BYTES as u64 {
        return Err(HttpError::TooLarge);
    }
    let mut body = Vec::with_capacity(length as usize);
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_BYTES {
            return Err(HttpError::TooLarge);
        }
        // Each time that a buffer grows, its contents are in memory twice. So a large one grows only
        // once more, to the limit. The pages that it never fills take no memory.
        if body.len() + chunk.len() > body.capacity().max(4 << 20) {
            body.reserve_exact(MAX_BYTES - body.len());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
