//! The options from one source, checked against their definitions.

use std::collections::BTreeMap;

use super::definition::{ANNOTATION_PREFIX, DEFINITIONS, Definition, Guard, INPUT, Options};
use super::value::{InvalidValue, Setting};
use crate::pulumi::findings::Findings;
use crate::pulumi::inputs::Input;
use crate::pulumi::path::Path;
use crate::pulumi::value::{Map, Value};
use crate::suggest::{did_you_mean, nearest};

/// The options that one source sets. An unknown or bad value sets nothing.
#[derive(Clone, Debug, Default)]
pub struct Layer(BTreeMap<&'static str, Setting>);

#[derive(Debug, thiserror::Error)]
#[error("{name} {cause}")]
struct InvalidOption {
    name: &'static str,
    cause: InvalidValue,
}

impl Layer {
    /// Reads what an object itself sets: `pulumiOptions` first, then its annotations.
    pub fn of_object(object: &Value, findings: &mut Findings) -> Self {
        let layer = Self::of_map(object.get(INPUT), INPUT, findings);
        layer.or(&Self::of_annotations(object.at(&["metadata", "annotations"]), findings))
    }

    /// Like [`Self::of_object`], but a bad annotation that the stack has already only draws a warning.
    /// Go ignores it, and a stack that Go made must still come up.
    pub fn of_resource(inputs: &Value, old_inputs: &Value, findings: &mut Findings) -> Self {
        let (mut new, mut old) = (Findings::default(), Findings::default());
        let layer = Self::of_object(inputs, &mut new);
        Self::of_annotations(old_inputs.at(&["metadata", "annotations"]), &mut old);
        findings.warnings.append(&mut new.warnings);
        for failure in new.failures {
            match old.failures.contains(&failure) {
                true => findings.warn(format!(
                    "{failure}. It has no effect. Correct or remove the annotation."
                )),
                false => findings.failures.push(failure),
            }
        }
        layer
    }

    /// Reads a map from option names to values. `property` is where the user wrote it.
    pub fn of_map(options: &Value, property: &str, findings: &mut Findings) -> Self {
        let options = Input::new(property, options);
        options.read_as::<&Map>("an object such as {skipAwait: true}", findings);
        let mut layer = Self::default();
        for (name, input) in options.fields() {
            match Definition::named(name) {
                Some(option) => layer.set(option, &input, findings),
                None => findings.fail(
                    input.property,
                    format!("{name:?} is not an option.{}", did_you_mean(name, names())),
                ),
            }
        }
        layer
    }

    fn of_annotations(annotations: &Value, findings: &mut Findings) -> Self {
        let mut layer = Self::default();
        for (key, value) in annotations.as_object().into_iter().flatten() {
            let Some(name) = key.strip_prefix(ANNOTATION_PREFIX) else { continue };
            if let Some(option) = Definition::named(name) {
                let property = Path::of(&["metadata", "annotations", key]).to_string();
                layer.set(option, &Input::new(property, value).inside(annotations), findings);
            } else if let Some(meant) = nearest(name, names()) {
                findings.warn(format!(
                    "The annotation {key:?} is not an option, so it is sent to the cluster as it is. \
                     Did you mean \"{ANNOTATION_PREFIX}{meant}\"?"
                ));
            }
        }
        layer
    }

    /// Fills in what this layer leaves unset from one of lower precedence.
    pub fn or(mut self, weaker: &Self) -> Self {
        for (name, setting) in &weaker.0 {
            self.0.entry(name).or_insert_with(|| setting.clone());
        }
        self
    }

    pub fn without(mut self, option: Definition) -> Self {
        self.0.remove(option.name);
        self
    }

    /// The layer with another value for `guardData`.
    pub fn with_guard(self, guard: Guard) -> Self {
        let mut layer = self.without(Options::GUARD_DATA);
        if guard != Guard::Unset {
            layer.0.insert(Options::GUARD_DATA.name, Setting::Boolean(guard == Guard::On));
        }
        layer
    }

    pub fn sets(&self, option: Definition) -> bool {
        self.0.contains_key(option.name)
    }

    fn set(&mut self, option: Definition, input: &Input<'_>, findings: &mut Findings) {
        // A chart that templates an annotation leaves it empty when it has no value for it.
        if input.value.as_str() == Some("") || input.value.contains_unknown() {
            return;
        }
        let Definition { name, value_type, .. } = option;
        let explain = |cause| {
            // A parser's error quotes parts of the value, which no mask would find.
            let cause = if input.has_secret() { InvalidValue::Secret(value_type) } else { cause };
            InvalidOption { name, cause }
        };
        let parse = |value| value_type.parse(value).map_err(explain);
        if let Some(setting) = input.parse(findings, parse) {
            self.0.insert(name, setting);
        }
    }
}

impl From<Layer> for Options {
    fn from(layer: Layer) -> Self {
        Self::from_settings(&layer.0)
    }
}

fn names() -> impl Iterator<Item = &'static str> {
    DEFINITIONS.iter().map(|definition| definition.name)
}
