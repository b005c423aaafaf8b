//! The way out when the general rule can't decide: a `waitFor` to paste.

use super::conditions::Conditions;
use super::general::may_be_ready;
use super::state_words::{Meaning, Name};
use super::{fields, parts, states};
use crate::expression::{Expression, Outcome};
use k8s::object::Json;

/// A status line is cut at 500 bytes, and the expression must survive that.
const MAX_REASON: usize = 250;
const MAX_EXPRESSION: usize = 150;

/// Adds an expression that holds on the object as it is, and that says as much about it as any that we can find.
pub fn with_advice(reason: String, object: &Json) -> String {
    if fields(&object["status"]).next().is_none() {
        return format!("{reason} If its kind never has a status, set skipAwait");
    }
    if !may_be_ready(object) {
        return reason;
    }
    let holds = |source: &String| {
        let outcome = Expression::parse(source).ok().and_then(|it| it.evaluate(object));
        matches!(outcome, Some(Outcome::Holds(_)))
    };
    let found = candidates(&object["status"]).into_iter().filter(|it| is_plain(it)).find(holds);
    let option = found.map_or("skipAwait".into(), |source| format!("waitFor: {source}"));
    match reason.len() <= MAX_REASON {
        true => format!("{reason}; if it is ready as it is, set {option}"),
        false => format!("if it is ready as it is, set {option} ; {reason}"),
    }
}

/// The best first: a state or a condition of the object, one of a part, and then any field that is set.
fn candidates(status: &Json) -> Vec<String> {
    let mut maps = vec![("status".to_owned(), status)];
    maps.extend(parts::of(status));
    let mut found = Vec::new();
    for (path, map) in &maps {
        found.extend(by_state(path, map, true));
        found.extend(by_condition(path, map));
        found.extend(by_state(path, map, false));
    }
    let mut ranked: Vec<_> = (maps.iter())
        .flat_map(|(path, map)| fields(map).filter_map(move |field| by_field(path, field)))
        .collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    found.extend(ranked.into_iter().map(|(_, source)| source));
    found
}

fn by_state(path: &str, map: &Json, is_of_whole: bool) -> Vec<String> {
    let states = states::of(map).into_iter();
    states
        .filter(|it| it.is_of_whole() == is_of_whole && may_be_good(&it.name))
        .map(|it| {
            let inner = it.inner_key.map(|key| format!(".{key}")).unwrap_or_default();
            format!("jsonpath={{.{path}.{}{inner}}}={}", it.key, it.value)
        })
        .collect()
}

/// `condition=` reads only the list at the top of a status, so the other shapes need a path.
fn by_condition(path: &str, map: &Json) -> Vec<String> {
    let conditions = Conditions::of(map, None);
    let mut applying: Vec<_> = conditions.applying().filter(|it| may_be_good(&it.name)).collect();
    applying.sort_by_key(|it| (!it.name.is("ready"), it.name.meaning() != Some(Meaning::Good)));
    let spellings = |name: &str| {
        [
            format!("condition={name}"),
            format!("jsonpath={{.{path}.conditions[?@.type=='{name}'].status}}=True"),
            format!("jsonpath={{.{path}.conditions.{name}.status}}=True"),
            format!("jsonpath={{.{path}.conditions.{name}.status}}=true"),
        ]
    };
    applying.iter().flat_map(|it| spellings(it.written_type)).collect()
}

/// An expression with its rank, of which the lowest is the best. It never quotes a text.
fn by_field(path: &str, (key, value): (&str, &Json)) -> Option<(u8, String)> {
    let (name, is_set) = (Name::new(key), format!("jsonpath={{.{path}.{key}}}"));
    Some(match value {
        _ if value.is_null() || value == "" || key == "conditions" => return None,
        Json::Bool(true) if may_be_good(&name) => (0, format!("{is_set}=true")),
        Json::Number(count) if name.has("available healthy ready running") && *value != 0 => {
            (1, format!("{is_set}={count}"))
        }
        _ if name.ends_with("address arn endpoint host hostname id ip url") => (1, is_set),
        Json::String(_) => (2, is_set),
        _ => (3, is_set),
    })
}

fn may_be_good(name: &Name) -> bool {
    name.read().is_none_or(|it| it.meaning == Meaning::Good || !it.is_certain)
}

/// Whether it can be pasted as it is into YAML, and between double quotes in any language.
fn is_plain(source: &str) -> bool {
    source.len() <= MAX_EXPRESSION
        && source == source.trim()
        && source.chars().all(|it| it.is_ascii_alphanumeric() || " '-./=?@[]_{}".contains(it))
}
