//! The plan's `Write` step: chooses how each object is written, and sorts out the results.

use futures_util::FutureExt;
use futures_util::future::join_all;
use k8s::kinds;
use k8s::object::{Json, Object, ObjectRef};
use k8s::openapi::Schema;
use provider_core::helm::body::fill_null_labels_and_annotations;
use provider_core::helm::merge::Restore;
use provider_core::helm::objects::{defined_group, defines, have_same_spec};
use provider_core::helm::ownership::MANAGER;
use provider_core::helm::plan::Operation;
use provider_core::options::Options;
use provider_core::pulumi::value::Value;
use provider_core::resource::hand_edits::Overwrite;
use provider_core::resource::normalize::drop_nulls;
use tokio::time::Instant;

use super::previous::LastOutcome;
use super::write::{HelmMethod, HelmWrite, HelmWritten};
use super::{Execution, Mode};
use crate::cluster::{LiveObject, WriteError};
use crate::features::hand_edits::warn_of_lost_edits;
use crate::helm::release::Failure;

#[derive(Clone, Copy, PartialEq, Eq)]
enum WriteKind {
    Real,
    DryRun,
}

/// How a step that writes objects has ended.
pub(super) enum WriteOutcome {
    AllWritten,
    /// The server has refused some object, and Helm would go on with the others. This is the first such refusal.
    Refused(Failure),
}

