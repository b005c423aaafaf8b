//! What the engine stores for an object, in a shape that the Go plugin can take back.
//!
//! The outputs are the live object with its options put back, and our [`keys`].

pub mod compact;
mod import_mark;
pub mod keys;
mod new_data;
mod outputs;
mod refresh;
mod repeated;
mod secrecy;
mod secret_keys;
mod secret_paths;
mod sensitive;
#[cfg(test)]
mod tests;
mod unstored;

pub use import_mark::{add_import_mark, take_import_mark};
pub use new_data::NewData;
pub use outputs::{abridge, is_stored};
pub use refresh::{
    BOOKKEEPING, imported_inputs, is_for_controllers, keep_unchanged_metadata, needs_schema,
    refreshed_inputs, without_bookkeeping,
};
pub use secrecy::{
    IDENTITY, copy_secrets, edit_contents, has_secret_in_clear, hide_secret_patches, secret_outline,
};
pub use secret_paths::{hide_listed_secrets, keys_of_secret_maps, secret_paths_annotation};
pub use sensitive::{LAST_APPLIED, edit_sensitive, hide_secret_data};
pub use unstored::{hide_unstored_writes, hide_values_of, known_to_patch, known_to_reader};

use std::collections::BTreeMap;

use crate::pulumi::path::Path;
use crate::pulumi::path_set::PathSet;
use crate::pulumi::value::Value;
use crate::resource::equality::same;
use crate::resource::ownership::UnconfirmedCreate;
use k8s::kinds;
use k8s::object::{Gvk, Json};

/// What the outputs of an object or a Patch hold.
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
    /// The inputs that admission or defaulting changed or dropped in the last write, and those that a
    /// refresh has found in the hands of an autoscaler or an injector.
    pub admitted: Vec<Path>,
    /// The paths in `live` of the fields that kubectl has added, each with whether that is drift.
    pub added: BTreeMap<Path, bool>,
    /// Whether added fields can be drift. That is not so if the Go plugin wrote the object last: it sees no
    /// added field, so one may be a hotfix that nobody expects Pulumi to undo.
    pub tracks_additions: bool,
    /// Set from an import until the first write.
    pub imported: Option<Imported>,
    /// Whether the inputs are sure to have a custom resource's nulls and a Patch's zeros. Go and
    /// older releases leave those out. It also shows that no label or the like is `""` in the place of a null.
    pub has_exact_inputs: bool,
    /// For a ConfigMap or Secret whose change restarts workloads.
    pub new_data: Option<NewData>,
    /// For a workload: the [`NewData::since`] of the last change that its pods have got.
    pub restarted_for: Option<jiff::Timestamp>,
    /// For a workload whose update has failed and has not been rolled back: the inputs to go back to.
    pub last_ready: Option<Value>,
}

/// Where the stored inputs of an imported object come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Imported {
    /// They are what the import has found, which may include the server's defaults.
    Found,
    /// The engine has the program's, and a refresh may have put those in their place.
    Declared,
}

/// The `apiVersion` and `kind` of inputs or outputs.
pub fn gvk_of(object: &Value) -> Option<Gvk> {
    Some(Gvk::new(object.get("apiVersion").text()?, object.get("kind").text()?))
}

/// Whether inputs or outputs are those of a CustomResourceDefinition.
pub fn is_crd(object: &Value) -> bool {
    object.get("kind").as_str() == Some("CustomResourceDefinition")
        && gvk_of(object).is_some_and(|gvk| kinds::is_crd(&gvk))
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
            added: BTreeMap::new(),
            tracks_additions: true,
            imported: None,
            new_data: None,
            restarted_for: None,
            last_ready: None,
        }
    }

    /// The state after a refresh. A path stays in `admitted` only if its input is still the same.
    pub fn refreshed(mut self, live: Value, old_inputs: &Value, inputs: Value) -> Self {
        if self.imported.is_some() && !self.has_inputs_as_found(old_inputs) {
            self.imported = Some(Imported::Declared);
        }
        let is_same = |path: &Path| match (path.find(&self.inputs), path.find(&inputs)) {
            (Some(before), Some(after)) => same(before, after),
            _ => false,
        };
        self.admitted.retain(is_same);
        Self { live, inputs, unconfirmed: None, has_unconfirmed_update: false, ..self }
    }

    /// Whether the inputs are still those that an import found, and not yet a program's.
    /// `old_inputs` is the engine's copy.
    pub fn has_inputs_as_found(&self, old_inputs: &Value) -> bool {
        self.imported == Some(Imported::Found)
            && (old_inputs.is_empty() || same(old_inputs, &self.inputs))
    }

    /// The added fields that are drift, and that are not under an `ignored` path.
    pub fn additions_to_remove(&self, ignored: &[Path]) -> Vec<&Path> {
        let ignored = PathSet::from_iter(ignored);
        let drifted =
            self.added.iter().filter(|(path, is_drift)| **is_drift && !ignored.covers(path));
        drifted.map(|(path, _)| path).collect()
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
