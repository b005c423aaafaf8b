//! A Kubernetes client: kubeconfigs, credentials, transport, retries, discovery, verbs and watches.
//!
//! [`Api`] and [`Mutations`] have the verbs, and [`Client`] carries them out over HTTP. Each request takes a [`Budget`].
//! Objects stay JSON, so that no field of any API version is lost.

mod api;
mod budget;
pub mod connection;
mod error;
pub mod files;
mod http;
mod lease;
pub mod sys;

pub use self::http::{Backoff, Client, Limits, RETRY_LIMIT};
pub use api::*;
pub use budget::{Budget, Observer, Retries, Stop};
pub use error::{Error, FailedWrite};
pub use lease::{Lease, Moment};
