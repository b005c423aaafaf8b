//! Changing an object that exists.

use client::ApiResource;
use k8s::kinds;
use k8s::lists::remove_repeats;
use k8s::managed_fields::is_kubectl;
use k8s::object::{Json, Object};
use k8s::refusal::Refusal;
use provider_core::config::ApplyMode;
use provider_core::helm::ownership::{ReleaseId, is_helm};
use provider_core::resource::ownership::{self, FieldManager, Inheritance};
use provider_core::resource::replicas::keeps_replicas;
use provider_core::safety::added_keys::AddedKey;
use provider_core::safety::deletes_claims_when_scaled;

use super::ObjectWriter;
use crate::cluster::{LiveObject, Verb, WriteError};
use crate::features::volume_growth::{self, GrowingWrite, Prepared};
use crate::model::{Method, Update};
use crate::object::already_exists;

/// One attempt at a write over the `live` object.
#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    pub resource: &'a ApiResource,
    pub body: &'a Json,
    pub live: &'a Json,
    pub manager: FieldManager<'a>,
    /// `None` for a resource that has no state yet.
    pub update: Option<&'a Update>,
}

impl Attempt<'_> {
    /// Whether the write may take conflicting fields from this field manager. Only
    /// the first write of a Patch or an upsert yields to kubectl.
    fn may_take_from(&self, name: &str) -> bool {
        let is_first = self.update.is_none() && self.manager.inherits == Inheritance::Nothing;
        (is_kubectl(name) && !is_first) || self.manager.inherits_from(self.live, name)
    }
}

