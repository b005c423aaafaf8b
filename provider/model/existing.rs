//! The object that the state has.

use k8s::object::ObjectRef;
use provider_core::options::Options;
use provider_core::pulumi::value::Value;
use provider_core::resource::ownership::MANAGER_PREFIX;
use provider_core::resource::state::State;
use provider_core::run::ResourceIdentity;

use super::options::options_of;
use crate::run::Run;

/// A stored resource, decoded.
pub struct Existing {
    pub id: String,
    pub object: ObjectRef,
    pub state: State,
    /// The engine's own copy of the inputs, which is newer than the state's after a Diff that found
    /// nothing.
    pub engine_inputs: Value,
}

impl Existing {
    pub fn inputs(&self) -> &Value {
        &self.state.inputs
    }

    /// The options of the stored inputs.
    pub fn options(&self, run: &Run) -> Options {
        options_of(run, &self.state.inputs, &self.object)
    }

    /// The field manager of the last write.
    pub fn manager(&self) -> &str {
        self.state.field_manager.as_deref().unwrap_or(MANAGER_PREFIX)
    }

    /// What shows whether a live object is this resource's.
    pub fn identity(&self) -> ResourceIdentity {
        ResourceIdentity {
            manager: self.manager().into(),
            uid: self.state.uid().map(String::from),
            is_imported: self.state.imported.is_some(),
        }
    }
}
