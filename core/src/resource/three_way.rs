//! Client-side apply: merges the edit from old to new inputs into the live object.

use serde_json::Map;

use k8s::lists::{Identity, counterparts, pair};
use k8s::object::{Json, items};
use k8s::openapi::Schema;

/// A JSON merge patch that makes the edit and keeps what others have added.
///
/// With a schema, lists merge by their keys as in kubectl. Such a list is in the patch whole, so
/// the patch holds only for the version of the object that `live` is.
pub fn patch(old: &Json, new: &Json, live: &Json, schema: Option<Schema>) -> Json {
    difference(live, &merge(old, new, live, schema))
}

fn merge(old: &Json, new: &Json, live: &Json, schema: Option<Schema>) -> Json {
    let has = |strategy| schema.is_some_and(|schema| schema.has_strategy(strategy));
    match (new, live, schema.and_then(Identity::of)) {
        (Json::Object(_), Json::Object(_), _) if !has("replace") => {
            merge_fields(old, new, live, schema, has("retainKeys"))
        }
        (Json::Array(new), Json::Array(live), Some(identity)) => {
            let [before, now] = [items(old), live].map(|list| counterparts(identity, new, list));
            let merged = new.iter().zip(before).zip(now).map(|((element, old), live)| match live {
                Some(live) if element.is_object() => {
                    let schema = schema.and_then(Schema::element);
                    merge_fields(
                        old.unwrap_or(&Json::Null),
                        element,
                        live,
                        schema,
                        has("retainKeys"),
                    )
                }
                _ => element.clone(),
            });
            let [was_ours, is_ours] = [items(old), new].map(|list| pair(identity, live, list));
            let of_others =
                (0..live.len()).filter(|index| was_ours[*index].or(is_ours[*index]).is_none());
            merged.chain(of_others.map(|index| live[index].clone())).collect()
        }
        _ => new.clone(),
    }
}

/// `exclusive` is for unions, such as a volume's source: an edit there drops the other fields.
fn merge_fields(
    old: &Json,
    new: &Json,
    live: &Json,
    schema: Option<Schema>,
    exclusive: bool,
) -> Json {
    let mut merged = live.as_object().cloned().unwrap_or_default();
    merged.retain(|key, field| {
        if new.get(key).is_some() {
            return !new[key].is_null();
        }
        // Only our own labels and annotations go when the program drops the last of them.
        if let ("labels" | "annotations", Json::Object(entries)) = (key.as_str(), field) {
            entries.retain(|name, _| old[key].get(name).is_none());
            return true;
        }
        old.get(key).is_none() && !(exclusive && old != new)
    });
    for (key, field) in new.as_object().into_iter().flatten().filter(|(_, field)| !field.is_null())
    {
        merged.insert(
            key.clone(),
            merge(&old[key], field, &live[key], schema.and_then(|schema| schema.field(key))),
        );
    }
    merged.into()
}

fn difference(from: &Json, to: &Json) -> Json {
    let (Json::Object(before), Json::Object(after)) = (from, to) else { return to.clone() };
    let removed =
        before.keys().filter(|key| !after.contains_key(*key)).map(|key| (key.clone(), Json::Null));
    let changed = after.iter().filter(|(key, field)| from[*key] != **field);
    removed
        .chain(changed.map(|(key, field)| (key.clone(), difference(&from[key], field))))
        .collect::<Map<_, _>>()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::pod_document;
    use crate::testing::yaml;
    use k8s::object::Gvk;

    #[test]
    fn the_edit_is_made_and_what_others_added_is_kept() {
        let document = pod_document();
        for (old, new, live, expected) in [
            ("raw: {a: 1, b: 1}", "raw: {a: 2}", "raw: {a: 1, b: 1, c: 1}", "raw: {a: 2, b: null}"),
            ("raw: {a: 1}", "raw: {a: 1}", "raw: {a: drifted}", "raw: {a: 1}"),
            ("labels: {a: b}", "{}", "labels: {a: b, c: d}", "labels: {a: null}"),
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
                "containers: [{name: a, image: set, args: [z]}, {name: sidecar}]",
            ),
        ] {
            let [old, new, live, expected] =
                [old, new, live, expected].map(|text| yaml(text).to_json().unwrap());
            assert_eq!(patch(&old, &new, &live, document.schema(&Gvk::new("v1", "Pod"))), expected);
        }
    }
}
