//! `jsonpath={<path>}[=<value>]`, in the syntax of RFC 9535 plus kubectl's syntax for keys with `-`, `/` or `.`.

use super::Outcome;
use super::observed::{check_status_generation, describe};
use super::syntax::{SyntaxError, limit_nesting, unquoted};
use k8s::object::Json;

/// The parser's time grows exponentially with the depth of filters.
const MAX_NESTING: usize = 6;
/// Each `..` multiplies the number of matches.
const MAX_DESCENTS: usize = 3;
const MAX_LISTED: usize = 5;

/// Holds when the path matches anything or, given a value, when any match equals it as text.
#[derive(Clone, Debug)]
pub struct JsonPath {
    pub(super) source: String,
    path: String,
    query: serde_json_path::JsonPath,
    value: Option<String>,
}

impl JsonPath {
    pub(super) fn parse(source: &str) -> Result<Self, SyntaxError> {
        if source.starts_with(['"', '\'']) {
            return Err(SyntaxError::at(
                0,
                "leave out the shell quotes, as in jsonpath={.status.phase}=Running",
            ));
        }
        if !source.starts_with('{') {
            return Err(SyntaxError::at(0, "expected `{`, as in jsonpath={.status.phase}=Running"));
        }
        let Some((end, _)) = unquoted(source).find(|&(_, character)| character == '}') else {
            return Err(SyntaxError::at(source.len(), "expected the `}` that ends the path"));
        };
        let path = &source[1..end];
        let query = parse_query(path).map_err(|error| error.shifted_by(1))?;
        let value = parse_value(&source[end + 1..]).map_err(|error| error.shifted_by(end + 1))?;
        Ok(Self { source: source.into(), path: path.trim().into(), query, value })
    }

    pub fn evaluate(&self, object: &Json) -> Outcome {
        if let Some(stale) = check_status_generation(object) {
            return stale;
        }
        let matches = self.query.query(object).all();
        let seen = |values: &[&Json]| format!("{} is {}", self.path, list(values, object));
        if matches.is_empty() {
            return Outcome::NotYet(format!("{} matches nothing", self.path));
        }
        let Some(wanted) = &self.value else {
            return Outcome::Holds(seen(&matches));
        };
        if let Some(equal) = matches.iter().find(|value| as_text(value).as_ref() == Some(wanted)) {
            Outcome::Holds(seen(&[equal]))
        } else if matches.iter().all(|value| as_text(value).is_none()) {
            Outcome::Invalid(format!(
                "{}, which can't equal a text; point to a field inside it",
                seen(&matches)
            ))
        } else {
            Outcome::NotYet(seen(&matches))
        }
    }
}

fn as_text(value: &Json) -> Option<String> {
    match value {
        Json::Array(_) | Json::Object(_) => None,
        Json::String(text) => Some(text.clone()),
        // Rust prints a whole float with no fraction, as users write it.
        Json::Number(number) if number.is_f64() => number.as_f64().map(|float| float.to_string()),
        Json::Null | Json::Bool(_) | Json::Number(_) => Some(value.to_string()),
    }
}

fn list(values: &[&Json], object: &Json) -> String {
    let shown: Vec<_> =
        values.iter().take(MAX_LISTED).map(|value| describe(value, object)).collect();
    match values.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn parse_value(rest: &str) -> Result<Option<String>, SyntaxError> {
    match rest.strip_prefix('=') {
        None if rest.is_empty() => Ok(None),
        None => Err(SyntaxError::at(
            0,
            "expected `=<value>` or nothing after the path; for other comparisons use cel=",
        )),
        Some("") => Err(SyntaxError::at(1, "expected a value after `=`")),
        Some(value) if value.starts_with('=') => {
            Err(SyntaxError::at(1, "compare with a single `=`"))
        }
        Some(value) => Ok(Some(value.into())),
    }
}

fn parse_query(path: &str) -> Result<serde_json_path::JsonPath, SyntaxError> {
    if path.trim().is_empty() {
        return Err(SyntaxError::at(0, "expected a path, such as .status.phase"));
    }
    limit_nesting(path, MAX_NESTING)?;
    if let Some((offset, _)) =
        unquoted(path).filter(|(offset, _)| path[*offset..].starts_with("..")).nth(MAX_DESCENTS)
    {
        return Err(SyntaxError::at(
            offset,
            format!("a path may use `..` at most {MAX_DESCENTS} times"),
        ));
    }
    let standard = Rfc9535Path::from_kubectl(path);
    serde_json_path::JsonPath::parse(&standard.text).map_err(|error| {
        let offset = standard.origins.get(error.position()).copied().unwrap_or(path.len());
        let problem = match error.message() {
            message if message.ends_with("parser error") => "this is not JSONPath (RFC 9535)",
            message => message,
        };
        SyntaxError::at(offset, problem)
    })
}

/// A path in the syntax of RFC 9535, with the offset that each of its bytes came from.
#[derive(Default)]
struct Rfc9535Path {
    text: String,
    origins: Vec<usize>,
}

impl Rfc9535Path {
    /// Adds the optional `$`, and turns `.my-key` and `.example\.com/key` into `['…']`.
    fn from_kubectl(path: &str) -> Self {
        let path = path.trim_end();
        let mut done = path.len() - path.trim_start().len();
        let mut standard = Self::default();
        match path[done..].chars().next() {
            Some('$') => {}
            Some('.' | '[') => standard.insert("$", done),
            _ => standard.insert("$.", done),
        }
        for (dot, _) in unquoted(path).filter(|&(_, character)| character == '.') {
            let key = key_at(&path[dot + 1..]);
            let needs_brackets = key.contains(['-', '/', '\\'])
                && key.starts_with(|first: char| !first.is_ascii_digit());
            if dot >= done && needs_brackets {
                let descends = path[..dot].ends_with('.');
                standard.copy(path, done, dot + usize::from(descends));
                standard.insert(&format!("['{}']", key.replace("\\.", ".")), dot);
                done = dot + 1 + key.len();
            }
        }
        standard.copy(path, done, path.len());
        standard
    }

    fn insert(&mut self, text: &str, origin: usize) {
        self.text.push_str(text);
        self.origins.resize(self.text.len(), origin);
    }

    fn copy(&mut self, path: &str, start: usize, end: usize) {
        self.text.push_str(&path[start..end]);
        self.origins.extend(start..end);
    }
}

fn key_at(text: &str) -> &str {
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(|character: char| {
            character.is_alphanumeric() || "_-/".contains(character)
        });
        match rest.strip_prefix("\\.") {
            Some(after_dot) => rest = after_dot,
            None => return &text[..text.len() - rest.len()],
        }
    }
}
