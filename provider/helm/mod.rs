//! The `helm` program, a chart's values, and Check to Delete of a Release.

pub mod program;
pub(crate) mod release;
pub(crate) mod secrets;
pub(crate) mod target_version;
pub(crate) mod values;
