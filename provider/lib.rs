//! The provider.

pub mod cli;
pub mod cluster;
pub mod components;
pub mod connection;
pub mod grpc;
pub mod operation;
pub mod schema;
pub mod tools;
pub mod wait;
