//! Follows the engine through a replacement that deletes first, which may take other objects with it.
//!
//! Before it deletes, the engine asks about each dependent of the resource: it calls Diff without a
//! Check, with every input that depends on the resource unknown, and without naming the cause. It
//! deletes at once each one that answers "replace", so none does. The ordinary Diff that follows
//! knows more, and replaces an object that has gone with its Namespace or its CRD.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use k8s::kinds;
use k8s::object::{Gvk, ObjectRef};
use provider_core::pulumi::value::Value;

use super::ledger::in_any_version;

#[derive(Default)]
pub struct Replacements(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// The URNs that have had a Check, and no Diff since.
    checked: HashSet<String>,
    dependents: HashSet<String>,
    deleted: Removals,
    /// Only in a preview, which calls no Delete: the objects that it creates although they exist.
    created_again: Removals,
}

#[derive(Default)]
struct Removals {
    objects: HashSet<ObjectRef>,
    /// The group and kind that each CRD among them defines.
    kinds: HashSet<(String, String)>,
}

/// What a run does to an object that the state still has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Untouched,
    Gone,
    /// Another object has its name.
    MadeAgain,
}

impl Removals {
    fn insert(&mut self, object: &ObjectRef, inputs: &Value) {
        self.objects.insert(in_any_version(object));
        let spec = |keys: &[&str]| inputs.get("spec").at(keys).text().map(String::from);
        let kind = spec(&["group"]).zip(spec(&["names", "kind"]));
        self.kinds.extend(kind.filter(|_| kinds::is_crd(&object.gvk)));
    }

    fn fate(&self, object: &ObjectRef) -> Fate {
        let namespace = object.namespace.as_deref();
        let namespace = namespace.map(|name| ObjectRef::from_id(Gvk::new("", "Namespace"), name));
        if self.objects.contains(&in_any_version(object)) {
            Fate::MadeAgain
        } else if namespace.is_some_and(|namespace| self.objects.contains(&namespace))
            || self.kinds.contains(&(object.gvk.group.clone(), object.gvk.kind.clone()))
        {
            Fate::Gone
        } else {
            Fate::Untouched
        }
    }
}

impl Replacements {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_check(&self, urn: &str) {
        self.entries().checked.insert(urn.into());
    }

    /// Says whether this Diff is the engine's question about a dependent.
    pub fn note_diff(&self, urn: &str, inputs: &Value) -> bool {
        let mut entries = self.entries();
        let has_unknown = inputs.as_object().into_iter().flatten().any(|(_, it)| it.is_unknown());
        let is_dependent = !entries.checked.remove(urn) && has_unknown;
        entries.dependents.extend(is_dependent.then(|| urn.into()));
        is_dependent
    }

    pub fn note_deleted(&self, object: &ObjectRef, inputs: &Value) {
        self.entries().deleted.insert(object, inputs);
    }

    pub fn note_created_again(&self, object: &ObjectRef, inputs: &Value) {
        self.entries().created_again.insert(object, inputs);
    }

    /// Whether the engine has asked about this resource. What it deletes may be another provider's.
    pub fn is_dependent(&self, urn: &str) -> bool {
        self.entries().dependents.contains(urn)
    }

    pub fn has_dependents(&self) -> bool {
        !self.entries().dependents.is_empty()
    }

    /// Whether this run has deleted the object, its Namespace or its CRD.
    pub fn has_deleted(&self, object: &ObjectRef) -> bool {
        self.entries().deleted.fate(object) != Fate::Untouched
    }

    /// What the update that this preview shows will do to the object.
    pub fn planned_fate(&self, object: &ObjectRef) -> Fate {
        self.entries().created_again.fate(object)
    }
}
