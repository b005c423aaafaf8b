//! What the engine learns from a call that failed.

use std::fmt;

use prost::Message;
use provider::grpc::proto;

use super::{State, from_struct};

pub struct Failure {
    /// What the user would read: Check's failures, the reasons of a partial state, or the status message.
    pub message: String,
    /// `InvalidArgument` stands for Check's failures.
    pub code: tonic::Code,
    /// The object that exists in spite of the failure.
    pub partial: Option<Box<State>>,
}

/// The one field that we read of `google.rpc.Status`.
#[derive(Message)]
struct StatusDetails {
    #[prost(message, repeated, tag = "3")]
    details: Vec<prost_types::Any>,
}

impl Failure {
    pub(super) fn unless_empty(failures: Vec<proto::CheckFailure>) -> Result<(), Failure> {
        let lines: Vec<_> = failures
            .iter()
            .map(|failure| format!("{}: {}", failure.property, failure.reason))
            .collect();
        if lines.is_empty() {
            Ok(())
        } else {
            Err(tonic::Status::invalid_argument(lines.join("\n")).into())
        }
    }
}

impl From<tonic::Status> for Failure {
    fn from(status: tonic::Status) -> Failure {
        let details = StatusDetails::decode(status.details())
            .expect("details are a google.rpc.Status")
            .details;
        let partial = details
            .iter()
            .find(|any| any.type_url == "type.googleapis.com/pulumirpc.ErrorResourceInitFailed");
        let partial = partial.map(|any| {
            let error =
                proto::ErrorResourceInitFailed::decode(&*any.value).expect("a well-formed detail");
            let (inputs, outputs) = (from_struct(error.inputs), from_struct(error.properties));
            Box::new(State { id: error.id, inputs, outputs, init_errors: error.reasons })
        });
        let message = partial
            .as_ref()
            .map_or(status.message().to_owned(), |state| state.init_errors.join("\n"));
        Failure { message, code: status.code(), partial }
    }
}

/// Short, so that `unwrap` shows the message rather than a whole object.
impl fmt::Debug for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let partial = if self.partial.is_some() { ", with partial state" } else { "" };
        write!(formatter, "{:?}{partial}: {}", self.code, self.message)
    }
}

pub trait Failed {
    /// The failure. Panics unless there is one and its message holds each of `needles`.
    fn failed(self, needles: &[&str]) -> Failure;
}

impl<T: fmt::Debug> Failed for Result<T, Failure> {
    #[track_caller]
    fn failed(self, needles: &[&str]) -> Failure {
        let failure = self.expect_err("the call should have failed");
        for needle in needles {
            assert!(
                failure.message.contains(needle),
                "{needle:?} is not in the failure\n{failure:?}"
            );
        }
        failure
    }
}
