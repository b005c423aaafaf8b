//! The keys that a person has added to a Secret or a ConfigMap. No program can bring them back.

use k8s::managed_fields::{entries, is_of_kubectl, manager, owns_field};
use k8s::object::{Json, Object};

use crate::rollout::consumer::is_config;

/// The maps in which the server stores keys.
const STORED_MAPS: [&str; 2] = ["data", "binaryData"];
/// The maps in which a manifest can declare keys.
const DECLARED_MAPS: [&str; 3] = ["data", "binaryData", "stringData"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddedKey {
    /// `data` or `binaryData`.
    pub map: &'static str,
    pub name: String,
}

impl AddedKey {
    pub fn path(&self) -> [&str; 2] {
        [self.map, &self.name]
    }
}

/// The keys of the `live` object that kubectl has written, and that none of the `declared` manifests has.
pub fn added_keys(live: &Json, declared: &[&Json]) -> Vec<AddedKey> {
    if !live.gvk().is_some_and(|gvk| is_config(&gvk)) {
        return Vec::new();
    }
    let mut added = Vec::new();
    for map in STORED_MAPS {
        for name in live[map].as_object().into_iter().flat_map(|keys| keys.keys()) {
            let is_declared = declared.iter().any(|manifest| declares(manifest, name));
            if !is_declared && is_written_by_hand(live, name) {
                added.push(AddedKey { map, name: name.clone() });
            }
        }
    }
    added
}

pub(super) fn declares(manifest: &Json, name: &str) -> bool {
    DECLARED_MAPS.iter().any(|map| manifest[map].get(name).is_some())
}

/// The server records no field manager for an edit of an object that has none yet, such as a Secret
/// that was created empty. At the next apply it gives those fields to `before-first-apply`.
fn is_written_by_hand(live: &Json, name: &str) -> bool {
    let owns_key = |entry: &Json| DECLARED_MAPS.iter().any(|map| owns_field(entry, &[map, name]));
    let is_of_a_person =
        |entry: &Json| is_of_kubectl(entry) || manager(entry) == "before-first-apply";
    entries(live).is_empty()
        || entries(live).iter().any(|entry| is_of_a_person(entry) && owns_key(entry))
}
