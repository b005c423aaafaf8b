//! The objects that an invoke such as `kubernetes:yaml:decode` returns.
//!
//! The SDK registers them itself, with no dependencies between them, so the provider has to remember those.

use std::collections::BTreeSet;

use super::scopes::Scopes;
use crate::manifest;
use crate::manifest::order::{self, Outline};
use k8s::kinds::Scope;
use k8s::object::{Json, Object, ObjectRef, items};

/// Gives the namespace to each object that has none, unless its kind is known to be cluster-wide.
/// The items of a List get none.
pub fn set_default_namespace<'a>(
    objects: impl IntoIterator<Item = &'a mut Json>,
    namespace: &str,
    scopes: &Scopes,
) {
    for object in objects
        .into_iter()
        .filter(|object| object.namespace().is_none() && !manifest::is_list(object))
    {
        let scope = object.gvk().and_then(|gvk| scopes.get(&gvk));
        if let Some(metadata) =
            object["metadata"].as_object_mut().filter(|_| scope != Some(Scope::Cluster))
        {
            metadata.insert("namespace".into(), namespace.into());
        }
    }
}

/// Removes each field whose value is null, at any depth. A null in a list stays, so that no item moves.
pub fn remove_null_fields(value: &mut Json) {
    match value {
        Json::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(remove_null_fields);
        }
        Json::Array(elements) => elements.iter_mut().for_each(remove_null_fields),
        _ => {}
    }
}

/// Collects the documents of one invoke's result. Each is encoded as a `T` when it is added, since
/// that takes far less memory than its JSON.
pub struct Collector<T> {
    encode: fn(&Json) -> T,
    documents: Vec<Collected<T>>,
    objects: Vec<Outline>,
    /// For each object: its document, and its position there.
    owners: Vec<(usize, usize)>,
}

enum Collected<T> {
    Encoded(T),
    /// Its items have yet to be ordered.
    List(Json),
}

impl<T> Collector<T> {
    pub fn new(encode: fn(&Json) -> T) -> Self {
        Self { encode, documents: Vec::new(), objects: Vec::new(), owners: Vec::new() }
    }

    pub fn add(&mut self, document: Json) {
        let is_list = manifest::is_list(&document);
        let members =
            if is_list { items(&document["items"]) } else { std::slice::from_ref(&document) };
        self.owners.extend((0..members.len()).map(|position| (self.documents.len(), position)));
        self.objects.extend(members.iter().map(Outline::of));
        self.documents.push(match is_list && !members.is_empty() {
            true => Collected::List(document),
            false => Collected::Encoded((self.encode)(&document)),
        });
    }

    /// Sorts the documents so that dependencies come first. A List moves as a whole, and its items within it.
    pub fn ordered(self) -> (Vec<T>, Decoded) {
        let Self { encode, documents, objects, owners } = self;
        let needs = order::needs(&objects);
        let members = order::needs_first(&needs);
        let decoded = Decoded::new(objects, needs, &members);
        let mut document_needs = vec![Vec::new(); documents.len()];
        let mut item_orders = vec![Vec::new(); documents.len()];
        for member in members {
            let (owner, position) = owners[member];
            document_needs[owner].extend(decoded.needs[member].iter().map(|need| owners[*need].0));
            if matches!(documents[owner], Collected::List(_)) {
                item_orders[owner].push(position);
            }
        }
        let finish = |(document, positions): (_, Vec<usize>)| match document {
            Collected::Encoded(document) => document,
            Collected::List(mut list) => {
                let mut items = list["items"].take();
                list["items"] = positions.into_iter().map(|it| items[it].take()).collect();
                encode(&list)
            }
        };
        let mut documents: Vec<_> =
            documents.into_iter().zip(item_orders).map(finish).map(Some).collect();
        let in_order = order::needs_first(&document_needs).into_iter();
        (in_order.filter_map(|index| documents[index].take()).collect(), decoded)
    }
}

/// The dependencies between the objects of one invoke's result.
#[derive(Debug)]
pub struct Decoded {
    objects: Vec<Option<ObjectRef>>,
    needs: Vec<Vec<usize>>,
    /// Each object's place in the order of creation.
    places: Vec<usize>,
    /// The objects, sorted by name and then by place.
    by_name: Vec<usize>,
    max_waiting: usize,
}

impl Decoded {
    fn new(outlines: Vec<Outline>, needs: Vec<Vec<usize>>, in_order: &[usize]) -> Self {
        let waits = |it: &usize| !needs[*it].is_empty() || outlines[*it].is_workload();
        let max_waiting = (0..outlines.len()).filter(waits).count();
        let objects: Vec<_> = outlines.into_iter().map(|it| it.object_ref()).collect();
        let mut places = vec![0; objects.len()];
        in_order.iter().enumerate().for_each(|(place, member)| places[*member] = place);
        let mut by_name = in_order.to_vec();
        by_name.sort_by_key(|member| name_of(&objects[*member]));
        Self { objects, needs, places, by_name, max_waiting }
    }

    /// Everything in the result that an object depends on, directly or not, in the order of creation.
    /// `None` if the object is not in the result.
    pub fn needs_of(&self, object: &ObjectRef) -> Option<Vec<&ObjectRef>> {
        // The provider's default namespace is filled in after the invoke.
        let is_same_object = |known: &ObjectRef| {
            known.gvk == object.gvk
                && (known.namespace.is_none() || known.namespace == object.namespace)
        };
        let name = |member: &usize| name_of(&self.objects[*member]);
        let first = self.by_name.partition_point(|it| name(it) < object.name.as_str());
        let mut namesakes =
            self.by_name[first..].iter().copied().take_while(|it| name(it) == object.name);
        let member = namesakes.find(|it| self.objects[*it].as_ref().is_some_and(is_same_object))?;
        let mut needed = BTreeSet::new();
        let mut pending = vec![member];
        while let Some(next) = pending.pop() {
            pending.extend(self.needs[next].iter().filter(|need| needed.insert(**need)));
        }
        let mut in_order = Vec::from_iter(needed);
        in_order.sort_by_key(|member| self.places[*member]);
        Some(in_order.into_iter().filter_map(|member| self.objects[member].as_ref()).collect())
    }

    /// How many of the objects may occupy one of the engine's workers while they wait for a sibling.
    pub fn max_waiting(&self) -> usize {
        self.max_waiting
    }
}

fn name_of(object: &Option<ObjectRef>) -> &str {
    object.as_ref().map_or("", |object| &object.name)
}
