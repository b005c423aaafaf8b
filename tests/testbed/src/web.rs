//! A small web server on loopback, for manifests, chart repositories and webhooks.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};

use crate::Certificate;
use crate::listener::Listener;

#[derive(Clone, Debug)]
pub struct WebRequest {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub authorization: String,
    pub if_none_match: String,
    pub body: Vec<u8>,
}

pub struct WebReply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl WebReply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> WebReply {
        WebReply { status, headers: Vec::new(), body: body.into() }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> WebReply {
        self.headers.push((name, value.into()));
        self
    }
}

/// Stops when dropped.
pub struct WebServer {
    pub address: SocketAddr,
    /// Without a trailing slash.
    pub url: String,
    requests: Arc<Mutex<Vec<WebRequest>>>,
    _listener: Listener,
}

impl WebServer {
    /// On a free port of 127.0.0.1, with TLS if there is a certificate.
    pub fn start(
        certificate: Option<&Certificate>,
        answer: impl Fn(&WebRequest) -> WebReply + Send + Sync + 'static,
    ) -> WebServer {
        WebServer::at((Ipv4Addr::LOCALHOST, 0).into(), certificate, answer)
    }

    /// On a given loopback address, such as a Service's cluster IP.
    pub fn at(
        address: SocketAddr,
        certificate: Option<&Certificate>,
        answer: impl Fn(&WebRequest) -> WebReply + Send + Sync + 'static,
    ) -> WebServer {
        let (tls, requests) =
            (certificate.map(Certificate::server_config), Arc::new(Mutex::new(Vec::new())));
        let (scheme, log) = (if tls.is_some() { "https" } else { "http" }, requests.clone());
        let answer = move |request: &WebRequest| {
            log.lock().unwrap().push(request.clone());
            answer(request)
        };
        let listener = Listener::at(address, move |socket| match tls.clone() {
            Some(tls) => exchange(
                rustls::StreamOwned::new(rustls::ServerConnection::new(tls)?, socket),
                &answer,
            ),
            None => exchange(socket, &answer),
        });
        let address = SocketAddr::new(address.ip(), listener.port);
        WebServer { address, url: format!("{scheme}://{address}"), requests, _listener: listener }
    }

    pub fn requests(&self) -> Vec<WebRequest> {
        self.requests.lock().unwrap().clone()
    }
}

fn exchange(stream: impl Read + Write, answer: &impl Fn(&WebRequest) -> WebReply) -> Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> =
        (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |wanted: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map_or("", |(_, value)| value)
    };
    let (method, rest) =
        head.first().and_then(|line| line.split_once(' ')).context("no request")?;
    let mut request = WebRequest {
        method: method.into(),
        target: rest.split(' ').next().unwrap_or_default().into(),
        authorization: header("authorization").into(),
        if_none_match: header("if-none-match").into(),
        body: vec![0; header("content-length").parse().unwrap_or(0)],
    };
    stream.read_exact(&mut request.body)?;

    let (reply, stream) = (answer(&request), stream.get_mut());
    let headers: String =
        reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!(
        "HTTP/1.1 {} \r\n{headers}content-length: {}\r\nconnection: close\r\n\r\n",
        reply.status,
        reply.body.len()
    );
    stream
        .write_all(&[head.as_bytes(), if method == "HEAD" { &[] } else { &reply.body }].concat())?;
    Ok(stream.flush()?)
}
