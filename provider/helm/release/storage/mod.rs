//! Helm's records of a release on the cluster, and the lock that keeps two runs from working on it at once.
//!
//! - [`records`] reads and writes the Secrets or ConfigMaps.
//! - [`lock`] takes, renews and deletes the lock. [`standstill`] detects that its holder is dead.
//! - [`revision`] writes the record that this run is at work on, and notices what others do meanwhile.
//! - [`unfinished`] waits for a revision that somebody else is at work on, and closes that of a dead run.

mod lock;
mod records;
mod revision;
mod standstill;
mod unfinished;

pub use self::lock::{Lock, LockState};
pub use self::records::{Records, check_size};
pub use self::revision::CurrentRevision;
