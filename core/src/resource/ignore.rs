//! Keeps an update from touching the fields under `ignoreChanges`.

use crate::pulumi::path::{Path, Step};
use crate::resource::ownership::FieldManager;
use k8s::lists::{Identity, counterparts};
use k8s::managed_fields::selects;
use k8s::object::{Json, items};

/// Gives each ignored field of `body` its live value, or leaves it out if only others own it.
///
/// Leaving out a field that we own would remove it, and sending one that we do not would claim it.
/// Without a `field_manager`, as in client-side apply, the live value is always sent.
pub fn keep_live_values(
    body: &mut Json,
    live: &Json,
    ignored: &[Path],
    field_manager: Option<FieldManager>,
) {
    let (ours, theirs) =
        field_manager.map(|field_manager| field_manager.split(live)).unwrap_or_default();
    let fields =
        |entries: Vec<_>| entries.into_iter().map(|entry: &Json| &entry["fieldsV1"]).collect();
    let owners = Owners { ours: fields(ours), theirs: fields(theirs) };
    settle(&mut Path::default(), body, live, ignored, &owners);
}

/// The sets of owned fields at one place in an object, in the notation of `managedFields`.
struct Owners<'a> {
    ours: Vec<&'a Json>,
    theirs: Vec<&'a Json>,
}

impl<'a> Owners<'a> {
    fn descend(&self, is_child: impl Fn(&str) -> bool) -> Self {
        let descend = |sets: &[&'a Json]| {
            let child = |set: &&'a Json| match set.as_object()? {
                // An empty set is a value that is owned whole.
                children if children.is_empty() => Some(*set),
                children => children.iter().find(|(key, _)| is_child(key)).map(|(_, child)| child),
            };
            sets.iter().filter_map(child).collect()
        };
        Self { ours: descend(&self.ours), theirs: descend(&self.theirs) }
    }
}

/// Says whether the field stays in the body.
fn settle(
    path: &mut Path,
    body: &mut Json,
    live: &Json,
    ignored: &[Path],
    owners: &Owners,
) -> bool {
    if !ignored.iter().any(|pattern| pattern.overlaps(path)) {
        return true;
    }
    let is_ignored = ignored.iter().any(|pattern| pattern.covers(path));
    match body {
        Json::Object(fields)
            if !is_ignored
                || (live.is_object() && !matches!(path.0.last(), Some(Step::Index(_)))) =>
        {
            fields.retain(|key, field| {
                let owners = owners.descend(|name| name.strip_prefix("f:") == Some(key));
                path.within(Step::Key(key.clone()), |path| {
                    settle(path, field, &live[key], ignored, &owners)
                })
            });
        }
        Json::Array(elements) if !is_ignored => {
            let mut live = counterparts(Identity::NameOrPosition, elements, items(live))
                .into_iter()
                .enumerate();
            elements.retain_mut(|element| {
                // A new element has no live values to keep.
                let Some((index, Some(live))) = live.next() else { return true };
                let owners = owners.descend(|name| selects(name, live));
                path.within(Step::Index(index), |path| {
                    settle(path, element, live, ignored, &owners)
                })
            });
        }
        _ if !is_ignored => {}
        _ if live.is_null() || (owners.ours.is_empty() && !owners.theirs.is_empty()) => {
            return false;
        }
        _ => *body = live.clone(),
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::ownership::tests::owned;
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
        keep_live_values(
            &mut body,
            &live,
            &ignored,
            Some(FieldManager { name: "own", former: "own", takes_legacy_fields: true }),
        );
        let containers = json!([{"name": "a", "image": "live-a"}, {"name": "b"}, container("c")]);
        assert_eq!(body, json!({"shared": 5, "other": 1, "containers": containers}));
    }
}
