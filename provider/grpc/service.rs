//! What outlives one call: the engine, the configured plugin and the cancellation.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use provider_core::pulumi::urn::Urn;
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status};
use tracing::Instrument;

use super::engine::Engine;
use super::status::status;
use crate::call::{Call, Level, Log};
use crate::plugin::Plugin;
use crate::resource::Error;
use crate::schema::Schemas;

/// How long a reply waits for the engine to take the call's messages.
const FLUSH_LIMIT: Duration = Duration::from_millis(300);
/// How long Cancel waits for the engine to take the last messages. Any that it has not taken by then are lost.
const LAST_FLUSH_LIMIT: Duration = Duration::from_secs(2);

/// The state that all calls to this process share.
pub struct Service {
    pub engine: Arc<Engine>,
    pub schemas: Schemas,
    /// Whether the engine is known to call Cancel at the end of each run.
    pub engine_ends_runs: AtomicBool,
    run: Mutex<Configured>,
}

/// The part of the state that belongs to one run of the engine. An attached plugin serves one run after another.
#[derive(Default)]
struct Configured {
    plugin: Option<Arc<Plugin>>,
    cancellation: CancellationToken,
}

impl Service {
    pub fn start() -> Self {
        Self {
            engine: Arc::new(Engine::start()),
            schemas: Schemas::default(),
            engine_ends_runs: AtomicBool::new(false),
            run: Mutex::default(),
        }
    }

    /// Starts the context of a call about the resource with this URN, which is empty for other calls.
    pub fn call(&self, urn: &str) -> Call {
        Call::new(urn, self.engine.clone(), self.run.lock().cancellation.clone())
    }

    /// The configured plugin. It is an error to ask before Configure.
    pub fn plugin(&self) -> Result<Arc<Plugin>, Status> {
        self.run
            .lock()
            .plugin
            .clone()
            .ok_or_else(|| Status::failed_precondition("the provider has not been configured"))
    }

    /// Makes `plugin` serve the run's later calls.
    pub fn configure(&self, plugin: Plugin) {
        self.engine.send(
            "",
            Level::Debug,
            format!("Kubernetes provider (Rust) {}", crate::PLUGIN_VERSION),
        );
        if self.engine_ends_runs.load(Ordering::Relaxed) {
            plugin.note_end_is_announced();
        }
        self.run.lock().plugin = Some(Arc::new(plugin));
    }

    /// Starts a new run, under the engine at this address.
    pub fn attach(&self, engine_address: &str) {
        self.engine.connect(engine_address);
        *self.run.lock() = Configured::default();
    }

    /// Ends the calls that are running, and any that the run still starts.
    pub fn cancel(&self) {
        self.run.lock().cancellation.cancel();
    }

    /// Lets the plugin make its last restarts and send its last warnings, and waits for the engine to take them.
    ///
    /// The engine calls Cancel at the end of each run too, and shows what is logged until that call returns.
    pub async fn finish(&self) {
        if let Ok(plugin) = self.plugin()
            && plugin.finish().await
        {
            let _ = tokio::time::timeout(LAST_FLUSH_LIMIT, self.engine.flush()).await;
        }
    }

    /// Runs one call. A panic fails only this call, and its messages arrive before its reply.
    ///
    /// The future `work` takes tens of kilobytes. It is boxed, or each layer around it would copy them.
    pub async fn answer<T>(
        &self,
        method: &'static str,
        call: &Call,
        work: BoxFuture<'_, Result<T, Error>>,
    ) -> Result<Response<T>, Status> {
        // Reading the request has woken the connection's task, and tokio keeps the task that was woken
        // last on this worker. It must run first, or a large call would hold up the whole connection.
        tokio::task::yield_now().await;
        let span =
            tracing::info_span!("call", call = method, resource = Urn::parse(call.urn()).name);
        let result = AssertUnwindSafe(work).catch_unwind().instrument(span.clone()).await;
        let result = result.unwrap_or_else(|_| {
            Err(Error::Failed(format!(
                "The provider has a bug: it panicked in {method}. Please report this."
            )))
        });
        tracing::info!(parent: &span, ok = result.is_ok(), elapsed = ?call.budget.started().elapsed());
        if result.is_err()
            && let Ok(plugin) = self.plugin()
        {
            plugin.note_incomplete();
            // The engine goes on after a refresh that has found an object unready.
            if !matches!((method, &result), ("Read", Err(Error::Partial { .. }))) {
                plugin.note_failure(call);
            }
        }
        call.status("");
        if call.has_logged() {
            let _ = tokio::time::timeout(FLUSH_LIMIT, self.engine.flush()).await;
        }
        result.map(Response::new).map_err(|error| status(call, error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_fails_its_own_call_and_no_other() {
        let service = Service::start();
        let call = service.call("urn");
        let broken = service.answer::<()>("Create", &call, async { panic!("a bug") }.boxed());
        let (broken, sound) =
            tokio::join!(broken, service.answer("Create", &call, async { Ok(1) }.boxed()));
        assert!(broken.unwrap_err().message().contains("panicked in Create"));
        assert_eq!(sound.unwrap().into_inner(), 1);
    }
}
