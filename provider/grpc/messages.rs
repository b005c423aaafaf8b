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

/// Decodes properties, and has the call mask their secrets.
pub fn properties(call: &Call, properties: Option<Bytes>) -> Result<Value, Status> {
    let value = decode(properties)?;
    call.learn_secrets(&value);
    Ok(value)
}

pub fn stored(
    call: &Call,
    id: String,
    outputs: Option<Bytes>,
    inputs: Option<Bytes>,
) -> Result<Stored, Status> {
    let (outputs, inputs) = (decode(outputs)?, properties(call, inputs)?);
    // The outputs hide whole lists for one secret element, which would mask every word in them.
    // A Release's `__inputs` is one secret, whatever it holds.
    call.learn_secrets(match Urn::parse(call.urn()).token {
        token::RELEASE => outputs.get("values"),
        _ if inputs.is_empty() => &outputs,
        _ => outputs.get(keys::INPUTS),
    });
    Ok(Stored { id, outputs, inputs })
}

pub fn edit(
    call: &Call,
    old: Stored,
    inputs: Option<Bytes>,
    ignored: &[String],
) -> Result<Edit, Status> {
    // The engine passes over a malformed path, so programs may have one.
    let warn = |error: &_| call.warn(format!("An entry of ignoreChanges has no effect: {error}."));
    let ignored =
        ignored.iter().filter_map(|path| Path::parse(path).inspect_err(warn).ok()).collect();
    Ok(Edit { old, inputs: properties(call, inputs)?, ignored })
}

/// Seconds from `customTimeouts`, where zero means unset.
pub fn timeout(seconds: f64) -> Option<Duration> {
    (seconds > 0.0).then(|| Duration::from_secs_f64(seconds.min(f64::from(u32::MAX))))
}

pub fn naming(request: &proto::CheckRequest) -> Naming<'_> {
    match &request.autonaming {
        Some(options) if options.mode() == Mode::Disable => Naming::Disabled,
        Some(options) if !options.proposed_name.is_empty() => {
            Naming::Proposed(&options.proposed_name)
        }
        _ => Naming::Suffix { resource: Urn::parse(&request.urn).name, seed: &request.random_seed },
    }
}

/// The provider's config. Old engines send only `variables`.
pub fn config(call: &Call, request: proto::ConfigureRequest) -> Result<Value, Status> {
    let config = properties(call, request.args)?;
    let variables = request.variables.into_iter();
    let variables = variables
        .filter_map(|(key, value)| Some((key.rsplit(':').next()?.to_string(), Value::from(value))));
    Ok(if config.is_empty() { variables.collect::<Map>().into() } else { config })
}

pub fn check_response(call: &Call, checked: Checked) -> proto::CheckResponse {
    let failures = checked.failures.iter();
    let failures = failures.map(|failure| proto::CheckFailure {
        property: failure.property.clone(),
        reason: call.redactor().finish(&failure.reason),
    });
    proto::CheckResponse { failures: failures.collect(), inputs: Some(encode(&checked.inputs)) }
}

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
        response.replaces.extend(entry.replaces.then(|| entry.path.to_string()));
        response.detailed_diff.insert(
            entry.path.to_string(),
            proto::PropertyDiff { kind: kind.into(), input_diff: entry.old_is_input },
        );
    }
    response.diffs.sort();
    response.diffs.dedup();
    response
}

pub fn read_response(found: Option<Stored>) -> proto::ReadResponse {
    let Some(Stored { id, outputs, inputs }) = found else { return proto::ReadResponse::default() };
    proto::ReadResponse {
        id,
        properties: Some(encode(&outputs)),
        inputs: (!inputs.is_null()).then(|| encode(&inputs)),
    }
}

/// `None` stands for a query that holds an unknown.
pub fn list_responses(page: Option<Page>) -> Vec<Result<proto::ListResponse, Status>> {
    use list_response::{Computed, Continuation, Response};
    let responses = page.map_or(vec![Response::Computed(Computed {})], |page| {
        let results = page.objects.into_iter().map(|object| {
            Response::Result(list_response::Result { id: object.id(), name: object.name })
        });
        results
            .chain(page.continuation.map(|continuation_token| {
                Response::Continuation(Continuation { continuation_token })
            }))
            .collect()
    });
    responses
        .into_iter()
        .map(|response| Ok(proto::ListResponse { response: Some(response) }))
        .collect()
}