impl ObjectWriter<'_> {
    /// Writes `body` over the latest version of the resource's own object, and gives the result. If
    /// that is a StatefulSet with larger claim templates, its volumes grow first.
    pub async fn update(
        &self,
        resource: &ApiResource,
        mut body: Json,
        update: &Update,
    ) -> Result<Json, WriteError> {
        let growing = GrowingWrite {
            context: self.context,
            object: self.object(),
            options: &self.desired.options,
            declared_before: &volume_growth::declared_before(&update.old),
            ignored: &update.ignored,
            is_incidental: update.is_rollback,
            dry_run: self.is_dry_run(),
            is_own: &|live| check_owner(update, live).is_ok(),
        };
        let prepared = match self.desired.method {
            Method::Object(_) => growing.prepare(&mut body).await?,
            Method::Patch => Prepared::default(),
        };
        let mut written = self.write_update(resource, body, update).await?;
        prepared.complete(&mut written);
        Ok(written)
    }

    async fn write_update(
        &self,
        resource: &ApiResource,
        body: Json,
        update: &Update,
    ) -> Result<Json, WriteError> {
        let body = self.prepare(resource, body).await?;
        let manager = update.field_manager();
        let stored = update.old.state.metadata();
        let refused = match self.dry_run_unread(resource, &body, update, &stored).await {
            Some(Ok(result)) => return Ok(result),
            Some(Err(error)) if error.is_refusal(Refusal::is_invalid) => Some(error),
            Some(Err(error)) if !error.is_refusal(may_depend_on_managers) => return Err(error),
            Some(Err(_)) | None => None,
        };
        let write = |live: Json| {
            let mut body = body.clone();
            let stored = &stored;
            let refused = refused.clone();
            async move {
                check_owner(update, &live)?;
                let added_keys = self.added_keys(&body, &live, &update.ignored);
                let leaves: Vec<_> = added_keys.iter().map(AddedKey::path).collect();
                // Without its fields, an unchanged list that is owned whole, such as claim
                // templates, would conflict.
                let former_owner = ownership::former_owner(&live, manager.name)
                    .filter(|_| manager.inherits == Inheritance::Imported);
                let former = former_owner.unwrap_or(manager.former);
                let manager = FieldManager { former, leaves: &leaves, ..manager };
                let warning = self.leave_to_others(&mut body, &live, update, &added_keys).await?;
                let attempt =
                    Attempt { resource, body: &body, live: &live, manager, update: Some(update) };
                let refused = refused.filter(|_| live.uid() == stored.uid());
                let written = self.write_over(attempt, refused).await?;
                // A Diff makes dry runs too, and has nothing to say.
                if !self.is_dry_run() {
                    self.report(update, &live, &written, warning).await;
                }
                Ok(written)
            }
        };
        let written = self.on_latest(resource, write).await?;
        let is_first_write =
            update.old.state.imported.is_some() && self.desired.method != Method::Patch;
        if is_first_write && !self.is_dry_run() && has_former_owner(&stored) {
            return Ok(self.mark_as_taken_over(resource, written).await);
        }
        Ok(written)
    }

    /// Reads the object, and fails if it is missing or has become another resource's.
    pub async fn read_and_check_owner(
        &self,
        resource: &ApiResource,
        update: &Update,
    ) -> Result<Json, WriteError> {
        let live = self.writer.read(resource).await?.ok_or(WriteError::Missing)?;
        check_owner(update, &live)?;
        Ok(live)
    }

    /// A dry run in one request, for an object whose managers need no change. `None` if it must be
    /// read first.
    async fn dry_run_unread(
        &self,
        resource: &ApiResource,
        body: &Json,
        update: &Update,
        stored: &Json,
    ) -> Option<Result<Json, WriteError>> {
        let manager = update.field_manager();
        let is_settled = |object: &Json| manager.migrate(object, body).is_none();
        let old = &update.old.state;
        // What a CRD's objects would lose is judged by its live schemas.
        let is_plain_apply =
            !self.is_client_side() && !kinds::is_crd(&resource.gvk) && update.ignored.is_empty();
        if !self.is_dry_run() || !is_plain_apply || stored.uid().is_none() || !is_settled(stored) {
            return None;
        }
        let is_imported_from_a_resource =
            old.imported.is_some() && ownership::is_written_by_pulumi(stored);
        let old_policy =
            old.live.at(&["spec", "persistentVolumeClaimRetentionPolicy", "whenScaled"]);
        let may_delete_claims =
            deletes_claims_when_scaled(body) || old_policy.text() == Some("Delete");
        if is_imported_from_a_resource || may_delete_claims {
            return None;
        }
        let attempt = Attempt { resource, body, live: stored, manager, update: None };
        match self.apply(attempt).await {
            // The result shows that the state is out of date, or that the replicas may be an
            // autoscaler's.
            Ok(result) if !is_settled(&result) || !keeps_replicas(&result, &old.live) => None,
            result => Some(result),
        }
    }

    /// Upsert: applies over somebody's object, and marks it, so that its former resource does not
    /// delete it.
    pub(super) async fn adopt(
        &self,
        resource: &ApiResource,
        body: &Json,
        live: &Json,
    ) -> Result<Json, WriteError> {
        let former_owner = ownership::former_owner(live, &self.desired.manager);
        let had_the_object = |manager: &str| is_helm(manager) || Some(manager) == former_owner;
        let applied = match self.first_apply(resource, body).await {
            // Neither is a controller, which would write its values back.
            Err(error)
                if error.is_refusal(|refusal| refusal.conflicts_only_with(had_the_object)) =>
            {
                let verb = Verb::Apply { force: true };
                self.writer.send(verb, resource, body, &self.desired.manager, None).await
            }
            applied => applied,
        };
        let applied = match applied {
            // In the preview of a replacement, the object that is in the way will have gone.
            Err(WriteError::Api(error))
                if self.is_dry_run() && matches!(error.code(), Some(409 | 422)) =>
            {
                return Err(already_exists::error(self.context, None));
            }
            applied => applied?,
        };
        if self.is_dry_run() {
            return Ok(applied);
        }
        Ok(self.mark_as_taken_over(resource, applied).await)
    }

    /// Keeps the resource or the Release that had the `written` object before from deleting it, in
    /// any stack.
    async fn mark_as_taken_over(&self, resource: &ApiResource, written: Json) -> Json {
        let manager = &self.desired.manager;
        let mark = |live: Json| async move {
            let entries = ownership::mark_adopted(&live, manager);
            self.writer.set_field_managers(resource, &live, entries, manager).await
        };
        self.on_latest(resource, mark).await.unwrap_or_else(|error| {
            let object = self.object();
            self.context
                .call
                .warn(format!("{object} could not be marked as taken over by this resource ({error}), so its \
                    former resource or Helm release may still delete it. Set `retainOnDelete` on that \
                    resource before you remove it."));
            written
        })
    }

    /// The first apply of a Patch, or of an upsert, which takes no fields from other managers.
    pub(super) async fn first_apply(
        &self,
        resource: &ApiResource,
        body: &Json,
    ) -> Result<Json, WriteError> {
        let manager = FieldManager::renamed(&self.desired.manager, &self.desired.manager);
        let verb = Verb::Apply { force: self.force };
        let may_work_as_merge =
            |refusal: &Refusal| refusal.is_invalid() || refusal.is_only_of_apply();
        let error = match self.writer.send(verb, resource, body, manager.name, None).await {
            Err(error) if error.is_refusal(may_work_as_merge) => error,
            result => return result,
        };
        let refused = &Some(error.clone()).filter(|error| error.is_refusal(Refusal::is_invalid));
        let write = |live: Json| async move {
            let attempt = Attempt { resource, body, live: &live, manager, update: None };
            self.write_over(attempt, refused.clone()).await
        };
        match self.on_latest(resource, write).await {
            // A preview has not made the object that a Patch is for.
            Err(WriteError::Missing) if !self.is_dry_run() => Err(error),
            result => result,
        }
    }

    /// [`Writer::on_latest`](crate::cluster::Writer::on_latest), for an object that must exist.
    pub(super) async fn on_latest<F>(
        &self,
        resource: &ApiResource,
        write: impl Fn(Json) -> F,
    ) -> Result<Json, WriteError>
    where
        F: Future<Output = Result<Json, WriteError>>,
    {
        let write = &write;
        let on_existing =
            |live: Option<Json>| async move { write(live.ok_or(WriteError::Missing)?).await };
        self.writer.on_latest(resource, LiveObject::Unknown, on_existing).await
    }

    /// Writes over the live object. It first migrates the fields of former field managers, and then
    /// applies. Where an apply can't make the change, it sends a merge patch.
    ///
    /// `refused` is the answer to an apply of this body, if there has been one already.
    pub(super) async fn write_over(
        &self,
        attempt: Attempt<'_>,
        refused: Option<WriteError>,
    ) -> Result<Json, WriteError> {
        let Attempt { resource, body, live, manager, .. } = attempt;
        if self.is_client_side() {
            return self.merge(attempt, None).await;
        }
        let new_entries = manager.migrate(live, body);
        let skips_migration = new_entries.is_some() && self.is_dry_run();
        let migrated = match new_entries {
            Some(entries) if !skips_migration => {
                let own_manager = &self.desired.manager;
                Some(self.writer.set_field_managers(resource, live, entries, own_manager).await?)
            }
            _ => None,
        };
        let attempt = Attempt { live: migrated.as_ref().unwrap_or(live), ..attempt };
        let result = match refused {
            Some(error) => Err(error),
            None => self.apply(attempt).await,
        };
        let may_take =
            |refusal: &Refusal| refusal.conflicts_only_with(|name| attempt.may_take_from(name));
        let result = match result {
            Err(error) if !skips_migration && error.is_refusal(may_take) => {
                self.writer.apply_over_hand_edits(resource, body, attempt.live, manager.name).await
            }
            result => result,
        };

        // A dry run can't migrate, so it keeps fields and meets conflicts that the real update will not.
        let is_of_former_managers =
            |refusal: &Refusal| refusal.is_invalid() || refusal.is_denial() || may_take(refusal);
        match result {
            Ok(_) if skips_migration => self.merge(attempt, None).await,
            Err(error) if skips_migration && error.is_refusal(is_of_former_managers) => {
                self.merge(attempt, None).await
            }
            Err(error) if error.is_refusal(Refusal::is_invalid) => {
                self.merge(attempt, Some(error)).await
            }
            Err(error)
                if error.is_refusal(Refusal::is_only_of_apply)
                    && self.desired.method != Method::Patch =>
            {
                self.check_conflicts(attempt).await?;
                self.merge(attempt, None).await
            }
            result => self.remove_dropped(attempt, result?).await,
        }
    }

    /// One server-side apply to the object of the attempt, and to no later one of its name.
    pub(super) async fn apply(&self, attempt: Attempt<'_>) -> Result<Json, WriteError> {
        let mut body = attempt.body.clone();
        // With the UID, an object that was deleted a moment ago is not created again.
        body["metadata"]["uid"] = attempt.live["metadata"]["uid"].clone();
        let verb = Verb::Apply { force: self.is_forced(attempt) };
        self.writer
            .send(verb, attempt.resource, &body, attempt.manager.name, Some(attempt.live))
            .await
    }

    /// Whether an apply takes over every field that conflicts.
    fn is_forced(&self, attempt: Attempt<'_>) -> bool {
        let Attempt { resource, live, update, .. } = attempt;
        let has_no_managers = update.is_some() && ownership::writers(live).is_empty();
        // Go replaces a CRD whole, so programs count on there being no conflicts on one.
        let owns_crd = kinds::is_crd(&resource.gvk) && self.desired.method != Method::Patch;
        self.force || has_no_managers || owns_crd
    }

    /// Fails if the body conflicts with another field manager. A merge patch meets no conflicts, so
    /// this sends a dry run of an apply, without the repeated list elements that an apply refuses.
    async fn check_conflicts(&self, attempt: Attempt<'_>) -> Result<(), WriteError> {
        let Attempt { resource, manager, .. } = attempt;
        if self.is_forced(attempt) {
            return Ok(());
        }
        let mut body = attempt.body.clone();
        remove_repeats(&mut body, self.context.openapi(&resource.gvk).await?.schema(&resource.gvk));
        let Err(error) =
            self.writer.send(Verb::CheckConflicts, resource, &body, manager.name, None).await
        else {
            return Ok(());
        };
        // Any other refusal is of a body that is not the one to be written.
        let may_go_on = |refusal: &Refusal| {
            !refusal.is_transient()
                && refusal
                    .conflicts()
                    .iter()
                    .all(|conflict| attempt.may_take_from(&conflict.manager))
        };
        if error.is_refusal(may_go_on) { Ok(()) } else { Err(error) }
    }

    pub(super) fn is_client_side(&self) -> bool {
        self.desired.method == Method::Object(ApplyMode::ClientSide)
    }
}

/// An update must not make another resource's object ours. A Patch, and an upsert, write to anybody's.
fn check_owner(update: &Update, live: &Json) -> Result<(), WriteError> {
    let Update { old, desired, .. } = update;
    if !desired.method.writes_to_any_object()
        && ownership::was_recreated_by_another_resource(live, old.manager(), &old.state.metadata())
    {
        return Err(WriteError::MadeAnew);
    }
    Ok(())
}

/// Whether an imported object came from a Pulumi resource or from a Helm release, either of which
/// may still have it.
fn has_former_owner(stored: &Json) -> bool {
    ownership::is_written_by_pulumi(stored) || ReleaseId::named_by(stored).is_some()
}

/// Whether a look at the live object may lead to another answer.
fn may_depend_on_managers(refusal: &Refusal) -> bool {
    refusal.is_conflict() || refusal.is_only_of_apply()
}
