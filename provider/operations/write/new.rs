//! Creating an object, at most once, and never over a stranger's.

use provider_core::config::ApplyMode;
use provider_core::object::{Json, Object};
use provider_core::ownership::{self, Heir};
use provider_core::refusal::Refusal;

use super::{WriteError, Writer};
use crate::cluster::{ApiError, ApiResource, Request};
use crate::operations::blocker::Blocker;

impl Writer<'_> {
    pub async fn create(&self, resource: &ApiResource, mut body: Json) -> Result<Json, WriteError> {
        self.place(resource, &mut body);
        if self.desired.is_patch {
            return Ok(self
                .send(self.apply(resource, &body, self.desired.options.patch_force))
                .await?);
        }
        let mode = self.plugin.config.apply_mode;
        let created = match mode {
            ApplyMode::ClientSide => self.post(resource, &body).await,
            _ => self.create_by_apply(resource, &mut body).await,
        };
        if !created.as_ref().is_err_and(|error| error.is_refusal(Refusal::is_conflict)) {
            return Ok(created?);
        }
        match self.read(resource).await {
            Ok(Some(live))
                if self.doubt().is_some_and(|attempt| ownership::was_made_by(&live, attempt)) =>
            {
                Ok(self.settle_manager(resource, live).await)
            }
            Ok(Some(live)) if live.is_being_deleted() => Err(Blocker::Predecessor.into()),
            Ok(None) => Err(Blocker::Predecessor.into()),
            Ok(Some(_)) if mode == ApplyMode::Upsert => self.adopt(resource, body).await,
            Ok(Some(live)) => Err(WriteError::exists(self.operation.urn(), Some(&live))),
            Err(error) if self.doubt().is_some() => Err(error.into()),
            Err(_) => Err(WriteError::exists(self.operation.urn(), None)),
        }
    }

    /// A dry run of a create beside the object that exists. Only a POST is validated before it collides.
    pub async fn dry_run_create(
        &self,
        resource: &ApiResource,
        mut body: Json,
    ) -> Result<Json, WriteError> {
        self.place(resource, &mut body);
        Ok(self.post(resource, &body).await?)
    }

    /// An apply with a `resourceVersion` that no object has creates the object or answers 409, and
    /// leaves an Apply entry of our manager: all in one request.
    async fn create_by_apply(
        &self,
        resource: &ApiResource,
        body: &mut Json,
    ) -> Result<Json, ApiError> {
        body["metadata"]["resourceVersion"] = "1".into();
        let result = self
            .send(Request::apply(resource.object_path(self.object()), body, &self.attempt.manager))
            .await;
        body["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
        // An identity may be allowed to create a kind but not to patch it.
        let needs_post = |refusal: &Refusal| {
            refusal.refuses_create_by_apply()
                || refusal.code == 405
                || (refusal.is_forbidden() && refusal.message().contains("cannot patch"))
        };
        match result {
            Err(error) if error.is_refusal(needs_post) => self.post(resource, body).await,
            Ok(live) => Ok(self.settle_manager(resource, live).await),
            error => error,
        }
    }

    async fn post(&self, resource: &ApiResource, body: &Json) -> Result<Json, ApiError> {
        let path =
            resource.collection_path(Some(self.object().namespace.as_deref().unwrap_or("default")));
        let live = self
            .send(Request::post(path, body).query("fieldManager", &self.attempt.manager))
            .await?;
        Ok(self.settle_manager(resource, live).await)
    }

    /// Turns the entry of the create into the one that the resource goes on with.
    ///
    /// The object exists by now, so a failure here must not fail the create. The next update makes up for it.
    async fn settle_manager(&self, resource: &ApiResource, mut live: Json) -> Json {
        for _ in 0..if self.dry_run { 0 } else { 3 } {
            let entries = match self.plugin.config.apply_mode {
                ApplyMode::ClientSide => {
                    ownership::rename(&live, &self.attempt.manager, self.manager)
                }
                _ => Heir { manager: self.manager, former: &self.attempt.manager, is_patch: true }
                    .migrate(&live),
            };
            let Some(entries) = entries else { break };
            match self.set_owners(resource, &live, entries).await {
                Ok(settled) => return settled,
                Err(error) if error.is_refusal(Refusal::is_conflict) => {
                    live = self.read(resource).await.ok().flatten().unwrap_or(live)
                }
                Err(_) => break,
            }
        }
        live
    }
}
