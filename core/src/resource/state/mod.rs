//! What the engine stores for an object, in a shape that the Go plugin can take back.
//!
//! The outputs are the live object with its options put back, and the keys below. Go needs the
//! first three and ignores the others.

pub mod compact;
mod new_data;
mod refresh;
mod repeated;
mod secrecy;
mod sensitive;
#[cfg(test)]
mod tests;

pub use new_data::NewData;
pub use refresh::{
    BOOKKEEPING, imported_inputs, needs_schema, refreshed_inputs, without_bookkeeping,
};
pub use secrecy::{
    IDENTITY, copy_secrets, edit_contents, has_secret_in_clear, hide_secret_patches, secret_outline,
};
pub use sensitive::{LAST_APPLIED, edit_sensitive, hide_secret_data};

use crate::options;
use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::resource::equality::same;
use crate::resource::naming::{AUTO_NAME, NAME, NAMESPACE};
use crate::resource::normalize::{Spelling, normalize, spell_extensions};
use crate::resource::ownership::UnconfirmedCreate;
use k8s::kinds;
use k8s::object::{Gvk, Json};

const INPUTS: &str = "__inputs";
const INITIAL_API_VERSION: &str = "__initialApiVersion";
const FIELD_MANAGER: &str = "__fieldManager";
const UNCONFIRMED: &str = "__unconfirmed";
const UNCONFIRMED_UPDATE: &str = "__unconfirmedUpdate";
const ABRIDGED: &str = "__abridged";
const ADMITTED: &str = "__admitted";
const IMPORTED: &str = "__imported";
const EXACT_INPUTS: &str = "__exactInputs";
const NEW_DATA: &str = "__newData";
const RESTARTED_FOR: &str = "__restartedFor";
const LAST_READY: &str = "__lastReady";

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
    /// Whether an update got no reply, so that the object may have other inputs than these.
    pub has_unconfirmed_update: bool,
    /// The inputs that admission or defaulting changed or dropped in the last write.
    pub admitted: Vec<Path>,
    /// Set from an import until the first write.
    pub imported: Option<Imported>,
    /// Whether the inputs are sure to have a custom resource's nulls and a Patch's zeros. Go and
    /// older releases leave those out.
    pub has_exact_inputs: bool,
    /// For a ConfigMap or Secret whose change restarts workloads.
    pub new_data: Option<NewData>,
    /// For a workload: the [`NewData::since`] of the last change that its pods have got.
    pub restarted_for: Option<jiff::Timestamp>,
    /// For a workload whose update has failed and has not been rolled back: the inputs to go back to.
    pub last_ready: Option<Value>,
}

/// Whose the inputs of an imported object are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Imported {
    /// They are the object as it was found, with the server's defaults.
    Found,
    /// A refresh has put the program's in their place.
    Declared,
}

const IMPORTS: [(Imported, &str); 2] =
    [(Imported::Found, "found"), (Imported::Declared, "declared")];

/// The `apiVersion` and `kind` of inputs or outputs.
pub fn gvk_of(object: &Value) -> Option<Gvk> {
    Some(Gvk::new(object.get("apiVersion").text()?, object.get("kind").text()?))
}

pub fn is_crd(object: &Value) -> bool {
    object.get("kind").as_str() == Some("CustomResourceDefinition")
        && gvk_of(object).is_some_and(|gvk| kinds::is_crd(&gvk))
}

/// Whether these are a resource's stored outputs, and not the arguments of a `.get`. Those of a
/// custom resource have `apiVersion` and `kind` in some SDKs.
pub fn is_stored(outputs: &Value) -> bool {
    [&[INPUTS][..], &["metadata", "uid"], &["live"]].iter().any(|keys| !outputs.at(keys).is_null())
}

impl State {
    /// The state of a new resource.
    pub fn new(live: Value, inputs: Value, field_manager: String) -> Self {
        let initial_api_version = inputs.get("apiVersion").as_str().unwrap_or_default().into();
        Self {
            has_exact_inputs: gvk_of(&inputs).is_some_and(|gvk| !kinds::is_built_in(&gvk)),
            live,
            inputs,
            initial_api_version,
            field_manager: Some(field_manager),
            unconfirmed: None,
            has_unconfirmed_update: false,
            admitted: Vec::new(),
            imported: None,
            new_data: None,
            restarted_for: None,
            last_ready: None,
        }
    }

