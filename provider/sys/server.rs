//! Conditional requests to a chart repository or an OCI registry, with its login and its TLS files.

use std::path::PathBuf;

use reqwest::header::{ACCEPT, ETAG, HeaderName, IF_NONE_MATCH, WWW_AUTHENTICATE};
use reqwest::{Certificate, Client, Identity, Method, RequestBuilder, Response, StatusCode};
use serde_json::Value as Json;

use super::SysError;
use super::download::read_file;
use super::http::{self, HttpError};
use super::memo::Memo;
use super::url::{Login, Url};

/// A certificate, key or keyring.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Pem {
    Path(PathBuf),
    Contents(Vec<u8>),
}

impl Pem {
    async fn read(&self) -> Result<Vec<u8>, SysError> {
        match self {
            Self::Path(path) => Ok(read_file(path).await?.into()),
            Self::Contents(contents) => Ok(contents.clone()),
        }
    }
}

/// The CA that a server's certificate must come from, and the certificate and key that we show it.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct TlsFiles {
    pub ca: Option<Pem>,
    pub certificate: Option<Pem>,
    pub key: Option<Pem>,
}

/// The clients of a run. Requests that share one also share its connections.
#[derive(Default)]
pub struct Servers {
    clients: Memo<(bool, TlsFiles), Client>,
}

impl Servers {
    /// The server at `url`, which must have no login in it. Nothing is sent yet.
    pub async fn open(
        &self,
        url: Url,
        login: Option<Login>,
        tls: &TlsFiles,
    ) -> Result<Server, SysError> {
        let key = (http::is_local(&url), tls.clone());
        let client = self.clients.get(key, build_client(&url, tls)).await?;
        Ok(Server { url, login, client })
    }
}

async fn build_client(url: &Url, tls: &TlsFiles) -> Result<Client, SysError> {
    let invalid = |error| SysError::Invalid(HttpError::from(error).to_string());
    let mut builder = http::client_for(url);
    if let Some(ca) = &tls.ca {
        let authorities = Certificate::from_pem_bundle(&ca.read().await?).map_err(invalid)?;
        builder = builder.tls_certs_only(authorities);
    }
    if let (Some(certificate), Some(key)) = (&tls.certificate, &tls.key) {
        let both = [certificate.read().await?, key.read().await?].join(&b'\n');
        builder = builder.identity(Identity::from_pem(&both).map_err(invalid)?);
    }
    builder.build().map_err(invalid)
}

pub struct Server {
    pub url: Url,
    login: Option<Login>,
    client: Client,
}

/// A file, as the server has just sent it.
pub struct Download {
    pub contents: Vec<u8>,
    pub etag: Option<String>,
}

impl Server {
    /// Says which file this user gets at `url`, since a server may show each user another index.
    pub fn address_of(&self, url: &Url) -> String {
        format!("{url} {}", self.login.as_ref().map_or("", |login| &login.username))
    }

    /// Downloads a file. It returns `None` if the server says that the file still has this `etag`.
    ///
    /// Only an ETag counts. A modification time does not show that a file was put back to an older state.
    pub async fn get_if_changed(
        &self,
        url: &Url,
        accept: &str,
        etag: Option<&str>,
    ) -> Result<Option<Download>, HttpError> {
        let _permit = http::PERMITS.acquire().await;
        let mut request = self.request(Method::GET, url).header(ACCEPT, accept);
        if let Some(etag) = etag {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let response = http::send(request).await?;
        if etag.is_some() && response.status() == StatusCode::NOT_MODIFIED {
            return Ok(None);
        }
        let etag = header(&response, ETAG);
        Ok(Some(Download { contents: http::body_of(response).await?, etag }))
    }

    /// Asks a registry for the digest of the OCI manifest at `url`. Registries don't count that as a pull.
    pub async fn manifest_digest(&self, url: &Url) -> Result<Option<String>, HttpError> {
        let _permit = http::PERMITS.acquire().await;
        let accept = "application/vnd.oci.image.manifest.v1+json";
        let mut response =
            http::send(self.request(Method::HEAD, url).header(ACCEPT, accept)).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(challenge) = header(&response, WWW_AUTHENTICATE)
            && let Some(issuer) = token_url(&challenge)
            && (issuer.scheme() == "https" || self.url.scheme() == "http")
        {
            // A registry names the service that takes its login, which is often on another host.
            let answer =
                http::body_of(http::send(self.with_login(self.client.get(issuer))).await?).await?;
            let answer: Json = serde_json::from_slice(&answer).unwrap_or_default();
            let token = answer["token"].as_str().or(answer["access_token"].as_str());
            let request = self.client.head(url.clone()).header(ACCEPT, accept);
            response = http::send(request.bearer_auth(token.unwrap_or_default())).await?;
        }
        if response.status() != StatusCode::OK {
            return Err(HttpError::Status(response.status()));
        }
        Ok(header(&response, HeaderName::from_static("docker-content-digest")))
    }

    /// Starts a request. The login goes only to the server's own scheme, host and port, wherever an index
    /// points. [`http::send`] takes it off a redirect to any other.
    fn request(&self, method: Method, url: &Url) -> RequestBuilder {
        let request = self.client.request(method, url.clone());
        if url.origin() == self.url.origin() { self.with_login(request) } else { request }
    }

    fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.login {
            Some(login) => request.basic_auth(&login.username, Some(&login.password)),
            None => request,
        }
    }
}

fn header(response: &Response, name: HeaderName) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.into())
}

/// Where a registry's challenge, such as `Bearer realm="…",service="…",scope="…"`, says to ask for a token.
fn token_url(challenge: &str) -> Option<Url> {
    let parameters = challenge.strip_prefix("Bearer ")?;
    let value_of = |name: &str| parameters.split_once(&format!("{name}=\""))?.1.split('"').next();
    let mut url = Url::parse(value_of("realm")?).ok()?;
    for name in ["service", "scope"] {
        if let Some(value) = value_of(name) {
            url.query_pairs_mut().append_pair(name, value);
        }
    }
    Some(url)
}
