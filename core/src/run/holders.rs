//! Which resources of the run have an object, so that another resource's delete can spare it.

use k8s::key::{GroupKind, ObjectKey};
use k8s::object::{Json, Object, ObjectRef};

use super::{Holder, Holding, MarkedCreate, ObjectRecord, Rendered, ResourceIdentity, RunState};
use crate::options::Guard;
use crate::resource::ownership::{creating_manager, unfinished_create};

impl RunState {
    /// Takes the place of whatever the same resource had of this object before.
    pub fn note_holder(&mut self, object: ObjectKey, urn: &str, holding: Holding) {
        let record = self.objects.entry(object.clone()).or_default();
        let known = record.holders.iter_mut().find(|holder| holder.urn == urn);
        match known {
            Some(holder) => holder.holding = holding,
            None => {
                record.holders.push(Holder { urn: urn.into(), holding });
                self.resource_mut(urn).held.push(object);
            }
        }
    }

    /// The resource is being replaced or deleted, or is a Release that is about to get another manifest.
    pub fn forget_holdings(&mut self, urn: &str) {
        for object in std::mem::take(&mut self.resource_mut(urn).held) {
            self.forget_holder(&object, urn);
        }
    }

    pub fn forget_holder(&mut self, object: &ObjectKey, urn: &str) {
        if let Some(record) = self.objects.get_mut(object) {
            record.holders.retain(|holder| holder.urn != urn);
        }
    }

    fn holders(&self, object: &ObjectRef) -> impl Iterator<Item = &Holder> {
        self.object(object).into_iter().flat_map(|record| &record.holders)
    }

    /// Another resource whose own object this is. `own` is `None` if a Release asks.
    pub fn other_resource(
        &self,
        object: &ObjectRef,
        urn: &str,
        own: Option<&ResourceIdentity>,
    ) -> Option<ResourceIdentity> {
        self.holders(object).find_map(|holder| match &holder.holding {
            Holding::Object(identity) if holder.urn != urn || Some(identity) != own => {
                Some(identity.clone())
            }
            _ => None,
        })
    }

    /// Whether the program keeps this object or Helm release under another URN than this one.
    pub fn is_anothers(&self, object: &ObjectRef, urn: &str) -> bool {
        self.holders(object).any(|holder| {
            holder.urn != urn && matches!(holder.holding, Holding::Object(_) | Holding::Release)
        })
    }

    /// Whether a Release of the program has this object.
    pub fn is_in_a_manifest(&self, object: &ObjectRef) -> bool {
        self.holders(object).any(|holder| holder.holding == Holding::InManifest)
    }

    /// The URN of another resource that was to create this object, and has failed or been skipped.
    pub fn wanted_by_another(&self, object: &ObjectRef, urn: &str) -> Option<String> {
        let mut holders = self.holders(object);
        let wanting = holders.find(|holder| holder.urn != urn && holder.holding == Holding::Wanted);
        wanting.map(|holder| holder.urn.clone())
    }

    /// For the Delete of a Patch: whether the program still has a Patch with this field manager on the
    /// object. That may be the new half of a replacement, which has the same URN.
    pub fn has_patch_under(&self, object: &ObjectRef, manager: &str) -> bool {
        let holding = Holding::Fields { manager: manager.into() };
        self.holders(object).any(|holder| holder.holding == holding)
    }

    /// A Release has left the object on the cluster for its data.
    pub fn note_left(&mut self, urn: &str, object: &ObjectRef) {
        self.object_mut(object).is_left = true;
        self.resource_mut(urn).left.push(object.clone());
    }

    /// What a Release has left since it last asked, for its state.
    pub fn take_left(&mut self, urn: &str) -> Vec<ObjectRef> {
        std::mem::take(&mut self.resource_mut(urn).left)
    }

    /// An object that may hold data, and that is to stay although this Namespace would take it along.
    pub fn staying_in_namespace(&self, namespace: &str, urn: &str) -> Option<&ObjectKey> {
        self.staying(urn, |key| {
            key.namespace.as_deref() == Some(namespace) && key.kind.may_have_volumes()
        })
    }

    /// An object that is to stay although the CRD of its kind would take it along.
    pub fn staying_of_kind(&self, kind: &GroupKind, urn: &str) -> Option<&ObjectKey> {
        self.staying(urn, |key| key.kind == *kind)
    }

