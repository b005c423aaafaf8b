//! `metadata.managedFields`: which field manager owns which fields of an object.
//!
//! Entries stay JSON, so that one that is written back loses nothing that a newer server has put there.

use serde_json::json;

use crate::object::{Json, items, text};

pub fn entries(object: &Json) -> &[Json] {
    items(&object["metadata"]["managedFields"])
}

pub fn manager(entry: &Json) -> &str {
    text(&entry["manager"]).unwrap_or_default()
}

/// Whether the entry is for the object itself, and not for a subresource such as its status.
pub fn is_on_main_resource(entry: &Json) -> bool {
    text(&entry["subresource"]).is_none()
}

/// Adds one set of fields, in the notation of `fieldsV1`, to another.
pub fn unite(fields: &mut Json, more: &Json) {
    let (Some(fields), Some(more)) = (fields.as_object_mut(), more.as_object()) else { return };
    for (key, children) in more {
        let Some(known) = fields.get_mut(key) else {
            fields.insert(key.clone(), children.clone());
            continue;
        };
        // An empty set means that the field itself is owned. Once the set has children, "." must say so.
        let is_member =
            [&*known, children].iter().any(|set| set.as_object().is_some_and(|set| set.is_empty()));
        unite(known, children);
        if is_member && known.as_object().is_some_and(|set| !set.is_empty()) {
            known["."] = json!({});
        }
    }
}

/// The object's entries with one manager renamed. `None` if it has none.
pub fn rename(object: &Json, from: &str, to: &str) -> Option<Vec<Json>> {
    let mut renamed = entries(object).to_vec();
    renamed.iter_mut().find(|entry| manager(entry) == from)?["manager"] = to.into();
    Some(renamed)
}

/// Whether a key such as `k:{"name":"web"}` or `v:"text"` stands for this element of a list.
pub fn selects(key: &str, element: &Json) -> bool {
    match key.split_once(':').map(|(kind, json)| (kind, serde_json::from_str::<Json>(json))) {
        Some(("k", Ok(Json::Object(fields)))) => {
            fields.iter().all(|(name, value)| element[name] == *value)
        }
        Some(("v", Ok(value))) => value == *element,
        _ => false,
    }
}
