//! Computes the result of an update locally. Client-side apply needs that, and so do the updates that
//! server-side apply can't express.

use serde_json::Map;

use crate::pulumi::path::{Path, Step};
use crate::pulumi::path_set::PathSet;
use crate::resource::ownership::Owners;
use k8s::lists::{ListType, counterparts, pair};
use k8s::object::{Json, items};
use k8s::openapi::Schema;

/// Makes the edit from the `old` inputs to the `new` ones in the `live` object, and returns the result.
/// Fields and list elements that others have added are kept.
pub fn merge(old: &Json, new: &Json, live: &Json, schema: Schema) -> Json {
    match (new, live) {
        (Json::Object(_), Json::Object(_)) if !schema.has_strategy("replace") => {
            merge_fields(old, new, live, schema, is_union(schema))
        }
        (Json::Array(new), Json::Array(live)) if ListType::of(schema) != ListType::Atomic => {
            merge_elements(items(old), new, live, schema)
        }
        _ => new.clone(),
    }
}

/// Whether only one of an object's fields may be set at a time, as with a volume's source. For a list,
/// the answer is about its elements.
fn is_union(schema: Schema) -> bool {
    schema.has_strategy("retainKeys")
}

/// [`merge`] for a list whose elements have keys. The elements that others have added keep their
/// positions, and the program's elements fill the remaining positions in the program's order.
fn merge_elements(old: &[Json], new: &[Json], live: &[Json], schema: Schema) -> Json {
    let old_counterparts = counterparts(schema, new, old);
    let live_counterparts = counterparts(schema, new, live);
    let mut declared =
        new.iter().enumerate().map(|(index, element)| match live_counterparts[index] {
            Some(live_element) if element.is_object() => {
                let old_element = old_counterparts[index].unwrap_or(&Json::Null);
                merge_fields(old_element, element, live_element, schema.element(), is_union(schema))
            }
            _ => element.clone(),
        });

    let positions_in_old = pair(schema, live, old);
    let positions_in_new = pair(schema, live, new);
    let mut merged = Vec::new();
    for (index, element) in live.iter().enumerate() {
        let is_added_by_others =
            positions_in_old[index].is_none() && positions_in_new[index].is_none();
        if is_added_by_others {
            merged.push(element.clone());
        } else {
            merged.extend(declared.next());
        }
    }
    merged.extend(declared);
    Json::Array(merged)
}

/// [`merge`] for an object. An edit of a [union](is_union) also drops the fields that others have added.
fn merge_fields(old: &Json, new: &Json, live: &Json, schema: Schema, is_union: bool) -> Json {
    let mut merged = live.as_object().cloned().unwrap_or_default();
    let drops_others = is_union && old != new;
    merged.retain(|key, _| {
        if new.get(key).is_some() {
            return !new[key].is_null();
        }
        old.get(key).is_none() && !drops_others
    });
    for (key, field) in new.as_object().into_iter().flatten() {
        if !field.is_null() {
            merged.insert(key.clone(), merge(&old[key], field, &live[key], schema.field(key)));
        }
    }
    if let Some(metadata) = merged.get_mut("metadata").filter(|_| new["metadata"].is_object()) {
        keep_labels_of_others(metadata, &old["metadata"], &new["metadata"], &live["metadata"]);
    }
    merged.into()
}

/// When the program drops all labels or annotations of some `metadata`, puts back those that others have added.
fn keep_labels_of_others(merged: &mut Json, old: &Json, new: &Json, live: &Json) {
    for key in ["labels", "annotations"] {
        let mut of_others = live[key].as_object().cloned().unwrap_or_default();
        of_others.retain(|name, _| old[key].get(name).is_none());
        if new.get(key).is_none() && !of_others.is_empty() {
            merged[key] = of_others.into();
        }
    }
}

/// Predicts the result of a server-side apply of `new` to the `live` object, supposing that one field
/// manager has all the fields in `owners.ours`.
pub fn apply(new: &Json, live: &Json, owners: &Owners, schema: Schema) -> Json {
    let mut pruned = live.clone();
    prune(&mut pruned, new, owners, schema);
    merge(new, new, &pruned, schema)
}

