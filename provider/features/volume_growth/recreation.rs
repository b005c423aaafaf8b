//! Deletes a StatefulSet without its pods and PersistentVolumeClaims (PVCs), and creates it again
//! with new sizes in its claim templates.
//!
//! A copy of the set is saved in a Secret first, and is removed last. Each step in between goes by
//! that copy and by what it finds on the cluster, so a later run can take over at any of them.

use std::time::Duration;

use client::{ApiResource, Backoff, Collection};
use k8s::object::{Json, Object, ObjectRef};
use k8s::refusal::Refusal;
use k8s::selector;
use k8s::views::Metadata;
use provider_core::growth::claims::has_outgrown;
use provider_core::growth::saved::{
    MANAGER, SavedSet, Stage, awaits_adoption, is_observed, secret_of,
};
use provider_core::growth::sizes::SizeChange;
use provider_core::options::Propagation;
use provider_core::safety::Guard;
use serde_json::json;

use super::expansion::{claim_resource, list_claims};
use crate::cluster::{
    Context, Deleted, Deletion, LiveObject, Seen, Verb, WriteError, Writer, retry_while_blocked,
};

/// How often the copy is saved again, because the StatefulSet has changed before its delete.
const MAX_ATTEMPTS: usize = 10;

/// How long the work goes on after Ctrl-C or a timeout, so that the pods are not left without their StatefulSet.
const TIME_TO_FINISH: Duration = Duration::from_secs(10);

/// How long the controller may go on writing a status that it has worked out from its cache.
const CACHE_LAG: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Recreation<'a> {
    context: Context<'a>,
    object: &'a ObjectRef,
}

fn set_resource() -> ApiResource {
    ApiResource::built_in("apps/v1", "StatefulSet", "statefulsets")
}

fn secret_resource() -> ApiResource {
    ApiResource::built_in("v1", "Secret", "secrets")
}

impl<'a> Recreation<'a> {
    pub fn new(context: Context<'a>, object: &'a ObjectRef) -> Self {
        Self { context, object }
    }

    pub async fn read_set(&self) -> Result<Option<Json>, client::Error> {
        self.context.api().get(self.context.budget(), set_resource().at(self.object)).await
    }

    /// The copy that a growth has saved and not yet removed. An identity that may not read Secrets
    /// finds none, and [`Self::check`] keeps it from saving one.
    pub async fn read_saved(&self) -> Result<Option<SavedSet>, client::Error> {
        match self.read_secret().await {
            Err(error) if error.code() == Some(403) => Ok(None),
            secret => Ok(secret?.as_ref().and_then(SavedSet::from_secret)),
        }
    }

    /// For an identity that may not read the saved copy: whether the PVCs show that a growth has deleted
    /// the StatefulSet. `stored` is that set as the state has it. The answer is no for any other identity.
    pub async fn is_shown_by_claims(&self, stored: &Json) -> Result<bool, client::Error> {
        match self.read_secret().await {
            Err(error) if error.code() == Some(403) => {}
            secret => return secret.map(|_| false),
        }
        match list_claims(self.context, self.object.namespace.as_deref()).await {
            Err(error) if error.code() == Some(403) => Ok(false),
            claims => Ok(claims?.iter().any(|claim| has_outgrown(stored, claim))),
        }
    }

    async fn read_secret(&self) -> Result<Option<Json>, client::Error> {
        let secret = secret_of(self.object);
        self.context.api().get(self.context.budget(), secret_resource().at(&secret)).await
    }

    /// Fails if the `live` StatefulSet could be deleted but not created again. It changes nothing.
    pub async fn check(&self, live: &Json, grown: &[SizeChange]) -> Result<(), WriteError> {
        let finalizers = Metadata(live).finalizers();
        if !finalizers.is_empty() {
            return Err(WriteError::CannotGrow(format!(
                "to grow its volumes it must be deleted and created again, and its finalizers would hold that \
                 up ({}).\nRemove them for this update, or put the old size back.",
                finalizers.join(", ")
            )));
        }
        let secret = secret_of(self.object);
        if self.read_secret().await?.is_some_and(|found| SavedSet::from_secret(&found).is_none()) {
            return Err(WriteError::CannotGrow(format!(
                "to grow its volumes, a copy of it must be saved in {secret}, but that name is taken.\n\
                 Move the data of that Secret to one of another name, and then delete it."
            )));
        }
        let saved = SavedSet::new(live, grown, &[]);
        self.dry_run_create(&secret, &secret_resource(), &saved.to_secret(&secret)).await?;
        self.dry_run_create(self.object, &set_resource(), &saved.body()).await
    }

    async fn dry_run_create(
        &self,
        object: &ObjectRef,
        resource: &ApiResource,
        body: &Json,
    ) -> Result<(), WriteError> {
        // The server runs admission and validation before it finds that the name is taken. The old
        // StatefulSet counts against a quota only until it is deleted.
        let is_harmless = |refusal: &Refusal| {
            refusal.is_already_exists() || (refusal.exceeds_quota() && object == self.object)
        };
        let writer = Writer::new(self.context, object, true);
        match writer.send(Verb::Create, resource, body, MANAGER, None).await {
            Err(error) if !error.is_refusal(is_harmless) => Err(error),
            _ => Ok(()),
        }
    }

