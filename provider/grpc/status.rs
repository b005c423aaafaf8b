//! Turns a call's error into a gRPC status. This is the one place where that happens.

use prost::Message;
use provider_core::resource::state::abridge;
use tonic::{Code, Status};

use super::codec::encode;
use super::proto::{ErrorResourceInitFailed, rpc};
use crate::call::Call;
use crate::resource::{Error, Stored};

/// Partial state travels in an HTTP/2 trailer, in base64, and the engine takes at most 16 MB of trailers.
const DEFAULT_PARTIAL_LIMIT: usize = 8 << 20;

/// A server that quotes a huge value must not make the trailer too large either.
const MAX_MESSAGE_CHARS: usize = 16_000;

/// The status that reports this error to the engine.
pub fn status(call: &Call, error: Error) -> Status {
    match error {
        Error::Invalid(message) => Status::invalid_argument(mask_and_cut(call, &message)),
        Error::Failed(message) => Status::unknown(mask_and_cut(call, &message)),
        Error::Partial { stored, reason } => {
            let limit = std::env::var("PULUMI_K8S_PARTIAL_STATE_LIMIT")
                .ok()
                .and_then(|bytes| bytes.parse().ok());
            partial(*stored, mask_and_cut(call, &reason), limit.unwrap_or(DEFAULT_PARTIAL_LIMIT))
        }
    }
}

/// Masks the call's secrets in a message, and cuts it to [`MAX_MESSAGE_CHARS`].
fn mask_and_cut(call: &Call, message: &str) -> String {
    let masked = call.redactor().finish(message);
    match masked.char_indices().nth(MAX_MESSAGE_CHARS) {
        Some((end, _)) => format!("{}…", &masked[..end]),
        None => masked,
    }
}

/// An error whose detail makes the engine store the resource, although the operation has failed. If the detail
/// would be over `limit` bytes, it has only the object's identity.
fn partial(Stored { id, outputs, inputs }: Stored, reason: String, limit: usize) -> Status {
    let inputs = (!inputs.is_null()).then(|| encode(&inputs));
    let mut detail = ErrorResourceInitFailed {
        id,
        properties: Some(encode(&outputs)),
        reasons: vec![reason.clone()],
        inputs,
    };
    // Only a Kubernetes object can be filled in again from its inputs. A Release can't.
    let is_object = !outputs.get("kind").is_null();
    if is_object && detail.encoded_len() > limit {
        detail.properties = Some(encode(&abridge(&outputs)));
        detail.inputs = None;
    }
    let detail = prost_types::Any {
        type_url: "type.googleapis.com/pulumirpc.ErrorResourceInitFailed".into(),
        value: detail.encode_to_vec(),
    };
    let status =
        rpc::Status { code: Code::Unknown as i32, message: reason.clone(), details: vec![detail] };
    Status::with_details(Code::Unknown, reason, status.encode_to_vec().into())
}
