//! Drift is what the next update would change: a declared field that was changed or removed, a
//! deleted object, or a field that kubectl added and that an update removes.
//!
//! - [`additions`] finds the fields that kubectl has added.
//! - [`controllers`] finds the declared fields that another field manager has taken over.
//! - [`pairing`] finds a field in another version of the object, with its owners.
//! - [`replicas`] decides whether another number of replicas is drift.
//! - [`report`] says who has edited which fields, and when.
//!
//! [`refreshed_inputs`](super::state::refreshed_inputs) finds the declared fields of an object that have
//! changed. For a Release, a dry run of the repair finds them.

pub mod additions;
pub mod controllers;
pub mod pairing;
pub mod replicas;
pub mod report;
#[cfg(test)]
mod tests;
