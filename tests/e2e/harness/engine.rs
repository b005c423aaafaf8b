//! The engine's side of the conversation: it only takes down what the plugin logs.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use provider::grpc::proto::{self, engine_server};
use tokio::task::JoinHandle;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Request, Response, Status};

pub use provider::grpc::proto::LogSeverity as Severity;

#[derive(Clone, Debug)]
pub struct Message {
    pub severity: Severity,
    pub text: String,
    pub urn: String,
    /// Whether it is for the resource's status line.
    pub ephemeral: bool,
}

pub(super) struct Engine {
    pub(super) address: SocketAddr,
    log: Log,
    server: JoinHandle<Result<(), tonic::transport::Error>>,
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<Message>>>);

impl Engine {
    pub(super) async fn start() -> Engine {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into())
            .expect("a loopback port")
            .with_nodelay(Some(true));
        let (address, log) = (incoming.local_addr().expect("a bound port"), Log::default());
        let server = Server::builder()
            .serve_with_incoming(engine_server::EngineServer::new(log.clone()), incoming);
        Engine { address, log, server: tokio::spawn(server) }
    }

    pub(super) fn messages(&self) -> Vec<Message> {
        self.log.0.lock().unwrap().clone()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.server.abort();
    }
}

#[tonic::async_trait]
impl engine_server::Engine for Log {
    async fn log(&self, request: Request<proto::LogRequest>) -> Result<Response<()>, Status> {
        let request = request.into_inner();
        let severity = request.severity();
        let message = Message {
            severity,
            text: request.message,
            urn: request.urn,
            ephemeral: request.ephemeral,
        };
        self.0.lock().unwrap().push(message);
        Ok(Response::new(()))
    }
}
