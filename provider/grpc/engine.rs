//! Sends messages to the engine, in order, without holding up the operations that make them.

use tokio::sync::{mpsc, oneshot};
use tonic::transport::{Channel, Endpoint};

use super::proto::engine_client::EngineClient;
use super::proto::{LogRequest, LogSeverity};
use crate::call::{Level, Log};

/// The engine's log. Messages go into a queue, from which one task delivers them.
pub struct Engine(mpsc::UnboundedSender<Item>);

/// An entry of the queue.
enum Item {
    /// Later messages go to the engine at this address.
    Address(String),
    Message(LogRequest),
    /// Somebody wants to know when the queue has been delivered up to here.
    Flush(oneshot::Sender<()>),
}

impl Engine {
    /// Starts the task that delivers messages. Until [`Engine::connect`] is called, they go to standard error.
    pub fn start() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(deliver(receiver));
        Self(sender)
    }

    /// Sends all later messages to the engine at this `host:port`.
    pub fn connect(&self, address: &str) {
        let _ = self.0.send(Item::Address(address.into()));
    }

    /// Completes once everything sent so far has been delivered, or has failed to be.
    pub async fn flush(&self) {
        let (done, wait) = oneshot::channel();
        let _ = self.0.send(Item::Flush(done));
        let _ = wait.await;
    }
}

impl Log for Engine {
    fn send(&self, urn: &str, level: Level, message: String) {
        let severity = match level {
            Level::Debug => LogSeverity::Debug,
            Level::Status | Level::Info => LogSeverity::Info,
            Level::Warning => LogSeverity::Warning,
        };
        let ephemeral = level == Level::Status;
        let _ = self.0.send(Item::Message(LogRequest {
            severity: severity.into(),
            message,
            urn: urn.into(),
            stream_id: 0,
            ephemeral,
        }));
    }
}

/// Works through the queue, one item at a time.
async fn deliver(mut items: mpsc::UnboundedReceiver<Item>) {
    let mut client: Option<EngineClient<Channel>> = None;
    while let Some(item) = items.recv().await {
        match item {
            Item::Address(address) => {
                let endpoint = Endpoint::from_shared(format!("http://{address}")).ok();
                client = endpoint.map(|endpoint| EngineClient::new(endpoint.connect_lazy()));
            }
            Item::Message(message) => match &mut client {
                Some(client) => {
                    if let Err(error) = client.log(message).await {
                        tracing::debug!("the engine did not take a message: {error}");
                    }
                }
                None => tracing::warn!("{}", message.message),
            },
            Item::Flush(done) => {
                // Whoever asked may have stopped waiting.
                let _ = done.send(());
            }
        }
    }
}
