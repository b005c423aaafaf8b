//! The gRPC edge: decodes a request, calls one operation and encodes its result.
//!
//! Protobuf types stay in this module, which knows nothing of Kubernetes.

pub mod codec;
mod engine;
mod messages;
mod monitor;
mod process;
pub mod proto;
mod server;
mod session;
mod status;

pub use process::{Arguments, serve};

/// The engine's own limit on a message, in both directions.
pub const MAX_MESSAGE: usize = 400 << 20;
