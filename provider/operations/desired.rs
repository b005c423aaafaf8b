//! What an operation starts from: the object that the program wants, and the one that the state has.

use provider_core::config::ApplyMode;
use provider_core::findings::Findings;
use provider_core::naming::{self, AUTO_NAME, GENERATE_NAME, NAME, NAMESPACE};
use provider_core::normalize::normalize;
use provider_core::object::{Gvk, Json, ObjectRef};
use provider_core::options::{self, Options};
use provider_core::ownership::{MANAGER_PREFIX, SECRET_MANAGER_PREFIX};
use provider_core::state::{State, gvk_of};
use provider_core::urn::Urn;
use provider_core::value::{NotJson, Value};

use super::Error;
use crate::cluster::{ApiError, Cluster};
use crate::operation::Operation;
use crate::plugin::Plugin;

pub struct Desired {
    pub inputs: Value,
    /// The name is empty while it is unknown.
    pub object: ObjectRef,
    pub is_patch: bool,
    pub options: Options,
}

impl Desired {
    /// For a create, which is where an object gets its name for good.
    pub fn new(plugin: &Plugin, operation: &Operation, inputs: Value) -> Result<Self, Error> {
        let seed = fastrand::u128(..).to_be_bytes();
        let name = match (
            inputs.at(&NAME).text().or(inputs.get(AUTO_NAME).text()),
            inputs.at(&GENERATE_NAME).text(),
        ) {
            (Some(name), _) => name.into(),
            _ if inputs.at(&NAME).is_unknown() || inputs.at(&GENERATE_NAME).is_unknown() => {
                String::new()
            }
            (None, Some(prefix)) => naming::generated(prefix, &seed),
            (None, None) => naming::with_suffix(Urn::parse(operation.urn()).name, &seed),
        };
        let namespace = inputs.at(&NAMESPACE).text().map(String::from);
        Self::named(plugin, operation, inputs, namespace, name)
    }

    /// For an object that exists, whose ID says what it is called.
    pub fn at(
        plugin: &Plugin,
        operation: &Operation,
        inputs: Value,
        object: &ObjectRef,
    ) -> Result<Self, Error> {
        Self::named(plugin, operation, inputs, object.namespace.clone(), object.name.clone())
    }

    fn named(
        plugin: &Plugin,
        operation: &Operation,
        mut inputs: Value,
        namespace: Option<String>,
        name: String,
    ) -> Result<Self, Error> {
        let gvk = gvk_of(&inputs)
            .ok_or_else(|| Error::Invalid("the inputs have no apiVersion or no kind".into()))?;
        normalize(&mut inputs, &gvk);
        let is_patch = Urn::parse(operation.urn()).is_patch_of(&gvk);
        let object = ObjectRef { gvk, namespace, name };
        plugin.ledger.note_secrets(&object, &inputs);
        Ok(Self { options: options_of(plugin, &inputs, &object), inputs, object, is_patch })
    }

    /// The inputs with the object's name, standing in for an object that no server has returned.
    pub fn echo(&self) -> Value {
        let mut echo = self.inputs.clone();
        if !naming::is_named(&echo) {
            echo.set(
                &NAME,
                if self.object.name.is_empty() {
                    Value::Unknown
                } else {
                    self.object.name.as_str().into()
                },
            );
        }
        echo
    }

    /// The object as it is sent or written. This is the one place where options are taken off.
    pub fn body(&self) -> Result<Json, NotJson> {
        let mut body = self.echo();
        body.remove(&[AUTO_NAME]);
        options::take_off(&mut body);
        body.to_json()
    }

    /// The resource's field manager. Under any other than the stored one, removed fields would stay.
    pub fn manager(&self, plugin: &Plugin, stored: Option<&str>) -> String {
        match plugin.config.apply_mode {
            ApplyMode::ClientSide => MANAGER_PREFIX.into(),
            _ => match self.options.field_manager.as_deref().or(stored) {
                Some(name) => name.into(),
                None if self.is_patch && self.inputs.contains_secret() => {
                    unique_manager().replace(MANAGER_PREFIX, SECRET_MANAGER_PREFIX)
                }
                None => unique_manager(),
            },
        }
    }
}

pub fn unique_manager() -> String {
    format!("{MANAGER_PREFIX}-{:08x}", fastrand::u32(..))
}

/// The options in force. Bad ones failed Check, and must not stand in the way of a refresh or a delete.
pub fn options_of(plugin: &Plugin, inputs: &Value, object: &ObjectRef) -> Options {
    let mut subject = Value::object();
    for key in ["metadata", options::INPUT] {
        subject.set(&[key], inputs.get(key).clone());
    }
    subject.set(&["apiVersion"], object.gvk.api_version().into());
    subject.set(&["kind"], object.gvk.kind.as_str().into());
    subject.set(&NAME, object.name.as_str().into());
    subject.set(&NAMESPACE, object.namespace.as_deref().map_or(Value::Null, Value::from));
    plugin.config.options_for(&subject, &mut Findings::default())
}

/// Opens a resource's state, and says which object it is about.
pub fn open(
    operation: &Operation,
    id: &str,
    outputs: Value,
    old_inputs: &Value,
) -> Result<(ObjectRef, State), Error> {
    let state = State::from_outputs(outputs, old_inputs);
    let token = Urn::parse(operation.urn()).token;
    let gvk = state.gvk().or_else(|| Gvk::from_token(token));
    let gvk = gvk.ok_or_else(|| {
        Error::Invalid(format!("{token:?} is not the type of a Kubernetes object"))
    })?;
    let mut object = ObjectRef::from_id(gvk, id);
    // An import keeps the ID that it was given, which may be a bare name.
    if object.namespace.is_none() && state.uid().is_some() {
        object.namespace = state.live.at(&NAMESPACE).text().map(String::from);
    }
    Ok((object, state))
}

/// Whether no connection could be made at all. A server that has answered once is only away for now.
pub fn is_unreachable(cluster: &Cluster, error: &ApiError) -> bool {
    matches!(error, ApiError::Unreachable(_)) && !cluster.has_answered()
}