    /// Reads outputs that we or Go wrote. `old_inputs`, the engine's own copy, stands in for what they lack.
    pub fn from_outputs(mut outputs: Value, old_inputs: &Value) -> Self {
        let mut take = |key| outputs.remove(&[key]).unwrap_or_default();
        let (mut inputs, initial_api_version, field_manager) =
            (take(INPUTS), take(INITIAL_API_VERSION), take(FIELD_MANAGER));
        let (unconfirmed, abridged) = (take(UNCONFIRMED), take(ABRIDGED));
        let has_unconfirmed_update = !take(UNCONFIRMED_UPDATE).is_null();
        let (admitted, imported, exact) = (take(ADMITTED), take(IMPORTED), take(EXACT_INPUTS));
        let (new_data, restarted_for, last_ready) =
            (take(NEW_DATA), take(RESTARTED_FOR), take(LAST_READY));
        let admitted = admitted.as_array().unwrap_or_default().iter();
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
        repeated::expand(&mut inputs, &live);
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
            has_unconfirmed_update,
            admitted: admitted.filter_map(|path| Path::parse(path.as_str()?).ok()).collect(),
            imported: IMPORTS.iter().find(|it| imported.as_str() == Some(it.1)).map(|it| it.0),
            has_exact_inputs: !exact.is_null(),
            new_data: NewData::read(&new_data),
            restarted_for: restarted_for.as_str().and_then(|time| time.parse().ok()),
            last_ready: Some(last_ready).filter(|inputs| !inputs.is_empty()),
            live,
            inputs,
        }
    }

    pub fn into_outputs(mut self) -> Value {
        self.last_ready.iter_mut().for_each(hide_secret_data);
        let Self { live: mut outputs, mut inputs, initial_api_version, field_manager, .. } = self;
        hide_secret_data(&mut inputs);
        let (admitted, has_secrets) = (self.admitted.iter(), inputs.contains_secret());
        outputs.remove(&[AUTO_NAME]);
        inputs.remove(&[AUTO_NAME]);
        options::put_back(&mut outputs, &inputs);
        hide_secret_patches(&mut outputs, field_manager.as_deref());
        secrecy::protect(&mut outputs, &inputs);
        repeated::shrink(&mut inputs, &outputs);
        outputs.set(&[INPUTS], inputs);
        spell_extensions(&mut outputs, Spelling::Underscores);
        outputs.set(&[INITIAL_API_VERSION], initial_api_version.into());
        if let Some(manager) = field_manager {
            outputs.set(&[FIELD_MANAGER], manager.into());
        }
        if let Some(UnconfirmedCreate { manager, since }) = self.unconfirmed {
            outputs.set(&[UNCONFIRMED, "manager"], manager.into());
            outputs.set(&[UNCONFIRMED, "since"], since.to_string().into());
        }
        if self.has_unconfirmed_update {
            outputs.set(&[UNCONFIRMED_UPDATE], true.into());
        }
        if !self.admitted.is_empty() {
            // A path may hold a key of a secret map.
            let paths = Value::Array(admitted.map(|path| path.to_string().into()).collect());
            outputs.set(&[ADMITTED], paths.secret_if(has_secrets));
        }
        if let Some((_, name)) = IMPORTS.iter().find(|it| self.imported == Some(it.0)) {
            outputs.set(&[IMPORTED], (*name).into());
        }
        if self.has_exact_inputs {
            outputs.set(&[EXACT_INPUTS], true.into());
        }
        for (key, value) in [
            (NEW_DATA, self.new_data.map(NewData::into_value)),
            (RESTARTED_FOR, self.restarted_for.map(|time| time.to_string().into())),
            (LAST_READY, self.last_ready),
        ] {
            value.into_iter().for_each(|value| outputs.set(&[key], value));
        }
        outputs
    }

    /// The state after a refresh. What admission did holds only for the inputs that it did it to.
    pub fn refreshed(mut self, live: Value, old_inputs: &Value, inputs: Value) -> Self {
        if self.imported.is_some() && !self.has_inputs_as_found(old_inputs) {
            self.imported = Some(Imported::Declared);
        }
        let is_same = |path: &Path| {
            path.find(&self.inputs).zip(path.find(&inputs)).is_some_and(|(a, b)| same(a, b))
        };
        self.admitted.retain(is_same);
        Self { live, inputs, unconfirmed: None, has_unconfirmed_update: false, ..self }
    }

    /// Whether no program has yet taken the place of the inputs that an import found. `old_inputs` is the engine's copy.
    pub fn has_inputs_as_found(&self, old_inputs: &Value) -> bool {
        self.imported == Some(Imported::Found)
            && (old_inputs.is_empty() || same(old_inputs, &self.inputs))
    }

    pub fn gvk(&self) -> Option<Gvk> {
        gvk_of(&self.live).or_else(|| gvk_of(&self.inputs))
    }

    /// An object with only the stored `metadata`, which says who owned it.
    pub fn metadata(&self) -> Json {
        Json::from_iter([("metadata", self.live.get("metadata").to_json().unwrap_or_default())])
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
    for keys in [
        &["metadata", "uid"][..],
        &[INITIAL_API_VERSION],
        &[FIELD_MANAGER],
        &[UNCONFIRMED],
        &[UNCONFIRMED_UPDATE],
        &[ADMITTED],
        &[EXACT_INPUTS],
        &[NEW_DATA],
        &[RESTARTED_FOR],
    ] {
        copy(outputs, &mut abridged, keys);
    }
    if outputs.get(INPUTS).at(&NAME).is_null() {
        identity.remove(&NAME);
    }
    abridged.set(&[INPUTS], identity);
    abridged.set(&[ABRIDGED], true.into());
    abridged
}
