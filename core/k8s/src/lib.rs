//! Facts about Kubernetes objects and the API server's replies, as pure functions.
//!
//! This part of the core is a crate of its own, so that the client can use it without seeing Pulumi.

pub mod delete_reply;
pub mod key;
pub mod kinds;
pub mod lists;
pub mod managed_fields;
pub mod object;
pub mod openapi;
pub mod quantity;
pub mod refusal;
pub mod selector;
pub mod text;
pub mod views;
pub mod workload;
