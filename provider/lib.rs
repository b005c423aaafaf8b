//! A Kubernetes provider for Pulumi. `docs/architecture.md` describes the layers.

mod call;
mod chart_hooks;
pub mod cli;
mod cluster;
mod components;
mod features;
pub mod grpc;
pub mod helm;
mod model;
mod object;
mod plugin;
mod resource;
mod run;
mod schema;
mod sys;
#[cfg(test)]
mod testing;
mod wait;

/// What the engine is told: a version above that of every 4.x SDK, then our own.
///
/// The engine warns each time it starts a plugin that is older than the SDK that asks for it, which
/// is once for each provider. A state's versions come from the SDK or the schema, never from here.
pub const PLUGIN_VERSION: &str = concat!("4.999.0+rust.", env!("CARGO_PKG_VERSION"));
