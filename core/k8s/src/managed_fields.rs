//! `metadata.managedFields`: which field manager owns which fields of an object.
//!
//! Entries stay JSON, so that one that is written back loses nothing that a newer server has put there.

use serde_json::json;

use crate::lists::Element;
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

/// Whether a person wrote the entry's fields with kubectl.
pub fn is_of_kubectl(entry: &Json) -> bool {
    manager(entry).starts_with("kubectl")
}

/// Moves the field at these keys from one set of fields to another.
pub fn transfer(from: &mut Json, to: &mut Json, keys: &[&str]) {
    let Some((key, rest)) = keys.split_first() else { return };
    let key = format!("f:{key}");
    let Some(child) = from.get_mut(&key) else { return };
    let mut moved = json!({});
    transfer(child, &mut moved, rest);
    if rest.is_empty() || moved != json!({}) {
        unite(to, &json!({&key: moved}));
        // An empty set would say that the parent is owned whole.
        if *child == json!({}) {
            from.as_object_mut().map(|fields| fields.remove(&key));
        }
    }
}

/// What some managers own at one place in an object, in the notation of `fieldsV1`.
#[derive(Clone, Default)]
pub struct Owned<'a>(Vec<&'a Json>);

impl<'a> Owned<'a> {
    /// At the top of the object.
    pub fn by(entries: impl IntoIterator<Item = &'a Json>) -> Self {
        Self(entries.into_iter().map(|entry| &entry["fieldsV1"]).collect())
    }

    /// Whether they own this place or anything in it.
    pub fn is_any(&self) -> bool {
        !self.0.is_empty()
    }

    /// Whether one of them owns this place as one value, as an atomic list or map is owned.
    pub fn is_whole(&self) -> bool {
        self.0.iter().any(|set| set.as_object().is_some_and(|set| set.is_empty()))
    }

    pub fn field(&self, name: &str) -> Self {
        self.descend(|set| set.get(&format!("f:{name}")))
    }

    /// `element` is as the server has it, with the defaults of its keys.
    pub fn element(&self, element: &impl Element) -> Self {
        self.descend(|set| set.iter().find(|(key, _)| selects(key, element)).map(|(_, it)| it))
    }

    fn descend(&self, child: impl Fn(&'a Fields) -> Option<&'a Json>) -> Self {
        let child = |set: &&'a Json| match set.as_object()? {
            whole if whole.is_empty() => Some(*set),
            children => child(children),
        };
        Self(self.0.iter().filter_map(child).collect())
    }
}

type Fields = serde_json::Map<String, Json>;

/// Whether a key such as `k:{"name":"web"}` or `v:"text"` stands for this element of a list.
fn selects(key: &str, element: &impl Element) -> bool {
    match key.split_once(':').map(|(kind, json)| (kind, serde_json::from_str::<Json>(json))) {
        Some(("k", Ok(Json::Object(fields)))) => {
            fields.iter().all(|(name, value)| element.field(name).as_ref() == Some(value))
        }
        Some(("v", Ok(value))) => value == element.whole(),
        _ => false,
    }
}
