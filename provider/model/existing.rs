//! The object that the state has.

use k8s::object::ObjectRef;
use provider_core::options::Options;
use provider_core::pulumi::token;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming::NAMESPACE;
use provider_core::resource::ownership::MANAGER_PREFIX;
use provider_core::resource::state::State;
use provider_core::run::ResourceIdentity;

use super::method::Method;
use super::options::options_of;
use crate::call::Call;
use crate::resource::{Error, Stored};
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
    /// Decodes what the engine has stored, or has been given for an import.
    pub fn open(call: &Call, method: Method, stored: Stored) -> Result<Self, Error> {
        let Stored { id, outputs, inputs } = stored;
        let mut state = State::from_outputs(outputs, &inputs);
        let token = Urn::parse(call.urn()).token;
        let gvk = state.gvk().or_else(|| token::gvk(token));
        let gvk = gvk.ok_or_else(|| {
            Error::Invalid(format!("{token:?} is not the type of a Kubernetes object"))
        })?;
        method.prepare_inputs(&mut state.inputs, &gvk);
        let mut object = ObjectRef::from_id(gvk, &id);
        // An import keeps the ID that it was given, which may be a bare name.
        if object.namespace.is_none() && state.uid().is_some() {
            object.namespace = state.live.at(&NAMESPACE).text().map(String::from);
        }
        Ok(Self { id, object, state, engine_inputs: inputs })
    }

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