    /// A Release, which asks with its own `urn`, knows by itself what becomes of its objects.
    fn staying(&self, urn: &str, test: impl Fn(&ObjectKey) -> bool) -> Option<&ObjectKey> {
        let keeps = |holder: &Holder| {
            holder.urn != urn && matches!(holder.holding, Holding::Object(_) | Holding::InManifest)
        };
        let stays = |record: &ObjectRecord| record.is_left || record.holders.iter().any(keeps);
        self.objects.iter().filter(|(key, record)| test(key) && stays(record)).map(|it| it.0).min()
    }

    /// A chart or a component is about to write the CRD of this custom resource, and then this manifest.
    pub fn note_next_manifest(&mut self, object: &ObjectRef, manifest: Json) {
        self.object_mut(object).next_manifest = Some(manifest);
    }

    pub fn next_manifest(&self, object: &ObjectRef) -> Option<&Json> {
        self.object(object)?.next_manifest.as_ref()
    }

    pub fn note_guard(&mut self, object: ObjectKey, guard: Guard) {
        self.objects.entry(object).or_default().guard = Some(guard);
    }

    /// The value of `guardData` that the program has now, if this run has seen it. With an alias,
    /// the Delete of a replacement comes under the old URN.
    pub fn present_guard(&self, urn: &str, object: &ObjectRef) -> Option<Guard> {
        let resource = self.resources.get(urn);
        if resource.is_some_and(|resource| resource.goes_with_guarded_namespace) {
            return Some(Guard::On);
        }
        let of_resource = resource.and_then(|resource| resource.guard);
        of_resource.or(self.object(object).and_then(|record| record.guard))
    }

    /// Whether `guardData` is true for a PersistentVolumeClaim in this namespace.
    pub fn has_guarded_claim_in(&self, namespace: &str) -> bool {
        self.objects.iter().any(|(key, record)| {
            record.guard == Some(Guard::On)
                && !record.removals.is_deleted
                && key.kind == GroupKind::new("", "PersistentVolumeClaim")
                && key.namespace.as_deref() == Some(namespace)
        })
    }

    pub fn note_installed(&mut self, release: &ObjectRef, revision: u64) {
        self.object_mut(release).installed_revision = Some(revision);
    }

    pub fn note_adopted_own_release(&mut self, release: &ObjectRef) {
        self.object_mut(release).is_adopted = true;
    }

    /// If so, a Delete of that release shows that the Create was the first half of a `--replace`.
    pub fn has_adopted_own_release(&self, release: &ObjectRef) -> bool {
        self.object(release).is_some_and(|record| record.is_adopted)
    }

    /// The revision to which an install of this run has brought a Helm release.
    pub fn installed_revision(&self, release: &ObjectRef) -> Option<u64> {
        self.object(release)?.installed_revision
    }

    pub fn note_rendered(&mut self, object: &ObjectRef, rendered: Rendered) {
        self.object_mut(object).rendered = Some(rendered);
    }

    pub fn rendered(&self, object: &ObjectRef) -> Option<Rendered> {
        self.object(object)?.rendered.clone()
    }

    /// `stored` is the object in a state, which is no orphan even if it still has the field manager of its create.
    pub fn note_no_orphan(&mut self, object: &ObjectRef, stored: &Json) {
        self.object_mut(object).tracked_uid = stored.uid().map(String::from);
    }

    pub fn note_marked_create(&mut self, object: &ObjectRef, create: MarkedCreate) {
        self.note_no_orphan(object, &create.created);
        self.marked_creates.push(create);
    }

    pub fn take_marked_creates(&mut self) -> Vec<MarkedCreate> {
        std::mem::take(&mut self.marked_creates)
    }

    pub fn note_adopted_orphan(&mut self, object: &ObjectRef, live: &Json) {
        self.object_mut(object).adopted_uid = live.uid().map(String::from);
    }

    /// Whether a create has adopted the `stored` object. If so, its Delete shows that the Create was the first
    /// half of a `--replace`.
    pub fn has_adopted_as_orphan(&self, object: &ObjectRef, stored: &Json) -> bool {
        let adopted_uid = self.object(object).and_then(|record| record.adopted_uid.as_deref());
        adopted_uid.is_some() && adopted_uid == stored.uid()
    }

    /// Whether a killed run of this resource has created the object, so that no state has it.
    pub fn is_orphan_of(&self, urn: &str, live: &Json) -> bool {
        let record = live.object_ref().and_then(|object| self.object(&object));
        let stored_uid = record.and_then(|record| record.tracked_uid.as_deref());
        unfinished_create(live) == Some(&creating_manager(urn))
            && !live.is_being_deleted()
            && (stored_uid.is_none() || stored_uid != live.uid())
    }
}
