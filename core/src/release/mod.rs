//! `helm.sh/v3:Release`: its inputs and state, which have the Go plugin's shape, and its manifests.

pub mod inputs;
pub mod objects;
pub mod state;
#[cfg(test)]
mod tests;

use crate::object::Json;

pub const TOKEN: &str = "kubernetes:helm.sh/v3:Release";

/// The checked input and output that changes when a local chart is edited. It stays out of `__inputs`.
///
/// It is empty for any other chart, and absent from what Go has written.
pub const CHECKSUM: &str = "chartChecksum";

/// One revision of a release, as Helm has recorded it.
#[derive(Clone, Default)]
pub struct Revision {
    pub name: String,
    pub namespace: String,
    pub number: u64,
    pub status: String,
    pub chart: String,
    pub version: String,
    pub app_version: String,
    /// Only those that were given, without the chart's defaults.
    pub values: Json,
    pub manifest: String,
}

/// Whether a status says that a Helm is at work on the release, or was when it died.
pub fn is_unfinished(status: &str) -> bool {
    status.starts_with("pending-") || status == "uninstalling"
}

/// Whether a status says that the revision was once in service.
pub fn has_served(status: &str) -> bool {
    matches!(status, "deployed" | "superseded")
}
