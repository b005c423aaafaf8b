//! Decodes a [`State`] from the outputs that the engine stores, and encodes it as such.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::keys::{
    ABRIDGED, ADDED, ADMITTED, EXACT_INPUTS, FIELD_MANAGER, IMPORTED, INITIAL_API_VERSION, INPUTS,
    LAST_READY, NEW_DATA, RESTARTED_FOR, TRACKS_ADDITIONS, UNCONFIRMED, UNCONFIRMED_UPDATE,
};
use super::{
    Imported, NewData, State, gvk_of, hide_secret_data, hide_secret_patches, repeated, secrecy,
    secret_keys,
};
use crate::options;
use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::resource::naming::{AUTO_NAME, NAME};
use crate::resource::normalize::{Spelling, normalize, spell_extensions};
use crate::resource::ownership::UnconfirmedCreate;

/// Whether these are a resource's stored outputs, and not the arguments of a `.get`. In some SDKs
/// the arguments for a custom resource have `apiVersion` and `kind`, so those two prove nothing.
pub fn is_stored(outputs: &Value) -> bool {
    !outputs.get(INPUTS).is_null()
        || !outputs.at(&["metadata", "uid"]).is_null()
        || !outputs.get("live").is_null()
}

impl State {
    /// Reads outputs that we or Go wrote. `old_inputs`, the engine's own copy, stands in for what
    /// they lack.
    pub fn from_outputs(mut outputs: Value, old_inputs: &Value) -> Self {
        secret_keys::put_back(&mut outputs);
        let mut take = |key| outputs.remove(&[key]).unwrap_or_default();
        let mut inputs = take(INPUTS);
        let initial_api_version = take(INITIAL_API_VERSION);
        let field_manager = take(FIELD_MANAGER).text().map(String::from);
        let unconfirmed = read_unconfirmed_create(&take(UNCONFIRMED));
        let has_unconfirmed_update = !take(UNCONFIRMED_UPDATE).is_null();
        let is_abridged = !take(ABRIDGED).is_null();
        let admitted = read_paths(&take(ADMITTED));
        let added = read_additions(&take(ADDED));
        let tracks_additions = !take(TRACKS_ADDITIONS).is_null();
        let imported = Imported::read(&take(IMPORTED));
        let has_exact_inputs = !take(EXACT_INPUTS).is_null();
        let new_data = NewData::read(&take(NEW_DATA));
        let restarted_for = read_time(&take(RESTARTED_FOR));
        let last_ready = Some(take(LAST_READY)).filter(|inputs| !inputs.is_empty());

        let mut live = outputs;
        if has_early_go_layout(&live) {
            inputs = live.get("inputs").clone();
            live = live.get("live").clone();
        }
        if is_abridged && !old_inputs.is_empty() {
            live = rebuild_abridged_object(&live, old_inputs);
            inputs = old_inputs.clone();
        } else if inputs.is_empty() {
            inputs = old_inputs.clone();
        }
        inputs.remove(&[AUTO_NAME]);
        repeated::expand(&mut inputs, &live);
        spell_extensions(&mut live, Spelling::Dashes);
        if let Some(gvk) = gvk_of(&inputs) {
            normalize(&mut inputs, &gvk);
        }
        let initial_api_version = initial_api_version.text().or(inputs.get("apiVersion").text());
        Self {
            initial_api_version: initial_api_version.unwrap_or_default().into(),
            live,
            inputs,
            field_manager,
            unconfirmed,
            has_unconfirmed_update,
            admitted,
            added,
            tracks_additions,
            imported,
            has_exact_inputs,
            new_data,
            restarted_for,
            last_ready,
        }
    }

