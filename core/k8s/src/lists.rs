//! Which element of one list an element of another has become. Every comparison of lists asks here.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::object::Json;
use crate::openapi::Schema;

/// A list's `x-kubernetes-list-type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListType {
    /// Keys tell the elements apart, and each may have another owner.
    Map,
    /// The same, with the whole element as its key.
    Set,
    /// One manager owns the whole list. A list without a schema counts as this.
    Atomic,
}

impl ListType {
    pub fn of(list: Schema) -> Self {
        match list.list_type() {
            "map" => Self::Map,
            "set" => Self::Set,
            _ => Self::Atomic,
        }
    }
}

/// JSON, or a value that can be read as JSON.
pub trait Element {
    /// `None` for a field that is absent or null.
    fn field(&self, name: &str) -> Option<Json>;
    fn whole(&self) -> Json;
}

impl Element for Json {
    fn field(&self, name: &str) -> Option<Json> {
        self.get(name).filter(|field| !field.is_null()).cloned()
    }

    fn whole(&self) -> Json {
        self.clone()
    }
}

type Key = Vec<Option<Json>>;

/// Each element's key, or `None` if only their positions tell them apart.
///
/// An atomic list has no keys. But an element may have been put in front of the others, so their
/// names count if each has one of its own.
fn keys<E: Element>(list: Schema, elements: &[E]) -> Option<Vec<Key>> {
    match ListType::of(list) {
        ListType::Map => {
            let names = list.list_keys();
            let key = |element| names.iter().map(|name| key_field(list, name, element)).collect();
            Some(elements.iter().map(key).collect())
        }
        ListType::Set => Some(elements.iter().map(|it| vec![Some(it.whole())]).collect()),
        ListType::Atomic => {
            let names = elements.iter().map(|it| Some(vec![Some(it.field("name")?)]));
            let names: Vec<Key> = names.collect::<Option<_>>()?;
            (names.iter().collect::<HashSet<_>>().len() == names.len()).then_some(names)
        }
    }
}

/// One of an element's keys, as it is once the server has given it its default.
fn key_field(list: Schema, name: &str, element: &impl Element) -> Option<Json> {
    // OpenAPI v2 has no defaults.
    let default = list.element().field(name).default_value().cloned();
    let default = default.or_else(|| (name == "protocol").then(|| "TCP".into()));
    element.field(name).filter(|it| it != "" || name != "protocol").or(default)
}

/// For each of `elements`, its position in `others`. Elements with one key are paired in their order.
pub fn pair<E: Element>(list: Schema, elements: &[E], others: &[E]) -> Vec<Option<usize>> {
    let Some((keys, other_keys)) = keys(list, elements).zip(keys(list, others)) else {
        return (0..elements.len()).map(|index| (index < others.len()).then_some(index)).collect();
    };
    let mut positions = HashMap::<_, VecDeque<_>>::new();
    for (position, key) in other_keys.into_iter().enumerate() {
        positions.entry(key).or_default().push_back(position);
    }
    keys.iter().map(|key| positions.get_mut(key)?.pop_front()).collect()
}

/// [`pair`], giving the elements themselves.
pub fn counterparts<'a, E: Element>(
    list: Schema,
    elements: &[E],
    others: &'a [E],
) -> Vec<Option<&'a E>> {
    pair(list, elements, others).into_iter().map(|position| Some(&others[position?])).collect()
}

/// Takes out of every list each element whose key an earlier one has.
pub fn remove_repeats(value: &mut Json, schema: Schema) {
    match value {
        Json::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| remove_repeats(field, schema.field(key)))
        }
        Json::Array(elements) => {
            let (mut keys, mut seen) =
                (keys(schema, elements).into_iter().flatten(), HashSet::new());
            elements.retain(|_| keys.next().is_none_or(|key| seen.insert(key)));
            elements.iter_mut().for_each(|element| remove_repeats(element, schema.element()));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::{Gvk, items};
    use crate::openapi::Document;

    fn document() -> Document {
        let protocol = json!({"properties": {"protocol": {"default": "UDP"}}});
        let lists = json!({
            "atomic": {},
            "set": {"x-kubernetes-list-type": "set"},
            "map": {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["port", "protocol"], "items": protocol},
            "merged": {"x-kubernetes-patch-strategy": "merge", "x-kubernetes-patch-merge-key": "port"},
        });
        let version = json!({"name": "v1", "schema": {"openAPIV3Schema": {"properties": lists}}});
        Document::of_crd(&json!({"spec": {"names": {"kind": "A"}, "versions": [version]}}))
    }

    #[test]
    fn elements_are_paired_by_their_keys_and_else_by_name_or_position() {
        let (a, b) = (json!({"name": "a"}), json!({"name": "b"}));
        let [tcp, udp] = ["TCP", "UDP"].map(|it| json!({"port": 53, "protocol": it}));
        let document = document();
        for (list, elements, others, expected) in [
            ("atomic", json!([a, b]), json!([{"name": "sidecar"}, b, a]), [Some(2), Some(1)]),
            ("unknown", json!([a, b]), json!([b]), [None, Some(0)]),
            ("atomic", json!([a, a]), json!([b, a, a]), [Some(0), Some(1)]),
            ("atomic", json!([{}, 1]), json!([a]), [Some(0), None]),
            ("merged", json!([{"port": 53}, udp]), json!([udp, tcp]), [Some(1), Some(0)]),
            ("map", json!([{"port": 53}, tcp]), json!([tcp, udp]), [Some(1), Some(0)]),
            ("map", json!([tcp, tcp]), json!([udp, tcp, tcp]), [Some(1), Some(2)]),
            ("set", json!(["x", "y"]), json!(["z", "x"]), [Some(1), None]),
        ] {
            let schema = document.schema(&Gvk::new("v1", "A")).field(list);
            let found = pair(schema, items(&elements), items(&others));
            assert_eq!(found, expected, "{list}: {elements} in {others}");
        }
    }

    #[test]
    fn only_a_list_with_keys_has_repeats() {
        let mut object = json!({"atomic": [1, 1], "set": [1, 2, 1], "merged": [{"port": 1, "a": 1}, {"port": 1}]});
        remove_repeats(&mut object, document().schema(&Gvk::new("v1", "A")));
        assert_eq!(
            object,
            json!({"atomic": [1, 1], "set": [1, 2], "merged": [{"port": 1, "a": 1}]})
        );
    }
}
