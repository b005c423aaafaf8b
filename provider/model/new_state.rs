//! What an operation on an object or a Patch gives back. `plugin` encodes it for the engine.

use provider_core::pulumi::value::Value;
use provider_core::resource::state::State;

/// The error of such an operation.
pub type Error = crate::resource::OperationError<NewState>;

/// A resource as the engine is to store it.
pub struct NewState {
    /// Empty in the preview of a create.
    pub id: String,
    pub state: State,
    /// Null if the engine is to keep the inputs that it has.
    pub inputs: Value,
}

impl NewState {
    /// For a reply that leaves the inputs to the engine.
    pub fn new(id: String, state: State) -> Self {
        Self { id, state, inputs: Value::Null }
    }

    /// The resource as a success, or as partial state if some `other` work has failed.
    pub fn partial_if_failed(self, other: Result<(), Error>) -> Result<Self, Error> {
        match other {
            Ok(()) => Ok(self),
            Err(error) => Err(error.keeping(self)),
        }
    }
}
