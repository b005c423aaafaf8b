//! Things that go wrong between the plugin and the real API server, on loopback.
//!
//! A [`Proxy`] spoils single requests, and speaks HTTP/1.1. A [`Relay`] spoils whole connections, whatever they speak.

mod proxy;
mod relay;

use std::path::PathBuf;
use std::time::Duration;

pub use proxy::Proxy;
pub use relay::Relay;

use crate::{Bed, PATIENCE, scratch_dir};

/// Longer than any test waits, so a plugin that sits it out fails the test.
pub const FOREVER: Duration = PATIENCE.saturating_mul(4);

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// Answers with this status, and the API server sees nothing. A 429 has `Retry-After: 1`.
    Refuse(u16),
    /// Answers 429, with this many seconds as `Retry-After`.
    Throttle(u64),
    /// Lets the API server do the work, and then answers with this status.
    RefuseAfter(u16),
    /// Resets the connection, and the API server sees nothing.
    Reset,
    /// Lets the API server do the work, and then resets the connection.
    ResetAfter,
    /// Holds the API server's reply back for a while.
    Slow(Duration),
    /// Sends half of the reply, or of a watch's first event, and then resets the connection.
    Cut,
    /// Answers 200 with this body, and the API server sees nothing.
    Answer(serde_json::Value),
    /// Answers a watch with a 410 event.
    Expire,
    /// Accepts a watch and never sends an event.
    Silence,
}

/// A request as the proxy sees it.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    /// The path with its query.
    pub uri: String,
    /// The bearer token.
    pub token: String,
}

impl Call {
    pub fn is_watch(&self) -> bool {
        self.uri.contains("watch=true") || self.uri.contains("watch=1")
    }

    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.uri.contains("dryRun=")
    }
}

/// A rule for [`Proxy::set`] that spoils one request in `one_in`, in a way picked from all that a client can notice.
pub fn random(seed: u64, one_in: u32) -> impl FnMut(&Call) -> Option<Fault> + Send {
    let mut random = fastrand::Rng::with_seed(seed);
    move |call| {
        let faults = [
            Fault::Refuse(429),
            Fault::Refuse(500),
            Fault::Refuse(502),
            Fault::Refuse(503),
            Fault::RefuseAfter(504),
            Fault::Reset,
            Fault::ResetAfter,
            Fault::Cut,
            if call.is_watch() { Fault::Expire } else { Fault::Slow(Duration::from_secs(1)) },
        ];
        random.choice(faults).filter(|_| random.u32(..one_in) == 0)
    }
}

/// Writes a kubeconfig for the bed's administrator that names a local port as the server.
fn write_kubeconfig(bed: &Bed, port: u16) -> PathBuf {
    let mut kubeconfig = bed.admin.kubeconfig.clone();
    kubeconfig["clusters"][0]["cluster"]["server"] = format!("https://127.0.0.1:{port}").into();
    let path = scratch_dir("faults").join("kubeconfig");
    std::fs::write(&path, kubeconfig.to_string()).expect("the scratch folder is writable");
    path
}
