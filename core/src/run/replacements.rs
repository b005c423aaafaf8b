//! Follows the engine through a replacement that deletes first, which may take other objects with it.
//!
//! Before it deletes, the engine asks about each dependent of the resource: it calls Diff without a
//! Check, with every input that depends on the resource unknown, and without naming the cause. It
//! deletes at once each one that answers "replace", and `protect` holds only for those. So a
//! dependent answers that only on evidence that its own Namespace is being replaced. The ordinary
//! Diff that follows knows more, and replaces an object that has gone with its Namespace or its CRD.

use k8s::key::ObjectKey;
use k8s::kinds;
use k8s::object::{Json, ObjectRef};

use super::{Progress, Removal, Removals, Replacement, RunState, StoredObject};
use crate::options::Guard;
use crate::pulumi::urn::Urn;
use crate::pulumi::value::Value;
use crate::resource::naming::could_be_chosen;

impl RunState {
    /// The resource has had a Diff.
    pub fn note_stored(&mut self, urn: &str, stored: StoredObject) {
        self.object_mut(&stored.object).is_stored = true;
        self.resource_mut(urn).stored = Some(stored);
    }

    pub fn stored(&self, urn: &str) -> Option<StoredObject> {
        self.resources.get(urn)?.stored.clone()
    }

    /// For the Create that may follow, which gets no old state. `stored` is the StatefulSet in the state.
    pub fn note_deleted_set(&mut self, object: &ObjectRef, stored: Json) {
        self.object_mut(object).deleted_set = Some(stored);
    }

    pub fn take_deleted_set(&mut self, object: &ObjectRef) -> Option<Json> {
        self.object_mut(object).deleted_set.take()
    }

    /// Notes when a Namespace or a CRD was created. `stored` is the object in the state.
    pub fn note_age(&mut self, object: &ObjectRef, stored: &Value) {
        let created_at = creation_timestamp(stored).map(String::from);
        if kinds::is_namespace(&object.gvk) {
            self.object_mut(object).created_at = created_at;
        } else if kinds::is_crd(&object.gvk)
            && let Some(kind) = self.kind_mut(stored)
        {
            kind.created_at = created_at;
        }
    }

    pub fn note_replacement(&mut self, urn: &str, replacement: Replacement) {
        self.resource_mut(urn).replacement = Some(replacement);
    }

    /// `None` also for `--replace`, whose calls are those of a new resource.
    pub fn replacement(&self, urn: &str) -> Option<Replacement> {
        self.resources.get(urn)?.replacement
    }

    /// For a Delete: whether the program still has the resource, so that the engine is replacing it.
    pub fn is_being_replaced(&self, urn: &str) -> bool {
        self.resources.get(urn).is_some_and(|resource| resource.progress != Progress::NotChecked)
    }

    /// `inputs` are those of the deleted object, which for a CRD name the kind that has gone with it.
    pub fn note_deleted(&mut self, object: &ObjectRef, inputs: &Value) {
        self.change_removals(object, inputs, |removals| removals.is_deleted = true);
    }

    /// The previewed update creates this object although it exists, so it must delete it first.
    pub fn note_created_again(&mut self, object: &ObjectRef, inputs: &Value) {
        self.change_removals(object, inputs, |removals| removals.is_created_again = true);
    }

    fn change_removals(&mut self, object: &ObjectRef, inputs: &Value, change: fn(&mut Removals)) {
        change(&mut self.object_mut(object).removals);
        if kinds::is_crd(&object.gvk)
            && let Some(kind) = self.kind_mut(inputs)
        {
            change(&mut kind.removals);
        }
    }

    /// Whether the engine has asked about this resource. What it deletes may be another provider's.
    pub fn is_dependent(&self, urn: &str) -> bool {
        self.resources.get(urn).is_some_and(|resource| resource.is_dependent)
    }

