//! Creating an object, at most once, and never over a stranger's.

use client::ApiResource;
use k8s::managed_fields;
use k8s::object::{Json, Object};
use k8s::refusal::Refusal;
use provider_core::config::ApplyMode;
use provider_core::resource::ownership::{self, FieldManager};

use super::{Blocker, Verb, WriteError, Writer};
use crate::object::Method;

/// How often `managedFields` is rewritten after a create, while controllers keep changing the object.
const RENAME_TRIES: usize = 3;

impl Writer<'_> {
    pub async fn create(&self, resource: &ApiResource, mut body: Json) -> Result<Json, WriteError> {
        self.place(resource, &mut body);
        let Method::Object(mode) = self.desired.method else {
            return Ok(self.apply(resource, &body, self.desired.options.patch_force).await?);
        };
        let created = match mode {
            ApplyMode::ClientSide => self.post(resource, &body).await,
            ApplyMode::ServerSide | ApplyMode::Upsert => {
                self.create_by_apply(resource, &mut body).await
            }
        };
        match created {
            Err(error) if error.is_refusal(Refusal::is_conflict) => {}
            created => return Ok(self.take_own_manager(resource, mode, created?).await),
        }
        let urn = self.context.call.urn();
        match self.read(resource).await {
            Ok(Some(live)) if self.doubt().is_some_and(|it| ownership::was_made_by(&live, it)) => {
                Ok(self.take_own_manager(resource, mode, live).await)
            }
            Ok(Some(live)) if live.is_being_deleted() => Err(Blocker::Predecessor.into()),
            Ok(None) => Err(Blocker::Predecessor.into()),
            Ok(Some(_)) if mode == ApplyMode::Upsert => self.adopt(resource, body).await,
            Ok(Some(live)) => Err(WriteError::exists(urn, Some(&live))),
            Err(error) if self.doubt().is_some() => Err(error.into()),
            // The conflict has shown that it exists. The read could only have said who made it.
            Err(_) => Err(WriteError::exists(urn, None)),
        }
    }

    /// A dry run of a create beside the object that exists. Only a POST is validated before it collides.
    pub async fn dry_run_create(
        &self,
        resource: &ApiResource,
        mut body: Json,
    ) -> Result<Json, WriteError> {
        self.place(resource, &mut body);
        Ok(self.send_quietly(Verb::Create, resource, &body, &self.create.manager).await?.object)
    }

    /// An apply with a `resourceVersion` that no object has creates the object or answers 409, and
    /// leaves an Apply entry of our manager: all in one request.
    async fn create_by_apply(
        &self,
        resource: &ApiResource,
        body: &mut Json,
    ) -> Result<Json, client::Error> {
        body["metadata"]["resourceVersion"] = "1".into();
        let result =
            self.send(Verb::Apply { force: false }, resource, body, &self.create.manager).await;
        body["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
        // An identity may be allowed to create a kind but not to patch it.
        let needs_post = |refusal: &Refusal| {
            refusal.refuses_create_by_apply()
                || refusal.code == 405
                || (refusal.is_forbidden() && refusal.message().contains("cannot patch"))
        };
        match result {
            Err(error) if error.is_refusal(needs_post) => self.post(resource, body).await,
            result => result,
        }
    }

    async fn post(&self, resource: &ApiResource, body: &Json) -> Result<Json, client::Error> {
        self.send(Verb::Create, resource, body, &self.create.manager).await
    }

    /// Turns the create's entry in `managedFields` into the one that the resource goes on with.
    ///
    /// The object exists by now, so a failure here must not fail the create. The next update makes up for it.
    async fn take_own_manager(
        &self,
        resource: &ApiResource,
        mode: ApplyMode,
        mut live: Json,
    ) -> Json {
        let (name, former) = (&self.desired.manager, &self.create.manager);
        for _ in 0..if self.dry_run { 0 } else { RENAME_TRIES } {
            let entries = match mode {
                ApplyMode::ClientSide => managed_fields::rename(&live, former, name),
                _ => FieldManager { name, former, takes_legacy_fields: false }.migrate(&live),
            };
            let Some(entries) = entries else { break };
            match self.set_owners(resource, &live, entries).await {
                Ok(renamed) => return renamed,
                Err(error) if error.is_refusal(Refusal::is_conflict) => {}
                Err(_) => break,
            }
            let Ok(Some(newer)) = self.read(resource).await else { break };
            live = newer;
        }
        live
    }
}