/// Removes from `applied`, the result of [`apply`], each object with a default that the apply has emptied.
///
/// The server leaves a null in the place of such an object, and a custom resource then gets its default.
pub fn default_emptied_objects(applied: &mut Json, new: &Json, owners: &Owners, schema: Schema) {
    let (Json::Object(fields), Json::Object(new_fields)) = (applied, new) else { return };
    for (key, new_field) in new_fields {
        let owners = owners.field(key);
        let schema = schema.field(key);
        let is_declared_empty = new_field.as_object().is_some_and(Map::is_empty);
        let is_emptied = is_declared_empty
            && owners.ours.is_any()
            && !owners.ours.is_whole()
            && !owners.theirs.is_any();
        if is_emptied && schema.default_value().is_some() && !schema.is_nullable() {
            fields.remove(key);
        } else if let Some(field) = fields.get_mut(key) {
            default_emptied_objects(field, new_field, &owners, schema);
        }
    }
}

/// Removes from `live[key]` whatever `old[key]` has and `new[key]` lacks. It looks into objects to any
/// depth, but not into lists.
pub fn remove_dropped(live: &mut Json, key: &str, old: &Json, new: &Json) {
    let Some(live_fields) = live.as_object_mut() else { return };
    let Some(old_field) = old.get(key) else { return };
    let Some(new_field) = new.get(key) else {
        live_fields.remove(key);
        return;
    };
    let Some(live_field) = live_fields.get_mut(key) else { return };
    for inner_key in old_field.as_object().into_iter().flat_map(Map::keys) {
        remove_dropped(live_field, inner_key, old_field, new_field);
    }
}

/// The JSON merge patch that turns the `live` object into `object`. It has the live `resourceVersion`,
/// so the server refuses it if the object has changed since it was read.
pub fn patch_to(object: &Json, live: &Json) -> Json {
    let mut patch = patch(live, object);
    patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    patch
}

/// Sets to null each field of `merged` that is null in `new`. It does not look into lists.
pub fn set_nulls(merged: &mut Json, new: &Json) {
    let (Json::Object(fields), Json::Object(new)) = (merged, new) else { return };
    for (key, value) in new {
        if value.is_null() {
            fields.insert(key.clone(), Json::Null);
        } else if let Some(field) = fields.get_mut(key) {
            set_nulls(field, value);
        }
    }
}

/// Removes from `live` the fields and list elements that only we own and that `new` lacks, as a
/// server-side apply does.
fn prune(live: &mut Json, new: &Json, owners: &Owners, schema: Schema) {
    if !owners.ours.is_any() {
        return;
    }
    let is_only_ours = |owners: &Owners| owners.ours.is_any() && !owners.theirs.is_any();
    match live {
        Json::Object(fields) => fields.retain(|key, field| {
            let owners = owners.field(key);
            prune(field, &new[key], &owners, schema.field(key));
            new.get(key).is_some() || !is_only_ours(&owners)
        }),
        Json::Array(elements) if ListType::of(schema) != ListType::Atomic => {
            let mut new_elements = counterparts(schema, elements, items(new)).into_iter();
            elements.retain_mut(|element| {
                let owners = owners.element(element);
                match new_elements.next().flatten() {
                    Some(new_element) => {
                        prune(element, new_element, &owners, schema.element());
                        true
                    }
                    None if is_only_ours(&owners) => false,
                    // The element stays for the others, with its keys.
                    None => {
                        let keys = schema.list_keys().into_iter().map(|key| (key, Json::Null));
                        prune(element, &Json::from_iter(keys), &owners, schema.element());
                        true
                    }
                }
            });
        }
        _ => {}
    }
}

