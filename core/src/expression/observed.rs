//! Describes the values that an expression found, and checks that a status is current.

use super::Outcome;
use k8s::object::{Json, Object};

/// A longer text is described, never cut, since half a secret can't be masked.
const MAX_SHOWN: usize = 120;

/// Whether values must stay out of messages. Later masking knows only the program's inputs,
/// so it would miss data that a controller wrote.
pub(super) fn is_secret(object: &Json) -> bool {
    object["kind"] == "Secret"
}

pub(super) fn describe(value: &Json, object: &Json) -> String {
    match value {
        Json::Array(items) => format!("a list of {}", items.len()),
        Json::Object(_) => "a map".into(),
        Json::Null => "null".into(),
        _ if is_secret(object) => "[secret]".into(),
        Json::String(text) if text.len() > MAX_SHOWN || text.contains(char::is_control) => {
            format!("a text of {} bytes", text.len())
        }
        Json::String(text) => format!("\"{text}\""),
        Json::Bool(_) | Json::Number(_) => value.to_string(),
    }
}

/// The generation that a status or a condition says it describes. Some operators write it as a string.
pub(super) fn observed_generation(part: &Json) -> Option<i64> {
    let observed = &part["observedGeneration"];
    observed.as_i64().or_else(|| observed.as_str()?.parse().ok())
}

/// `NotYet`, if `observed` is behind the object's generation.
pub(super) fn check_generation(observed: Option<i64>, object: &Json) -> Option<Outcome> {
    let (observed, generation) = (observed?, object.generation()?);
    (observed < generation).then(|| {
        Outcome::NotYet(format!("the status describes generation {observed}, not yet {generation}"))
    })
}

pub(super) fn check_status_generation(object: &Json) -> Option<Outcome> {
    check_generation(observed_generation(&object["status"]), object)
}
