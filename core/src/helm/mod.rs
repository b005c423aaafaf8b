//! `helm.sh/v3:Release`: its inputs and state, which have the Go plugin's shape, Helm's records,
//! and what an install, an upgrade, a rollback or an uninstall does.

pub mod annotations;
pub mod body;
pub mod crds;
pub mod history;
pub mod hooks;
pub mod index;
pub mod inputs;
pub mod lock;
pub mod merge;
pub mod objects;
pub mod ownership;
pub mod plan;
pub mod preview;
pub mod record;
pub mod repair;
pub mod secrets;
pub mod state;
#[cfg(test)]
mod tests;
pub mod values;
pub mod version;

use k8s::object::{Json, ObjectRef};

/// The checked input and output that changes when a local chart is edited. It stays out of `__inputs`.
///
/// It is empty for any other chart, and absent from state that the Go plugin wrote.
pub const CHECKSUM: &str = "chartChecksum";

/// What a Release's outputs say of one revision.
#[derive(Clone, Default)]
pub struct Revision {
    pub name: String,
    pub namespace: String,
    pub number: u64,
    pub status: record::Status,
    pub chart: String,
    pub version: String,
    pub app_version: String,
    /// Only the values that the user gave, without the chart's defaults.
    pub values: Json,
    /// The objects as the manifest names them, which may be without a namespace.
    pub objects: Vec<ObjectRef>,
}
