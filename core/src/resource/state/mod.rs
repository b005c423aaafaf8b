//! What the engine stores for an object, in a shape that the Go plugin can take back.
//!
//! The outputs are the live object with its options put back, and the keys below. Go needs the
//! first three and ignores the others.

mod compact;
mod refresh;
mod secrecy;
#[cfg(test)]
mod tests;

pub use refresh::{imported_inputs, refreshed_inputs};
pub use secrecy::{copy_secrets, hide_secret_data, secret_outline};

use crate::options;
use crate::pulumi::value::Value;
use crate::resource::naming::{AUTO_NAME, NAME, NAMESPACE};
use crate::resource::normalize::{Spelling, normalize, spell_extensions};
use crate::resource::ownership::UnconfirmedCreate;
use k8s::object::Gvk;

const INPUTS: &str = "__inputs";
const INITIAL_API_VERSION: &str = "__initialApiVersion";
const FIELD_MANAGER: &str = "__fieldManager";
const UNCONFIRMED: &str = "__unconfirmed";
const ABRIDGED: &str = "__abridged";

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    /// The object as it was last seen.
    pub live: Value,
    /// The inputs last applied or, after a refresh, what has become of them.
    pub inputs: Value,
    pub initial_api_version: String,
    /// Missing only in very old state.
    pub field_manager: Option<String>,
    /// Set if the create was sent but no reply came, so that the object may not exist or not be ours.
    pub unconfirmed: Option<UnconfirmedCreate>,
}

/// The `apiVersion` and `kind` of inputs or outputs.
pub fn gvk_of(object: &Value) -> Option<Gvk> {
    Some(Gvk::new(object.get("apiVersion").text()?, object.get("kind").text()?))
}

impl State {
    /// The state of a new resource.
    pub fn new(live: Value, inputs: Value, field_manager: String) -> Self {
        let initial_api_version = inputs.get("apiVersion").as_str().unwrap_or_default().into();
        Self {
            live,
            inputs,
            initial_api_version,
            field_manager: Some(field_manager),
            unconfirmed: None,
        }
    }

    /// Reads outputs that we or Go wrote. `old_inputs`, the engine's own copy, stands in for what they lack.
    pub fn from_outputs(mut outputs: Value, old_inputs: &Value) -> Self {
        let mut take = |key| outputs.remove(&[key]).unwrap_or_default();
        let (mut inputs, initial_api_version, field_manager) =
            (take(INPUTS), take(INITIAL_API_VERSION), take(FIELD_MANAGER));
        let (unconfirmed, abridged) = (take(UNCONFIRMED), take(ABRIDGED));
        let mut live = outputs;
        if live.get("kind").is_null()
            && !live.get("inputs").is_null()
            && !live.get("live").is_null()
        {
            (inputs, live) = (live.get("inputs").clone(), live.get("live").clone());
        }
        if !abridged.is_null() && !old_inputs.is_empty() {
            let identity = std::mem::replace(&mut live, old_inputs.clone());
            for (key, value) in identity.get("metadata").as_object().into_iter().flatten() {
                live.set(&["metadata", key], value.clone());
            }
            inputs = Value::Null;
        }
        if inputs.is_empty() {
            inputs = old_inputs.clone();
        }
        inputs.remove(&[AUTO_NAME]);
        compact::expand(&mut inputs, &live);
        spell_extensions(&mut live, Spelling::Dashes);
        if let Some(gvk) = gvk_of(&inputs) {
            normalize(&mut inputs, &gvk);
        }
        let create = |manager: &str| {
            let since = unconfirmed.get("since").as_str().and_then(|text| text.parse().ok());
            UnconfirmedCreate {
                manager: manager.into(),
                since: since.unwrap_or(jiff::Timestamp::MAX),
            }
        };
        Self {
            initial_api_version: initial_api_version
                .text()
                .or(inputs.get("apiVersion").text())
                .unwrap_or_default()
                .into(),
            field_manager: field_manager.text().map(String::from),
            unconfirmed: unconfirmed.get("manager").text().map(create),
            live,
            inputs,
        }
    }

    pub fn into_outputs(self) -> Value {
        let Self { live: mut outputs, mut inputs, initial_api_version, field_manager, unconfirmed } =
            self;
        outputs.remove(&[AUTO_NAME]);
        inputs.remove(&[AUTO_NAME]);
        options::put_back(&mut outputs, &inputs);
        secrecy::hide_secret_patches(&mut outputs, field_manager.as_deref());
        secrecy::protect(&mut outputs, &inputs);
        hide_secret_data(&mut inputs);
        compact::shrink(&mut inputs, &outputs);
        outputs.set(&[INPUTS], inputs);
        spell_extensions(&mut outputs, Spelling::Underscores);
        outputs.set(&[INITIAL_API_VERSION], initial_api_version.into());
        if let Some(manager) = field_manager {
            outputs.set(&[FIELD_MANAGER], manager.into());
        }
        if let Some(UnconfirmedCreate { manager, since }) = unconfirmed {
            outputs.set(&[UNCONFIRMED, "manager"], manager.into());
            outputs.set(&[UNCONFIRMED, "since"], since.to_string().into());
        }
        outputs
    }

    pub fn gvk(&self) -> Option<Gvk> {
        gvk_of(&self.live).or_else(|| gvk_of(&self.inputs))
    }

    pub fn uid(&self) -> Option<&str> {
        self.live.at(&["metadata", "uid"]).text()
    }
}

/// Cuts outputs down to the object's identity, for an error that has no room for more.
pub fn abridge(outputs: &Value) -> Value {
    let mut identity = Value::object();
    let copy = |from: &Value, to: &mut Value, keys: &[&str]| {
        if !from.at(keys).is_null() {
            to.set(keys, from.at(keys).clone().secret_if(from.get(keys[0]).is_secret()));
        }
    };
    for keys in [&["apiVersion"][..], &["kind"], &NAME, &NAMESPACE] {
        copy(outputs, &mut identity, keys);
    }
    let mut abridged = identity.clone();
    for keys in [&["metadata", "uid"][..], &[INITIAL_API_VERSION], &[FIELD_MANAGER], &[UNCONFIRMED]]
    {
        copy(outputs, &mut abridged, keys);
    }
    if outputs.get(INPUTS).at(&NAME).is_null() {
        identity.remove(&NAME);
    }
    abridged.set(&[INPUTS], identity);
    abridged.set(&[ABRIDGED], true.into());
    abridged
}
