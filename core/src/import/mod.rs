//! Bringing objects that exist under Pulumi.
//!
//! - [`managers`] says who made an object, from the names of its field managers.
//! - [`written`] cuts a live object down to the fields that its authors wrote.
//! - [`defaults`] finds, by dry runs, which of those fields are only the server's defaults.
//! - [`listing`] decides which objects of a namespace go into an import file, and names them.

pub mod defaults;
pub mod listing;
pub mod managers;
#[cfg(test)]
mod tests;
pub mod written;
