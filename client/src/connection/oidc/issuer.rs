//! The two requests of a refresh: the issuer's discovery document, and its token endpoint.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use k8s::text::{Foreign, Secrets};
use kube::config::Cluster;
use serde_json::Value as Json;

use crate::connection::proxy::Proxy;
use crate::connection::server::Server;
use crate::connection::transport::Transport;
use crate::connection::{Environment, MAX_REDIRECTS, credentials, redirect};

const TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_REPLY: usize = 1 << 20;

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub(in crate::connection) enum IssuerError {
    #[error("{0}")]
    Send(String),
    #[error("the issuer did not answer within {} s", TIME_LIMIT.as_secs())]
    TimedOut,
    #[error(
        "the issuer's discovery document names no token endpoint ({0}); check `idp-issuer-url`"
    )]
    NoEndpoint(StatusCode),
    #[error("the issuer answered {status}{reason}; sign in again")]
    Refused { status: StatusCode, reason: String },
    #[error("the issuer's reply has no `id_token`; sign in again, with the scope `openid`")]
    NoIdToken,
}

pub struct Refresh<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub client_secret: &'a str,
    pub refresh_token: &'a str,
    pub authority: Option<&'a str>,
    pub authority_data: Option<&'a str>,
    pub environment: &'a Environment,
}

pub struct Tokens {
    pub id_token: String,
    /// Set if the issuer has given a new one.
    pub refresh_token: Option<String>,
}

impl Refresh<'_> {
    pub async fn send(&self) -> Result<Tokens, IssuerError> {
        tokio::time::timeout(TIME_LIMIT, self.redeem()).await.unwrap_or(Err(IssuerError::TimedOut))
    }

    async fn redeem(&self) -> Result<Tokens, IssuerError> {
        let discovery =
            format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/'));
        let (status, document) = self.exchange(Request::get(discovery), String::new()).await?;
        let endpoint =
            document["token_endpoint"].as_str().ok_or(IssuerError::NoEndpoint(status))?;
        let post =
            || Request::post(endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");

        // Issuers differ in where they want the client's credentials: in a header, or in the form.
        let escape =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let basic = credentials::basic(&escape(self.client_id), &escape(self.client_secret));
        let mut reply = self.exchange(post().header(AUTHORIZATION, basic), self.form(&[])).await?;
        if !reply.0.is_success() {
            let client = [("client_id", self.client_id), ("client_secret", self.client_secret)];
            reply = self.exchange(post(), self.form(&client)).await?;
        }
        let (status, reply) = reply;
        let text = |key: &str| reply[key].as_str().filter(|it| !it.is_empty()).map(String::from);
        if !status.is_success() {
            let mut secrets = Secrets::default();
            [self.refresh_token, self.client_secret].into_iter().for_each(|it| secrets.learn(it));
            let said = ["error", "error_description"].into_iter().filter_map(text);
            let reason = said.map(|it| format!(": {}", Foreign::from(it).show(&secrets))).collect();
            return Err(IssuerError::Refused { status, reason });
        }
        let id_token = text("id_token").ok_or(IssuerError::NoIdToken)?;
        Ok(Tokens { id_token, refresh_token: text("refresh_token") })
    }

    fn form(&self, client: &[(&str, &str)]) -> String {
        let grant = [("grant_type", "refresh_token"), ("refresh_token", self.refresh_token)];
        let pairs = grant.iter().chain(client).filter(|(_, value)| !value.is_empty());
        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    }

    /// The body is null unless it is JSON.
    async fn exchange(
        &self,
        request: http::request::Builder,
        body: String,
    ) -> Result<(StatusCode, Json), IssuerError> {
        let exchange = async {
            let mut request = request.body(Full::new(Bytes::from(body)))?;
            // Discovery carries no secret, so it may go on to another host, though not without TLS.
            let may_change_host = request.method() == Method::GET;
            for _ in 0..MAX_REDIRECTS {
                let response = self.send_once(request.clone()).await?;
                let target = redirect::target(&request, &response, may_change_host).map_err(|_| {
                    format!(
                        "the issuer answered a {} with a redirect ({}) that is not safe to follow; check `idp-issuer-url`",
                        request.method(),
                        response.status()
                    )
                })?;
                if let Some(target) = target {
                    *request.uri_mut() = target;
                    continue;
                }
                let (head, body) = response.into_parts();
                let body = Limited::new(body, MAX_REPLY).collect().await?.to_bytes();
                return Ok((head.status, serde_json::from_slice(&body).unwrap_or_default()));
            }
            Err("the issuer redirects too many times; check `idp-issuer-url`".into())
        };
        exchange.await.map_err(|cause: Cause| IssuerError::Send(cause.to_string()))
    }

    async fn send_once(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>, Cause> {
        let issuer = Cluster {
            server: Some(request.uri().to_string()),
            certificate_authority: self.authority.map(Into::into),
            certificate_authority_data: self.authority_data.map(Into::into),
            ..Cluster::default()
        };
        let server = Server::of(&issuer).map_err(|_| "the issuer's address is not an HTTP URL")?;
        let proxy = Proxy::choose(None, &server, self.environment)?;
        let transport =
            Transport::new(&server, None, proxy.as_ref(), &credentials::trust(&issuer)?, None)?;
        Ok(transport.send(request).await?)
    }
}
