//! Works out inputs from a live object: the old inputs with their drift for a refresh, and all of
//! them for an import.

use super::secrecy::mark_secrets;
use super::sensitive::{LAST_APPLIED, hide_secret_data};
use crate::options;
use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::{Map, Value};
use crate::resource::equality::{KindSchema, same};
use crate::resource::naming::{GO_MARK, has_autonamed_annotation};
use crate::resource::normalize::{drop_zeros, is_zero, normalize};
use crate::resource::ownership::{
    FIRST_UID, MANAGER_PREFIX, NEW_PODS_AT, RESTARTED_AT, SECRET_PATHS, STACK_DIGEST,
};
use k8s::kinds;
use k8s::lists::{ListType, counterparts, pair};
use k8s::managed_fields::{Owned, is_of_kubectl, manager};
use k8s::object::{Gvk, items};

static NULL: Value = Value::Null;

/// Annotations that nobody declares, and that a controller or kubectl keeps up.
pub const BOOKKEEPING: [&str; 6] = [
    "deployment.kubernetes.io/revision",
    LAST_APPLIED,
    NEW_PODS_AT,
    FIRST_UID,
    SECRET_PATHS,
    STACK_DIGEST,
];

/// Whether the object has changed, since it was `seen`, in a way that only its schema can judge.
pub fn needs_schema(inputs: &Value, seen: &Value, live: &Value) -> bool {
    let has_changed =
        |keys: &[&str]| !inputs.at(keys).is_null() && !same(seen.at(keys), live.at(keys));
    let top_keys = inputs.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
    let mut content_keys = top_keys.filter(|key| !matches!(*key, "metadata" | options::INPUT));
    content_keys.any(|key| has_changed(&[key]))
        || has_changed(&["metadata", "finalizers"])
        || has_changed(&["metadata", "ownerReferences"])
}

/// Whether a field that has this `declared` value is there for a controller to fill in. That is an empty
/// one, or a CA bundle, for which charts often have a placeholder.
pub fn is_for_controllers(path: &Path, declared: &Value) -> bool {
    declared.is_empty()
        || declared.as_str() == Some("")
        || declared.as_array().is_some_and(<[Value]>::is_empty)
        || path.key_from_end(0) == Some("caBundle")
}

/// Gives the `live` object the `metadata` that was last `seen`, if that has changed only through writes of
/// the status. For any change in `metadata`, the engine prints all of it, with each line of `managedFields`.
pub fn keep_unchanged_metadata(live: &mut Value, seen: &Value) {
    let without_status_writes = |object: &Value| {
        let mut metadata = object.get("metadata").clone();
        metadata.remove(&["resourceVersion"]);
        if let Some(Value::Array(entries)) = metadata.at_mut(&["managedFields"]) {
            entries.retain(|entry| {
                let fields = entry.get("fieldsV1").as_object();
                fields.is_none_or(|fields| fields.keys().any(|key| key != "f:status"))
                    && entry.get("subresource").text() != Some("status")
            });
        }
        // The outputs have the options, which the cluster lacks.
        let mut object = Value::object();
        object.set(&["metadata"], metadata);
        options::take_off(&mut object);
        object
    };
    if !same(&without_status_writes(live), &without_status_writes(seen)) {
        return;
    }
    for keys in [["metadata", "resourceVersion"], ["metadata", "managedFields"]] {
        let is_secret = live.at(&keys).contains_secret();
        if !seen.at(&keys).is_null() && (!is_secret || seen.at(&keys).contains_secret()) {
            live.set(&keys, seen.at(&keys).clone());
        }
    }
}

