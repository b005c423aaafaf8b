//! `waitFor: reachable`: opens a TCP connection to an object's own address, and sends nothing.

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::{join_all, select_ok, try_join_all};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use provider_core::readiness::related::{Probe, ProbeError};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};

const INTERVAL: Duration = Duration::from_millis(400);
const CONNECT_LIMIT: Duration = Duration::from_secs(3);

/// Tries to connect again and again, and gives the result of each try.
pub fn repeatedly(probe: Probe) -> BoxStream<'static, Result<(), ProbeError>> {
    let tries = stream::unfold((probe, Duration::ZERO), |(probe, pause)| async move {
        sleep(pause).await;
        Some((connect_to_each_port(&probe).await, (probe, INTERVAL)))
    });
    tries.boxed()
}

/// Succeeds if each of the probe's ports accepts a connection at one of its hosts' addresses.
async fn connect_to_each_port(probe: &Probe) -> Result<(), ProbeError> {
    let resolved = join_all(probe.hosts.iter().map(|host| resolve(host))).await;
    let addresses: Vec<SocketAddr> = resolved.iter().flatten().flatten().copied().collect();
    if addresses.is_empty() {
        return Err(ProbeError::Resolve { hosts: probe.hosts.clone() });
    }
    // One address is enough, since this machine may have no route to those of the other IP family.
    let connect_to_any_address = |port: &u16| {
        select_ok(
            addresses.iter().map(|address| connect(SocketAddr::new(address.ip(), *port)).boxed()),
        )
    };
    try_join_all(probe.ports.iter().map(connect_to_any_address)).await?;
    Ok(())
}

/// The addresses of a host, or `None` if its name does not resolve.
async fn resolve(host: &str) -> Option<Vec<SocketAddr>> {
    Some(lookup_host((host, 0)).await.ok()?.collect())
}

async fn connect(address: SocketAddr) -> Result<(), ProbeError> {
    match timeout(CONNECT_LIMIT, TcpStream::connect(address)).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(error)) => Err(ProbeError::Connect { address, kind: error.kind() }),
        Err(_) => Err(ProbeError::TimedOut { address }),
    }
}