/// Corrects the fields that the server has named as invalid in an update, so that the update can be
/// sent again.
pub struct InvalidFieldRepair<'a> {
    /// What the program declares.
    pub new: &'a Json,
    pub live: &'a Json,
    pub owners: Owners<'a>,
    pub schema: Schema<'a>,
    /// The fields that the program has edited, if that is known. Any other field may keep its live value.
    pub edited: Option<&'a PathSet>,
}

impl InvalidFieldRepair<'_> {
    /// Corrects the `refused` fields of the `merged` object, and returns whether it has changed any.
    ///
    /// It removes a default that the server had added to suit an old value. A field that the program has
    /// not edited gets its live value back, which admission or defaulting chose when the object was created.
    pub fn apply(&self, merged: &mut Json, refused: &PathSet) -> bool {
        self.apply_at(&mut Path::default(), merged, refused)
    }

    /// [`InvalidFieldRepair::apply`] for the part of the object at `path`. `self`, `merged` and `refused` are all
    /// relative to that part.
    fn apply_at(&self, path: &mut Path, merged: &mut Json, refused: &PathSet) -> bool {
        let Self { new, live, ref owners, schema, edited } = *self;
        let new_elements = counterparts(schema, items(merged), items(new));
        let live_elements = counterparts(schema, items(merged), items(live));
        let mut has_changed = false;
        for (step, refused_below) in refused.steps() {
            path.within(step.clone(), |path| match (step, &mut *merged) {
                (Step::Key(key), Json::Object(fields)) => {
                    if refused_below.is_end() {
                        has_changed |= self.correct_field(path, fields, key);
                    }
                    if let Some(field) = fields.get_mut(key) {
                        let inner = Self {
                            new: &new[key],
                            live: &live[key],
                            owners: owners.field(key),
                            schema: schema.field(key),
                            edited,
                        };
                        has_changed |= inner.apply_at(path, field, refused_below);
                    }
                }
                (&Step::Index(index), Json::Array(elements)) if index < elements.len() => {
                    let new = new_elements[index].unwrap_or(&Json::Null);
                    let live = live_elements[index].unwrap_or(&Json::Null);
                    let inner = Self {
                        new,
                        live,
                        owners: owners.element(live),
                        schema: schema.element(),
                        edited,
                    };
                    has_changed |= inner.apply_at(path, &mut elements[index], refused_below);
                }
                _ => {}
            });
        }
        has_changed
    }

    /// Corrects the refused field `fields[key]`, which is at `path`, and returns whether it has changed it.
    fn correct_field(&self, path: &Path, fields: &mut Map<String, Json>, key: &str) -> bool {
        let live_value = self.live.get(key);
        if live_value == fields.get(key) {
            let is_server_default =
                self.new.get(key).is_none() && !self.owners.field(key).theirs.is_any();
            if !is_server_default {
                return false;
            }
            return fields.remove(key).is_some();
        }
        let is_unedited = self.edited.is_some_and(|edited| !edited.overlaps(path));
        if is_unedited && let Some(live_value) = live_value {
            fields.insert(key.into(), live_value.clone());
            return true;
        }
        false
    }
}

