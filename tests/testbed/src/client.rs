//! A small JSON client for the API server. It shares no code with the plugin, so it can check the plugin's work.

use std::io::{BufRead, BufReader};

use anyhow::Result;
use serde_json::Value;

use crate::{PATIENCE, elements, text};

#[derive(Clone)]
pub struct Client {
    http: reqwest::blocking::Client,
    server: String,
    token: String,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// The reply's JSON, or its text as a string.
    pub body: Value,
}

impl Response {
    /// The body of a successful reply. Panics on any other.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.status < 300, "the API server answered {}: {}", self.status, self.body);
        self.body
    }
}

impl Client {
    pub fn new(server: &str, authority_pem: &str, token: &str) -> Client {
        Client { http: https_client(authority_pem), server: server.into(), token: token.into() }
    }

    /// Any request. `body` is a content type and a document. Fails only if there is no reply.
    pub fn try_request(
        &self,
        method: &str,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Response> {
        let mut request = self.http.request(method.parse()?, format!("{}{path}", self.server));
        if let Some((content_type, body)) = body {
            request = request.header("content-type", content_type).body(body.to_string());
        }
        let reply = request.bearer_auth(&self.token).timeout(PATIENCE).send()?;
        let (status, bytes) = (reply.status().as_u16(), reply.bytes()?);
        let body = parse(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Ok(Response { status, body })
    }

    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Response {
        self.try_request(method, path, body)
            .unwrap_or_else(|error| panic!("{method} {path}: {error:#}"))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Option<Value> {
        Some(self.request("GET", path, None)).filter(|reply| reply.status != 404).map(Response::ok)
    }

    #[track_caller]
    pub fn post(&self, path: &str, object: &Value) -> Response {
        self.request("POST", path, Some(("application/json", object)))
    }

    #[track_caller]
    pub fn merge_patch(&self, path: &str, patch: &Value) -> Response {
        self.request("PATCH", path, Some(("application/merge-patch+json", patch)))
    }

    /// The path of a kind's objects in `namespace`, which a cluster-scoped kind ignores. `None` if the kind is not served.
    #[track_caller]
    pub fn collection(&self, api_version: &str, kind: &str, namespace: &str) -> Option<String> {
        let root = if api_version.contains('/') {
            format!("/apis/{api_version}")
        } else {
            format!("/api/{api_version}")
        };
        let discovery = self.get(&root)?;
        let is_kind =
            |resource: &&Value| resource["kind"] == kind && !text(&resource["name"]).contains('/');
        let resource = elements(&discovery["resources"]).iter().find(is_kind)?;
        let scope = if resource["namespaced"] == true {
            format!("/namespaces/{namespace}")
        } else {
            String::new()
        };
        Some(format!("{root}{scope}/{}", text(&resource["name"])))
    }

    /// Events for a collection, starting with an `ADDED` for each object, until the server ends the watch.
    ///
    /// With no `resourceVersion`, Kubernetes 1.34 first waits for the kind's watch cache to reach etcd's latest
    /// revision. That takes progress requests, which etcd has only from 3.4.31, so for a kind that nobody is writing
    /// every such watch ends in a 504. Version 0 starts from what the cache has.
    pub(crate) fn watch(&self, collection: &str) -> Result<impl Iterator<Item = Value> + use<>> {
        let request = self
            .http
            .get(format!("{}{collection}?watch=true&resourceVersion=0", self.server))
            .bearer_auth(&self.token);
        let lines = BufReader::new(request.send()?.error_for_status()?).lines();
        Ok(lines.map_while(|line| parse(line.ok()?.as_bytes()).ok()))
    }
}

/// A client that trusts one authority, takes no proxy from the environment and never times out.
pub(crate) fn https_client(authority_pem: &str) -> reqwest::blocking::Client {
    // This fails only if a provider is installed already.
    let _ = crate::pki::ring().install_default();
    let authority =
        reqwest::Certificate::from_pem(authority_pem.as_bytes()).expect("a PEM certificate");
    let builder =
        reqwest::blocking::Client::builder().tls_certs_only([authority]).no_proxy().timeout(None);
    builder.build().expect("an HTTP client")
}

/// JSON of any depth: a deep CRD passes serde_json's default limit.
pub(crate) fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    let mut deserializer = serde_json::Deserializer::from_slice(bytes);
    deserializer.disable_recursion_limit();
    let value = serde::Deserialize::deserialize(&mut deserializer)?;
    deserializer.end().map(|()| value)
}