    /// Gives the live object with its options put back, its secrets marked, and our keys added.
    pub fn into_outputs(self) -> Value {
        let mut outputs = self.live;
        let mut inputs = self.inputs;
        hide_secret_data(&mut inputs);
        let has_secrets = inputs.contains_secret();
        outputs.remove(&[AUTO_NAME]);
        inputs.remove(&[AUTO_NAME]);
        options::put_back(&mut outputs, &inputs);
        hide_secret_patches(&mut outputs, self.field_manager.as_deref());
        secrecy::mark_secrets(&mut outputs, &inputs);
        secret_keys::set_aside(&mut outputs, &inputs);
        repeated::shrink(&mut inputs, &outputs);
        outputs.set(&[INPUTS], inputs);
        spell_extensions(&mut outputs, Spelling::Underscores);

        outputs.set(&[INITIAL_API_VERSION], self.initial_api_version.into());
        if let Some(manager) = self.field_manager {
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
            let paths = self.admitted.iter().map(|path| path.to_string().into()).collect();
            outputs.set(&[ADMITTED], Value::Array(paths).secret_if(has_secrets));
        }
        if !self.added.is_empty() {
            let added =
                self.added.iter().map(|(path, is_drift)| (path.to_string(), (*is_drift).into()));
            let is_secret =
                has_secrets || self.added.keys().any(|path| path.is_secret_in(&outputs));
            outputs.set(&[ADDED], Value::Object(added.collect()).secret_if(is_secret));
        }
        if self.tracks_additions {
            outputs.set(&[TRACKS_ADDITIONS], true.into());
        }
        if let Some(imported) = self.imported {
            outputs.set(&[IMPORTED], imported.stored_name().into());
        }
        if self.has_exact_inputs {
            outputs.set(&[EXACT_INPUTS], true.into());
        }
        if let Some(new_data) = self.new_data {
            outputs.set(&[NEW_DATA], new_data.into_value());
        }
        if let Some(time) = self.restarted_for {
            outputs.set(&[RESTARTED_FOR], time.to_string().into());
        }
        if let Some(mut last_ready) = self.last_ready {
            hide_secret_data(&mut last_ready);
            outputs.set(&[LAST_READY], last_ready);
        }
        outputs
    }
}

impl Imported {
    pub(super) fn stored_name(self) -> &'static str {
        match self {
            Self::Found => "found",
            Self::Declared => "declared",
        }
    }

    pub(super) fn read(stored: &Value) -> Option<Self> {
        let name = stored.as_str()?;
        [Self::Found, Self::Declared].into_iter().find(|imported| imported.stored_name() == name)
    }
}

fn read_unconfirmed_create(stored: &Value) -> Option<UnconfirmedCreate> {
    Some(UnconfirmedCreate {
        manager: stored.get("manager").text()?.into(),
        since: read_time(stored.get("since")).unwrap_or(Timestamp::MAX),
    })
}

fn read_time(stored: &Value) -> Option<Timestamp> {
    stored.as_str()?.parse().ok()
}

fn read_paths(stored: &Value) -> Vec<Path> {
    let paths = stored.as_array().unwrap_or_default();
    paths.iter().filter_map(|path| Path::parse(path.as_str()?).ok()).collect()
}

fn read_additions(stored: &Value) -> BTreeMap<Path, bool> {
    let stored = stored.as_object().into_iter().flatten();
    stored
        .filter_map(|(path, is_drift)| Some((Path::parse(path).ok()?, is_drift.as_bool()?)))
        .collect()
}

/// Early Go plugins stored the outputs as `{inputs, live}`.
fn has_early_go_layout(outputs: &Value) -> bool {
    outputs.get("kind").is_null()
        && !outputs.get("inputs").is_null()
        && !outputs.get("live").is_null()
}

/// Stands in for an object that [`abridge`] has cut down: its inputs, with the metadata that was kept.
fn rebuild_abridged_object(abridged: &Value, inputs: &Value) -> Value {
    let mut object = inputs.clone();
    for (key, value) in abridged.get("metadata").as_object().into_iter().flatten() {
        object.set(&["metadata", key], value.clone());
    }
    object
}

/// Cuts outputs down to the object's identity and our small keys, for an error that has no room for more.
pub fn abridge(outputs: &Value) -> Value {
    let mut identity = Value::object();
    for keys in secrecy::IDENTITY {
        copy_field(outputs, &mut identity, keys);
    }
    let mut abridged = identity.clone();
    copy_field(outputs, &mut abridged, &["metadata", "uid"]);
    for key in [
        INITIAL_API_VERSION,
        FIELD_MANAGER,
        UNCONFIRMED,
        UNCONFIRMED_UPDATE,
        ADMITTED,
        TRACKS_ADDITIONS,
        EXACT_INPUTS,
        NEW_DATA,
        RESTARTED_FOR,
    ] {
        copy_field(outputs, &mut abridged, &[key]);
    }
    let is_auto_named = outputs.get(INPUTS).at(&NAME).is_null();
    if is_auto_named {
        identity.remove(&NAME);
    }
    abridged.set(&[INPUTS], identity);
    abridged.set(&[ABRIDGED], true.into());
    abridged
}

/// Copies a field if it is set. The copy is secret if the top-level field that holds it is secret.
fn copy_field(from: &Value, to: &mut Value, keys: &[&str]) {
    let field = from.at(keys);
    if !field.is_null() {
        to.set(keys, field.clone().secret_if(from.get(keys[0]).is_secret()));
    }
}