/// The JSON merge patch that turns `from` into `to`. The patch has each changed list whole, so it is
/// right only for the version of the object that `from` is.
pub fn patch(from: &Json, to: &Json) -> Json {
    let (Json::Object(before), Json::Object(after)) = (from, to) else { return to.clone() };
    let mut changes = Map::new();
    for key in before.keys() {
        if !after.contains_key(key) {
            changes.insert(key.clone(), Json::Null);
        }
    }
    for (key, field) in after {
        if from[key] != *field {
            changes.insert(key.clone(), patch(&from[key], field));
        }
    }
    changes.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::ownership::tests::{field_manager, owned};
    use crate::testing::pod_document;
    use crate::testing::yaml;
    use k8s::object::Gvk;

    #[test]
    fn the_edit_is_made_and_what_others_added_is_kept() {
        let document = pod_document();
        for (old, new, live, expected) in [
            ("raw: {a: 1, b: 1}", "raw: {a: 2}", "raw: {a: 1, b: 1, c: 1}", "raw: {a: 2, b: null}"),
            ("raw: {a: 1}", "raw: {a: 1}", "raw: {a: drifted}", "raw: {a: 1}"),
            (
                "metadata: {labels: {a: b}}",
                "metadata: {}",
                "metadata: {labels: {a: b, c: d}}",
                "metadata: {labels: {a: null}}",
            ),
            (
                "metadata: {labels: {a: b}}",
                "metadata: {}",
                "metadata: {labels: {a: b}}",
                "metadata: {labels: null}",
            ),
            ("raw: {labels: {a: b}}", "raw: {}", "raw: {labels: {a: b}}", "raw: {labels: null}"),
            ("finalizers: [a]", "finalizers: [b]", "finalizers: [a, c]", "finalizers: [b, c]"),
            (
                "strategy: {type: a}",
                "strategy: {type: b}",
                "strategy: {type: a, a: {}}",
                "strategy: {type: b, a: null}",
            ),
            (
                "containers: [{name: a, args: [x]}, {name: b}]",
                "containers: [{name: a, args: [z]}]",
                "containers: [{name: sidecar}, {name: a, image: set, args: [x, w]}, {name: b}]",
                "containers: [{name: sidecar}, {name: a, image: set, args: [z]}]",
            ),
        ] {
            let [old, new, live, expected] =
                [old, new, live, expected].map(|text| yaml(text).to_json().unwrap());
            let merged = merge(&old, &new, &live, document.schema(&Gvk::new("v1", "Pod")));
            assert_eq!(patch(&live, &merged), expected);
        }
    }

    fn json(text: &str) -> Json {
        yaml(text).to_json().unwrap()
    }

    /// The container `a` with these fields, and who owns them.
    fn live() -> Json {
        let fields = |set: &str| json(&format!(r#"f:containers: {{'k:{{"name":"a"}}': {set}}}"#));
        let mut live = owned(&[
            ("kubectl-create", "Update", fields("{.: {}, f:name: {}, f:mine: {}, f:shared: {}}")),
            ("operator", "Update", fields("{f:shared: {}, f:theirs: {}}")),
        ]);
        live["containers"] = json("[{name: a, mine: 1, shared: 1, theirs: 1, default: 1}]");
        live
    }

    #[test]
    fn an_apply_removes_what_only_we_own() {
        let (document, live) = (pod_document(), live());
        let schema = document.schema(&Gvk::new("v1", "Pod"));
        let new = json("containers: [{name: a, new: 1}]");
        assert_eq!(
            apply(&new, &live, &field_manager().owners(&live), schema)["containers"],
            json("[{name: a, new: 1, shared: 1, theirs: 1, default: 1}]")
        );
        assert_eq!(
            apply(&json("{}"), &live, &field_manager().owners(&live), schema)["containers"],
            json("[{name: a, shared: 1, theirs: 1, default: 1}]")
        );
    }

    #[test]
    fn a_refused_field_goes_if_nobody_set_it_and_stays_if_the_program_has_not_edited_it() {
        let (document, live) = (pod_document(), live());
        let schema = document.schema(&Gvk::new("v1", "Pod"));
        let new = json("containers: [{name: a, mine: 2}]");
        for (field, is_unedited, mended) in [
            ("default", true, Some(Json::Null)),
            ("theirs", true, None),
            ("name", true, None),
            ("absent", true, None),
            ("mine", false, None),
            ("mine", true, Some(json("1"))),
        ] {
            let owners = field_manager().owners(&live);
            let mut merged = apply(&new, &live, &owners, schema);
            let path = Path::parse(&format!("containers[0].{field}")).unwrap();
            let edited = PathSet::from_iter((!is_unedited).then_some(&path));
            let remedy = InvalidFieldRepair {
                new: &new,
                live: &live,
                owners,
                schema,
                edited: Some(&edited),
            };
            let is_changed = remedy.apply(&mut merged, &PathSet::from_iter([path]));
            assert_eq!(
                is_changed.then(|| merged["containers"][0][field].clone()),
                mended,
                "{field}"
            );
        }
    }
}
