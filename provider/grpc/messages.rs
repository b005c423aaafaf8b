//! Converts between whole messages and the operations' own types.

use std::time::Duration;

use bytes::Bytes;
use provider_core::pulumi::path::Path;
use provider_core::pulumi::token;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::{Map, Value};
use provider_core::resource::diff::Kind;
use provider_core::resource::naming::Naming;
use provider_core::resource::state::keys;
use tonic::Status;

use super::codec::{decode, encode};
use super::proto::check_request::autonaming_options::Mode;
use super::proto::{self, list_response, property_diff};
use crate::call::Call;
use crate::object::Page;
use crate::resource::{Checked, Difference, Edit, Stored};

/// Decodes a message's properties, and tells the call to mask their secrets in its messages.
pub fn properties(call: &Call, properties: Option<Bytes>) -> Result<Value, Status> {
    let value = decode(properties)?;
    call.learn_secrets(&value);
    Ok(value)
}

/// Decodes a resource's state, and tells the call to mask its secrets.
pub fn stored(
    call: &Call,
    id: String,
    outputs: Option<Bytes>,
    inputs: Option<Bytes>,
) -> Result<Stored, Status> {
    let outputs = decode(outputs)?;
    let inputs = properties(call, inputs)?;
    // The outputs mark a whole list as secret for one secret element, and learning that would mask every word in
    // the list. So they are used only if there are no inputs. A Release's `__inputs` is always one whole secret.
    let with_secrets = if Urn::parse(call.urn()).token == token::RELEASE {
        outputs.get("values")
    } else if inputs.is_empty() {
        &outputs
    } else {
        outputs.get(keys::INPUTS)
    };
    call.learn_secrets(with_secrets);
    Ok(Stored { id, outputs, inputs })
}

/// Decodes the new inputs and `ignoreChanges` of a Diff or an Update.
pub fn edit(
    call: &Call,
    old: Stored,
    inputs: Option<Bytes>,
    ignored: &[String],
) -> Result<Edit, Status> {
    let mut ignored_paths = Vec::new();
    for path in ignored {
        match Path::parse(path) {
            Ok(path) => ignored_paths.push(path),
            // The engine passes over a malformed path, so working programs may have one.
            Err(error) => call.warn(format!("An entry of ignoreChanges has no effect: {error}.")),
        }
    }
    Ok(Edit { old, inputs: properties(call, inputs)?, ignored: ignored_paths })
}

/// Converts the seconds of `customTimeouts`, where zero means that there is none.
pub fn timeout(seconds: f64) -> Option<Duration> {
    (seconds > 0.0).then(|| Duration::from_secs_f64(seconds.min(f64::from(u32::MAX))))
}

/// How the stack's auto-naming settings say to name a new object.
pub fn naming(request: &proto::CheckRequest) -> Naming<'_> {
    match &request.autonaming {
        Some(options) if options.mode() == Mode::Disable => Naming::Disabled,
        Some(options) if !options.proposed_name.is_empty() => {
            Naming::Proposed(&options.proposed_name)
        }
        _ => Naming::Suffix { resource: Urn::parse(&request.urn).name, seed: &request.random_seed },
    }
}

/// Decodes the provider's config. Old engines send it only as `variables`, with keys such
/// as `kubernetes:config:context`.
pub fn config(call: &Call, request: proto::ConfigureRequest) -> Result<Value, Status> {
    let config = properties(call, request.args)?;
    if !config.is_empty() {
        return Ok(config);
    }
    let mut variables = Map::new();
    for (key, value) in request.variables {
        let name = key.rsplit(':').next().unwrap_or_default();
        variables.insert(name.into(), value.into());
    }
    Ok(variables.into())
}

/// Encodes the result of a Check, with secrets masked in the reasons for its failures.
pub fn check_response(call: &Call, checked: Checked) -> proto::CheckResponse {
    let failures = checked.failures.iter();
    let failures = failures.map(|failure| proto::CheckFailure {
        property: failure.property.clone(),
        reason: call.redactor().finish(&failure.reason),
    });
    proto::CheckResponse { failures: failures.collect(), inputs: Some(encode(&checked.inputs)) }
}

/// Encodes the result of a Diff, both as a detailed diff and as the older lists of keys.
pub fn diff_response(difference: Difference) -> proto::DiffResponse {
    use proto::diff_response::DiffChanges;
    let is_changed = difference.forced || !difference.entries.is_empty();
    let mut response = proto::DiffResponse {
        changes: if is_changed { DiffChanges::DiffSome } else { DiffChanges::DiffNone }.into(),
        delete_before_replace: difference.delete_first,
        has_detailed_diff: true,
        ..Default::default()
    };
    for entry in difference.entries {
        let kind = match (entry.kind, entry.replaces) {
            (Kind::Add, false) => property_diff::Kind::Add,
            (Kind::Add, true) => property_diff::Kind::AddReplace,
            (Kind::Update, false) => property_diff::Kind::Update,
            (Kind::Update, true) => property_diff::Kind::UpdateReplace,
            (Kind::Delete, false) => property_diff::Kind::Delete,
            (Kind::Delete, true) => property_diff::Kind::DeleteReplace,
        };
        response.diffs.extend(entry.path.top_key().map(String::from));
        if entry.replaces {
            response.replaces.push(entry.path.to_string());
        }
        response.detailed_diff.insert(
            entry.path.to_string(),
            proto::PropertyDiff { kind: kind.into(), input_diff: entry.old_is_input },
        );
    }
    response.diffs.sort();
    response.diffs.dedup();
    response
}

/// Encodes the result of a Read. An empty response tells the engine that the resource is gone.
pub fn read_response(found: Option<Stored>) -> proto::ReadResponse {
    let Some(Stored { id, outputs, inputs }) = found else { return proto::ReadResponse::default() };
    proto::ReadResponse {
        id,
        properties: Some(encode(&outputs)),
        inputs: (!inputs.is_null()).then(|| encode(&inputs)),
    }
}

/// Encodes a page of a List as a stream of responses. There is no page if the query holds an unknown.
pub fn list_responses(page: Option<Page>) -> Vec<Result<proto::ListResponse, Status>> {
    use list_response::{Computed, Continuation, Response};
    let mut responses = Vec::new();
    match page {
        Some(page) => {
            for object in page.objects {
                responses.push(Response::Result(list_response::Result {
                    id: object.id(),
                    name: object.name,
                }));
            }
            if let Some(continuation_token) = page.continuation {
                responses.push(Response::Continuation(Continuation { continuation_token }));
            }
        }
        None => responses.push(Response::Computed(Computed {})),
    }
    responses
        .into_iter()
        .map(|response| Ok(proto::ListResponse { response: Some(response) }))
        .collect()
}