    /// Gives the claim templates their new sizes, and returns the new StatefulSet.
    pub async fn run(&self, grown: &[SizeChange]) -> Result<Json, WriteError> {
        let Context { call, .. } = self.context;
        if call.budget.is_cancelled() {
            return Err(WriteError::CannotGrow("the update was cancelled".into()));
        }
        let uncancelled = &call.with_budget(call.budget.uncancelled(call.budget.timeout()));
        let this = Recreation::new(Context { call: uncancelled, ..self.context }, self.object);
        let work = async {
            let saved = this.save_and_delete(grown).await?;
            this.finish(&saved).await.map_err(|cause| self.unfinished(cause))
        };
        let time_is_up = async {
            let stop = call.budget.stopped().await;
            tokio::time::sleep(TIME_TO_FINISH).await;
            stop
        };
        tokio::select! {
            created = work => created,
            stop = time_is_up => Err(self.unfinished(stop)),
        }
    }

    /// Finishes what an earlier run has begun. Returns whether there was anything.
    pub async fn finish_interrupted(&self) -> Result<bool, WriteError> {
        let Some(saved) = self.read_saved().await? else { return Ok(false) };
        self.finish(&saved).await.map_err(|cause| self.unfinished(cause))?;
        Ok(true)
    }

    fn unfinished(&self, cause: impl std::fmt::Display) -> WriteError {
        WriteError::CannotGrow(format!(
            "it must be created again to get its new sizes, and that has not finished: {cause}\nIts pods and volumes are untouched. \
             The next `pulumi up` goes on from the copy in {}.",
            secret_of(self.object)
        ))
    }

    /// Saves the StatefulSet, and deletes exactly the version that it has saved. So no change by
    /// somebody else is lost, such as an autoscaler's.
    async fn save_and_delete(&self, grown: &[SizeChange]) -> Result<SavedSet, WriteError> {
        let resource = set_resource();
        let deletion = Deletion {
            propagation: Propagation::Orphan,
            ..Deletion::new(self.context, &resource, self.object)
        };
        let mut backoff = Backoff::up_to(Duration::from_secs(2));
        let mut next = self.read_set().await?.filter(|live| !live.is_being_deleted());
        for _ in 0..MAX_ATTEMPTS {
            let live = next.ok_or(WriteError::Missing)?;
            let claims = list_claims(self.context, live.namespace()).await?;
            let saved = SavedSet::new(&live, grown, &claims);
            self.save(&saved).await?;
            match deletion.run(Seen::Exactly(&live)).await {
                Ok(Deleted::Accepted(_)) => return Ok(saved),
                Ok(Deleted::Absent | Deleted::Spared(_)) => {}
                Err(error) if error.is_refusal(Refusal::is_forbidden) => {
                    self.remove_saved().await?;
                    return Err(error);
                }
                Err(error) => return Err(self.unfinished(error)),
            }
            // Either the set has changed, or the reply to a first try of the delete was lost.
            tokio::time::sleep(backoff.delay()).await;
            next = self.read_set().await?;
            if saved.stage(next.as_ref()) != Stage::NotDeleted {
                return Ok(saved);
            }
        }
        self.remove_saved().await?;
        Err(WriteError::CannotGrow(
            "it keeps changing, so no copy of it could be saved. Run `pulumi up` again once it has settled".into(),
        ))
    }

    async fn save(&self, saved: &SavedSet) -> Result<(), WriteError> {
        let secret = secret_of(self.object);
        let body = &saved.to_secret(&secret);
        let writer = Writer::new(self.context, &secret, false);
        match writer.send(Verb::Create, &secret_resource(), body, MANAGER, None).await {
            Err(error) if error.is_refusal(Refusal::is_already_exists) => {
                writer.send(Verb::Update, &secret_resource(), body, MANAGER, None).await.map(drop)
            }
            created => created.map(drop),
        }
    }

    async fn remove_saved(&self) -> Result<(), WriteError> {
        let secret = secret_of(self.object);
        let resource = secret_resource();
        let deletion =
            Deletion { guard: Guard::Off, ..Deletion::new(self.context, &resource, &secret) };
        deletion.run(Seen::Never).await.map(drop)
    }

    /// Takes the steps that are left after the `saved` copy was made, and returns the StatefulSet.
    async fn finish(&self, saved: &SavedSet) -> Result<Json, WriteError> {
        let mut live = self.read_set().await?;
        if let Stage::Terminating | Stage::Gone = saved.stage(live.as_ref()) {
            // The garbage collector orphans only the PVCs that it has heard of. It would delete one
            // that the controller gave its owner just before the delete.
            if saved.may_own_claims() {
                self.patch_claims(|claim| saved.orphan(claim)).await?;
            }
            if let Some(terminating) = live {
                self.wait_until_gone(terminating).await?;
            }
            live = Some(self.create(saved).await?);
        }
        let mut live = live.ok_or(WriteError::Missing)?;
        if saved.stage(Some(&live)) == Stage::Created {
            self.wait_for_adoption().await?;
            if saved.may_own_claims() {
                self.patch_claims(|claim| saved.adopt(claim, &live)).await?;
            }
            self.restore_current_revision(saved).await?;
            live = self.restore_field_managers(saved).await?;
        }
        self.remove_saved().await?;
        Ok(live)
    }

