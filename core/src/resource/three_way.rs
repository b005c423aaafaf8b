//! Works out here what an update makes of an object, for client-side apply and for where the
//! server's own apply can't.

use serde_json::Map;

use crate::pulumi::path::{Path, Step};
use crate::pulumi::path_set::PathSet;
use crate::resource::ownership::Owners;
use k8s::lists::{ListType, counterparts, pair};
use k8s::object::{Json, items};
use k8s::openapi::Schema;

/// The live object with the edit from `old` to `new`, and with what others have added.
pub fn merge(old: &Json, new: &Json, live: &Json, schema: Schema) -> Json {
    let is_union = schema.has_strategy("retainKeys");
    match (new, live) {
        (Json::Object(_), Json::Object(_)) if !schema.has_strategy("replace") => {
            merge_fields(old, new, live, schema, is_union)
        }
        (Json::Array(new), Json::Array(live)) if ListType::of(schema) != ListType::Atomic => {
            let [before, now] = [items(old), live].map(|list| counterparts(schema, new, list));
            let merged = new.iter().zip(before).zip(now).map(|((element, old), live)| match live {
                Some(live) if element.is_object() => {
                    let old = old.unwrap_or(&Json::Null);
                    merge_fields(old, element, live, schema.element(), is_union)
                }
                _ => element.clone(),
            });
            let [was_ours, is_ours] = [items(old), new].map(|list| pair(schema, live, list));
            let is_of_others = |index: usize| was_ours[index].or(is_ours[index]).is_none();
            // Others' elements keep their places, and ours fill the rest in the program's order.
            let (mut merged, mut list) = (merged, Vec::new());
            for (index, element) in live.iter().enumerate() {
                match is_of_others(index) {
                    true => list.push(element.clone()),
                    false => list.extend(merged.next()),
                }
            }
            list.into_iter().chain(merged).collect()
        }
        _ => new.clone(),
    }
}

/// An edit of a union, such as a volume's source, drops the other fields.
fn merge_fields(old: &Json, new: &Json, live: &Json, schema: Schema, is_union: bool) -> Json {
    let mut merged = live.as_object().cloned().unwrap_or_default();
    let drops_others = is_union && old != new;
    merged.retain(|key, field| {
        if new.get(key).is_some() {
            return !new[key].is_null();
        }
        // Only our own labels and annotations go when the program drops the last of them.
        if let ("labels" | "annotations", Json::Object(entries)) = (key.as_str(), field) {
            entries.retain(|name, _| old[key].get(name).is_none());
            return true;
        }
        old.get(key).is_none() && !drops_others
    });
    for (key, field) in new.as_object().into_iter().flatten().filter(|(_, field)| !field.is_null())
    {
        merged.insert(key.clone(), merge(&old[key], field, &live[key], schema.field(key)));
    }
    merged.into()
}

/// What a server-side apply of `new` makes of the live object, once the fields in `owners.ours` have one manager.
pub fn apply(new: &Json, live: &Json, owners: &Owners, schema: Schema) -> Json {
    let mut pruned = live.clone();
    prune(&mut pruned, new, owners, schema);
    merge(new, new, &pruned, schema)
}

/// Removes from one field of `live`, at any depth of its objects, what `old` has and `new` lacks.
pub fn remove_dropped(live: &mut Json, key: &str, old: &Json, new: &Json) {
    let (Some(fields), Some(old)) = (live.as_object_mut(), old.get(key)) else { return };
    match (fields.get_mut(key), new.get(key)) {
        (Some(field), Some(new)) => {
            let keys = old.as_object().into_iter().flat_map(Map::keys);
            keys.for_each(|key| remove_dropped(field, key, old, new));
        }
        _ => drop(fields.remove(key)),
    }
}

/// The merge patch that makes `object` of the `live` one, and that holds only if that has not changed since.
pub fn patch_to(object: &Json, live: &Json) -> Json {
    let mut patch = patch(live, object);
    patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    patch
}

/// Gives a merged object the null fields of `new`, outside its lists.
pub fn set_nulls(merged: &mut Json, new: &Json) {
    let (Json::Object(fields), Json::Object(new)) = (merged, new) else { return };
    for (key, value) in new {
        match fields.get_mut(key) {
            _ if value.is_null() => drop(fields.insert(key.clone(), Json::Null)),
            Some(field) => set_nulls(field, value),
            None => {}
        }
    }
}

