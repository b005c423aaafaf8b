//! Splits a manifest into documents. Like kubectl, it does so before any YAML is parsed.

use super::encoding::line_after;
use super::{Document, MAX_DEPTH, ManifestError, Origin, scalar, too_deep, yaml};
use crate::object::{Json, json_depth};

pub(super) fn read(origin: &Origin, text: &str) -> Result<Vec<Document>, ManifestError> {
    let mut documents = Vec::new();
    let mut reader = yaml::Reader::new();
    for (first_line, part) in split(origin, text.trim_start_matches('\u{FEFF}'))? {
        let values = match json_values(part) {
            Some(Ok(values)) => Ok(values),
            // One flow-style YAML map looks like JSON at first. Several values can only be JSON.
            Some(Err(JsonFault { values_read, fault })) => yaml_value(&mut reader, part)
                .map_err(|yaml| if values_read > 0 { fault } else { yaml }),
            None => yaml_value(&mut reader, part),
        };
        let at = |line: usize| origin.at(first_line + line - 1);
        for (line, value) in values.map_err(|fault| at(fault.line).error(fault.problem))? {
            match value {
                Json::Null => {}
                Json::Object(_) => documents.push(Document { object: value, origin: at(line) }),
                Json::Array(_) => return Err(at(line).error(NOT_A_MAP.replace("{}", "a list"))),
                _ => return Err(at(line).error(NOT_A_MAP.replace("{}", "a single value"))),
            }
        }
    }
    Ok(documents)
}

const NOT_A_MAP: &str = "expected a map of keys and values, but this document is {}";

/// A problem at a line of one part of the manifest.
pub(super) struct Fault {
    pub line: usize,
    pub problem: String,
}

/// The values of one part of the manifest, each with its first line.
pub(super) type Values = Vec<(usize, Json)>;

/// The parts between `---` lines, each with the number of its first line.
fn split<'a>(origin: &Origin, text: &'a str) -> Result<Vec<(usize, &'a str)>, ManifestError> {
    let mut parts = Vec::new();
    let (mut first_line, mut start, mut offset) = (1, 0, 0);
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        // Files that were joined end to end keep their byte order marks.
        if let Some(rest) = line.trim_start_matches('\u{FEFF}').strip_prefix("---") {
            let rest = rest.trim();
            if !rest.is_empty() && !rest.starts_with('#') || rest.contains('\r') {
                return Err(origin.at(number).error("only a comment may follow `---` on its line"));
            }
            parts.push((first_line, &text[start..offset]));
            (first_line, start) = (number + 1, offset + line.len());
        }
        offset += line.len();
    }
    parts.push((first_line, &text[start..]));
    Ok(parts)
}

fn yaml_value(reader: &mut yaml::Reader, part: &str) -> Result<Values, Fault> {
    // kubectl ends the last line, which shows in a block scalar.
    let values =
        if part.ends_with('\n') { reader.read(part) } else { reader.read(&format!("{part}\n")) }?;
    match values.get(1) {
        // kubectl would drop this document without a word.
        Some(&(line, _)) => Err(Fault {
            line,
            problem: "a second document starts here; put a `---` line before it".into(),
        }),
        None => Ok(values),
    }
}

struct JsonFault {
    values_read: usize,
    fault: Fault,
}

/// `None` unless the text starts as a JSON object does.
fn json_values(text: &str) -> Option<Result<Values, JsonFault>> {
    let text = text.trim_start_matches('\u{FEFF}');
    text.trim_start().starts_with('{').then(|| {
        let mut values = Vec::new();
        let mut parser = serde_json::Deserializer::from_str(text);
        // The parser's own limit is lower than ours, so it stays on only to stop what is past both.
        if json_depth(text.as_bytes()) <= MAX_DEPTH {
            parser.disable_recursion_limit();
        }
        let mut stream = parser.into_iter::<Json>();
        let (mut line, mut counted) = (1, 0);
        loop {
            let start = text.len() - text[stream.byte_offset()..].trim_start().len();
            line += line_after(&text.as_bytes()[counted..start]) - 1;
            counted = start;
            let fault = match stream.next() {
                None => return Ok(values),
                Some(Ok(mut value)) => {
                    scalar::settle_numbers(&mut value);
                    values.push((line, value));
                    continue;
                }
                Some(Err(error)) => json_fault(&error),
            };
            return Err(JsonFault { values_read: values.len(), fault });
        }
    })
}

fn json_fault(error: &serde_json::Error) -> Fault {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let problem = match cause {
        "recursion limit exceeded" => too_deep(),
        _ => format!("invalid JSON: {cause}"),
    };
    Fault { line: error.line().max(1), problem }
}
