//! Options tell the provider how to act. They live in the program and the state, never on the cluster.
//!
//! The first source that sets an option wins: the `pulumiOptions` input, a `pulumi.com/*` annotation,
//! the enclosing component (which writes one of those two), and the provider's `awaitRules`.

mod definition;
mod layer;
mod rules;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use definition::{DEFINITIONS, Definition, Type};
pub use layer::Layer;
pub use rules::{Rules, wildcard};

use crate::expression::Expression;
use crate::path::{Path, Step};
use crate::value::Value;
use layer::Setting;

/// The resource input that holds options.
pub const INPUT: &str = "pulumiOptions";

pub const ANNOTATION_PREFIX: &str = "pulumi.com/";

/// The options in force for one object.
#[derive(Clone, Debug)]
pub struct Options {
    pub skip_await: bool,
    pub timeout: Option<Duration>,
    /// Empty for the kind's default.
    pub wait_for: Vec<Expression>,
    pub fail_when: Vec<Expression>,
    pub stable: Duration,
    pub fail_fast: bool,
    pub grace: Option<Duration>,
    /// `PULUMI_K8S_AWAIT_ALL`: wait for custom resources too.
    pub await_all: bool,
    pub patch_force: bool,
    pub field_manager: Option<String>,
    pub propagation: Propagation,
    pub replace_unready: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Propagation {
    Foreground,
    Background,
    Orphan,
}

impl From<Layer> for Options {
    fn from(Layer(settings): Layer) -> Self {
        let flag = |name| match settings.get(name) {
            Some(Setting::Boolean(flag)) => Some(*flag),
            _ => None,
        };
        let duration = |name| match settings.get(name) {
            Some(Setting::Seconds(seconds)) => Some(Duration::from_secs(*seconds)),
            _ => None,
        };
        let text = |name| match settings.get(name) {
            Some(Setting::Text(text)) => Some(text.as_str()),
            _ => None,
        };
        let expressions = |name| match settings.get(name) {
            Some(Setting::Expressions(expressions)) => expressions.clone(),
            _ => Vec::new(),
        };
        Self {
            skip_await: flag("skipAwait").unwrap_or(false),
            timeout: duration("timeoutSeconds").filter(|timeout| !timeout.is_zero()),
            wait_for: expressions("waitFor"),
            fail_when: expressions("failWhen"),
            stable: duration("stableSeconds").unwrap_or_default(),
            fail_fast: flag("failFast").unwrap_or(true),
            grace: duration("graceSeconds"),
            await_all: false,
            patch_force: flag("patchForce").unwrap_or(false),
            field_manager: text("patchFieldManager").map(String::from),
            propagation: match text("deletionPropagationPolicy") {
                Some("background") => Propagation::Background,
                Some("orphan") => Propagation::Orphan,
                _ => Propagation::Foreground,
            },
            replace_unready: flag("replaceUnready").unwrap_or(false),
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Layer::default().into()
    }
}

pub fn is_option_annotation(key: &str) -> bool {
    key.strip_prefix(ANNOTATION_PREFIX).and_then(layer::definition).is_some()
}

/// Whether a path in an object's inputs is that of an option.
pub fn is_option_path(path: &Path) -> bool {
    match &path.0[..] {
        [Step::Key(input), ..] if input == INPUT => true,
        [Step::Key(metadata), Step::Key(annotations), Step::Key(key)] => {
            metadata == "metadata" && annotations == "annotations" && is_option_annotation(key)
        }
        _ => false,
    }
}

/// Takes the options off an object. Whatever is sent to a server or written to a file passes through here.
///
/// Only the object's own metadata is touched: changing a pod template would start a rollout.
pub fn take_off(object: &mut Value) {
    object.remove(&[INPUT]);
    let Some(annotations) =
        object.at_mut(&["metadata", "annotations"]).and_then(Value::as_object_mut)
    else {
        return;
    };
    let before = annotations.len();
    annotations.retain(|key, _| !is_option_annotation(key));
    if annotations.is_empty() && before > 0 {
        object.remove(&["metadata", "annotations"]);
    }
}

/// Gives an object the options of `source`, in place of any that it has.
pub fn put_back(object: &mut Value, source: &Value) {
    take_off(object);
    if !source.get(INPUT).is_null() {
        object.set(&[INPUT], source.get(INPUT).clone());
    }
    let annotations = source.at(&["metadata", "annotations"]);
    for (key, value) in
        annotations.as_object().into_iter().flatten().filter(|(key, _)| is_option_annotation(key))
    {
        object.set(
            &["metadata", "annotations", key],
            value.clone().secret_if(annotations.is_secret()),
        );
    }
}
