//! What the provider does beyond writing and awaiting an object, each in one module.
//!
//! The operations of `object` and `helm` call these as steps, so none of them imports an operation.
//! The exception is `chart_hooks.rs`, which wraps whole operations, and which `lib.rs` declares as a
//! layer above them.

pub mod autoscaling;
pub mod hand_edits;
pub mod restart;
pub mod rollback;
pub mod selector_warning;
