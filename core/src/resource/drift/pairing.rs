//! Finds the fields of one version of an object in another version, whose list elements may be at
//! other positions.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use k8s::lists::counterparts;
use k8s::managed_fields::{Owned, entries};
use k8s::object::{Json, items};
use k8s::openapi::Schema;

use crate::pulumi::path::{Path, Step};

/// One field in two versions of an object, with the field managers that own it in the second.
///
/// It remembers the fields that it was asked for. So a list is paired once, and not once for each
/// path that leads through it, which would take minutes for a list of 10,000 edited elements.
pub struct Pairing<'a> {
    pub value: &'a Json,
    /// The field in the other version, or null if that lacks it.
    pub other_value: &'a Json,
    schema: Schema<'a>,
    /// Each entry of the other version's `managedFields` that owns this field or a part of it.
    owners: Vec<(&'a Json, Owned<'a>)>,
    other_elements: OnceCell<Vec<Option<&'a Json>>>,
    children: BTreeMap<Step, Pairing<'a>>,
}

impl<'a> Pairing<'a> {
    pub fn new(object: &'a Json, other: &'a Json, schema: Schema<'a>) -> Self {
        let owners = entries(other).iter().map(|entry| (entry, Owned::by([entry])));
        Self::of_field(object, other, schema, owners)
    }

    fn of_field(
        value: &'a Json,
        other_value: &'a Json,
        schema: Schema<'a>,
        owners: impl Iterator<Item = (&'a Json, Owned<'a>)>,
    ) -> Self {
        Self {
            value,
            other_value,
            schema,
            owners: owners.filter(|(_, owned)| owned.is_any()).collect(),
            other_elements: OnceCell::new(),
            children: BTreeMap::new(),
        }
    }

    /// The field at a path, whose positions are those of the first version.
    pub fn at(&mut self, path: &Path) -> &Self {
        let mut field = self;
        for step in &path.0 {
            if !field.children.contains_key(step) {
                let child = field.child(step);
                field.children.insert(step.clone(), child);
            }
            field = field.children.get_mut(step).expect("the child was just added");
        }
        field
    }

    /// The entries of the other version's `managedFields` that own this field or a part of it.
    pub fn owners(&self) -> Vec<&'a Json> {
        self.owners.iter().map(|(entry, _)| *entry).collect()
    }

    fn child(&self, step: &Step) -> Self {
        let Self { value, other_value, schema, .. } = *self;
        match step {
            Step::Key(key) => {
                let owners = self.owners.iter().map(|(entry, owned)| (*entry, owned.field(key)));
                Self::of_field(&value[key], &other_value[key], schema.field(key), owners)
            }
            Step::Index(index) => {
                let other_elements = self
                    .other_elements
                    .get_or_init(|| counterparts(schema, items(value), items(other_value)));
                let element = &value[index];
                let other_element = other_elements.get(*index).copied().flatten();
                // A list that is owned whole has an owner also for an element that it has lost.
                let owned_element = other_element.unwrap_or(element);
                let owners =
                    self.owners.iter().map(|(entry, owned)| (*entry, owned.element(owned_element)));
                let other_element = other_element.unwrap_or(&Json::Null);
                Self::of_field(element, other_element, schema.element(), owners)
            }
            Step::Any => Self::of_field(&Json::Null, &Json::Null, schema, std::iter::empty()),
        }
    }
}
