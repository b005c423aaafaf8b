//! What a preview has planned and not done. The server's dry runs don't see it.

use k8s::key::GroupKind;
use k8s::kinds;
use k8s::object::ObjectRef;

use super::{KeptDryRun, Removal, RunState};

impl RunState {
    pub fn note_planned_write(&mut self, urn: &str, object: &ObjectRef) {
        self.object_mut(object).planned_writers.push(urn.into());
        if kinds::is_crd(&object.gvk)
            && let Some((_, group)) = object.name.split_once('.')
        {
            self.changing_groups.insert(group.into());
        }
    }

    /// Whether another resource will write the object or its CRD first, which may change the server's answer.
    pub fn has_earlier_write(&self, urn: &str, object: &ObjectRef) -> bool {
        let mut writers = self.object(object).into_iter().flat_map(|it| &it.planned_writers);
        self.changing_groups.contains(&object.gvk.group) || writers.any(|writer| writer != urn)
    }

    /// Whether the update will write any object before it comes to the resource that is previewed now.
    pub fn has_planned_writes(&self) -> bool {
        self.objects.values().any(|record| !record.planned_writers.is_empty())
    }

    /// Whether the update will write a CRD, or has one whose kind is not among those that the cluster
    /// serves. `served` has entries such as `example.com/v1/Widget`.
    pub fn has_crds_to_come(&self, served: &[String]) -> bool {
        let is_served = |kind: &GroupKind| {
            served.iter().any(|entry| {
                entry.split('/').next() == Some(&kind.group)
                    && entry.rsplit('/').next() == Some(&kind.kind)
            })
        };
        !self.changing_groups.is_empty()
            || self.kinds.iter().any(|(kind, record)| record.scope.is_some() && !is_served(kind))
    }

    /// The upgrade of a Release will delete this object.
    pub fn note_dropped(&mut self, object: &ObjectRef) {
        self.object_mut(object).is_dropped = true;
    }

    /// Whether the update may delete what has this name before the resource creates it.
    pub fn deletes_first(&self, urn: &str, object: &ObjectRef) -> bool {
        // The engine asks about the dependents only of a resource that it deletes first.
        let is_replaced_without_diff = self.has_dependents(urn) && self.stored(urn).is_none();
        let is_given_up = self.object(object).is_some_and(|record| {
            record.is_dropped || record.is_stored && !self.is_anothers(object, urn)
        });
        is_replaced_without_diff
            || is_given_up
            || self.planned_removal(object) == Some(Removal::Deleted)
    }

    pub fn keep_dry_run(&mut self, urn: &str, dry_run: KeptDryRun) {
        self.resource_mut(urn).dry_run = Some(dry_run.into());
    }

    pub fn take_dry_run(&mut self, urn: &str) -> Option<KeptDryRun> {
        self.resource_mut(urn).dry_run.take().map(|dry_run| *dry_run)
    }
}
