//! Keeps an update from touching the fields under `ignoreChanges`.

use serde_json::Map;

use crate::pulumi::path::{Path, Step};
use crate::pulumi::path_set::PathSet;
use crate::resource::ownership::Owners;
use k8s::lists::counterparts;
use k8s::object::{Json, items};
use k8s::openapi::Schema;

/// Gives each ignored field of `body` its live value, or leaves it out if only others own it.
///
/// Leaving out a field that we own would remove it, and sending one that we don't own would make us its owner.
/// With no `owners`, as in client-side apply, the live value is always sent.
pub fn keep_live_values(
    body: &mut Json,
    live: &Json,
    ignored: &[Path],
    owners: &Owners,
    schema: Schema,
) {
    let ignored: PathSet = ignored.iter().collect();
    keep_at(&mut Path::default(), body, live, &ignored, owners, schema);
}

/// [`keep_live_values`] for the part of the body at `path`. Returns false if the caller must leave that
/// part out of the body.
fn keep_at(
    path: &mut Path,
    body: &mut Json,
    live: &Json,
    ignored: &PathSet,
    owners: &Owners,
    schema: Schema,
) -> bool {
    if !ignored.overlaps(path) {
        return true;
    }
    let is_ignored = ignored.covers(path);
    // The fields of an ignored object may have different owners, so each is handled by itself. An ignored
    // list, or element of a list, is kept or left out as a whole.
    let is_list_element = matches!(path.0.last(), Some(Step::Index(_)));
    let is_handled_by_field = !is_ignored || (live.is_object() && !is_list_element);
    match body {
        Json::Object(fields) if is_handled_by_field => {
            keep_in_fields(path, fields, live, ignored, owners, schema);
        }
        Json::Array(elements) if !is_ignored => {
            keep_in_elements(path, elements, items(live), ignored, owners, schema);
        }
        _ if is_ignored => {
            let is_only_theirs = !owners.ours.is_any() && owners.theirs.is_any();
            if live.is_null() || is_only_theirs {
                return false;
            }
            *body = live.clone();
        }
        _ => {}
    }
    true
}

/// [`keep_at`] for each field of an object, including the live fields that the body lacks.
fn keep_in_fields(
    path: &mut Path,
    fields: &mut Map<String, Json>,
    live: &Json,
    ignored: &PathSet,
    owners: &Owners,
    schema: Schema,
) {
    fields.retain(|key, field| {
        path.within(Step::Key(key.clone()), |path| {
            keep_at(path, field, &live[key], ignored, &owners.field(key), schema.field(key))
        })
    });
    for (key, live_field) in live.as_object().into_iter().flatten() {
        if fields.contains_key(key) {
            continue;
        }
        let part = path.within(Step::Key(key.clone()), |path| {
            undeclared_part_to_send(
                path,
                live_field,
                ignored,
                &owners.field(key),
                schema.field(key),
            )
        });
        if let Some(part) = part {
            fields.insert(key.clone(), part);
        }
    }
}

/// [`keep_at`] for each element of a list. It also appends the ignored live elements that we own and
/// that the body lacks, since the write would otherwise remove them.
fn keep_in_elements(
    path: &mut Path,
    elements: &mut Vec<Json>,
    live: &[Json],
    ignored: &PathSet,
    owners: &Owners,
    schema: Schema,
) {
    // An atomic list is written whole, so a field that is left out of it is removed, whoever owns it.
    let owners = if owners.theirs.is_whole() { &Owners::default() } else { owners };
    let declared = counterparts(schema, live, elements);
    let mut undeclared = Vec::new();
    for (index, element) in live.iter().enumerate() {
        let is_ignored = path.within(Step::Index(index), |path| ignored.covers(path));
        if is_ignored && declared[index].is_none() && owners.element(element).ours.is_any() {
            undeclared.push(element.clone());
        }
    }
    let mut live_counterparts = counterparts(schema, elements, live).into_iter().enumerate();
    elements.retain_mut(|element| {
        // A new element has no live values to keep.
        let Some((index, Some(live))) = live_counterparts.next() else { return true };
        path.within(Step::Index(index), |path| {
            keep_at(path, element, live, ignored, &owners.element(live), schema.element())
        })
    });
    elements.extend(undeclared);
}