    /// Whether the engine has asked about the dependents of this resource.
    pub fn has_dependents(&self, urn: &str) -> bool {
        self.resources.get(urn).is_some_and(|resource| resource.has_dependents)
    }

    /// Whether the resource whose dependents the engine is asking about is this Namespace.
    ///
    /// That Namespace's Check has just come without old inputs. If it has had a Diff, that has told us
    /// its old name. For `--replace` there is no Diff, and the Check has the same name or a new auto-name.
    pub fn is_replacing_namespace(&self, name: &str) -> bool {
        let Some(resource) = self.resources.get(&self.last_checked) else { return false };
        let Some(new) = &resource.new_namespace else { return false };
        match &resource.stored {
            Some(stored) => stored.object.name == name,
            None if new.is_auto_named => {
                could_be_chosen(name, &new.name, &Value::Null, Urn::parse(&self.last_checked).name)
            }
            None => new.name == name,
        }
    }

    /// This dependent has answered that it goes with the Namespace that the engine is replacing. The engine
    /// deletes it first, so the Namespace's own delete would come too late to refuse for its data.
    pub fn note_goes_with_namespace(&mut self, urn: &str) {
        let namespace = self.resources.get(&self.last_checked);
        let is_guarded = namespace.is_some_and(|namespace| namespace.guard == Some(Guard::On));
        self.resource_mut(urn).goes_with_guarded_namespace = is_guarded;
    }

    /// For a Delete: whether the engine is replacing the object by one under a new auto-name.
    pub fn is_replaced_under_new_name(&self, urn: &str) -> bool {
        self.resources.get(urn).is_some_and(|resource| resource.has_new_auto_name)
    }

    /// Our Diff replaces a ConfigMap or a Secret by one with this manifest. The keys that it declares are not lost.
    pub fn note_successor(&mut self, object: &ObjectRef, manifest: Json) {
        self.object_mut(object).successor = Some(manifest);
    }

    pub fn successor(&self, object: &ObjectRef) -> Option<Json> {
        self.object(object)?.successor.clone()
    }

    /// Whether this run has deleted the object, its Namespace or its CRD.
    pub fn has_deleted(&self, object: &ObjectRef) -> bool {
        self.removal(object, |removals| removals.is_deleted).is_some()
    }

    /// What the update that this preview shows will do to the object.
    pub fn planned_removal(&self, object: &ObjectRef) -> Option<Removal> {
        self.removal(object, |removals| removals.is_created_again).filter(|_| self.is_preview)
    }

    fn removal(&self, object: &ObjectRef, test: fn(&Removals) -> bool) -> Option<Removal> {
        if self.object(object).is_some_and(|record| test(&record.removals)) {
            return Some(Removal::Recreated);
        }
        self.parents(object).any(|(removals, _)| test(removals)).then_some(Removal::Deleted)
    }

    /// Whether the stored object is older than its Namespace or its CRD: a run replaced that, and stopped early.
    pub fn predates_its_parent(&self, object: &ObjectRef, stored: &Value) -> bool {
        let mut ages = self.parents(object).filter_map(|(_, created_at)| created_at.as_deref());
        // The server writes them all in UTC and in one form, so they sort as text.
        creation_timestamp(stored).is_some_and(|own| ages.any(|parent| own < parent))
    }

    /// What is known of the object's Namespace and of its CRD.
    fn parents(&self, object: &ObjectRef) -> impl Iterator<Item = (&Removals, &Option<String>)> {
        let namespace = object.namespace.as_deref().map(ObjectKey::of_namespace);
        let namespace = namespace.and_then(|key| self.objects.get(&key));
        let kind = self.kinds.get(&(&object.gvk).into());
        (namespace.map(|record| (&record.removals, &record.created_at)).into_iter())
            .chain(kind.map(|record| (&record.removals, &record.created_at)))
    }
}

fn creation_timestamp(live: &Value) -> Option<&str> {
    live.at(&["metadata", "creationTimestamp"]).text()
}
