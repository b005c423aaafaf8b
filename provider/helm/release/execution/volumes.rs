//! Where a release calls [`volume_growth`], for its StatefulSets.

use k8s::object::Json;
use provider_core::growth::sizes::has_claim_templates;
use provider_core::helm::plan::Operation;

use super::{Execution, Mode, Reason};
use crate::cluster::{Context, WriteError};
use crate::features::volume_growth::{self, GrowingWrite, Prepared};
use crate::helm::release::render::ReleaseObject;
use crate::helm::release::{Failure, Release};

impl Execution<'_> {
    /// Comes before the write of the rendered object with this index, whose `body` it may change.
    pub(super) async fn grow_volumes(
        &self,
        context: Context<'_>,
        index: usize,
        body: &mut Json,
        dry_run: bool,
    ) -> Result<Prepared, WriteError> {
        let object = &self.rendering.objects[index];
        // The release that a create replaces will have gone by the time of the real install.
        let is_preview_of_create = dry_run && self.release.is_create();
        if is_preview_of_create || !has_claim_templates(&object.reference.gvk, body) {
            return Ok(Prepared::default());
        }
        // A revision that has failed does not count, so that its larger size can be taken back.
        let key = object.reference.key();
        let deployed = self.previous.base.iter().find(|old| old.reference.key() == key);
        let growing = GrowingWrite {
            context,
            object: &object.reference,
            options: &object.options,
            declared_before: &Vec::from_iter(deployed.map(ReleaseObject::body)),
            ignored: &[],
            is_incidental: matches!(self.mode, Mode::Repair)
                || self.operation == Operation::Rollback,
            dry_run,
            is_own: &|live| self.may_overwrite(index, live),
        };
        growing.prepare(body).await
    }
}

impl Release<'_> {
    /// Finishes any interrupted growth of these objects, if they are about to be deleted for this `reason`.
    pub(super) async fn finish_growths(
        &self,
        objects: &[&ReleaseObject],
        reason: Reason,
    ) -> Result<(), Failure> {
        let is_only_planned = matches!(reason, Reason::Replacement | Reason::WillBeDropped);
        if is_only_planned {
            return Ok(());
        }
        for ReleaseObject { reference, manifest, options, .. } in objects {
            let call = &self.call_for_object(options.timeout);
            volume_growth::finish_interrupted(self.cluster_context(call), reference, manifest)
                .await
                .map_err(|cause| {
                    Failure::cannot("finish growing the volumes of", reference, cause)
                })?;
        }
        Ok(())
    }
}
