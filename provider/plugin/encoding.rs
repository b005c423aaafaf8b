//! Turns the outputs that the engine stores into the typed state of an object or a Patch, and back.

use k8s::object::ObjectRef;
use provider_core::pulumi::token;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming::NAMESPACE;
use provider_core::resource::normalize::keep_empty_strings;
use provider_core::resource::state::State;

use crate::call::Call;
use crate::model::{self, Existing, Method, NewState, Update};
use crate::resource::{Edit, Error, Stored};
use crate::run::Run;

/// Decodes what the engine has stored, or has been given for an import.
pub(super) fn decode(call: &Call, method: Method, stored: Stored) -> Result<Existing, Error> {
    let Stored { id, outputs, mut inputs } = stored;
    let mut state = State::from_outputs(outputs, &inputs);
    let token = Urn::parse(call.urn()).token;
    let gvk = state.gvk().or_else(|| token::gvk(token));
    let gvk = gvk.ok_or_else(|| {
        Error::Invalid(format!("{token:?} is not the type of a Kubernetes object"))
    })?;
    method.prepare_inputs(&mut state.inputs, &gvk);
    keep_empty_strings(&mut inputs, &state.inputs, &gvk);
    let mut object = ObjectRef::from_id(gvk, &id);
    // An import keeps the ID that it was given, which may be a bare name.
    if object.namespace.is_none() && state.uid().is_some() {
        object.namespace = state.live.at(&NAMESPACE).text().map(String::from);
    }
    Ok(Existing { id, object, state, engine_inputs: inputs })
}

/// Decodes the stored resource of a Diff or an Update, and pairs it with its new inputs.
pub(super) fn decode_edit(
    run: &Run,
    call: &Call,
    method: Method,
    edit: Edit,
) -> Result<Update, Error> {
    let old = decode(call, method, edit.old)?;
    Ok(Update::new(run, call, method, old, edit.inputs, edit.ignored)?)
}

/// Decodes the outputs that the engine has returned for a component's child.
pub(super) fn decode_child(outputs: Value) -> State {
    State::from_outputs(outputs, &Value::Null)
}

/// Encodes an operation's result, also if that is an error with partial state.
pub(super) fn encode(result: Result<NewState, model::Error>) -> Result<Stored, Error> {
    Ok(result?.into())
}

impl From<NewState> for Stored {
    fn from(NewState { id, state, inputs }: NewState) -> Self {
        Self { id, outputs: state.into_outputs(), inputs }
    }
}

impl From<model::Error> for Error {
    fn from(error: model::Error) -> Self {
        match error {
            model::Error::Invalid(reason) => Self::Invalid(reason),
            model::Error::Failed(reason) => Self::Failed(reason),
            model::Error::Partial { stored, reason } => {
                Self::Failed(reason).keeping((*stored).into())
            }
        }
    }
}