impl Execution<'_> {
    /// Writes these rendered objects concurrently, and waits until any CRDs among them are established.
    ///
    /// That the server refuses to update an object is no `Err`, because the plan goes on with its other
    /// writes. So it does after a refused create, but only in an install that adopts no object.
    pub(super) async fn write_objects(
        &mut self,
        indexes: &[usize],
    ) -> Result<WriteOutcome, Failure> {
        let Self { release, rendering, .. } = *self;
        let writes: Vec<_> =
            indexes.iter().map(|&index| self.send(index, WriteKind::Real)).collect();
        let results = join_all(writes).await;
        let mut first_refusal = None;
        let mut first_failure = None;
        let mut crds = Vec::new();
        for (&index, result) in indexes.iter().zip(results) {
            let object = &rendering.objects[index].reference;
            match result {
                Ok(written) => {
                    if written.after.is_being_deleted() {
                        release.call.warn(format!(
"{object} is being deleted, although the chart has it. Once it has gone, \
                             `pulumi up --refresh` creates it again."
));
                    }
                    if kinds::is_crd(&object.gvk) {
                        release
                            .api()
                            .forget_schemas(defined_group(&written.after).unwrap_or_default());
                        let options = Options { uses_helm_readiness: true, ..Options::default() };
                        crds.push((written.resource.clone(), written.after.clone(), options));
                    }
                    self.written.push((index, written));
                }
                Err(cause) if cause.refusal().is_some() && self.exists(index).await => {
                    first_refusal.get_or_insert(Failure::cannot("update", object, cause));
                }
                Err(cause) if cause.refusal().is_some() && self.only_creates => {
                    first_refusal.get_or_insert(Failure::cannot("write", object, cause));
                }
                Err(cause) => {
                    first_failure.get_or_insert(Failure::cannot("write", object, cause));
                }
            }
        }
        if let Some(failure) = first_failure {
            return Err(failure);
        }
        if !crds.is_empty() {
            release.wait_until_ready(crds).await?;
            self.crds_written_at = Some(Instant::now());
        }
        Ok(first_refusal.map_or(WriteOutcome::AllWritten, WriteOutcome::Refused))
    }

    /// Sends the write of the rendered object with this index as a dry run.
    pub async fn dry_run(&self, index: usize) -> Result<HelmWritten, WriteError> {
        self.send(index, WriteKind::DryRun).await
    }

    /// Whether the rendered object with this index is known to exist, after its write has been refused.
    async fn exists(&self, index: usize) -> bool {
        let found = self.release.find_all(&[&self.rendering.objects[index]]).await;
        matches!(found.as_deref(), Ok([Some(_)]))
    }

    /// When this operation has changed the CRD that defines the kind of `object`, if it has.
    fn crd_changed_at(&self, object: &ObjectRef) -> Option<Instant> {
        let written_at = self.crds_written_at?;
        let is_changed = self.written().any(|(crd, HelmWritten { before, after, .. })| {
            kinds::is_crd(&crd.reference.gvk)
                && defines(after, &object.gvk)
                && before.as_ref().is_some_and(|before| !have_same_spec(before, after))
        });
        is_changed.then_some(written_at)
    }

    pub(super) fn is_repair(&self) -> bool {
        matches!(self.mode, Mode::Repair)
    }

    /// Writes the rendered object with this index, and warns if that undoes somebody's edit by hand.
    async fn send(&self, index: usize, kind: WriteKind) -> Result<HelmWritten, WriteError> {
        let release = self.release;
        let object = &self.rendering.objects[index];
        let previous_manifests = &self.previous_manifests[index];
        let mut body = object.body();
        if self.is_repair() {
            // The server has stored such a null as "", which a merge would remove.
            drop_nulls(&mut body, Schema::default());
        }
        if self.restores(index) {
            body = self.body_to_restore(index, &body).boxed().await?;
        }
        let call = &release.call_for_object(object.options.timeout);
        let context = release.cluster_context(call);
        let growth =
            self.grow_volumes(context, index, &mut body, kind == WriteKind::DryRun).await?;
        fill_null_labels_and_annotations(&mut body);
        let only_the_body = [&body];
        let write = HelmWrite {
            object: &object.reference,
            body: &release.id().mark(body.clone()),
            options: &object.options,
            method: self.write_method(index, &only_the_body),
            manifests: previous_manifests,
            is_incidental: self.is_repair() || self.operation == Operation::Rollback,
            may_overwrite: &|live| self.may_overwrite(index, live),
            awaits_deletion: self.operation == Operation::Install,
            found: if growth.is_recreated { LiveObject::Unknown } else { self.live_object(index) },
            crd_changed_at: self.crd_changed_at(&object.reference),
            dry_run: kind == WriteKind::DryRun,
        };
        let mut written = write.send(context).await?;
        growth.complete(&mut written.after);
        if !self.is_repair()
            && let Some(live) = &written.before
            && let Some(last_manifest) = previous_manifests.last()
        {
            let overwrite = Overwrite {
                seen: last_manifest,
                live,
                written: &written.after,
                inputs: &Value::Null,
                own_manager: MANAGER,
                is_imported: false,
            };
            warn_of_lost_edits(context, &object.reference, "upgrade", overwrite).await;
        }
        Ok(written)
    }

    /// Chooses how to write the rendered object with this index. A repair merges from `only_the_body` and
    /// not from the previous manifests, so that it removes no field.
    fn write_method<'m>(&'m self, index: usize, only_the_body: &'m [&'m Json]) -> HelmMethod<'m> {
        let earlier = &self.previous_manifests[index];
        let restore = self.restores(index);
        let is_forced = self.release.inputs.force_update && self.operation != Operation::Install;
        if is_forced && !self.is_repair() {
            HelmMethod::Replace
        } else if self.record.is_server_side() {
            HelmMethod::Apply { earlier, restore }
        } else if self.is_repair() {
            HelmMethod::Merge { earlier: only_the_body, restore: Restore::Everything }
        } else if restore || self.taken_over.contains(&index) {
            HelmMethod::Merge { earlier, restore: Restore::Everything }
        } else if earlier.is_empty() || self.previous.last_outcome != LastOutcome::Deployed {
            // What differs between two manifests is only enough if the first is known to be deployed.
            HelmMethod::Merge { earlier, restore: Restore::UnlessSetByOthers }
        } else {
            HelmMethod::Merge { earlier, restore: Restore::Nothing }
        }
    }
}
