//! The three-way strategic merge patch, for built-in kinds. It sets each declared value that differs
//! from the live one, and removes what the earlier manifests had and the new one lacks.

use std::collections::HashSet;

use k8s::object::{Json, items};
use k8s::openapi::Schema;
use serde_json::{Map, json};

use super::{dropped_keys, values_at};
use crate::resource::three_way;

/// `None` if the patch would be empty.
pub(super) fn patch(earlier: &[&Json], new: &Json, live: &Json, schema: Schema) -> Option<Json> {
    patch_of_object(earlier, new, live, schema, false)
}

/// The patch of an object, or of a map in it. A union, such as a Deployment's `strategy` or a volume,
/// keeps only the keys that `new` has, whoever has set the others.
fn patch_of_object(
    earlier: &[&Json],
    new: &Json,
    live: &Json,
    schema: Schema,
    is_union: bool,
) -> Option<Json> {
    let new_fields = new.as_object()?;
    let mut patch = Map::new();
    for key in dropped_keys(earlier, new) {
        if !live[key].is_null() {
            patch.insert(key.clone(), Json::Null);
        }
    }
    for (key, value) in new_fields {
        let earlier = &values_at(earlier, key);
        let live = &live[key];
        let schema = schema.field(key);
        if value.is_object() && live.is_object() && !schema.has_strategy("replace") {
            let is_union = schema.has_strategy("retainKeys");
            if let Some(changes) = patch_of_object(earlier, value, live, schema, is_union) {
                patch.insert(key.clone(), changes);
            }
        } else if value.is_array() && live.is_array() && schema.has_strategy("merge") {
            MergedList { earlier, new: value, live, schema }.add_to(&mut patch, key);
        } else if value != live {
            patch.insert(key.clone(), value.clone());
        }
    }
    if is_union {
        let retained: Vec<_> = new_fields.keys().filter(|key| !new[*key].is_null()).collect();
        let has_other_keys = !dropped_keys(&[live], new).is_empty();
        if !retained.is_empty() && (has_other_keys || !patch.is_empty()) {
            patch.insert("$retainKeys".into(), json!(retained));
        }
    }
    (!patch.is_empty()).then(|| patch.into())
}

/// A list whose elements the server merges one by one, so that those of others stay.
struct MergedList<'a> {
    earlier: &'a [&'a Json],
    new: &'a Json,
    live: &'a Json,
    schema: Schema<'a>,
}

impl<'a> MergedList<'a> {
    /// Adds the changes of this list to the `patch` of the object that has it under `name`.
    fn add_to(&self, patch: &mut Map<String, Json>, name: &str) {
        let mut lists = self.earlier.iter().chain([&self.new, &self.live]);
        if !lists.all(|list| self.has_distinct_keys(list)) {
            patch.extend(self.replacement().map(|list| (name.into(), list)));
            return;
        }
        let mut changed = self.changed_elements();
        let dropped = self.dropped_elements();
        let new_order = self.keys_of(self.new);
        let mut live_order = self.keys_of(self.live);
        live_order.retain(|key| new_order.contains(key));
        if changed.is_empty() && dropped.is_empty() && live_order == new_order {
            return;
        }
        let order = match self.schema.merge_key() {
            Some(merge_key) => {
                changed
                    .extend(dropped.iter().map(|key| json!({merge_key: key, "$patch": "delete"})));
                new_order.iter().map(|key| json!({merge_key: key})).collect()
            }
            None => {
                if !dropped.is_empty() {
                    patch.insert(format!("$deleteFromPrimitiveList/{name}"), json!(dropped));
                }
                self.new.clone()
            }
        };
        if !changed.is_empty() {
            patch.insert(name.into(), changed.into());
        }
        if !new_order.is_empty() {
            patch.insert(format!("$setElementOrder/{name}"), order);
        }
    }

    /// What identifies an element: its merge key, or in a list of strings the string itself.
    fn key_of(&self, element: &'a Json) -> &'a Json {
        self.schema.merge_key().map_or(element, |merge_key| &element[merge_key])
    }

    fn keys_of(&self, list: &'a Json) -> Vec<&'a Json> {
        items(list).iter().map(|element| self.key_of(element)).collect()
    }

    fn has_distinct_keys(&self, list: &'a Json) -> bool {
        let mut seen = HashSet::new();
        self.keys_of(list).into_iter().all(|key| !key.is_null() && seen.insert(key))
    }

    fn find(&self, list: &'a Json, key: &Json) -> Option<&'a Json> {
        items(list).iter().find(|element| self.key_of(element) == key)
    }

    /// Each new element, and the patch of each that differs from the live one.
    fn changed_elements(&self) -> Vec<Json> {
        let is_union = self.schema.has_strategy("retainKeys");
        let mut changed = Vec::new();
        for element in items(self.new) {
            let key = self.key_of(element);
            let Some(live) = self.find(self.live, key) else {
                changed.push(element.clone());
                continue;
            };
            let earlier: Vec<_> =
                self.earlier.iter().filter_map(|list| self.find(list, key)).collect();
            let changes = patch_of_object(&earlier, element, live, self.schema.element(), is_union);
            if let (Some(mut changes), Some(merge_key)) = (changes, self.schema.merge_key()) {
                changes[merge_key] = key.clone();
                changed.push(changes);
            }
        }
        changed
    }

    /// The keys of the live elements that an earlier manifest had, and that the new one lacks.
    fn dropped_elements(&self) -> Vec<&'a Json> {
        let mut keys = self.keys_of(self.live);
        keys.retain(|key| {
            self.find(self.new, key).is_none()
                && self.earlier.iter().any(|list| self.find(list, key).is_some())
        });
        keys
    }

    /// The whole merged list, with the directive that has the server take it as it is. This is for
    /// elements that share a merge key, as a port's TCP and UDP do, which the server would mix up.
    fn replacement(&self) -> Option<Json> {
        let earlier = if self.earlier.is_empty() { &[self.new] } else { self.earlier };
        let mut merged = self.live.clone();
        for old in earlier {
            merged = three_way::merge(old, self.new, &merged, self.schema);
        }
        if merged == *self.live {
            return None;
        }
        // The server takes no directive in a list of strings, and there repeats do no harm.
        if self.schema.merge_key().is_some() {
            merged.as_array_mut()?.push(json!({"$patch": "replace"}));
        }
        Some(merged)
    }
}
