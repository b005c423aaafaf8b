//! Finds the options that hold for an object: its own, and those that the provider's rules give it.

use k8s::object::ObjectRef;
use provider_core::options::{self, Options};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming::{NAME, NAMESPACE};

use crate::run::Run;

/// The options of a resource with these inputs. Bad options are ignored here: they have failed
/// Check, and must not stand in the way of a refresh or a delete.
pub fn options_of(run: &Run, inputs: &Value, object: &ObjectRef) -> Options {
    let mut subject = Value::object();
    for key in ["metadata", options::INPUT] {
        subject.set(&[key], inputs.get(key).clone());
    }
    run.config.options_for(&with_identity(subject, object), &mut Findings::default())
}

/// The options that the provider's rules give to an object for which we have no inputs.
///
/// A rule may match on the labels of the `live` object. Option annotations on somebody else's object
/// are not for us.
pub fn options_by_rule(run: &Run, live: Option<&Value>, object: &ObjectRef) -> Options {
    const LABELS: [&str; 2] = ["metadata", "labels"];
    let mut subject = Value::object();
    subject.set(&LABELS, live.map(|live| live.at(&LABELS).clone()).unwrap_or_default());
    options_of(run, &subject, object)
}

/// The value with the object's `apiVersion`, `kind`, name and namespace.
pub fn with_identity(mut value: Value, object: &ObjectRef) -> Value {
    value.set(&["apiVersion"], object.gvk.api_version().into());
    value.set(&["kind"], object.gvk.kind.as_str().into());
    value.set(&NAME, object.name.as_str().into());
    if let Some(namespace) = &object.namespace {
        value.set(&NAMESPACE, namespace.as_str().into());
    } else {
        value.remove(&NAMESPACE);
    }
    value
}
