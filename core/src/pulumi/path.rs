//! Pulumi's property paths, such as `spec.containers[0].image` and `metadata.labels["a.b/c"]`.

use std::fmt;

use crate::pulumi::value::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    Index(usize),
    /// `*` or `[*]`, in a pattern: any key or index.
    Any,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(pub Vec<Step>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a property path; write it like spec.containers[0].image or metadata.labels[\"a.b/c\"]"
)]
pub struct BadPath(String);

impl Path {
    pub fn parse(text: &str) -> Result<Self, BadPath> {
        let mut steps = Vec::new();
        let mut rest = text;
        while !rest.is_empty() {
            let (step, after) =
                next_step(rest, steps.is_empty()).ok_or_else(|| BadPath(text.into()))?;
            steps.push(step);
            rest = after;
        }
        if steps.is_empty() { Err(BadPath(text.into())) } else { Ok(Self(steps)) }
    }

    pub fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| Step::Key((*key).into())).collect())
    }

    /// Whether `other` is at or under this pattern.
    pub fn covers(&self, other: &Self) -> bool {
        self.0.len() <= other.0.len() && self.overlaps(other)
    }

    /// Whether one path is at or under the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a == b || *a == Step::Any || *b == Step::Any)
    }

    /// The key that lies `up` steps before the last one.
    pub fn key_from_end(&self, up: usize) -> Option<&str> {
        match self.0.iter().rev().nth(up)? {
            Step::Key(key) => Some(key),
            _ => None,
        }
    }

    pub fn top_key(&self) -> Option<&str> {
        match self.0.first()? {
            Step::Key(key) => Some(key),
            _ => None,
        }
    }

    /// The value at this path, unless it is absent or null.
    pub fn find<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        let found = self.0.iter().try_fold(value, |value, step| match step {
            Step::Key(key) => value.as_object()?.get(key),
            Step::Index(index) => value.as_array()?.get(*index),
            Step::Any => None,
        });
        found.filter(|value| !value.is_null())
    }

    pub fn find_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(value, |value, step| match (step, value.plain_mut()) {
            (Step::Key(key), Value::Object(fields)) => fields.get_mut(key),
            (Step::Index(index), Value::Array(items)) => items.get_mut(*index),
            _ => None,
        })
    }

    /// Whether the value at this path is a secret, or a part of one.
    pub fn is_secret_in(&self, value: &Value) -> bool {
        let mut prefixes = (0..=self.0.len()).map(|length| Self(self.0[..length].into()));
        prefixes.any(|prefix| prefix.find(value).is_some_and(Value::is_secret))
    }

    /// Runs `visit` with one more step on the path.
    pub fn within<T>(&mut self, step: Step, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.0.push(step);
        let result = visit(self);
        self.0.pop();
        result
    }
}

fn next_step(text: &str, first: bool) -> Option<(Step, &str)> {
    // The engine tolerates a dot before a bracket.
    let bare = if first { text } else { text.strip_prefix('.').unwrap_or(text) };
    if let Some(quoted) = bare.strip_prefix("[\"") {
        let end = quoted
            .match_indices('"')
            .map(|(at, _)| at)
            .find(|at| !quoted[..*at].ends_with('\\'))?;
        return Some((
            Step::Key(quoted[..end].replace("\\\"", "\"")),
            quoted[end + 1..].strip_prefix(']')?,
        ));
    }
    if let Some(bracketed) = bare.strip_prefix('[') {
        let (index, rest) = bracketed.split_once(']')?;
        return Some((
            if index == "*" { Step::Any } else { Step::Index(index.parse().ok()?) },
            rest,
        ));
    }
    match bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len())) {
        ("", _) => None,
        ("*", rest) => Some((Step::Any, rest)),
        (key, rest) => Some((Step::Key(key.into()), rest)),
    }
}

/// A last backslash would escape the closing quote, so such a key goes bare where it can.
fn needs_quotes(key: &str) -> bool {
    key.is_empty()
        || key == "*"
        || key.contains(['.', '['])
        || (key.contains(['"', ']']) && !key.ends_with('\\'))
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if needs_quotes(key) => {
                    write!(f, "[\"{}\"]", key.replace('"', "\\\""))?;
                }
                Step::Key(key) if position == 0 => f.write_str(key)?,
                Step::Key(key) => write!(f, ".{key}")?,
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Any => f.write_str("[*]")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_pattern_covers_what_is_at_or_under_it() {
        for (pattern, path, covers) in [
            ("data.my-key", r#"data["my-key"]"#, true),
            ("spec", "spec.replicas", true),
            ("spec.replicas", "spec", false),
            ("spec.containers[*].image", "spec.containers[2].image", true),
            ("spec.*.image", "spec.a.name", false),
            (r#"metadata.labels.["a.b/c"]"#, r#"metadata.labels["a.b/c"]"#, true),
            ("*", "data.a", true),
            ("data.*", &Path::of(&["data", r"a]\"]).to_string(), true),
        ] {
            assert_eq!(
                Path::parse(pattern).unwrap().covers(&Path::parse(path).unwrap()),
                covers,
                "{pattern} {path}"
            );
        }
    }

    #[test]
    fn malformed_paths_are_refused() {
        for text in ["", ".a", "a.", "a..b", "a[", "a[x]", "a[-1]", r#"a["b"#, r#"a["b""#] {
            assert!(Path::parse(text).is_err(), "{text}");
        }
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            r#"[a-c.*"\[\] é-]{0,5}"#.prop_map(Step::Key),
            (0..99usize).prop_map(Step::Index),
            Just(Step::Any)
        ]
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_printed_path_parses_to_itself(steps in prop::collection::vec(step(), 1..5)) {
            let path = Path(steps);
            prop_assert_eq!(Path::parse(&path.to_string()), Ok(path));
        }

        #[test]
        fn whatever_parses_has_a_step_for_at_most_each_character(text in r#"[a0.*"\\\[\]é]{0,12}"#) {
            if let Ok(path) = Path::parse(&text) {
                prop_assert!((1..=text.len()).contains(&path.0.len()));
            }
        }
    }
}
