use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use crate::Bed;
use crate::listener::Listener;

/// More than the windows of HTTP/2 let through.
const CHUNKS_IN_FLIGHT: usize = 4096;

/// Passes TCP connections on to the bed's API server.
pub struct Relay {
    /// The bed's administrator, going through the relay.
    pub kubeconfig_path: PathBuf,
    /// Connections made in an earlier epoch are dead.
    epoch: Arc<AtomicUsize>,
    from_server: Arc<AtomicUsize>,
    connections: Arc<AtomicUsize>,
    _listener: Listener,
}

impl Relay {
    pub fn start(bed: &Bed) -> Relay {
        Relay::with_latency(bed, Duration::ZERO)
    }

    /// Each round trip takes that much longer, also those of TCP's and TLS's handshakes. The bandwidth stays.
    pub fn with_latency(bed: &Bed, latency: Duration) -> Relay {
        let (server, epoch) = (
            bed.cluster.server.trim_start_matches("https://").to_owned(),
            Arc::new(AtomicUsize::new(0)),
        );
        let from_server = Arc::new(AtomicUsize::new(0));
        let (current, counted) = (epoch.clone(), from_server.clone());
        let connections = Arc::new(AtomicUsize::new(0));
        let accepted = connections.clone();
        let listener = Listener::start(move |client| {
            accepted.fetch_add(1, Ordering::SeqCst);
            std::thread::sleep(latency);
            let (server, born) = (TcpStream::connect(&server)?, current.load(Ordering::SeqCst));
            server.set_nodelay(true)?;
            let is_alive = || current.load(Ordering::SeqCst) == born;
            std::thread::scope(|scope| {
                scope.spawn(|| pump(&server, &client, is_alive, &counted, latency / 2));
                pump(&client, &server, is_alive, &AtomicUsize::new(0), latency / 2);
                let _ = server.shutdown(Shutdown::Both);
            });
            Ok(())
        });
        Relay {
            kubeconfig_path: super::write_kubeconfig(bed, listener.port),
            epoch,
            from_server,
            connections,
            _listener: listener,
        }
    }

    /// How many it has accepted.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// With the overhead of TLS.
    pub fn bytes_from_server(&self) -> usize {
        self.from_server.load(Ordering::SeqCst)
    }

    /// Makes the open connections swallow everything and stay open, as a NAT that has forgotten them does. New ones work.
    pub fn forget_connections(&self) {
        self.epoch.fetch_add(1, Ordering::SeqCst);
    }
}

fn pump(
    mut from: &TcpStream,
    mut to: &TcpStream,
    is_alive: impl Fn() -> bool,
    bytes: &AtomicUsize,
    delay: Duration,
) {
    let (sender, receiver) = mpsc::sync_channel(CHUNKS_IN_FLIGHT);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut buffer = [0; 1 << 14];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                bytes.fetch_add(length, Ordering::SeqCst);
                if sender.send((Instant::now() + delay, buffer[..length].to_vec())).is_err() {
                    break;
                }
            }
        });
        for (due, chunk) in receiver {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            if is_alive() && to.write_all(&chunk).is_err() {
                break;
            }
        }
        if is_alive() {
            let _ = to.shutdown(Shutdown::Both);
        }
    });
}
