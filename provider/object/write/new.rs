//! Creating an object, at most once, and never over a stranger's.

use std::time::Duration;

use client::ApiResource;
use k8s::object::{Json, Object};
use k8s::refusal::Refusal;
use provider_core::config::ApplyMode;
use provider_core::helm::objects::is_kept;
use provider_core::pulumi::token;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::omit_collisions;
use provider_core::resource::ownership::{
    self, FieldManager, Inheritance, MANAGER_PREFIX, unfinished_create,
};
use provider_core::safety::added_keys::AddedKey;

use super::ObjectWriter;
use super::existing::Attempt;
use crate::cluster::{Blocker, Context, Verb, WriteError, Writer};
use crate::model::Method;
use crate::object::already_exists;

/// How long the renaming of a field manager may hold up a call, and how long after Ctrl-C.
const RENAME_LIMIT: Duration = Duration::from_secs(15);
const RENAME_GRACE_PERIOD: Duration = Duration::from_millis(200);

impl ObjectWriter<'_> {
    /// Creates the object, or for a Patch applies its fields. If the name is taken, what happens
    /// depends on whose object has it.
    pub async fn create(&self, resource: &ApiResource, body: Json) -> Result<Json, WriteError> {
        let body = self.prepare(resource, body).await?;
        let Method::Object(mode) = self.desired.method else {
            return self.first_apply(resource, &body).await;
        };
        match self.create_once(resource, body.clone()).await {
            Err(error) if error.is_refusal(Refusal::is_conflict) => {}
            created => return Ok(self.settle_manager(resource, created?).await),
        }
        let is_orphan =
            |live: &Json| self.context.run.state().is_orphan_of(self.context.call.urn(), live);
        let is_from_lost_reply = |live: &Json| {
            self.unconfirmed_write().is_some_and(|create| ownership::was_made_by(live, create))
        };
        match self.writer.read(resource).await {
            Ok(Some(live)) if !self.is_dry_run() && is_orphan(&live) => {
                self.recover(resource, &body, &live).await
            }
            Ok(Some(live)) if is_from_lost_reply(&live) => {
                Ok(self.settle_manager(resource, live).await)
            }
            Ok(Some(live)) if live.is_being_deleted() => Err(Blocker::Predecessor.into()),
            Ok(None) => Err(Blocker::Predecessor.into()),
            Ok(Some(live)) if self.is_kept_child(resource, &body, &live).await => {
                self.take_back(resource, &body, &live).await
            }
            Ok(Some(live)) if mode == ApplyMode::Upsert => self.adopt(resource, &body, &live).await,
            Ok(Some(live)) => Err(already_exists::error(self.context, Some(&live))),
            Err(error) if self.unconfirmed_write().is_some() => Err(error.into()),
            // The conflict has shown that it exists. The read could only have said who made it.
            Err(_) => Err(already_exists::error(self.context, None)),
        }
    }

    /// A dry run of a create beside the `live` object. Only a POST is validated before it collides.
    pub async fn dry_run_create(
        &self,
        resource: &ApiResource,
        body: Json,
        live: &Value,
    ) -> Result<Json, WriteError> {
        let mut body = self.prepare(resource, body).await?;
        omit_collisions(&mut body, live);
        let writer = Writer::new(self.context, self.object(), true);
        writer.send(Verb::Create, resource, &body, &self.create.manager, None).await
    }

    /// Fails as a create would once the `live` object has gone.
    pub async fn validate_as_new(&self, body: Json, live: &Value) -> Result<(), WriteError> {
        let resource = self.context.resolve(&self.object().gvk).await?;
        match self.dry_run_create(&resource, body, live).await {
            Err(error) if !error.refusal().is_some_and(Refusal::is_already_exists) => Err(error),
            _ => Ok(()),
        }
    }

    /// Creates the object, and gets a conflict if it exists.
    ///
    /// An apply with a `resourceVersion` that no object has creates the object or answers 409, and
    /// leaves an Apply entry of our manager: all in one request. That holds only for the API
    /// server's own storage, so other objects get a POST.
    async fn create_once(
        &self,
        resource: &ApiResource,
        mut body: Json,
    ) -> Result<Json, WriteError> {
        let mut manager = &self.create.manager;
        if !self.is_client_side()
            && self.context.api().is_local(self.context.budget(), &resource.gvk).await?
        {
            body["metadata"]["resourceVersion"] = "1".into();
            let needs_post = |refusal: &Refusal| {
                refusal.refuses_create_by_apply()
                    || refusal.is_only_of_apply()
                    || refusal.code == 405
            };
            let may_not_patch =
                |refusal: &Refusal| refusal.is_forbidden() && refusal.says("cannot patch");
            match self.writer.send(Verb::CreateByApply, resource, &body, manager, None).await {
                Err(error) if error.is_refusal(needs_post) => {}
                // An identity that may create a kind but not patch it could not rename the manager
                // either.
                Err(error) if error.is_refusal(may_not_patch) => manager = &self.desired.manager,
                result => return result,
            }
            if let Some(metadata) = body["metadata"].as_object_mut() {
                metadata.remove("resourceVersion");
            }
        }
        self.writer.send(Verb::Create, resource, &body, manager, None).await
    }

    /// Whether this is the object that the same child of a v4 Chart has left on the cluster, for
    /// `helm.sh/resource-policy: keep`. Helm takes such an object back too.
    ///
    /// A field manager without a digest of the URN, such as Go's, does not say which resource it
    /// was. Then the child must declare no other values than the object has.
    async fn is_kept_child(&self, resource: &ApiResource, body: &Json, live: &Json) -> bool {
        let urn = self.context.call.urn();
        let is_anothers = self.context.run.state().is_anothers(self.object(), urn);
        let is_child_of_chart = Urn::parse(urn).parent_token == token::CHART;
        if !is_child_of_chart || !is_kept(body) || !is_kept(live) || is_anothers {
            return false;
        }
        match ownership::is_written_under_urn(live, urn) {
            Some(is_own) => is_own,
            None if pulumi_managers(live).len() != 1 => false,
            None => self
                .writer
                .send(Verb::CheckConflicts, resource, body, &self.desired.manager, None)
                .await
                .is_ok(),
        }
    }

    /// Updates a [kept child](Self::is_kept_child), and takes over the fields of its earlier field
    /// manager.
    async fn take_back(
        &self,
        resource: &ApiResource,
        body: &Json,
        kept: &Json,
    ) -> Result<Json, WriteError> {
        let managers = pulumi_managers(kept);
        let is_own = |name: &&&str| ownership::is_manager_of(name, self.context.call.urn());
        let former = managers.iter().find(is_own).or(managers.first()).copied().unwrap_or_default();
        self.write_as_successor(resource, body, &self.desired.manager, former).await
    }

    /// Updates an object that has no state, with the fields of the `former` manager as those of `name`.
    async fn write_as_successor(
        &self,
        resource: &ApiResource,
        body: &Json,
        name: &str,
        former: &str,
    ) -> Result<Json, WriteError> {
        let write = |live: Json| async move {
            let added_keys = self.added_keys(body, &live, &[]);
            let leaves: Vec<_> = added_keys.iter().map(AddedKey::path).collect();
            let manager =
                FieldManager { name, former, inherits: Inheritance::Legacy, leaves: &leaves };
            self.write_over(Attempt { resource, body, live: &live, manager, update: None }, None)
                .await
        };
        self.on_latest(resource, write).await
    }

    /// Brings the object that a killed run of this resource created up to today's inputs.
    async fn recover(
        &self,
        resource: &ApiResource,
        body: &Json,
        orphan: &Json,
    ) -> Result<Json, WriteError> {
        let name = unfinished_create(orphan).unwrap_or_default();
        let error = match self.write_as_successor(resource, body, name, name).await {
            Err(WriteError::Api(error)) if error.is_refusal(Refusal::is_invalid) => error,
            Ok(live) if self.unconfirmed_write().is_none() => {
                let object = live.object_ref().unwrap_or_else(|| self.object().clone());
                self.context.run.state().note_adopted_orphan(&object, &live);
                self.context
                    .call
                    .info(format!("Adopted {}, which a killed update had created.", self.object()));
                return Ok(live);
            }
            result => return result,
        };
        // The run that made it may be alive after all, so the object is never deleted here.
        self.validate_as_new(body.clone(), &orphan.clone().into()).await?;
        Err(WriteError::Orphan(error))
    }

    /// Hands a new object to the resource's own field manager. A [marked](ObjectWriter::marking)
    /// one keeps the manager of its create for now.
    async fn settle_manager(&self, resource: &ApiResource, live: Json) -> Json {
        match unfinished_create(&live) {
            Some(_) => live,
            None => self.take_own_manager(resource, &self.create.manager, live).await,
        }
    }

    /// Turns the entries of the `former` manager in `managedFields` into the one that the resource
    /// goes on with.
    ///
    /// The object is written by now, so a failure here must not fail the call. The next update
    /// makes up for it.
    pub async fn take_own_manager(&self, resource: &ApiResource, former: &str, live: Json) -> Json {
        if self.is_dry_run() {
            return live;
        }
        let operation = if self.is_client_side() { "Update" } else { "Apply" };
        let call = &self.context.call.with_budget(self.context.budget().uncancelled(RENAME_LIMIT));
        let writer = &Writer::new(Context { call, ..self.context }, self.object(), false);
        let manager = FieldManager::renamed(&self.desired.manager, former);
        let grace_period = async {
            self.context.budget().cancelled().await;
            tokio::time::sleep(RENAME_GRACE_PERIOD).await;
        };
        let renamed = tokio::select! {
            biased;
            renamed = writer.rename_field_manager(resource, &live, manager, operation) => renamed.ok(),
            () = grace_period => None,
        };
        renamed.unwrap_or(live)
    }
}

fn pulumi_managers(object: &Json) -> Vec<&str> {
    let mut managers = ownership::writers(object);
    managers.retain(|name| name.starts_with(MANAGER_PREFIX));
    managers
}
