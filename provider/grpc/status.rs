//! Turns a call's error into a gRPC status. This is the one place where that happens.

use prost::Message;
use provider_core::resource::state::abridge;
use tonic::{Code, Status};

use super::codec::encode;
use super::proto::{ErrorResourceInitFailed, rpc};
use crate::call::Call;
use crate::resource::{Error, Stored};

/// Partial state travels in an HTTP/2 trailer, in base64, and the engine takes 16 MB of those.
const DEFAULT_PARTIAL_LIMIT: usize = 8 << 20;

/// A server that quotes a huge value must not make the trailer too large either.
const MAX_MESSAGE_CHARS: usize = 16_000;

pub fn status(call: &Call, error: Error) -> Status {
    let text = |message: &str| {
        let masked = call.redactor().finish(message);
        masked
            .char_indices()
            .nth(MAX_MESSAGE_CHARS)
            .map_or_else(|| masked.clone(), |(end, _)| format!("{}…", &masked[..end]))
    };
    match error {
        Error::Invalid(message) => Status::invalid_argument(text(&message)),
        Error::Failed(message) => Status::unknown(text(&message)),
        Error::Partial { stored, reason } => {
            let limit = std::env::var("PULUMI_K8S_PARTIAL_STATE_LIMIT")
                .ok()
                .and_then(|bytes| bytes.parse().ok());
            partial(*stored, text(&reason), limit.unwrap_or(DEFAULT_PARTIAL_LIMIT))
        }
    }
}

/// An error whose detail makes the engine store the resource. Past `limit`, only its identity is sent.
fn partial(Stored { id, outputs, inputs }: Stored, reason: String, limit: usize) -> Status {
    // Only a Kubernetes object can be filled in again from its inputs.
    let identity = (!outputs.get("kind").is_null()).then(|| abridge(&outputs));
    let inputs = (!inputs.is_null()).then(|| encode(&inputs));
    let mut detail = ErrorResourceInitFailed {
        id,
        properties: Some(encode(&outputs)),
        reasons: vec![reason.clone()],
        inputs,
    };
    if let Some(identity) = identity.filter(|_| detail.encoded_len() > limit) {
        (detail.properties, detail.inputs) = (Some(encode(&identity)), None);
    }
    let detail = prost_types::Any {
        type_url: "type.googleapis.com/pulumirpc.ErrorResourceInitFailed".into(),
        value: detail.encode_to_vec(),
    };
    let status =
        rpc::Status { code: Code::Unknown as i32, message: reason.clone(), details: vec![detail] };
    Status::with_details(Code::Unknown, reason, status.encode_to_vec().into())
}
