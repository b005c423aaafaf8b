//! A resource with no inputs at all, which is how the C# SDK registers a `Get` whose ID is not known yet.
//!
//! Every other object has at least its `apiVersion` and `kind`, and a Release has its chart. Once the ID is
//! known, the SDK asks for a Read instead. So the preview passes with unknown outputs, and nothing is written.

use provider_core::pulumi::value::Value;
use provider_core::run::StepKind;

use crate::resource::{Error, Stored};

/// Answers the Create or the Update of a resource that has no inputs.
pub fn step(id: String, step: StepKind) -> Result<Stored, Error> {
    if step == StepKind::Real {
        let message = "This resource has no inputs, as when Get in C# is given an empty ID. \
                       Give it inputs, or give Get an ID such as \"my-namespace/my-name\".";
        return Err(Error::Invalid(message.into()));
    }
    // In a preview, the SDK takes each output that is missing for unknown.
    Ok(Stored::new(id, Value::object()))
}
