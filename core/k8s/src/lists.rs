//! Which element of one list an element of another has become. Every comparison of lists asks here.
//! Only the three-way merge has the schema at hand. The others match by name, and else by position.

use std::collections::{HashMap, VecDeque};

use crate::object::Json;
use crate::openapi::Schema;

/// What tells the elements of a list apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity<'a> {
    /// The schema's merge key.
    Key(&'a str),
    /// The whole element, as in a list of finalizers.
    Value,
    /// Without a schema: the `name` of an element that has one, and else its position.
    NameOrPosition,
}

impl<'a> Identity<'a> {
    /// `None` for a list that is replaced whole.
    pub fn of(list: Schema<'a>) -> Option<Self> {
        list.has_strategy("merge").then(|| list.merge_key().map_or(Self::Value, Self::Key))
    }

    fn key(self, position: usize, element: &impl Element) -> Key {
        match self {
            // Ports merge by number, yet one number may be there for both TCP and UDP.
            Self::Key(key) => {
                Key::Fields(element.field(key), element.field("protocol").filter(|it| it != "TCP"))
            }
            Self::Value => Key::Fields(Some(element.whole()), None),
            Self::NameOrPosition => match element.field("name") {
                Some(name) if name.is_string() => Key::Fields(Some(name), None),
                _ => Key::Position(position),
            },
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Fields(Option<Json>, Option<Json>),
    Position(usize),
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

/// For each of `elements`, its position in `others`. Elements with one key are paired in their order.
pub fn pair<E: Element>(identity: Identity, elements: &[E], others: &[E]) -> Vec<Option<usize>> {
    let mut positions = HashMap::<_, VecDeque<_>>::new();
    for (position, other) in others.iter().enumerate() {
        positions.entry(identity.key(position, other)).or_default().push_back(position);
    }
    let find = |(position, element)| match identity.key(position, element) {
        // The server may have given the element a name.
        Key::Position(position) => (position < others.len()).then_some(position),
        key => positions.get_mut(&key)?.pop_front(),
    };
    elements.iter().enumerate().map(find).collect()
}

/// [`pair`], giving the elements themselves.
pub fn counterparts<'a, E: Element>(
    identity: Identity,
    elements: &[E],
    others: &'a [E],
) -> Vec<Option<&'a E>> {
    pair(identity, elements, others).into_iter().map(|position| Some(&others[position?])).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::items;

    #[test]
    fn elements_are_paired_by_their_identity() {
        let by_name = Identity::NameOrPosition;
        let (a, b) = (json!({"name": "a"}), json!({"name": "b"}));
        let (tcp, udp) =
            (json!({"port": 53, "protocol": "TCP"}), json!({"port": 53, "protocol": "UDP"}));
        for (identity, elements, others, expected) in [
            (by_name, json!([a, b]), json!([{"name": "sidecar"}, b, a]), [Some(2), Some(1)]),
            (by_name, json!([a, b]), json!([b]), [None, Some(0)]),
            (by_name, json!([a, a]), json!([b, a, a]), [Some(1), Some(2)]),
            (by_name, json!([{}, 1]), json!([a]), [Some(0), None]),
            (
                Identity::Key("port"),
                json!([{"port": 53}, udp]),
                json!([udp, tcp]),
                [Some(1), Some(0)],
            ),
            (Identity::Value, json!(["x", "y"]), json!(["z", "x"]), [Some(1), None]),
        ] {
            assert_eq!(
                pair(identity, items(&elements), items(&others)),
                expected,
                "{elements} in {others}"
            );
        }
    }
}
