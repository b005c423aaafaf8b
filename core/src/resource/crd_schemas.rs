//! The schemas in a CustomResourceDefinition: where they are, and what the engine can't do for them
//! once the [state is compact](super::state::compact).

use std::collections::BTreeMap;
use std::fmt::Write;

use super::equality::same;
use super::field_change::FieldChange;
use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;

/// How many changes are listed for one schema.
const MAX_LISTED: usize = 40;

/// Each place that has a schema. `spec.validation` is that of `v1beta1`.
pub fn paths(crd: &Value) -> Vec<Path> {
    let versions = 0..crd.at(&["spec", "versions"]).as_array().unwrap_or_default().len();
    let paths = versions.map(|index| of_version(Step::Index(index))).chain([of_all_versions()]);
    paths.filter(|path| path.find(crd).is_some()).collect()
}

fn of_version(index: Step) -> Path {
    let mut path = Path::of(&["spec", "versions"]);
    path.0.extend([index, Step::Key("schema".into())]);
    path
}

fn of_all_versions() -> Path {
    Path::of(&["spec", "validation"])
}

/// The place of the schema that a path or a pattern is at, or goes into.
pub fn schema_of(path: &Path) -> Option<Path> {
    let place =
        [of_version(Step::Any), of_all_versions()].into_iter().find(|it| it.covers(path))?;
    Some(Path(path.0[..place.0.len()].into()))
}

/// Applies `ignoreChanges` inside the schemas: each ignored field becomes what it is in the `live` CRD.
pub fn ignore_changes(inputs: &mut Value, live: &Value, ignored: &[Path]) {
    for place in paths(inputs) {
        let is_secret = place.is_secret_in(live) && !place.is_secret_in(inputs);
        let (Some(schema), Some(live)) = (place.find_mut(inputs), place.find(live)) else {
            continue;
        };
        let is_inside = |path: &&Path| place.covers(path) && path.0.len() > place.0.len();
        for path in ignored.iter().filter(is_inside) {
            reset(&path.0[place.0.len()..], schema, live, is_secret);
        }
    }
}

/// What the live schema lacks as a whole, such as a new property, has nothing to keep.
fn reset(steps: &[Step], value: &mut Value, live: &Value, is_secret: bool) {
    let is_secret = is_secret || live.is_secret();
    let Some((step, rest)) = steps.split_first() else {
        if !same(value, live) {
            *value = live.clone().secret_if(is_secret || value.contains_secret());
        }
        return;
    };
    match (value.plain_mut(), live.plain()) {
        (Value::Object(fields), Value::Object(live)) => {
            let is_meant = |key: &String| *step == Step::Any || *step == Step::Key(key.clone());
            if rest.is_empty() {
                fields.retain(|key, _| !is_meant(key) || live.contains_key(key));
            }
            for (key, live) in live.iter().filter(|(key, _)| is_meant(key)) {
                if rest.is_empty() || fields.contains_key(key) {
                    reset(rest, fields.entry(key.clone()).or_default(), live, is_secret);
                }
            }
        }
        (Value::Array(items), Value::Array(live)) => {
            for (index, (item, live)) in items.iter_mut().zip(live).enumerate() {
                if [Step::Any, Step::Index(index)].contains(step) {
                    reset(rest, item, live, is_secret);
                }
            }
        }
        _ => {}
    }
}

/// The changes at these paths from the `old` CRD to the `new` one, a line each, under the name of
/// their version. `mask` hides the text of secrets.
pub fn describe(
    changed: &[Path],
    old: &Value,
    new: &Value,
    mask: impl Fn(&str) -> String,
) -> String {
    let mut by_schema = BTreeMap::<_, Vec<_>>::new();
    for (place, path) in changed.iter().filter_map(|path| Some((schema_of(path)?, path))) {
        by_schema.entry(place).or_default().push(path);
    }
    let mut text = String::new();
    for (place, paths) in by_schema {
        // The keys of a secret are secret too.
        let has_secret =
            |crd| place.is_secret_in(crd) || place.find(crd).is_some_and(Value::contains_secret);
        if has_secret(old) || has_secret(new) {
            let _ = write!(text, "\n{place}: [secret]");
            continue;
        }
        let version = Path(place.0[..place.0.len() - 1].into()).find(new);
        let name = version.and_then(|it| it.get("name").text()).map(&mask);
        let _ = write!(text, "\n{place}{}:", name.map(|it| format!(" ({it})")).unwrap_or_default());
        for path in paths.iter().take(MAX_LISTED) {
            let field = Path(path.0[place.0.len()..].into()).to_string();
            let values = FieldChange::at((*path).clone(), old, new).values(&mask);
            let _ = write!(text, "\n  {}: {values}", if field.is_empty() { "all" } else { &field });
        }
        if let Some(more @ 1..) = paths.len().checked_sub(MAX_LISTED) {
            let _ = write!(text, "\n  and {more} more");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    fn crd(schema: &str) -> Value {
        yaml(&format!("spec: {{versions: [{{name: v1, schema: {schema}}}]}}"))
    }

    fn in_schema(path: &str) -> Path {
        Path::parse(&format!("spec.versions[0].schema.{path}")).unwrap()
    }

    #[test]
    fn an_ignored_field_stays_as_it_is_live() {
        let live = crd("{a: {text: old, max: 1}, b: {text: old}, list: [old, old]}");
        for (ignored, given, result) in [
            ("a.text", "{a: {text: new, max: 2}}", "{a: {text: old, max: 2}}"),
            ("a.text", "{a: {}}", "{a: {text: old}}"),
            ("a.min", "{a: {min: 1}}", "{a: {}}"),
            ("a.text", "{a: {text: {secret: new}}}", "{a: {text: {secret: old}}}"),
            ("*.text", "{b: {text: new}, c: {text: new}}", "{b: {text: old}, c: {text: new}}"),
            ("b.*", "{b: {other: new}}", "{b: {text: old}}"),
            ("list[1]", "{list: [new, new, new]}", "{list: [new, old, new]}"),
        ] {
            let mut inputs = crd(given);
            ignore_changes(&mut inputs, &live, &[in_schema(ignored)]);
            assert_eq!(inputs, crd(result), "{ignored} of {given}");
        }
        let mut inputs = crd("{a: 1}");
        ignore_changes(&mut inputs, &crd("{secret: {a: 1, b: 2}}"), &[in_schema("*")]);
        assert_eq!(inputs, crd("{a: 1, b: {secret: 2}}"));
    }

    #[test]
    fn changes_are_listed_unless_the_schema_has_a_secret() {
        let changed = [in_schema("a.max"), in_schema("b"), Path::of(&["spec", "scope"])];
        let old = crd("{a: {max: 1}}");
        let describe = |new| describe(&changed, &old, &crd(new), str::to_owned);
        assert_eq!(
            describe("{a: {max: 2}, b: {type: string}}"),
            "\nspec.versions[0].schema (v1):\n  a.max: 1 => 2\n  b: (none) => {\"type\":\"string\"}"
        );
        for new in ["{secret: {a: {max: 2}}}", "{a: {secret: {max: 2}}}"] {
            assert_eq!(describe(new), "\nspec.versions[0].schema: [secret]");
        }
    }
}
