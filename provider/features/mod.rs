//! What the provider does beyond writing and awaiting an object, each in one module.
//!
//! The operations of `object` and `helm` call these as steps, so none of them imports an operation.
//! A v4 Chart's hooks wrap whole operations, so they are a layer above, in `chart_hooks`.

pub mod autoscaling;
pub mod drift;
pub mod hand_edits;
pub mod jobs;
pub mod restart;
pub mod rollback;
pub mod selector_warning;
pub mod time_to_live;
pub mod volume_growth;