/// Removes what only we own and `new` lacks.
fn prune(live: &mut Json, new: &Json, owners: &Owners, schema: Schema) {
    match live {
        _ if !owners.ours.is_any() => {}
        Json::Object(fields) => fields.retain(|key, field| {
            let owners = owners.field(key);
            prune(field, &new[key], &owners, schema.field(key));
            new.get(key).is_some() || !owners.ours.is_any() || owners.theirs.is_any()
        }),
        Json::Array(elements) if ListType::of(schema) != ListType::Atomic => {
            let mut declared = counterparts(schema, elements, items(new)).into_iter();
            elements.retain_mut(|element| {
                let (declared, owners) = (declared.next().flatten(), owners.element(element));
                declared.inspect(|new| prune(element, new, &owners, schema.element()));
                declared.is_some() || !owners.ours.is_any() || owners.theirs.is_any()
            });
        }
        _ => {}
    }
}

/// What can be done about the fields for which the server has refused an update.
pub struct Remedy<'a> {
    pub new: &'a Json,
    pub live: &'a Json,
    pub owners: Owners<'a>,
    pub schema: Schema<'a>,
    /// What the program has edited, if that is known. Any other field may keep its live value.
    pub edited: Option<&'a PathSet>,
}

impl Remedy<'_> {
    /// Changes the `refused` fields of the `merged` object, and says whether it has changed any.
    ///
    /// A default that the server gave an old value goes. A field that the program leaves as it was
    /// stays as admission or a default made it when the object was created.
    pub fn apply(&self, merged: &mut Json, refused: &PathSet) -> bool {
        self.apply_at(&mut Path::default(), merged, refused)
    }

    fn apply_at(&self, path: &mut Path, merged: &mut Json, refused: &PathSet) -> bool {
        let Self { new, live, ref owners, schema, edited } = *self;
        let pairs = [new, live].map(|list| counterparts(schema, items(merged), items(list)));
        let mut is_mended = false;
        for (step, below) in refused.steps() {
            is_mended |= path.within(step.clone(), |path| match (step, &mut *merged) {
                (Step::Key(key), Json::Object(fields)) => {
                    let is_mended = below.is_end() && self.mend(path, fields, key);
                    let (owners, schema) = (owners.field(key), schema.field(key));
                    let inner = Self { new: &new[key], live: &live[key], owners, schema, edited };
                    fields.get_mut(key).is_some_and(|it| inner.apply_at(path, it, below))
                        || is_mended
                }
                (&Step::Index(index), Json::Array(elements)) if index < elements.len() => {
                    let [new, live] = pairs.each_ref().map(|it| it[index].unwrap_or(&Json::Null));
                    let (owners, schema) = (owners.element(live), schema.element());
                    let inner = Self { new, live, owners, schema, edited };
                    inner.apply_at(path, &mut elements[index], below)
                }
                _ => false,
            });
        }
        is_mended
    }

    fn mend(&self, path: &Path, fields: &mut Map<String, Json>, key: &str) -> bool {
        match self.live.get(key) {
            live if live == fields.get(key) => {
                let is_default =
                    self.new.get(key).is_none() && !self.owners.field(key).theirs.is_any();
                is_default && fields.remove(key).is_some()
            }
            Some(live) if self.edited.is_some_and(|edited| !edited.overlaps(path)) => {
                fields.insert(key.into(), live.clone());
                true
            }
            _ => false,
        }
    }
}

/// The JSON merge patch from one object to another. A list is in it whole, so it holds only for
/// the version of the object that `from` is.
pub fn patch(from: &Json, to: &Json) -> Json {
    let (Json::Object(before), Json::Object(after)) = (from, to) else { return to.clone() };
    let removed =
        before.keys().filter(|key| !after.contains_key(*key)).map(|key| (key.clone(), Json::Null));
    let changed = after.iter().filter(|(key, field)| from[*key] != **field);
    removed
        .chain(changed.map(|(key, field)| (key.clone(), patch(&from[key], field))))
        .collect::<Map<_, _>>()
        .into()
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
            let remedy = Remedy { new: &new, live: &live, owners, schema, edited: Some(&edited) };
            let is_changed = remedy.apply(&mut merged, &PathSet::from_iter([path]));
            assert_eq!(
                is_changed.then(|| merged["containers"][0][field].clone()),
                mended,
                "{field}"
            );
        }
    }
}
