//! Expands the PersistentVolumeClaims (PVCs) of a StatefulSet, and follows the storage driver's work.

use std::time::Duration;

use client::{ApiResource, Backoff};
use k8s::object::{Gvk, Json, Object, ObjectRef};
use k8s::refusal::Refusal;
use provider_core::growth::claims::{Claim, Progress, claims_of};
use provider_core::growth::saved::MANAGER;
use provider_core::growth::sizes::SizeChange;
use provider_core::suggest::some_of;
use tokio::time::Instant;

use crate::cluster::{Context, Verb, WriteError, Writer};

/// A kubelet looks at the volumes of a running pod every 60 to 90 seconds. A file system that has not
/// grown by then needs its pod restarted. Nothing in a PVC tells that sooner.
const KUBELET_PERIOD: Duration = Duration::from_secs(90);

const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// A message names at most so many PVCs.
const MAX_NAMED: usize = 10;

/// The PVCs of the claim templates that grow.
#[derive(Clone, Copy)]
pub struct Expansion<'a> {
    pub context: Context<'a>,
    /// The live StatefulSet.
    pub set: &'a Json,
    pub grown: &'a [SizeChange],
}

pub fn claim_resource() -> ApiResource {
    ApiResource::built_in("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
}

/// All PVCs of a namespace.
pub async fn list_claims(
    context: Context<'_>,
    namespace: Option<&str>,
) -> Result<Vec<Json>, client::Error> {
    let collection = claim_resource().collection(Some(namespace.unwrap_or("default")));
    let mut claims = Vec::new();
    let mut keep = |claim| claims.push(claim);
    context.api().list_each(context.budget(), &collection, false, &mut keep).await?;
    Ok(claims)
}

impl Expansion<'_> {
    /// Sends the expansion of each PVC as a dry run, so that none grows unless all can. A preview
    /// also names them.
    pub async fn check(&self, is_preview: bool) -> Result<(), WriteError> {
        let claims = self.claims().await?;
        if is_preview {
            self.announce(&claims);
        }
        for claim in &claims {
            self.warn_if_unbound(claim);
            match self.request_size(claim, true).await {
                Err(cause @ WriteError::CannotGrow(_))
                    if is_preview && self.class_changes_first(claim) =>
                {
                    self.context.call.warn(format!(
                        "The update will fail, unless its change to the StorageClass fixes this: {cause}"
                    ));
                }
                result => result?,
            }
        }
        Ok(())
    }

    /// Requests the new size for each PVC that does not have it.
    pub async fn expand(&self) -> Result<(), WriteError> {
        for claim in self.claims().await? {
            self.request_size(&claim, false).await?;
        }
        Ok(())
    }

    /// Like [`Self::expand`], for a replacement. It names each PVC that grows, and warns of each that can't.
    pub async fn expand_where_possible(&self, dry_run: bool) -> Result<(), client::Error> {
        let call = self.context.call;
        for claim in self.claims().await? {
            self.warn_if_unbound(&claim);
            let Some(patch) = claim.expansion() else { continue };
            let object = reference(&claim);
            let wanted = &claim.wanted;
            match self.send_patch(&claim, &patch, dry_run).await {
                Ok(()) if dry_run => call.info(format!("The update will grow {object} to {wanted}.")),
                Ok(()) => call.info(format!(
                    "Requested {wanted} for {object}. The update does not wait for its volume to grow."
                )),
                Err(cause) if cause.is_refusal(Refusal::is_object_missing) => {}
                Err(cause) => call.warn(format!(
                    "{object} can't grow to {wanted}, and keeps its size: {cause}\nOnce that is fixed, \
                     raise its size with `kubectl edit pvc`."
                )),
            }
        }
        Ok(())
    }

    /// Waits until each volume has grown, or can grow no further under its running pod. If the update
    /// `replaces_pods` anyway, their file systems grow with that.
    pub async fn wait(&self, replaces_pods: bool) -> Result<(), WriteError> {
        let call = self.context.call;
        let mut status = "the PersistentVolumeClaims could not be read".to_owned();
        let result = tokio::select! {
            biased;
            stop = call.budget.stopped() => Err(stop),
            followed = self.follow(replaces_pods, &mut status) => Ok(followed),
        };
        call.status("");
        result.unwrap_or_else(|stop| {
            Err(WriteError::CannotGrow(format!(
                "{stop} while its volumes were growing: {status}.\nThe StatefulSet is unchanged, and the next \
                 `pulumi up` waits again. To see what the storage driver reports, run `kubectl describe pvc`."
            )))
        })
    }

    /// The loop of [`Self::wait`], which keeps `status` up to date.
    async fn follow(&self, replaces_pods: bool, status: &mut String) -> Result<(), WriteError> {
        let call = self.context.call;
        let patience = KUBELET_PERIOD.min(call.budget.timeout() / 4);
        let mut driver_last_busy = Instant::now();
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        loop {
            let mut claims = self.claims().await?;
            claims.retain(Claim::is_bound);
            let mut done = 0;
            let mut waits_for_driver = None;
            let mut waits_for_kubelet = None;
            for claim in &claims {
                // It may have been made or bound since the others were expanded.
                self.request_size(claim, false).await?;
                let name = claim.name();
                match claim.progress() {
                    Progress::Infeasible(cause) if claim.expansion().is_none() => {
                        return Err(WriteError::CannotGrow(format!(
                            "the storage driver can't grow {} to {}: {}\nThe StatefulSet is unchanged. Put a \
                             size in the program that the driver can give.",
                            reference(claim),
                            claim.wanted,
                            call.show(&cause)
                        )));
                    }
                    Progress::Resizing(Some(error)) => {
                        waits_for_driver = Some(format!("{name}: {}", call.show(&error)));
                    }
                    Progress::Resizing(None) | Progress::Infeasible(_) => {
                        let line = format!("{name} is being resized to {}", claim.wanted);
                        waits_for_driver.get_or_insert(line);
                    }
                    Progress::FileSystemPending if claim.pod.is_some() && !replaces_pods => {
                        waits_for_kubelet.get_or_insert(format!(
                            "the file system of {name} has yet to grow, which may take a restart of its pod"
                        ));
                    }
                    Progress::Done | Progress::FileSystemPending | Progress::InUse => done += 1,
                }
            }
            if waits_for_driver.is_some() {
                driver_last_busy = Instant::now();
            }
            let waits_for_kubelet =
                waits_for_kubelet.filter(|_| driver_last_busy.elapsed() < patience);
            let Some(cause) = waits_for_driver.or(waits_for_kubelet) else {
                self.report_unfinished(&claims, replaces_pods);
                return Ok(());
            };
            *status = format!("{cause} ({done} of {} volumes grown)", claims.len());
            call.status(&*status);
            tokio::time::sleep(backoff.delay()).await;
        }
    }

    /// Says which volumes will have their new size only after something happens to their pods.
    fn report_unfinished(&self, claims: &[Claim], replaces_pods: bool) {
        let call = self.context.call;
        let namespace = self.set.namespace().unwrap_or_default();
        for claim in claims {
            let object = reference(claim);
            let wanted = &claim.wanted;
            match (claim.progress(), &claim.pod) {
                (Progress::FileSystemPending, Some(pod)) if !replaces_pods => call.warn(format!(
                    "{object} needs its pod restarted to finish growing to {wanted}.\nThe volume has grown, and \
                     its file system has not. When it suits you, run\n  kubectl delete pod {pod} --namespace {namespace}"
                )),
                (Progress::FileSystemPending, _) => call.info(format!(
                    "The file system of {object} grows to {wanted} when a pod next mounts it."
                )),
                (Progress::InUse, _) => call.warn(format!(
                    "{object} needs its pod stopped to grow to {wanted}.\nIts storage driver expands no volume \
                     that is in use. When it suits you, scale the StatefulSet down until the volume has grown."
                )),
                _ => {}
            }
        }
    }

    async fn claims(&self) -> Result<Vec<Claim>, client::Error> {
        let in_namespace = list_claims(self.context, self.set.namespace()).await?;
        Ok(claims_of(self.set, self.grown, in_namespace))
    }

    fn announce(&self, claims: &[Claim]) {
        let describe = |claim: &Claim| {
            let capacity = claim.capacity()?;
            let wanted = &claim.wanted;
            capacity
                .is_less_than(wanted)
                .then(|| format!("{} from {capacity} to {wanted}", claim.name()))
        };
        let growing: Vec<_> = claims.iter().filter_map(describe).collect();
        let Some(set) = self.set.object_ref() else { return };
        if !growing.is_empty() {
            self.context.call.info(format!(
                "The update will grow the PersistentVolumeClaims of {set}: {}. That restarts no pod.",
                some_of(&growing, MAX_NAMED)
            ));
        }
    }

    fn warn_if_unbound(&self, claim: &Claim) {
        if !claim.is_bound() && claim.requests_too_little() {
            self.context.call.warn(format!(
                "{} is not bound, so it can't grow to {}.\nOnce it is bound, raise its size with `kubectl edit pvc`.",
                reference(claim),
                claim.wanted
            ));
        }
    }

    /// Whether this preview has planned a write of the PVC's StorageClass, which a dry run can't see.
    fn class_changes_first(&self, claim: &Claim) -> bool {
        let Some(name) = claim.storage_class() else { return false };
        let class = ObjectRef::from_id(Gvk::new("storage.k8s.io/v1", "StorageClass"), name);
        // No resource has the empty URN, so a Release's own write of the class counts too.
        self.context.run.state().has_earlier_write("", &class)
    }

    async fn send_patch(
        &self,
        claim: &Claim,
        patch: &Json,
        dry_run: bool,
    ) -> Result<(), WriteError> {
        let object = reference(claim);
        let writer = Writer::new(self.context, &object, dry_run);
        let resource = claim_resource();
        writer.send(Verb::MergePatch, &resource, patch, MANAGER, Some(&claim.live)).await.map(drop)
    }

    /// Patches the PVC, if it needs that.
    async fn request_size(&self, claim: &Claim, dry_run: bool) -> Result<(), WriteError> {
        let Some(patch) = claim.expansion() else { return Ok(()) };
        let object = reference(claim);
        let Err(error) = self.send_patch(claim, &patch, dry_run).await else { return Ok(()) };
        let wanted = &claim.wanted;
        match error.refusal() {
            // A scale-down has just deleted it.
            Some(refusal) if refusal.is_object_missing() => Ok(()),
            Some(refusal) if refusal.says("must support resize") => {
                Err(WriteError::CannotGrow(match claim.storage_class() {
                    Some(class) => format!(
                        "{object} can't grow to {wanted}, since its StorageClass {class} does not allow volume \
                         expansion.\nIf its driver can expand volumes, set `allowVolumeExpansion: true` on the \
                         StorageClass. If not, put the old size back."
                    ),
                    None => format!(
                        "{object} can't grow to {wanted}, since it has no StorageClass.\nPut the old size back."
                    ),
                }))
            }
            _ => Err(error),
        }
    }
}

fn reference(claim: &Claim) -> ObjectRef {
    ObjectRef {
        gvk: claim_resource().gvk,
        namespace: claim.live.namespace().map(String::from),
        name: claim.name().into(),
    }
}
