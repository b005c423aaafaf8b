//! Accepts the engine's connections, and serves HTTP/2 on each.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use client::connection::Batched;
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tonic::codegen::http::Request;

use super::MAX_MESSAGE;
use super::proto::resource_provider_server::ResourceProviderServer;
use super::server::Server;
use super::service::Service;
use super::sizes;

/// Ends only if the listener fails. `connections` can then, or at any time, end those that are open.
pub async fn accept(
    listener: TcpListener,
    service: Arc<Service>,
    connections: &GracefulShutdown,
) -> io::Error {
    let provider =
        ResourceProviderServer::new(Server(service)).max_decoding_message_size(MAX_MESSAGE);
    let answer = service_fn(move |request: Request<Incoming>| {
        sizes::answer(provider.clone(), request.map(tonic::body::Body::new))
    });
    let mut http = Builder::new(TokioExecutor::new());
    // The engine's `--parallel` is the only limit, and it may cancel any number of calls at once.
    http.max_concurrent_streams(None).max_local_error_reset_streams(None).auto_date_header(false);
    loop {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) if is_of_one_connection(&error) => continue,
            Err(error) => return error,
        };
        // Without it a reply is only late.
        let _ = socket.set_nodelay(true);
        let connection = http.serve_connection(TokioIo::new(Batched::new(socket)), answer.clone());
        tokio::spawn(connections.watch(connection));
    }
}

fn is_of_one_connection(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset)
}
