//! A TLS server that records what it is sent, for what a real API server won't do on request.

use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, Request, Response, Version};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Empty, StreamBody};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use testbed::{Authority, Certificate};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::{RUNTIME, encoded};

/// As many as the real server allows on one socket.
pub const MAX_STREAMS: u32 = 100;

#[derive(Clone)]
pub struct Seen {
    pub target: String,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// Answers 200, except that `/401` gets a 401, `/drop` no answer, and a watch a body that never ends.
pub struct Mock {
    pub port: u16,
    /// The kubeconfig's entry for it.
    pub cluster: Value,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Mock {
    pub fn start() -> Self {
        Self::speaking("h2")
    }

    pub fn speaking(protocol: &str) -> Self {
        let authority = Authority::generate();
        Self::presenting(&authority.server(&["127.0.0.1", "localhost"]), &authority.pem, protocol)
    }

    pub fn presenting(certificate: &Certificate, trusted_pem: &str, protocol: &str) -> Self {
        let mut config = (*certificate.server_config()).clone();
        config.alpn_protocols = vec![protocol.into()];
        let (acceptor, is_http2) = (TlsAcceptor::from(Arc::new(config)), protocol == "h2");
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&seen);
        let port = listen(move |socket| {
            let (acceptor, log) = (acceptor.clone(), Arc::clone(&log));
            async move {
                let socket = TokioIo::new(acceptor.accept(socket).await?);
                let service = service_fn(move |request| answer(request, Arc::clone(&log)));
                match is_http2 {
                    true => {
                        http2::Builder::new(TokioExecutor::new())
                            .max_concurrent_streams(MAX_STREAMS)
                            .serve_connection(socket, service)
                            .await
                    }
                    false => http1::Builder::new().serve_connection(socket, service).await,
                }
                .map_err(io::Error::other)
            }
        });
        let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": encoded(trusted_pem)});
        Self { port, cluster, seen }
    }

    pub fn cluster_with(&self, key: &str, value: impl Into<Value>) -> Value {
        let mut cluster = self.cluster.clone();
        cluster[key] = value.into();
        cluster
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn authorizations(&self) -> Vec<String> {
        let of = |seen: &Seen| {
            seen.headers.get("authorization").map_or("", |value| value.to_str().unwrap()).to_owned()
        };
        self.seen().iter().map(of).collect()
    }
}

async fn answer(
    request: Request<Incoming>,
    log: Arc<Mutex<Vec<Seen>>>,
) -> io::Result<Response<BoxBody<Bytes, io::Error>>> {
    let (head, body) = request.into_parts();
    let target = head.uri.path_and_query().unwrap().to_string();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    log.lock().unwrap().push(Seen {
        target: target.clone(),
        version: head.version,
        headers: head.headers,
        body,
    });
    let body = match target.as_str() {
        "/drop" => return Err(io::Error::other("dropped on request")),
        _ if target.contains("watch=true") => BodyExt::boxed(StreamBody::new(stream::pending())),
        _ => Empty::new().map_err(io::Error::other).boxed(),
    };
    Ok(Response::builder().status(if target == "/401" { 401 } else { 200 }).body(body).unwrap())
}

/// Serves each connection to a new loopback port, and returns the port.
pub fn listen<Served>(serve: impl Fn(TcpStream) -> Served + Send + 'static) -> u16
where
    Served: Future<Output = io::Result<()>> + Send + 'static,
{
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    RUNTIME.spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket));
        }
    });
    port
}

/// A port that refuses connections, and stays ours while the socket is kept.
pub fn closed_port() -> (tokio::net::TcpSocket, u16) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}
