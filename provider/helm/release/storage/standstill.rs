//! Measures for how long an object that a live run keeps changing has stayed the same.

use std::time::Duration;

use client::Budget;
use k8s::object::{Json, Object};
use tokio::time::Instant;

/// A run is dead once we have watched its lock stand still for this long. No two clocks are compared.
pub const LEASE: Duration = Duration::from_secs(12);
pub const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Counts only the time in which the object could be seen. While the API server is down, or this
/// process is suspended, nothing shows that the other run is dead.
pub struct Standstill {
    /// The `resourceVersion` at the last look.
    version: Option<String>,
    /// `None` if the last look has failed.
    last_look: Option<Instant>,
    unchanged_for: Duration,
    has_changed: bool,
}

impl Standstill {
    pub fn new() -> Self {
        Self { version: None, last_look: None, unchanged_for: Duration::ZERO, has_changed: false }
    }

    /// Takes note of one look at the object, and returns for how long it has been seen to stay the same.
    pub fn observe(&mut self, object: &Json) -> Duration {
        let now = Instant::now();
        let version = object.resource_version().map(String::from);
        if version != self.version {
            self.has_changed |= self.version.is_some();
            self.version = version;
            self.unchanged_for = Duration::ZERO;
        } else if let Some(last_look) = self.last_look {
            self.unchanged_for += (now - last_look).min(2 * POLL_INTERVAL);
        }
        self.last_look = Some(now);
        self.unchanged_for
    }

    /// A look at the object has failed.
    pub fn lose_sight(&mut self) {
        self.last_look = None;
    }

    pub fn start_again(&mut self) {
        self.unchanged_for = Duration::ZERO;
    }

    /// The budget for the next pause. Until the other run shows that it is alive, it is watched for a
    /// whole lease even under a shorter timeout, so that a dead run is detected.
    pub fn at_least_one_lease(&self, budget: &Budget) -> Budget {
        if !self.has_changed && budget.started().elapsed() < 2 * LEASE {
            budget.renewed(LEASE)
        } else {
            budget.clone()
        }
    }
}