/// The old inputs, with each field that has drifted on the cluster changed to its live value.
///
/// A field has drifted if it differs both from the input and from what was `seen` last time. One
/// that the server rewrote or dropped when it was applied has not. What is secret in `live` stays so.
/// Without [`tracks_additions`](super::State::tracks_additions), nothing is added to the inputs.
pub fn refreshed_inputs(
    shape: KindSchema,
    old_inputs: &Value,
    seen: &Value,
    live: &Value,
    tracks_additions: bool,
) -> Value {
    let entries = live.at(&["metadata", "managedFields"]).to_json().unwrap_or_default();
    let by_kubectl = Owned::by(items(&entries).iter().filter(|entry| is_of_kubectl(entry)));
    let by_pulumi = Owned::by(
        items(&entries).iter().filter(|entry| manager(entry).starts_with(MANAGER_PREFIX)),
    );
    let field = Field {
        shape,
        input: old_inputs,
        seen,
        live,
        is_in_secret: false,
        is_in_taken_list: false,
        tracks_additions,
        by_kubectl,
        by_pulumi,
    };
    let mut inputs = field.refresh(&mut Path::default()).unwrap_or_else(Value::object);
    options::put_back(&mut inputs, old_inputs);
    if has_autonamed_annotation(old_inputs) {
        inputs.set(&GO_MARK, "true".into());
    }
    hide_secret_data(&mut inputs);
    inputs
}

/// One field that the program declares, with its value in the old inputs, in the object as it was
/// last seen, and in the live object.
struct Field<'a> {
    shape: KindSchema<'a>,
    input: &'a Value,
    seen: &'a Value,
    live: &'a Value,
    /// Whether a part of the live object above this place is secret.
    is_in_secret: bool,
    /// Whether this place is in an atomic list of a built-in kind that somebody else has written.
    is_in_taken_list: bool,
    /// Whether what was added to the object can be drift.
    tracks_additions: bool,
    /// What kubectl owns here. Controllers fill in what a program leaves empty, so only a person's
    /// addition there is drift.
    by_kubectl: Owned<'a>,
    /// What Pulumi's field managers own here. What a Patch has added is no drift.
    by_pulumi: Owned<'a>,
}

