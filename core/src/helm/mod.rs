//! `helm.sh/v3:Release`: its inputs and state, which have the Go plugin's shape, and its manifests.

pub mod annotations;
pub mod inputs;
pub mod objects;
pub mod state;
#[cfg(test)]
mod tests;
pub mod values;

use k8s::object::Json;

/// The checked input and output that changes when a local chart is edited. It stays out of `__inputs`.
///
/// It is empty for any other chart, and absent from state that the Go plugin wrote.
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
    /// Only the values that the user gave, without the chart's defaults.
    pub values: Json,
    pub manifest: String,
}

/// Whether a status says that a Helm operation is in progress, or was interrupted.
pub fn is_unfinished(status: &str) -> bool {
    status.starts_with("pending-") || status == "uninstalling"
}

/// Whether a status says that the revision is deployed, or was before a later one.
pub fn was_deployed(status: &str) -> bool {
    matches!(status, "deployed" | "superseded")
}
