//! `metadata.managedFields`: which field manager owns which fields of an object.
//!
//! Entries stay JSON, so that one that is written back loses nothing that a newer server has put there.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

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

/// Whether the entry lists the field at these keys, or a field inside it.
pub fn owns_field(entry: &Json, keys: &[&str]) -> bool {
    keys.iter().try_fold(&entry["fieldsV1"], |fields, key| fields.get(format!("f:{key}"))).is_some()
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
    is_kubectl(manager(entry))
}

/// Most commands have a manager of their own, such as `kubectl-set`. `scale` and `rollout undo` have `kubectl`.
pub fn is_kubectl(manager: &str) -> bool {
    manager.starts_with("kubectl")
}

/// Whether this is the field manager of the `helm` program, which our Releases use too.
pub fn is_helm_program(manager: &str) -> bool {
    without_exe(manager) == "helm"
}

/// The field manager that a program on Windows would have on any other system.
pub fn without_exe(manager: &str) -> &str {
    manager.strip_suffix(".exe").unwrap_or(manager)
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
pub struct Owned<'a> {
    sets: Vec<&'a Json>,
    /// One for each set, made when the first element of a list is looked up.
    elements: OnceLock<Vec<ElementKeys>>,
}

impl<'a> Owned<'a> {
    /// At the top of the object.
    pub fn by(entries: impl IntoIterator<Item = &'a Json>) -> Self {
        Self::of(entries.into_iter().map(|entry| &entry["fieldsV1"]))
    }

    fn of(sets: impl Iterator<Item = &'a Json>) -> Self {
        Self { sets: sets.collect(), elements: OnceLock::new() }
    }

    /// Whether they own this place or anything in it.
    pub fn is_any(&self) -> bool {
        !self.sets.is_empty()
    }

    /// Whether one of them owns this place as one value, as an atomic list or map is owned.
    pub fn is_whole(&self) -> bool {
        self.sets.iter().any(|set| set.as_object().is_some_and(|set| set.is_empty()))
    }

    /// Without those who own this place as one value. A manager that has lost each field of a map still has
    /// the map itself, and that looks the same.
    pub fn only_parts(&self) -> Self {
        let has_parts = |set: &&Json| set.as_object().is_some_and(|set| !set.is_empty());
        Self::of(self.sets.iter().copied().filter(has_parts))
    }

    pub fn field(&self, name: &str) -> Self {
        let key = format!("f:{name}");
        self.descend(|_| Some(&key))
    }

    /// `element` is as the server has it, with the defaults of its keys.
    pub fn element(&self, element: &impl Element) -> Self {
        let keys =
            self.elements.get_or_init(|| self.sets.iter().copied().map(ElementKeys::of).collect());
        self.descend(|set| keys[set].find(element))
    }

    /// `key` gives the child's key in the set at a position.
    fn descend<'k>(&self, key: impl Fn(usize) -> Option<&'k String>) -> Self {
        let child = |(position, set): (usize, &&'a Json)| match set.as_object()? {
            whole if whole.is_empty() => Some(*set),
            children => children.get(key(position)?),
        };
        Self::of(self.sets.iter().enumerate().filter_map(child))
    }
}

/// The keys of one set that stand for elements of a list.
#[derive(Clone, Default)]
struct ElementKeys {
    /// Those like `k:{"name":"web"}`, by the names of their fields and then by the values.
    by_fields: BTreeMap<Vec<String>, HashMap<Vec<Json>, String>>,
    /// Those like `v:"text"`.
    by_value: HashMap<Json, String>,
}

impl ElementKeys {
    fn of(set: &Json) -> Self {
        let mut keys = Self::default();
        for key in set.as_object().into_iter().flat_map(|set| set.keys()) {
            match key.split_once(':').map(|(kind, json)| (kind, serde_json::from_str(json))) {
                Some(("k", Ok(Json::Object(fields)))) => {
                    let (names, values) = fields.into_iter().unzip();
                    keys.by_fields.entry(names).or_default().insert(values, key.clone());
                }
                Some(("v", Ok(value))) => drop(keys.by_value.insert(value, key.clone())),
                _ => {}
            }
        }
        keys
    }

    /// A key may lack a field that has no value, so the one with the most fields wins.
    fn find(&self, element: &impl Element) -> Option<&String> {
        let matches = self.by_fields.iter().filter_map(|(names, keys)| {
            let values: Option<Vec<_>> = names.iter().map(|name| element.field(name)).collect();
            Some((names.len(), keys.get(&values?)?))
        });
        match self.by_value.is_empty() {
            true => matches.max().map(|(_, key)| key),
            false => self.by_value.get(&element.whole()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_element_is_found_by_its_keys_or_its_value() {
        let entries = [json!({"fieldsV1": {
            "f:ports": {
                ".": {},
                r#"k:{"port":53}"#: {"f:bare": {}},
                r#"k:{"port":53,"protocol":"UDP"}"#: {"f:udp": {}},
            },
            "f:finalizers": {r#"v:"a\u003cb""#: {}},
        }})];
        let [ports, finalizers] = ["ports", "finalizers"].map(|it| Owned::by(&entries).field(it));
        assert!(ports.element(&json!({"port": 53, "protocol": "UDP"})).field("udp").is_any());
        assert!(ports.element(&json!({"port": 53})).field("bare").is_any());
        assert!(!ports.element(&json!({"port": 54, "protocol": "UDP"})).is_any());
        assert!(finalizers.element(&json!("a<b")).is_whole());
        assert!(!finalizers.element(&json!("a")).is_any());
    }
}
