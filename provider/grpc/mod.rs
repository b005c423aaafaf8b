//! The gRPC edge: decodes a request, runs one operation and encodes its result.
//!
//! Protobuf types stay in this module, and no other sees them.

pub mod cancellation;
mod codec;
mod engine;
mod messages;
mod monitor;
mod process;
pub mod proto;
mod server;
mod service;
mod status;
mod wire;

pub use process::{Arguments, serve};

/// The engine's own limit on a message, in both directions.
pub const MAX_MESSAGE: usize = 400 << 20;