impl Field<'_> {
    /// The input as it is if the field has not drifted, and else its live value. `None` for a field
    /// that is gone.
    fn refresh(&self, path: &mut Path) -> Option<Value> {
        let Self { input, live, .. } = *self;
        let refreshed = match (input.plain(), live.plain()) {
            (Value::Object(fields), Value::Object(_)) => self.refresh_object(path, fields),
            (Value::Array(elements), Value::Array(_)) => self.refresh_list(path, elements),
            _ if !self.has_drifted(path) => input.clone(),
            (_, Value::Null) => return None,
            _ => live.clone().secret_if(self.must_hide_live_values()),
        };
        Some(refreshed.secret_if(input.is_secret()))
    }

    /// For a field that is compared whole, and not part by part.
    fn has_drifted(&self, path: &mut Path) -> bool {
        let Self { shape, input, seen, live, .. } = *self;
        if shape.same(path, input, live) || shape.same(path, seen, live) {
            return false;
        }
        let is_by_a_controller = !self.by_kubectl.is_any() && !self.by_pulumi.is_any();
        if is_by_a_controller && !live.is_null() && is_for_controllers(path, input) {
            return false;
        }
        let is_empty = input.as_object().map_or_else(|| is_zero(input), Map::is_empty);
        let is_left_to_controllers =
            is_empty && (input.is_null() || !shape.same(path, input, seen));
        !is_left_to_controllers || (self.tracks_additions && self.by_kubectl.is_any())
    }

    /// Whether a live value at this place, or below it, must be secret once it is an input.
    fn must_hide_live_values(&self) -> bool {
        self.has_secret_values() || self.input.contains_secret()
    }

    fn has_secret_values(&self) -> bool {
        self.is_in_secret || self.live.is_secret()
    }

    /// Refreshes each declared field of a map, and adds the new fields that an apply would remove.
    fn refresh_object(&self, path: &mut Path, fields: &Map) -> Value {
        let Self { seen, live, .. } = *self;
        let mut refreshed = Map::new();
        for (key, input) in fields {
            let field = Field {
                input,
                seen: seen.get(key),
                live: live.get(key),
                is_in_secret: self.has_secret_values(),
                by_kubectl: self.by_kubectl.field(key),
                by_pulumi: self.by_pulumi.field(key),
                ..*self
            };
            if let Some(value) = path.within(Step::Key(key.clone()), |path| field.refresh(path)) {
                refreshed.insert(key.clone(), value);
            }
        }
        // An apply would remove what was added to a map that is owned whole, such as a selector.
        if self.tracks_additions && (self.by_kubectl.is_whole() || self.is_in_taken_list) {
            let is_secret = self.must_hide_live_values();
            for (key, value) in live.as_object().into_iter().flatten() {
                let is_added = !fields.contains_key(key) && !same(seen.get(key), value);
                if is_added {
                    refreshed.insert(key.clone(), value.clone().secret_if(is_secret));
                }
            }
        }
        refreshed.into()
    }

    /// Refreshes each declared element of a list, adds the new elements that an apply would remove,
    /// and takes the live order if that has changed.
    fn refresh_list(&self, path: &mut Path, elements: &[Value]) -> Value {
        let schema = self.shape.at(path);
        let seen = self.seen.as_array().unwrap_or_default();
        let live = self.live.as_array().unwrap_or_default();
        let positions_in_seen = pair(schema, elements, seen);
        let positions_in_live = pair(schema, elements, live);
        let is_atomic = schema.is_known() && ListType::of(schema) == ListType::Atomic;
        // Controllers add their own Secrets to the lists of a ServiceAccount.
        let is_shared = self.shape.gvk.group_kind() == ("", "ServiceAccount");
        let is_taken = is_atomic && !is_shared && !elements.is_empty() && !self.by_pulumi.is_any();

        // Each element of the result, with its position in the live list.
        let mut refreshed = Vec::new();
        for (index, input) in elements.iter().enumerate() {
            let live_element = element_at(live, positions_in_live[index]);
            let field = Field {
                input,
                seen: element_at(seen, positions_in_seen[index]),
                live: live_element,
                is_in_secret: self.has_secret_values(),
                is_in_taken_list: is_taken && kinds::is_built_in(self.shape.gvk),
                by_kubectl: self.by_kubectl.element(live_element),
                by_pulumi: self.by_pulumi.element(live_element),
                ..*self
            };
            if let Some(element) = path.within(Step::Index(index), |path| field.refresh(path)) {
                refreshed.push((positions_in_live[index], element));
            }
        }

        let mut has_additions = false;
        if self.tracks_additions && (self.by_kubectl.is_whole() || is_taken) {
            let is_secret = self.must_hide_live_values();
            let as_seen = counterparts(schema, live, seen);
            let positions_in_inputs = pair(schema, live, elements);
            for (position, element) in live.iter().enumerate() {
                let is_declared = positions_in_inputs[position].is_some();
                if !is_declared && as_seen[position].is_none_or(|seen| !same(seen, element)) {
                    refreshed.push((Some(position), element.clone().secret_if(is_secret)));
                    has_additions = true;
                }
            }
        }
        let is_in_order = |positions: &[Option<usize>]| positions.iter().flatten().is_sorted();
        let was_reordered = ListType::of(schema) != ListType::Set
            && is_in_order(&positions_in_seen)
            && !is_in_order(&positions_in_live);
        if has_additions || was_reordered {
            refreshed.sort_by_key(|(position, _)| *position);
        }

        let refreshed = Value::Array(refreshed.into_iter().map(|(_, element)| element).collect());
        // After drift a secret may sit at another position.
        let may_have_moved = self.input.contains_secret() && refreshed != *self.input.plain();
        refreshed.secret_if(may_have_moved)
    }
}

/// The element at a position, and null if there is no position.
fn element_at(list: &[Value], position: Option<usize>) -> &Value {
    position.map_or(&NULL, |position| &list[position])
}

/// The inputs of a program that would create this object.
pub fn imported_inputs(live: &Value, gvk: &Gvk) -> Value {
    let mut inputs = without_bookkeeping(live.clone());
    inputs.remove(&["status"]);
    inputs.remove(&RESTARTED_AT);
    normalize(&mut inputs, gvk);
    drop_zeros(&mut inputs, gvk);
    mark_secrets(&mut inputs, live);
    inputs
}

/// The object without its [`BOOKKEEPING`] annotations.
pub fn without_bookkeeping(mut object: Value) -> Value {
    for annotation in BOOKKEEPING {
        object.remove(&["metadata", "annotations", annotation]);
    }
    if object.at(&["metadata", "annotations"]).is_empty() {
        object.remove(&["metadata", "annotations"]);
    }
    object
}
