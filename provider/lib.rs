//! A Kubernetes provider for Pulumi. `docs/architecture.md` describes the layers.

mod call;
pub mod cli;
mod components;
pub mod grpc;
pub mod helm;
mod object;
mod plugin;
mod resource;
mod run;
mod schema;
mod sys;
#[cfg(test)]
mod testing;
mod wait;

/// What the engine is told: the Go release that this plugin stands in for, then our own version.
///
/// The engine warns about a plugin that is older than the SDK that asks for it.
pub const PLUGIN_VERSION: &str = concat!("4.34.2+rust.", env!("CARGO_PKG_VERSION"));
