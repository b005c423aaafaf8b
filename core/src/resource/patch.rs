//! Decisions that only a Patch needs: whether it sets any field, and which values it must leave behind.

use k8s::kinds;
use k8s::lists::counterparts;
use k8s::managed_fields::{entries, is_on_main_resource, manager};
use k8s::object::{Json, ObjectRef};
use k8s::openapi::Schema;
use serde_json::json;

use crate::options;
use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;
use crate::resource::naming::{NAME, NAMESPACE};

/// The fields of `metadata` that a program may read from an object that somebody else makes.
const READ_METADATA: [&str; 8] = [
    "annotations",
    "creationTimestamp",
    "finalizers",
    "generation",
    "labels",
    "ownerReferences",
    "resourceVersion",
    "uid",
];

/// Whether a Patch's inputs only name its object and give options. An empty `spec` or map of labels sets
/// nothing, but an empty object further down may, as `emptyDir: {}` does.
pub fn sets_no_field(inputs: &Value) -> bool {
    let mut rest = inputs.clone();
    options::take_off(&mut rest);
    for keys in [&["apiVersion"][..], &["kind"], &NAME, &NAMESPACE] {
        rest.remove(keys);
    }
    let metadata = rest.remove(&["metadata"]).unwrap_or_default();
    has_only_empty_fields(&rest) && has_only_empty_fields(&metadata)
}

fn has_only_empty_fields(object: &Value) -> bool {
    let is_empty =
        |field: &Value| field.is_null() || field.as_object().is_some_and(|map| map.is_empty());
    object.is_null() || object.as_object().is_some_and(|fields| fields.values().all(is_empty))
}

/// The outputs, in a preview, of a Patch that only waits. All but the object's identity is unknown. The
/// SDKs take a top-level output that a preview leaves out for unknown.
pub fn unknown_object(inputs: &Value) -> Value {
    let mut object = inputs.clone();
    for (key, field) in object.as_object_mut().into_iter().flatten() {
        if !["apiVersion", "kind", "metadata"].contains(&key.as_str()) {
            *field = Value::Unknown;
        }
    }
    for key in READ_METADATA {
        object.set(&["metadata", key], Value::Unknown);
    }
    object
}

/// What to tell the user of a `.get` whose object does not exist.
pub fn advice_for_get(object: &ObjectRef) -> String {
    let kind = &object.gvk.kind;
    let patch = if kinds::is_built_in(&object.gvk) { kind } else { "CustomResource" };
    format!(
        "{object} does not exist, and `.get` does not wait for it.\nIf an operator will create it, declare a \
         {patch}Patch in place of the `.get`, with only its name, its namespace and the annotation \
         pulumi.com/waitFor: \"ready\" or another condition. That Patch writes nothing, waits, and has the \
         object as its outputs."
    )
}

/// The object's `managedFields` without the entries of this field manager, in the form to write them back.
pub fn entries_without(object: &Json, name: &str) -> Vec<Json> {
    let mut others = entries(object).to_vec();
    others.retain(|entry| manager(entry) != name || !is_on_main_resource(entry));
    // The server ignores an empty list. One empty entry is how it is told to forget all.
    if others.is_empty() { vec![json!({})] } else { others }
}

/// Gives back their `live` values to those of the `refused` fields that have been removed from `changed`.
/// Returns the paths of these fields.
pub fn restore_removed(
    changed: &mut Json,
    live: &Json,
    refused: &[Path],
    schema: Schema,
) -> Vec<Path> {
    let restore = |path: &&Path| restore(changed, live, &path.0, schema, Extent::RemovedField);
    refused.iter().filter(restore).cloned().collect()
}

/// Gives back its `live` value to the smallest part of `changed` that holds the `refused` field and differs.
/// This is for a field that has become invalid through the removal of another one. Returns whether there is
/// such a part.
pub fn restore_around(changed: &mut Json, live: &Json, refused: &Path, schema: Schema) -> bool {
    restore(changed, live, &refused.0, schema, Extent::EnclosingPart)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    RemovedField,
    EnclosingPart,
}

fn restore(
    changed: &mut Json,
    live: &Json,
    steps: &[Step],
    schema: Schema,
    extent: Extent,
) -> bool {
    let has_restored_inside = match (steps.split_first(), &mut *changed, live) {
        (Some((Step::Key(key), rest)), Json::Object(fields), Json::Object(live_fields)) => {
            match (fields.get_mut(key), live_fields.get(key)) {
                (Some(field), Some(live_field)) => {
                    restore(field, live_field, rest, schema.field(key), extent)
                }
                (None, Some(live_field)) => {
                    fields.insert(key.clone(), live_field.clone());
                    true
                }
                (_, None) => false,
            }
        }
        // The server counts positions in the changed list, which may have lost elements.
        (Some((Step::Index(index), rest)), Json::Array(elements), Json::Array(live_elements)) => {
            let live_element =
                counterparts(schema, elements, live_elements).get(*index).copied().flatten();
            live_element.is_some_and(|live_element| {
                restore(&mut elements[*index], live_element, rest, schema.element(), extent)
            })
        }
        _ => false,
    };
    if !has_restored_inside && extent == Extent::EnclosingPart && changed != live {
        *changed = live.clone();
        return true;
    }
    has_restored_inside
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{pod_document, yaml};
    use k8s::object::Gvk;

    #[test]
    fn a_name_options_and_empty_maps_set_no_field() {
        for (inputs, sets_none) in [
            ("{metadata: {name: a, namespace: b, annotations: {pulumi.com/waitFor: ready}}}", true),
            (
                "{kind: A, metadata: {name: '?', labels: {}}, spec: {}, status: null, pulumiOptions: {}}",
                true,
            ),
            ("{metadata: {name: a, annotations: {pulumi.com/waitFor: ready, team: a}}}", false),
            ("{metadata: {name: a, finalizers: []}}", false),
            ("{metadata: {name: a}, spec: {emptyDir: {}}}", false),
            ("{metadata: {name: a}, spec: '?'}", false),
            ("{metadata: '?'}", false),
        ] {
            assert_eq!(sets_no_field(&yaml(inputs)), sets_none, "{inputs}");
        }
    }

    #[test]
    fn no_more_is_restored_than_the_server_asks_for() {
        let document = pod_document();
        let schema = document.schema(&Gvk::new("v1", "Pod"));
        let json = |text| yaml(text).to_json().unwrap();
        let live = json(
            "{labels: {a: b}, containers: [{name: added}, {name: main, image: web, size: 1}]}",
        );
        let mut changed = json("containers: [{name: main}]");

        let refused = ["containers[0].image", "containers[0].name", "containers[7].image"];
        let refused = refused.map(|path| Path::parse(path).unwrap());
        assert_eq!(restore_removed(&mut changed, &live, &refused, schema), refused[..1]);
        assert_eq!(changed, json("containers: [{name: main, image: web}]"));

        assert!(restore_around(&mut changed, &live, &refused[1], schema));
        assert_eq!(changed, json("containers: [{name: main, image: web, size: 1}]"));
    }
}
