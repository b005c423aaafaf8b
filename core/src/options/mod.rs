//! Options tell the provider how to act. They live in the program and the state, never on the cluster.
//!
//! The first source that sets an option wins: the `pulumiOptions` input, a `pulumi.com/*` annotation,
//! the enclosing component (which writes one of those two), and the provider's `awaitRules`.

mod definition;
mod layer;
mod rules;
#[cfg(test)]
mod tests;
mod value;

pub use definition::{
    ANNOTATION_PREFIX, DEFINITIONS, Definition, Guard, INPUT, Options, Propagation,
};
pub use layer::Layer;
pub use rules::{Rules, wildcard};
pub use value::Type;

use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;

pub fn is_option_annotation(key: &str) -> bool {
    key.strip_prefix(ANNOTATION_PREFIX).and_then(Definition::named).is_some()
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

/// Removes `pulumiOptions` and the option annotations. Call it on every object before it is sent to a
/// server or written to a file.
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
