//! The checks of an install or an upgrade that come before its first write.

use std::collections::HashSet;

use k8s::kinds;
use k8s::object::{Json, ObjectRef};
use provider_core::helm::plan::Operation;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming::NAMESPACE;
use provider_core::run::Holding;
use provider_core::safety::Guard;
use provider_core::safety::pruning::CrdUpdate;
use provider_core::suggest::some_of;

use super::removal::Reason;
use super::{Execution, LiveObjects};
use crate::cluster::{LiveObject, WriteError};
use crate::helm::release::render::{ReleaseObject, Rendering};
use crate::helm::release::{Failure, Release};

impl Rendering {
    /// Tells the run what becomes of the custom resources, if the chart has CRDs too. Those are written
    /// first, and may drop a field from their schemas that the chart is about to take off its objects.
    pub fn note_custom_resources(&self, release: &Release<'_>) {
        if !self.objects.iter().any(|object| kinds::is_crd(&object.reference.gvk)) {
            return;
        }
        for ReleaseObject { reference, manifest, .. } in &self.objects {
            if !kinds::is_built_in(&reference.gvk) {
                release.context.run.state().note_next_manifest(reference, manifest.clone());
            }
        }
    }
}

impl Execution<'_> {
    /// Reads the rendered objects from the cluster, and fails if the release can't have one of them: its
    /// kind is not served, it has no name, or it exists and is not the release's.
    pub async fn check_objects(&mut self) -> Result<(), Failure> {
        self.check_kinds_and_names()?;
        self.note_pods_and_services();

        let release = self.release;
        let objects = &self.rendering.objects;
        let found = release.find_all(&objects.iter().collect::<Vec<_>>()).await?;
        // A read is of no use to a write that follows another write to the same object.
        let keys: HashSet<_> = objects.iter().map(|object| object.reference.key()).collect();
        let mut can_reuse_reads = keys.len() == objects.len();
        let mut foreign = Vec::new();
        for (index, found) in found.iter().enumerate() {
            let Some((resource, live)) = found else { continue };
            let reference = &objects[index].reference;
            if !self.may_overwrite(index, live) {
                foreign.push(reference.to_string());
            }
            if !release.id().has_marked(live) {
                self.note_wanted(reference);
                if !self.is_in_base[index] {
                    self.taken_over.insert(index);
                }
            }
            // Nor is a read of use to a write in another API version.
            can_reuse_reads &= resource.gvk == reference.gvk;
        }
        self.only_creates =
            self.operation == Operation::Install && found.iter().all(Option::is_none);
        if can_reuse_reads {
            self.live_objects = LiveObjects::from_reads(found);
        }
        if foreign.is_empty() {
            return Ok(());
        }
        Err(Failure::Refused(format!(
            "these objects of the chart already exist outside the release: {}.\nIf nothing else is meant to manage \
             them, set takeOwnership: true. Otherwise have the chart give its objects other names.",
            some_of(&foreign, 10)
        )))
    }

    /// Fails for an object without a name, and for one of a kind that the server does not serve and
    /// that no CRD of this run defines.
    fn check_kinds_and_names(&self) -> Result<(), Failure> {
        let run = self.release.context.run;
        for ReleaseObject { reference, is_served, .. } in &self.rendering.objects {
            if !is_served && run.state().scope(&reference.gvk).is_none() {
                let cause = WriteError::unserved(&reference.gvk);
                return Err(Failure::cannot("write", reference, cause));
            }
        }
        for ReleaseObject { reference, .. } in &self.rendering.objects {
            if reference.name.is_empty() {
                return Err(Failure::Refused(format!(
                    "a {} of the chart has no metadata.name. Give it one, because under Helm 3 only a hook may have a generateName instead",
                    reference.gvk.kind
                )));
            }
        }
        Ok(())
    }

    /// Tells the run of the release's pod labels and Services, so that it can warn of a Service
    /// whose selector matches no pod.
    fn note_pods_and_services(&self) {
        let run = self.release.context.run;
        let call = &self.release.call;
        for ReleaseObject { reference, manifest, .. } in &self.rendering.objects {
            if kinds::is_crd(&reference.gvk) {
                continue;
            }
            let mut inputs = Value::from(manifest.clone());
            inputs.set(&NAMESPACE, reference.namespace.as_deref().map_or(Value::Null, Value::from));
            run.state().note_pods_of(call.urn(), &inputs);
            run.note_service(call, reference, &inputs);
        }
    }

    /// Tells the run that this release wants an object. If the operation fails, the resource that has
    /// the object now must not delete it.
    fn note_wanted(&self, object: &ObjectRef) {
        let mut state = self.release.context.run.state();
        if !state.is_preview() {
            state.note_holder(object.key(), self.release.call.urn(), Holding::Wanted);
        }
    }

    /// Whether the release may write over `live`, which has the name of the rendered object with this index.
    pub(super) fn may_overwrite(&self, index: usize, live: &Json) -> bool {
        let release = self.release;
        let was_in_release = self.operation != Operation::Install && self.is_in_base[index];
        release.id().has_marked(live) || release.inputs.take_ownership || was_in_release
    }

    /// Fails if `guardData` is true for an object that the upgrade would delete or scale down, and
    /// that would lose data. Without the option, the upgrade leaves such data when it comes to it.
    /// It also fails if a CRD's new schema would take fields from its objects.
    pub async fn check_guard(&self) -> Result<(), Failure> {
        let is_strict = |object: &ReleaseObject| object.options.guard_data == Guard::On;
        let mut dropped = self.dropped_objects();
        dropped.retain(|object| is_strict(object) && object.is_guarded());
        self.release.plan_deletions(&[dropped], &HashSet::new(), Reason::WillBeDropped).await?;
        for (index, object) in self.rendering.objects.iter().enumerate() {
            let gvk = &object.reference.gvk;
            let may_be_refused = match self.live_object(index) {
                LiveObject::Absent => false,
                LiveObject::Exists(live) if kinds::is_crd(gvk) => {
                    CrdUpdate { old: live, new: &object.manifest }.may_prune()
                }
                LiveObject::Unknown if kinds::is_crd(gvk) => true,
                _ => is_strict(object) && gvk.group_kind() == ("apps", "StatefulSet"),
            };
            if may_be_refused
                && let Err(cause @ WriteError::WouldLose(_)) = self.dry_run(index).await
            {
                return Err(Failure::cannot("update", &object.reference, cause));
            }
        }
        Ok(())
    }
}
