//! Helm's records of a release on the cluster, and the lock that an unfinished record is.

mod lock;
mod records;
mod unfinished;

pub use self::lock::Lock;
pub use self::records::Records;
