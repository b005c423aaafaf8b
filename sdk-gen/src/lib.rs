//! Turns Kubernetes OpenAPI documents and CRDs into a Pulumi package schema and SDKs.
//!
//! [`openapi`], [`crd`] and [`facts`] each read an [`api::Api`]. From one, [`schema`] and [`extension`] write a
//! package schema, and [`terraform`] a mapping. [`sdk`] hands a schema to Pulumi's generators, and is the only
//! module that does any I/O.

pub mod api;
pub mod crd;
pub mod extension;
pub mod facts;
pub mod generated;
mod json_schema;
mod names;
pub mod openapi;
mod problem;
pub mod schema;
pub mod sdk;
pub mod terraform;

pub use problem::{Invalid, Problem};
