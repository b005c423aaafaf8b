//! Drives the real plugin binary over gRPC as the engine would, with JSON in and out.
//!
//! ```text
//! let bed = Bed::new();
//! let web = Provider::start(&bed).resource("web");
//! let creating = web.start_up(objects::deployment("web", "testbed/ready-when:go"));
//! web.wait_for_message("0 of 1");
//! bed.signal("go");
//! assert_eq!(creating.wait().unwrap(), Change::Create);
//! assert_eq!(web.state().outputs["status"]["readyReplicas"], 1);
//! ```
//!
//! Secrets and unknowns are written as on the wire: see [`secret`], [`reveal`] and [`UNKNOWN`].

#![allow(dead_code, unused_imports, reason = "the tests and the benchmark each use a part")]

pub mod chart_files;
mod engine;
mod failure;
mod kubectl;
pub mod objects;
mod plugin;
mod resource;
mod wire;

pub use engine::{Message, Severity};
pub use failure::{Failed, Failure};
pub use kubectl::{kubectl, kubectl_edit};
pub use plugin::{Launch, Provider, block_on};
pub use resource::{Change, Diff, Pending, Resource, State, in_background};
pub use wire::{UNKNOWN, from_struct, is_secret, reveal, secret, to_struct, without_secrets};
