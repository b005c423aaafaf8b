//! `condition=<Type>[=<Status>]`.

use super::Outcome;
use super::observed::{check_generation, observed_generation};
use super::syntax::SyntaxError;
use k8s::object::{Json, items, text};

/// Holds when `status.conditions` has an entry of this type and status, both in any case.
#[derive(Clone, Debug)]
pub struct Condition {
    pub(super) source: String,
    condition_type: String,
    status: String,
}

impl Condition {
    pub(super) fn parse(source: &str) -> Result<Self, SyntaxError> {
        let (condition_type, status) = source.split_once('=').unwrap_or((source, "True"));
        let status_offset = condition_type.len() + 1;
        if condition_type.trim().is_empty() {
            return Err(SyntaxError::at(0, "expected a condition's type, as in condition=Ready"));
        }
        if let Some(offset) = source.find(['"', '\'']) {
            return Err(SyntaxError::at(
                offset,
                "leave out the quotes, as in condition=Ready=True",
            ));
        }
        if let Some(offset) = condition_type.find('!') {
            return Err(SyntaxError::at(
                offset,
                "a condition can't be negated; name the status, as in condition=Ready=False",
            ));
        }
        if status.trim().is_empty() {
            return Err(SyntaxError::at(status_offset, "expected a status, such as True or False"));
        }
        if let Some(offset) = status.find('=') {
            return Err(SyntaxError::at(
                status_offset + offset,
                "one `=` too many; write condition=<Type>=<Status>",
            ));
        }
        Ok(Self {
            source: source.into(),
            condition_type: condition_type.trim().into(),
            status: status.trim().into(),
        })
    }

    pub fn evaluate(&self, object: &Json) -> Outcome {
        let conditions = items(&object["status"]["conditions"]);
        let has_type = |condition: &&Json| {
            text(&condition["type"])
                .is_some_and(|found| found.eq_ignore_ascii_case(&self.condition_type))
        };
        // An operator that appends conditions leaves several of one type. As in kubectl, the first one counts.
        let Some(condition) = conditions.iter().find(has_type) else {
            return Outcome::NotYet(self.missing_from(conditions));
        };
        let observed =
            observed_generation(condition).or_else(|| observed_generation(&object["status"]));
        if let Some(stale) = check_generation(observed, object) {
            return stale;
        }
        let status = match &condition["status"] {
            Json::Bool(status) => status.to_string(),
            status => text(status).unwrap_or("unset").to_owned(),
        };
        let mut seen = format!("condition {} is {status}", self.condition_type);
        if let Some(reason) = text(&condition["reason"]) {
            seen += &format!(" ({reason})");
        }
        if let Some(message) = text(&condition["message"]) {
            seen += &format!(": {message}");
        }
        if status.eq_ignore_ascii_case(&self.status) {
            Outcome::Holds(seen)
        } else {
            Outcome::NotYet(seen)
        }
    }

    fn missing_from(&self, conditions: &[Json]) -> String {
        let types: Vec<_> =
            conditions.iter().filter_map(|condition| text(&condition["type"])).collect();
        match types[..] {
            [] => "the status has no conditions yet".into(),
            _ => {
                format!("there is no condition {}, only {}", self.condition_type, types.join(", "))
            }
        }
    }
}
