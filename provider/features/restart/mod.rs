//! Gets the new data of a ConfigMap or Secret to the pods that use it.
//!
//! [`new_data`] has the steps in the operations on the ConfigMap or Secret, and `workload` those in
//! the operations on a workload that depends on it. `consumers` deals with all other workloads, and
//! `postponed` with those that may yet turn out to depend on it. [`in_release`] postpones in the same way
//! for a ConfigMap or Secret in a Release, and `stack_digest` records which workloads the program has.

mod consumers;
pub mod in_release;
pub mod new_data;
mod postponed;
mod stack_digest;
mod workload;

pub use self::consumers::{Consumers, RestartError};
pub use self::postponed::{finish as finish_postponed_restarts, wait_for_configs};
pub use self::workload::{PreparedRestart, Restart, note_dependent, warn_of_old_data};
