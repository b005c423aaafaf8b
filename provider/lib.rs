//! A Kubernetes provider for Pulumi. `docs/architecture.md` describes the layers.

pub mod cli;
pub mod cluster;
pub mod components;
pub mod connection;
pub mod grpc;
pub mod ledger;
pub mod operation;
pub mod operations;
pub mod plugin;
pub mod replacements;
pub mod schema;
pub mod tools;
pub mod wait;

/// What the engine is told: the Go release that this plugin stands in for, then our own version.
///
/// The engine warns about a plugin that is older than the SDK that asks for it.
pub const PLUGIN_VERSION: &str = concat!("4.34.2+rust.", env!("CARGO_PKG_VERSION"));
