//! Reads the documents of a manifest. As in kubectl, the text is split before any YAML is parsed.

use super::document::{Document, ManifestError, Origin};
use super::limits::MAX_DEPTH;
use super::problem::{LineError, Problem, line_after};
use super::scalar;
use super::split::{Part, Separator, split};
use super::usage::Usage;
use super::yaml::{self, Values};
use k8s::object::{Json, json_depth};

pub(super) fn read(
    origin: &Origin,
    text: &str,
    usage: &mut Usage,
) -> Result<Vec<Document>, ManifestError> {
    let mut documents = Vec::new();
    read_each(origin, text, usage, &mut |document| documents.push(document))?;
    Ok(documents)
}

pub(super) fn read_each(
    origin: &Origin,
    text: &str,
    usage: &mut Usage,
    take: &mut dyn FnMut(Document),
) -> Result<(), ManifestError> {
    let mut reader = yaml::Reader::new(usage);
    let parts = split(text.trim_start_matches('\u{FEFF}'), Separator::Kubectl);
    parts.iter().try_for_each(|part| check_separator(origin, part))?;
    for Part { body, line: first_line, .. } in parts {
        let values = match json_values(body) {
            Some(Ok(values)) => Ok(values),
            // One flow-style YAML map looks like JSON at first. Several values can only be JSON.
            Some(Err(JsonError { values_read, error })) => yaml_value(&mut reader, body)
                .map_err(|yaml| if values_read > 0 { error } else { yaml }),
            None => yaml_value(&mut reader, body),
        };
        let at = |line: usize| origin.at(first_line + line - 1);
        for (line, value) in values.map_err(|error| at(error.line).error(error.problem))? {
            match value {
                Json::Null => {}
                Json::Object(_) => take(Document { object: value, origin: at(line) }),
                Json::Array(_) => return Err(at(line).error(Problem::DocumentIsList)),
                _ => return Err(at(line).error(Problem::DocumentIsScalar)),
            }
        }
    }
    Ok(())
}

/// kubectl refuses anything but a comment after `---`, though YAML allows a document to start there.
fn check_separator(origin: &Origin, part: &Part<'_>) -> Result<(), ManifestError> {
    let rest = part.separator.split_once("---").map_or("", |(_, rest)| rest.trim());
    if !rest.is_empty() && !rest.starts_with('#') || rest.contains('\r') {
        return Err(origin.at(part.line - 1).error(Problem::TextAfterSeparator));
    }
    Ok(())
}

fn yaml_value(reader: &mut yaml::Reader<'_>, part: &str) -> Result<Values, LineError> {
    // kubectl adds a line break after the last line, and a block scalar there includes it.
    let values =
        if part.ends_with('\n') { reader.read(part) } else { reader.read(&format!("{part}\n")) }?;
    match values.get(1) {
        // kubectl would silently drop this document.
        Some(&(line, _)) => Err(LineError { line, problem: Problem::MissingSeparator }),
        None => Ok(values),
    }
}

struct JsonError {
    values_read: usize,
    error: LineError,
}

/// `None` unless the text starts as a JSON object does.
fn json_values(text: &str) -> Option<Result<Values, JsonError>> {
    let text = text.trim_start_matches('\u{FEFF}');
    text.trim_start().starts_with('{').then(|| {
        let mut values = Vec::new();
        let mut parser = serde_json::Deserializer::from_str(text);
        // serde_json's depth limit is lower than ours, so leave it on only for text that is too deep anyway.
        if json_depth(text.as_bytes()) <= MAX_DEPTH {
            parser.disable_recursion_limit();
        }
        let mut stream = parser.into_iter::<Json>();
        let (mut line, mut counted) = (1, 0);
        loop {
            let start = text.len() - text[stream.byte_offset()..].trim_start().len();
            line += line_after(&text.as_bytes()[counted..start]) - 1;
            counted = start;
            let error = match stream.next() {
                None => return Ok(values),
                Some(Ok(mut value)) => {
                    scalar::normalize_numbers(&mut value);
                    values.push((line, value));
                    continue;
                }
                Some(Err(error)) => json_error(&error),
            };
            return Err(JsonError { values_read: values.len(), error });
        }
    })
}

fn json_error(error: &serde_json::Error) -> LineError {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let problem = match cause {
        "recursion limit exceeded" => Problem::TooDeep,
        _ => Problem::InvalidJson(cause.into()),
    };
    LineError { line: error.line().max(1), problem }
}
