//! Changing an object that exists.

use client::ApiResource;
use k8s::kinds;
use k8s::lists::remove_repeats;
use k8s::managed_fields::is_kubectl;
use k8s::object::{Json, Object};
use k8s::refusal::Refusal;
use provider_core::config::ApplyMode;
use provider_core::helm::ownership::is_helm;
use provider_core::resource::ownership::{self, FieldManager, Inheritance};
use provider_core::resource::replicas::keeps_count;

use super::{Verb, WriteError, Writer};
use crate::object::{Method, Update};

/// How often a write is worked out again because a controller changed the object in between.
pub(super) const RACES: usize = 10;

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
    /// Whether a conflict with this manager is none. Only the first write of a Patch or an upsert yields to kubectl.
    fn may_take_from(&self, name: &str) -> bool {
        let is_first = self.update.is_none() && self.manager.inherits == Inheritance::Nothing;
        is_kubectl(name) && !is_first || self.manager.inherits_from(self.live, name)
    }
}

impl Writer<'_> {
    pub async fn update(
        &self,
        resource: &ApiResource,
        body: Json,
        update: &Update,
    ) -> Result<Json, WriteError> {
        let (body, manager) = (self.prepare(resource, body).await?, update.field_manager());
        let stored = update.old.state.metadata();
        let refused = match self.dry_run_unread(resource, &body, update, &stored).await {
            Some(Ok(result)) => return Ok(result),
            Some(Err(error)) if error.is_refusal(Refusal::is_invalid) => Some(error),
            Some(Err(error)) if !error.is_refusal(may_depend_on_managers) => {
                return Err(error.into());
            }
            Some(Err(_)) | None => None,
        };
        let write = |live: Json| {
            let (mut body, stored, refused) = (body.clone(), &stored, refused.clone());
            async move {
                check_own(update, &live)?;
                let warning = self.leave_to_others(&mut body, &live, update).await?;
                let attempt =
                    Attempt { resource, body: &body, live: &live, manager, update: Some(update) };
                let refused = refused.filter(|_| live.uid() == stored.uid());
                let written = self.write_over(attempt, refused).await?;
                // A Diff makes dry runs too, and has nothing to say.
                if !self.dry_run {
                    self.report(update, &live, &written, warning).await;
                }
                Ok(written)
            }
        };
        self.on_latest(resource, write).await
    }

    /// For an update that has nothing to write.
    pub async fn read_own(
        &self,
        resource: &ApiResource,
        update: &Update,
    ) -> Result<Json, WriteError> {
        let live = self.read(resource).await?.ok_or(WriteError::Missing)?;
        check_own(update, &live).map(|()| live)
    }

    /// A dry run in one request, for an object whose managers need no change. `None` if it must be read first.
    async fn dry_run_unread(
        &self,
        resource: &ApiResource,
        body: &Json,
        update: &Update,
        stored: &Json,
    ) -> Option<Result<Json, client::Error>> {
        let manager = update.field_manager();
        let is_settled = |object: &Json| manager.migrate(object, body).is_none();
        if !self.dry_run
            || self.is_client_side()
            || kinds::is_beta_crd(&resource.gvk)
            || !update.ignored.is_empty()
            || !is_settled(stored)
        {
            return None;
        }
        stored.uid()?;
        let result =
            self.apply(Attempt { resource, body, live: stored, manager, update: None }).await;
        let is_final =
            |result: &Json| is_settled(result) && keeps_count(result, &update.old.state.live);
        Some(result).filter(|result| result.as_ref().ok().is_none_or(is_final))
    }

    /// Upsert: applies over somebody's object, and marks it, so that its former resource does not delete it.
    pub(super) async fn adopt(
        &self,
        resource: &ApiResource,
        body: &Json,
    ) -> Result<Json, WriteError> {
        let is_with_helm = |refusal: &Refusal| refusal.conflicts_only_with(is_helm);
        let applied = match self.apply_anew(resource, body).await {
            // Helm is no controller, which would write its values back.
            Err(error) if error.refusal().is_some_and(is_with_helm) => Ok(self
                .send(Verb::Apply { force: true }, resource, body, &self.desired.manager)
                .await?),
            applied => applied,
        };
        let applied = match applied {
            // In the preview of a replacement, the object that is in the way will have gone.
            Err(WriteError::Api(error))
                if self.dry_run && matches!(error.code(), Some(409 | 422)) =>
            {
                return Err(WriteError::exists(self.context.call.urn(), None));
            }
            applied => applied?,
        };
        if self.dry_run {
            return Ok(applied);
        }
        let mark = |live: Json| async move {
            let entries = ownership::mark_adopted(&live, &self.desired.manager);
            Ok(self.set_owners(self.context.budget(), resource, &live, entries).await?)
        };
        let marked = self.on_latest(resource, mark).await;
        Ok(marked.unwrap_or_else(|error| {
            self.context.call.warn(format!(
                "Could not mark {} as taken over by this resource: {error}",
                self.object()
            ));
            applied
        }))
    }

    /// The first apply of a Patch, or of an upsert, which takes no fields from other managers.
    pub(super) async fn apply_anew(
        &self,
        resource: &ApiResource,
        body: &Json,
    ) -> Result<Json, WriteError> {
        let manager = self.own_manager(&self.desired.manager);
        let error = match self
            .send(Verb::Apply { force: self.force }, resource, body, manager.name)
            .await
        {
            Err(error) if error.is_refusal(|it| it.is_invalid() || it.is_only_of_apply()) => error,
            result => return Ok(result?),
        };
        let refused = &Some(error.clone()).filter(|error| error.is_refusal(Refusal::is_invalid));
        let write = |live: Json| async move {
            let attempt = Attempt { resource, body, live: &live, manager, update: None };
            Ok(self.write_over(attempt, refused.clone()).await?)
        };
        match self.on_latest(resource, write).await {
            // A preview has not made the object that a Patch is for.
            Err(WriteError::Missing) if !self.dry_run => Err(error.into()),
            result => result,
        }
    }

    /// Runs `write` on the live object, and again on a newer one if that has changed meanwhile.
    pub(super) async fn on_latest<F>(
        &self,
        resource: &ApiResource,
        write: impl Fn(Json) -> F,
    ) -> Result<Json, WriteError>
    where
        F: Future<Output = Result<Json, WriteError>>,
    {
        let mut last: Option<(Option<String>, client::Error)> = None;
        for _ in 0..RACES {
            let live = self.read(resource).await?.ok_or(WriteError::Missing)?;
            let version = live.resource_version().map(String::from);
            if last.as_ref().is_some_and(|(seen, _)| *seen == version) {
                break;
            }
            match write(live).await {
                Err(WriteError::Api(error)) if error.is_refusal(Refusal::is_conflict) => {
                    last = Some((version, error))
                }
                result => return result,
            }
        }
        Err(last.map_or(WriteError::Missing, |(_, error)| error.into()))
    }

    /// `refused` is the answer to an apply of this body, if there has been one already.
    pub(super) async fn write_over(
        &self,
        attempt: Attempt<'_>,
        refused: Option<client::Error>,
    ) -> Result<Json, client::Error> {
        let Attempt { resource, body, live, manager, .. } = attempt;
        if self.is_client_side() {
            return self.merge(attempt, None).await;
        }
        let (migrated, mut is_migrating) = (manager.migrate(live, body), false);
        let migrated = match migrated {
            Some(entries) if !self.dry_run => {
                Some(self.set_owners(self.context.budget(), resource, live, entries).await?)
            }
            entries => {
                is_migrating = entries.is_some();
                None
            }
        };
        let attempt = Attempt { live: migrated.as_ref().unwrap_or(live), ..attempt };
        let result = match refused {
            Some(error) => Err(error),
            None => self.apply(attempt).await,
        };
        let may_take =
            |refusal: &Refusal| refusal.conflicts_only_with(|it| attempt.may_take_from(it));
        let result = match result {
            Err(error) if !is_migrating && error.is_refusal(may_take) => {
                self.apply_over_hand_edits(resource, body, attempt.live, manager.name).await
            }
            result => result,
        };

        // A dry run can't migrate, so it keeps fields and meets conflicts that the real update will not.
        let is_of_former_managers =
            |refusal: &Refusal| refusal.is_invalid() || refusal.is_denial() || may_take(refusal);
        match result {
            Ok(_) if is_migrating => self.merge(attempt, None).await,
            Err(error) if is_migrating && error.is_refusal(is_of_former_managers) => {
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

    async fn apply(&self, attempt: Attempt<'_>) -> Result<Json, client::Error> {
        let mut body = attempt.body.clone();
        // With the UID, an object that was deleted a moment ago is not created again.
        body["metadata"]["uid"] = attempt.live["metadata"]["uid"].clone();
        let verb = Verb::Apply { force: self.is_forced(attempt) };
        self.send(verb, attempt.resource, &body, attempt.manager.name).await
    }

    fn is_forced(&self, Attempt { resource, live, update, .. }: Attempt<'_>) -> bool {
        // Go replaces a CRD whole, so programs count on there being no conflicts on one.
        self.force
            || update.is_some() && ownership::writers(live).is_empty()
            || kinds::is_crd(&resource.gvk) && self.desired.method != Method::Patch
    }

    /// A merge patch meets no conflicts, so this asks about a body that an apply takes.
    async fn check_conflicts(&self, attempt: Attempt<'_>) -> Result<(), client::Error> {
        let Attempt { resource, manager, .. } = attempt;
        if self.is_forced(attempt) {
            return Ok(());
        }
        let mut body = attempt.body.clone();
        remove_repeats(&mut body, self.context.openapi(&resource.gvk).await?.schema(&resource.gvk));
        let Err(error) = self.send(Verb::CheckConflicts, resource, &body, manager.name).await
        else {
            return Ok(());
        };
        // Any other refusal is of a body that is not the one to be written.
        let may_go_on = |refusal: &Refusal| {
            !refusal.is_transient()
                && refusal.conflicts().iter().all(|it| attempt.may_take_from(&it.manager))
        };
        if error.is_refusal(may_go_on) { Ok(()) } else { Err(error) }
    }

    pub(super) fn is_client_side(&self) -> bool {
        self.desired.method == Method::Object(ApplyMode::ClientSide)
    }
}

/// An update must not make another resource's object ours. A Patch, and an upsert, write to anybody's.
fn check_own(Update { old, desired, .. }: &Update, live: &Json) -> Result<(), WriteError> {
    let is_exclusive = matches!(desired.method, Method::Object(mode) if mode != ApplyMode::Upsert);
    match is_exclusive && ownership::is_made_anew(live, old.manager(), &old.state.metadata()) {
        true => Err(WriteError::MadeAnew),
        false => Ok(()),
    }
}

/// Whether a look at the live object may lead to another answer.
fn may_depend_on_managers(refusal: &Refusal) -> bool {
    refusal.is_conflict() || refusal.is_only_of_apply()
}
