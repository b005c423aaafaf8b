//! The ways in which this process is told to end.

use std::io;
use std::time::Duration;

/// Completes on SIGINT or SIGTERM and, for a plugin that an engine started, when that engine has gone.
#[cfg(unix)]
pub fn ending(has_parent: bool) -> io::Result<impl Future<Output = ()>> {
    use std::os::unix::process::parent_id;
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate, parent) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, parent_id());
    let orphaned = async move {
        while parent_id() == parent {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            () = orphaned, if has_parent => {}
        }
    })
}

#[cfg(not(unix))]
pub fn ending(_has_parent: bool) -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
