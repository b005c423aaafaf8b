//! The plugin as a process: the engine's arguments, the port line, logging and the ways to end.

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tonic::transport::server::TcpIncoming;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::MAX_MESSAGE;
use super::proto::resource_provider_server::ResourceProviderServer;
use super::server::Server;
use super::service::Service;
use crate::sys::os::ending;

/// Values, schemas and expressions are walked by recursion, as deep as their limits allow.
/// Only the part of a stack that is used takes memory.
const STACK_SIZE: usize = 64 << 20;

/// A call with a large input keeps its worker busy for a while, and the other workers serve the rest.
const THREADS: usize = 4;

/// How often an idle worker is woken, which bounds how long a large call can stall the others.
const WAKE_INTERVAL: Duration = Duration::from_millis(50);

/// How long to wait after a connection could not be accepted, as when no file descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How long cancelled operations get to report what they have created. The engine kills a plugin 5 s
/// after its signal, so this and the next limit together stay below that.
const DRAIN_LIMIT: Duration = Duration::from_millis(3500);
/// How long the threads that are left then get to end.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(1);

/// What the engine passes: `[--logtostderr] [-v=<n>] [--tracing <endpoint>] [<engine host:port>]`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Arguments {
    verbosity: u32,
    engine: Option<String>,
}

impl Arguments {
    /// Flags that a newer engine may add are skipped.
    pub fn parse(arguments: impl IntoIterator<Item = String>) -> Self {
        let mut parsed = Self::default();
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            if !argument.starts_with('-') {
                parsed.engine = Some(argument);
                continue;
            }
            let flag = argument.trim_start_matches('-');
            if let Some(level) = flag.strip_prefix("v=") {
                parsed.verbosity = level.parse().unwrap_or(0);
            } else if flag == "v" {
                let level = arguments.next().unwrap_or_default();
                parsed.verbosity = level.parse().unwrap_or(0);
            } else if flag == "tracing" {
                // The next argument is the endpoint, which must not be taken for the engine's address.
                arguments.next();
            }
        }
        parsed
    }
}

/// Serves the engine until a signal comes or the engine has gone.
pub fn serve(arguments: Arguments) -> io::Result<()> {
    start_logging(arguments.verbosity);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(THREADS)
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()?;
    keep_a_worker_listening(runtime.handle().clone())?;
    let result = runtime.block_on(run(arguments.engine));
    // Dropping the tasks ends the programs that they started, and removes their temporary files.
    runtime.shutdown_timeout(SHUTDOWN_LIMIT);
    result
}

/// Listens on a free port and prints its number for the engine. When the process is told to end, it cancels the
/// running calls and gives them a moment to reply.
/// Only one of tokio's idle workers listens for I/O. If that one takes a large call, the others sleep
/// on, and no request is read until it is done. A worker that an empty task has woken listens in its place.
fn keep_a_worker_listening(runtime: tokio::runtime::Handle) -> io::Result<()> {
    std::thread::Builder::new().spawn(move || {
        loop {
            std::thread::sleep(WAKE_INTERVAL);
            runtime.spawn(async {});
        }
    })?;
    Ok(())
}

async fn run(engine: Option<String>) -> io::Result<()> {
    let service = Arc::new(Service::start());
    if let Some(address) = &engine {
        service.engine.connect(address);
    }
    let ending = ending(engine.is_some())?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    writeln!(io::stdout(), "{}", listener.local_addr()?.port())?;
    tracing::info!("pulumi-resource-kubernetes {}", crate::PLUGIN_VERSION);

    let provider =
        ResourceProviderServer::new(Server(service.clone())).max_decoding_message_size(MAX_MESSAGE);
    let connections = TcpIncoming::from(listener).with_nodelay(Some(true)).then(pause_on_error);
    let shutdown = CancellationToken::new();
    // The engine's `--parallel` is the only limit on calls, and it may cancel any number of them at once.
    let server = tonic::transport::Server::builder()
        .http2_max_pending_accept_reset_streams(Some(usize::MAX))
        .serve_with_incoming_shutdown(provider, connections, shutdown.clone().cancelled_owned());
    let server = tokio::spawn(server);

    ending.await;
    service.cancel();
    shutdown.cancel();
    let _ = tokio::time::timeout(DRAIN_LIMIT, server).await;
    Ok(())
}

/// Pauses after a failed accept. tonic would try again at once, and keep a core busy while the error lasts.
async fn pause_on_error(accepted: io::Result<TcpStream>) -> io::Result<TcpStream> {
    if let Err(error) = &accepted {
        tracing::info!("cannot accept a connection: {error}");
        tokio::time::sleep(ACCEPT_PAUSE).await;
    }
    accepted
}

/// Logs to standard error. Only our own events are logged, since libraries log headers and bodies, which may
/// hold secrets.
fn start_logging(verbosity: u32) {
    let level = match verbosity {
        0 => LevelFilter::WARN,
        1..5 => LevelFilter::INFO,
        _ => LevelFilter::DEBUG,
    };
    let layer = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    tracing_subscriber::registry()
        .with(layer)
        .with(Targets::new().with_target("provider", level))
        .init();
    // A panic's message may quote a value, and so a secret.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(
            "panicked at {}",
            panic.location().map(ToString::to_string).unwrap_or_default()
        )
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_engines_flags_are_read_or_skipped() {
        for (line, verbosity, engine) in [
            ("", 0, None),
            ("--logtostderr -v=9 --tracing http://127.0.0.1:2 127.0.0.1:1", 9, Some("127.0.0.1:1")),
            ("--new-flag -v 3 --tracing file:trace", 3, None),
        ] {
            let expected = Arguments { verbosity, engine: engine.map(String::from) };
            assert_eq!(Arguments::parse(line.split_whitespace().map(String::from)), expected);
        }
    }
}
