//! The provider's decisions, as pure functions.
//!
//! Nothing in this crate does I/O or reads the clock, and nothing in it knows of protobuf or HTTP.

pub mod expression;
pub mod manifest;
pub mod object;
pub mod readiness;
