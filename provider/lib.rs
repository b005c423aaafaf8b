//! The provider.

pub mod connection;