    async fn wait_until_gone(&self, terminating: Json) -> Result<(), WriteError> {
        let Context { cluster, call, .. } = self.context;
        let resource = self.context.resolve(&set_resource().gvk).await?;
        let gone = cluster.waiter.until_gone(call, &resource, self.object, terminating).await;
        gone.map_err(|unready| WriteError::CannotGrow(unready.message))
    }

    async fn create(&self, saved: &SavedSet) -> Result<Json, WriteError> {
        let writer = &Writer::new(self.context, self.object, false);
        let body = &saved.body();
        let create = |_| async move {
            match writer.send(Verb::Create, &set_resource(), body, MANAGER, None).await {
                // The reply to a first try was lost, or somebody else has created it.
                Err(error) if error.is_refusal(Refusal::is_already_exists) => {
                    self.read_set().await?.ok_or(error)
                }
                created => created,
            }
        };
        let (_, created) = retry_while_blocked(self.context, self.object, false, create).await?;
        Ok(created)
    }

    /// Waits until the controller has given the new StatefulSet its pods. Until then, its status says
    /// nothing of them, and deleting it would leave them running.
    async fn wait_for_adoption(&self) -> Result<(), WriteError> {
        let Context { call, .. } = self.context;
        let mut backoff = Backoff::up_to(Duration::from_secs(2));
        loop {
            let set = self.read_set().await?.ok_or(WriteError::Missing)?;
            if is_observed(&set) && !self.has_orphaned_pods(&set).await? {
                call.status("");
                return Ok(());
            }
            call.status("Waiting for the StatefulSet controller to adopt the running pods");
            tokio::time::sleep(backoff.delay()).await;
        }
    }

    /// An identity that may not list pods goes by the StatefulSet's status alone.
    async fn has_orphaned_pods(&self, set: &Json) -> Result<bool, client::Error> {
        let all = ApiResource::built_in("v1", "Pod", "pods").collection(set.namespace());
        let pods = Collection { label_selector: selector::of_workload(set), ..all };
        let mut has_orphans = false;
        let mut visit = |pod: Json| has_orphans |= awaits_adoption(set, &pod);
        match self.context.api().list_each(self.context.budget(), &pods, true, &mut visit).await {
            Err(error) if error.code() != Some(403) => Err(error),
            _ => Ok(has_orphans),
        }
    }

    /// Sends each PVC of the namespace the merge patch that `patch_for` gives, if it gives one.
    async fn patch_claims(
        &self,
        patch_for: impl Fn(&Json) -> Option<Json>,
    ) -> Result<(), WriteError> {
        let resource = &claim_resource();
        let patch_for = &patch_for;
        for claim in list_claims(self.context, self.object.namespace.as_deref()).await? {
            let Some(object) = claim.object_ref() else { continue };
            let writer = &Writer::new(self.context, &object, false);
            let patch = |latest: Option<Json>| async move {
                let Some(patch) = latest.as_ref().and_then(patch_for) else { return Ok(()) };
                let live = latest.as_ref();
                writer.send(Verb::MergePatch, resource, &patch, MANAGER, live).await.map(drop)
            };
            writer.on_latest(resource, LiveObject::Exists(&claim), patch).await?;
        }
        Ok(())
    }

    /// In the middle of a rollout, as under a partition, only the status says which revision the pods
    /// that are not updated yet must keep. A create can't set the status.
    async fn restore_current_revision(&self, saved: &SavedSet) -> Result<(), WriteError> {
        let status = ApiResource::built_in("apps/v1", "StatefulSet", "statefulsets/status");
        let writer = Writer::new(self.context, self.object, false);
        for _ in 0..MAX_ATTEMPTS {
            let live = self.read_set().await?.ok_or(WriteError::Missing)?;
            let Some(revision) = saved.forgotten_revision(&live) else { return Ok(()) };
            let patch = json!({"status": {"currentRevision": revision}});
            match writer.send(Verb::MergePatch, &status, &patch, MANAGER, Some(&live)).await {
                Err(error) if error.is_refusal(Refusal::is_forbidden) => break,
                patched => patched?,
            };
            tokio::time::sleep(CACHE_LAG).await;
        }
        self.context.call.warn(format!(
            "{} no longer has its earlier revision in its status, since that could not be patched.\nA pod that still \
             has that revision gets the new one if it is deleted, also below a partition.",
            self.object
        ));
        Ok(())
    }

    async fn restore_field_managers(&self, saved: &SavedSet) -> Result<Json, WriteError> {
        let resource = &set_resource();
        let writer = &Writer::new(self.context, self.object, false);
        let restore = |live: Option<Json>| async move {
            let live = live.ok_or(WriteError::Missing)?;
            writer.set_field_managers(resource, &live, saved.field_managers(&live), MANAGER).await
        };
        writer.on_latest(resource, LiveObject::Unknown, restore).await
    }
}
