//! A real Kubernetes control plane and the real Pulumi engine, on loopback.
//!
//! ```text
//! let bed = Bed::new();                      // a namespace and an identity on the shared cluster
//! let stack = Stack::typescript(&bed, r#"new k8s.core.v1.ConfigMap("a", {metadata: {name: "a"}});"#);
//! stack.up().ok();
//! assert!(bed.get("v1", "ConfigMap", "a").is_some());
//! stack.preview().ok().assert_no_changes();
//! ```
//!
//! Everything blocks, so call it from a plain `#[test]`, and panics with the cause when the bed itself fails.
//! No real container runs: [`kubelet`], [`load_balancer`] and [`provisioner`] play the node and the cloud.

mod audit;
mod bed;
mod client;
mod control_plane;
mod controller;
pub mod faults;
mod gate;
pub mod kubelet;
mod listener;
pub mod load_balancer;
mod pki;
mod postgres;
mod process;
pub mod provisioner;
mod release;
mod stack;
mod tools;
mod web;

use std::time::{Duration, Instant};

pub use audit::{AuditCursor, Request};
pub use bed::{Bed, Identity};
pub use client::{Client, Response};
pub use control_plane::{ControlPlane, Version};
pub use controller::{Controller, Next};
pub use pki::{Authority, Certificate};
pub use postgres::Postgres;
pub use process::{Process, free_port, scratch_dir};
pub use release::{RELEASES, Release};
pub use stack::{Outcome, Plugin, Running, Stack, Step};
pub use tools::{SDK_VERSION, Tool};
pub use web::{WebReply, WebRequest, WebServer};

/// Whether the sweeps and the generated tests run in full, as for `scripts/test full`, and not as a sample.
pub fn is_full_run() -> bool {
    std::env::var_os("TESTBED_FULL").is_some()
}

/// How long the bed waits for anything that should happen. Generous, since tests share a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Polls until `probe` gives a value. Panics, naming `what`, after [`PATIENCE`].
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up after {PATIENCE:?} waiting for {what}");
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(200)),
        );
    }
}

/// Polls until `holds` is true. Panics, naming `what`, after [`PATIENCE`].
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// The root of the checkout.
pub fn repository() -> &'static std::path::Path {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("the crate is in tests/testbed")
}

/// The elements of a JSON array, and none for anything else.
fn elements(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string, and the empty one for anything else.
fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}
