//! Accepts the engine's connections, and serves HTTP/2 on each.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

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

/// How long to wait after a failure to accept, as for want of a file descriptor.
const PAUSE: Duration = Duration::from_millis(100);

/// Runs until it is dropped. `connections` can then end those that are open.
pub async fn accept(
    listener: TcpListener,
    service: Arc<Service>,
    connections: &GracefulShutdown,
) -> Infallible {
    let provider =
        ResourceProviderServer::new(Server(service)).max_decoding_message_size(MAX_MESSAGE);
    let answer = service_fn(move |request: Request<Incoming>| {
        sizes::answer(provider.clone(), request.map(tonic::body::Body::new))
    });
    let mut http = Builder::new(TokioExecutor::new());
    // The engine's `--parallel` is the only limit, and it may cancel any number of calls at once.
    http.max_concurrent_streams(None)
        .max_pending_accept_reset_streams(usize::MAX)
        .max_local_error_reset_streams(None)
        .auto_date_header(false);
    loop {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            // The calls on the open connections go on.
            Err(error) => {
                tracing::info!("cannot accept a connection: {error}");
                tokio::time::sleep(PAUSE).await;
                continue;
            }
        };
        // Without it a reply is only late.
        let _ = socket.set_nodelay(true);
        let connection = http.serve_connection(TokioIo::new(Batched::new(socket)), answer.clone());
        tokio::spawn(connections.watch(connection));
    }
}
