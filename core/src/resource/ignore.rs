//! Keeps an update from touching the fields under `ignoreChanges`.

use crate::pulumi::path::{Path, Step};
use crate::pulumi::path_set::PathSet;
use crate::resource::ownership::Owners;
use k8s::lists::counterparts;
use k8s::object::{Json, items};
use k8s::openapi::Schema;

/// Gives each ignored field of `body` its live value, or leaves it out if only others own it.
///
/// Leaving out a field that we own would remove it, and sending one that we do not would claim it.
/// With no `owners`, as in client-side apply, the live value is always sent.
pub fn keep_live_values(
    body: &mut Json,
    live: &Json,
    ignored: &[Path],
    owners: &Owners,
    schema: Schema,
) {
    settle(&mut Path::default(), body, live, &ignored.iter().collect(), owners, schema);
}

/// Says whether the field stays in the body.
fn settle(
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
    match body {
        Json::Object(fields)
            if !is_ignored
                || (live.is_object() && !matches!(path.0.last(), Some(Step::Index(_)))) =>
        {
            fields.retain(|key, field| {
                path.within(Step::Key(key.clone()), |path| {
                    settle(path, field, &live[key], ignored, &owners.field(key), schema.field(key))
                })
            });
            let missing: Vec<_> = live
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| !fields.contains_key(*key))
                .collect();
            for (key, live) in missing {
                let kept = path.within(Step::Key(key.clone()), |path| {
                    kept_part(path, live, ignored, &owners.field(key), schema.field(key))
                });
                fields.extend(kept.map(|kept| (key.clone(), kept)));
            }
        }
        Json::Array(elements) if !is_ignored => {
            // An atomic list is written whole, so a field that is left out of it is removed.
            let owners = if owners.theirs.is_whole() { &Owners::default() } else { owners };
            let declared = counterparts(schema, items(live), elements);
            let mut added = Vec::new();
            for (index, element) in items(live).iter().enumerate() {
                let is_ignored = path.within(Step::Index(index), |path| ignored.covers(path));
                if is_ignored && declared[index].is_none() && owners.element(element).ours.is_any()
                {
                    added.push(element.clone());
                }
            }
            let mut live = counterparts(schema, elements, items(live)).into_iter().enumerate();
            elements.retain_mut(|element| {
                // A new element has no live values to keep.
                let Some((index, Some(live))) = live.next() else { return true };
                path.within(Step::Index(index), |path| {
                    settle(path, element, live, ignored, &owners.element(live), schema.element())
                })
            });
            elements.extend(added);
        }
        _ if !is_ignored => {}
        _ if live.is_null() || (!owners.ours.is_any() && owners.theirs.is_any()) => {
            return false;
        }
        _ => *body = live.clone(),
    }
    true
}

/// What an apply must send of a live field that the body lacks, or it would remove something that is ignored.
/// That is so for what kubectl has added, since the resource inherits kubectl's fields.
fn kept_part(
    path: &mut Path,
    live: &Json,
    ignored: &PathSet,
    owners: &Owners,
    schema: Schema,
) -> Option<Json> {
    if !ignored.overlaps(path) || !owners.ours.is_any() {
        return None;
    }
    let mut part = match live {
        Json::Object(_) => Json::Object(Default::default()),
        _ if ignored.covers(path) => return (!owners.theirs.is_any()).then(|| live.clone()),
        Json::Array(_) => Json::Array(Vec::new()),
        _ => return None,
    };
    let empty = part.clone();
    let stays = settle(path, &mut part, live, ignored, owners, schema);
    (stays && (part != empty || ignored.covers(path) && *live == empty)).then_some(part)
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
