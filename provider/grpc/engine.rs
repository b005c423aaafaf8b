//! Sends messages to the engine, in order, without holding up the operations that make them.

use tokio::sync::{mpsc, oneshot};
use tonic::transport::{Channel, Endpoint};

use super::proto::engine_client::EngineClient;
use super::proto::{LogRequest, LogSeverity};
use crate::call::{Level, Log};

pub struct Engine(mpsc::UnboundedSender<Item>);

enum Item {
    Address(String),
    Message(LogRequest),
    Flush(oneshot::Sender<()>),
}

impl Engine {
    /// Until it has an address, messages go to standard error.
    pub fn start() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(deliver(receiver));
        Self(sender)
    }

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

async fn deliver(mut items: mpsc::UnboundedReceiver<Item>) {
    let mut client: Option<EngineClient<Channel>> = None;
    while let Some(item) = items.recv().await {
        match (item, &mut client) {
            (Item::Address(address), _) => {
                let endpoint = Endpoint::from_shared(format!("http://{address}")).ok();
                client = endpoint.map(|endpoint| EngineClient::new(endpoint.connect_lazy()));
            }
            (Item::Message(message), Some(client)) => {
                if let Err(error) = client.log(message).await {
                    tracing::debug!("the engine did not take a message: {error}");
                }
            }
            (Item::Message(message), None) => tracing::warn!("{}", message.message),
            (Item::Flush(done), _) => drop(done.send(())),
        }
    }
}
