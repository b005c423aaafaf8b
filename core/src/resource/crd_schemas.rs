//! Finds the schemas in a CustomResourceDefinition (CRD).
//!
//! When the [state is compact](super::state::compact), the engine sees only a digest of each schema.
//! It can then neither apply `ignoreChanges` inside a schema nor show what changed there, so this
//! module does both.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::equality::same;
use super::field_change::FieldChange;
use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;

/// How many changes are listed for one schema.
const MAX_LISTED: usize = 40;

/// The path of each schema that the CRD has: one for each version, and `spec.validation` in `v1beta1`.
pub fn paths(crd: &Value) -> Vec<Path> {
    let versions = crd.at(&["spec", "versions"]).as_array().unwrap_or_default();
    let mut paths: Vec<Path> =
        (0..versions.len()).map(|index| version_schema_path(Step::Index(index))).collect();
    paths.push(shared_schema_path());
    paths.retain(|path| path.find(crd).is_some());
    paths
}

/// The path `spec.versions[index].schema`.
fn version_schema_path(index: Step) -> Path {
    let mut path = Path::of(&["spec", "versions"]);
    path.0.extend([index, Step::Key("schema".into())]);
    path
}

/// The path of the one schema that all versions of a `v1beta1` CRD share.
fn shared_schema_path() -> Path {
    Path::of(&["spec", "validation"])
}

/// If `path` points at or into one of a CRD's schemas, returns the path of that schema.
/// `path` may have wildcards.
pub fn schema_of(path: &Path) -> Option<Path> {
    let patterns = [version_schema_path(Step::Any), shared_schema_path()];
    let pattern = patterns.into_iter().find(|pattern| pattern.covers(path))?;
    Some(Path(path.0[..pattern.0.len()].into()))
}

/// Applies `ignoreChanges` inside the schemas: each ignored field becomes what it is in the `live` CRD.
pub fn ignore_changes(inputs: &mut Value, live: &Value, ignored: &[Path]) {
    for schema_path in paths(inputs) {
        let must_mark_secret = schema_path.is_secret_in(live) && !schema_path.is_secret_in(inputs);
        let Some(schema) = schema_path.find_mut(inputs) else { continue };
        let Some(live_schema) = schema_path.find(live) else { continue };
        let depth = schema_path.0.len();
        for path in ignored {
            let is_inside_schema = schema_path.covers(path) && path.0.len() > depth;
            if is_inside_schema {
                copy_live_value(&path.0[depth..], schema, live_schema, must_mark_secret);
            }
        }
    }
}

/// Follows `steps` into both `value` and `live`, and makes each field that they lead to equal to the live one.
///
/// A part that the live schema lacks as a whole, such as a new property, has no live value to keep and
/// is left alone. A value that is copied out of a secret is marked as secret.
fn copy_live_value(steps: &[Step], value: &mut Value, live: &Value, is_in_secret: bool) {
    let is_secret = is_in_secret || live.is_secret();
    let Some((step, rest)) = steps.split_first() else {
        if !same(value, live) {
            *value = live.clone().secret_if(is_secret || value.contains_secret());
        }
        return;
    };
    match (value.plain_mut(), live.plain()) {
        (Value::Object(fields), Value::Object(live_fields)) => {
            let step_matches = |key: &String| *step == Step::Any || *step == Step::Key(key.clone());
            let is_last_step = rest.is_empty();
            if is_last_step {
                fields.retain(|key, _| !step_matches(key) || live_fields.contains_key(key));
            }
            for (key, live_field) in live_fields {
                if step_matches(key) && (is_last_step || fields.contains_key(key)) {
                    let field = fields.entry(key.clone()).or_default();
                    copy_live_value(rest, field, live_field, is_secret);
                }
            }
        }
        (Value::Array(items), Value::Array(live_items)) => {
            for (index, (item, live_item)) in items.iter_mut().zip(live_items).enumerate() {
                if *step == Step::Any || *step == Step::Index(index) {
                    copy_live_value(rest, item, live_item, is_secret);
                }
            }
        }
        _ => {}
    }
}

/// Describes how the `changed` paths differ between the `old` CRD and the `new` one. Each change gets
/// a line, under a heading for its schema and version. `mask` hides the text of secrets.
pub fn describe(
    changed: &[Path],
    old: &Value,
    new: &Value,
    mask: impl Fn(&str) -> String,
) -> String {
    let mut by_schema = BTreeMap::<_, Vec<_>>::new();
    for path in changed {
        if let Some(schema_path) = schema_of(path) {
            by_schema.entry(schema_path).or_default().push(path);
        }
    }
    let mut text = String::new();
    for (schema_path, paths) in by_schema {
        // The keys of a secret are secret too, so a schema with a secret gets no list of fields.
        let has_secret = |crd| {
            schema_path.is_secret_in(crd)
                || schema_path.find(crd).is_some_and(Value::contains_secret)
        };
        if has_secret(old) || has_secret(new) {
            let _ = write!(text, "\n{schema_path}: [secret]");
            continue;
        }
        let depth = schema_path.0.len();
        let version = Path(schema_path.0[..depth - 1].into()).find(new);
        let heading = match version.and_then(|version| version.get("name").text()) {
            Some(name) => format!("{schema_path} ({})", mask(name)),
            None => schema_path.to_string(),
        };
        let _ = write!(text, "\n{heading}:");
        for path in paths.iter().take(MAX_LISTED) {
            let field = Path(path.0[depth..].into()).to_string();
            let label = if field.is_empty() { "all" } else { &field };
            let values = FieldChange::at((*path).clone(), old, new).values(&mask);
            let _ = write!(text, "\n  {label}: {values}");
        }
        if paths.len() > MAX_LISTED {
            let _ = write!(text, "\n  and {} more", paths.len() - MAX_LISTED);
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