/// For a live field that the body lacks: the part of it that an apply must send all the same, because the
/// apply would otherwise remove something that is ignored.
///
/// This happens with what kubectl has added, since the resource inherits kubectl's fields.
fn undeclared_part_to_send(
    path: &mut Path,
    live: &Json,
    ignored: &PathSet,
    owners: &Owners,
    schema: Schema,
) -> Option<Json> {
    if !ignored.overlaps(path) || !owners.ours.is_any() {
        return None;
    }
    let is_ignored = ignored.covers(path);
    if is_ignored && !live.is_object() {
        // A field that has another owner survives our leaving it out.
        return if owners.theirs.is_any() { None } else { Some(live.clone()) };
    }
    let empty = match live {
        Json::Object(_) => Json::Object(Map::new()),
        Json::Array(_) => Json::Array(Vec::new()),
        _ => return None,
    };
    let mut part = empty.clone();
    if !keep_at(path, &mut part, live, ignored, owners, schema) {
        return None;
    }
    let is_ignored_and_empty = is_ignored && *live == empty;
    (part != empty || is_ignored_and_empty).then_some(part)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::ownership::tests::{field_manager, owned};
    use crate::testing::{pod_document, yaml};
    use serde_json::json;

    #[test]
    fn an_ignored_field_is_neither_changed_nor_claimed_nor_removed() {
        let image = |name: &str| json!({"f:containers": {format!("k:{{\"name\":\"{name}\"}}"): {"f:image": {}}}});
        let mut live = owned(&[
            ("own", "Apply", image("a")),
            ("own", "Update", json!({"f:shared": {}})),
            ("updater", "Update", image("b")),
            ("autoscaler", "Update", json!({"f:replicas": {}, "f:shared": {}})),
        ]);
        (live["replicas"], live["shared"], live["other"]) = (5.into(), 5.into(), 5.into());
        live["containers"] =
            json!([{"name": "b", "image": "live-b"}, {"name": "a", "image": "live-a"}]);
        let container = |name| json!({"name": name, "image": "old"});
        let mut body = json!({"replicas": 1, "shared": 1, "other": 1, "containers": [container("a"), container("b"), container("c")]});
        let ignored =
            ["replicas", "shared", "containers[*].image"].map(|path| Path::parse(path).unwrap());
        let owners = field_manager().owners(&live);
        keep_live_values(&mut body, &live, &ignored, &owners, Schema::default());
        let containers = json!([{"name": "a", "image": "live-a"}, {"name": "b"}, container("c")]);
        assert_eq!(body, json!({"shared": 5, "other": 1, "containers": containers}));
    }

    #[test]
    fn what_kubectl_has_added_under_an_ignored_path_is_not_removed() {
        let added =
            json!({"f:labels": {"f:added": {}}, "f:other": {}, "f:spec": {"f:a": {}, "f:b": {}}});
        let mut live = owned(&[
            ("kubectl-edit", "Update", added),
            ("controller", "Update", json!({"f:labels": {"f:theirs": {}}})),
        ]);
        live["labels"] = json!({"added": "x", "theirs": "y"});
        live["other"] = 1.into();
        live["spec"] = json!({"a": [1], "b": 2});
        let mut body = json!({});
        let ignored = ["labels", "spec.a"].map(|path| Path::parse(path).unwrap());
        let owners = field_manager().owners(&live);
        keep_live_values(&mut body, &live, &ignored, &owners, Schema::default());
        assert_eq!(body, json!({"labels": {"added": "x"}, "spec": {"a": [1]}}));
    }

    #[test]
    fn an_ignored_field_stays_in_an_atomic_list_that_another_has_written() {
        let mut live = owned(&[("editor", "Update", json!({"f:rules": {}}))]);
        live["rules"] = json!([{"ignored": "live", "other": "live"}]);
        let mut body = json!({"rules": [{"ignored": "old", "other": "new"}]});
        let (ignored, owners) = (Path::parse("rules[0].ignored"), field_manager().owners(&live));
        keep_live_values(&mut body, &live, &[ignored.unwrap()], &owners, Schema::default());
        assert_eq!(body, json!({"rules": [{"ignored": "live", "other": "new"}]}));
    }

    #[test]
    fn elements_of_one_name_keep_their_own_values() {
        let mounts = |first: &str, second: &str| {
            let text = format!(
                "containers: [{{name: a, mounts: [{{name: v, {first}}}, {{name: v, {second}}}]}}]"
            );
            yaml(&text).to_json().unwrap()
        };
        let mut body = mounts("path: /a, sub: old", "path: /b, sub: old");
        let live = mounts("path: /b, sub: b", "path: /a, sub: a");
        let (document, ignored) = (pod_document(), Path::parse("containers[*].mounts[*].sub"));
        let schema = document.schema(&k8s::object::Gvk::new("v1", "Pod"));
        keep_live_values(&mut body, &live, &[ignored.unwrap()], &Owners::default(), schema);
        assert_eq!(body, mounts("path: /a, sub: a", "path: /b, sub: b"));
    }
}
