//! The project's two promises, checked against a build of each released commit.
//!
//! - Programs: the tokens, inputs, options, config keys, subcommands and flags of a release keep working.
//! - Stored data: the state and the Helm records that a release wrote open, whole.

mod programs;
mod schema;
mod stored_data;
