//! The provider's decisions, as pure functions.
//!
//! Nothing in this crate does I/O or reads the clock, and nothing in it knows of protobuf or HTTP.

pub mod component;
pub mod config;
pub mod expression;
pub mod growth;
pub mod helm;
pub mod import;
pub mod manifest;
pub mod options;
pub mod project;
pub mod pulumi;
pub mod readiness;
pub mod resource;
pub mod rollout;
pub mod run;
pub mod safety;
pub mod stored_text;
pub mod suggest;
pub mod target_version;
#[cfg(test)]
mod testing;
