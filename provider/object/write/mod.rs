//! The requests that make up a create or an update, real or as a dry run.

mod error;
mod existing;
mod new;

use std::sync::atomic::{AtomicBool, Ordering};

use client::{ApiResource, FailedWrite, Write, Written};
use k8s::kinds;
use k8s::object::{Json, Object, ObjectRef};
use k8s::refusal::Refusal;
use provider_core::resource::normalize::add_default_protocols;
use provider_core::resource::ownership::{MANAGER_PREFIX, UnconfirmedCreate};
use serde_json::json;

pub use self::error::{Blocker, WriteError};
use super::Context;
use super::desired::{Desired, unique_manager};

/// Writes one resource's object.
pub struct Writer<'a> {
    pub context: Context<'a>,
    desired: &'a Desired,
    pub dry_run: bool,
    /// What tells the object of a create from a stranger's.
    create: UnconfirmedCreate,
    in_doubt: AtomicBool,
}

#[derive(Clone, Copy)]
enum Verb {
    Create,
    Apply { force: bool },
    Patch,
}

impl<'a> Writer<'a> {
    pub fn new(context: Context<'a>, desired: &'a Desired, dry_run: bool) -> Self {
        // Client-side apply has one name for all resources, which would prove nothing.
        let manager = match desired.manager.as_str() {
            MANAGER_PREFIX => unique_manager(MANAGER_PREFIX),
            own => own.into(),
        };
        let create = UnconfirmedCreate { manager, since: jiff::Timestamp::now() };
        Self { context, desired, dry_run, create, in_doubt: false.into() }
    }

    /// What tells the object, if a write may have been stored although it did not succeed.
    pub fn doubt(&self) -> Option<&UnconfirmedCreate> {
        self.in_doubt.load(Ordering::Relaxed).then_some(&self.create)
    }

    pub fn object(&self) -> &ObjectRef {
        &self.desired.object
    }

    pub async fn read(&self, resource: &ApiResource) -> Result<Option<Json>, client::Error> {
        self.context.api().get(self.context.budget(), resource.at(self.object())).await
    }

    /// Puts the object where the server has its kind. Inputs may give a cluster-scoped one a namespace.
    fn place(&self, resource: &ApiResource, body: &mut Json) {
        let Some(metadata) = body["metadata"].as_object_mut() else { return };
        metadata.insert("name".into(), self.object().name.as_str().into());
        match self.object().namespace.as_deref().filter(|_| resource.namespaced) {
            Some(namespace) => metadata.insert("namespace".into(), namespace.into()),
            None => metadata.remove("namespace"),
        };
    }

    /// Applies under the resource's own field manager.
    async fn apply(
        &self,
        resource: &ApiResource,
        body: &Json,
        force: bool,
    ) -> Result<Json, client::Error> {
        self.send(Verb::Apply { force }, resource, body, &self.desired.manager).await
    }

    /// Writes, and passes on the server's warnings.
    async fn send(
        &self,
        verb: Verb,
        resource: &ApiResource,
        body: &Json,
        manager: &str,
    ) -> Result<Json, client::Error> {
        let Written { object, warnings } = self.send_quietly(verb, resource, body, manager).await?;
        let is_hidden = |warning: &&String| {
            self.context.run.config.suppress_deprecation_warnings && warning.contains("deprecated")
        };
        for warning in warnings.iter().filter(|warning| !is_hidden(warning)) {
            self.context.call.warn(format!("The API server warns: {warning}"));
        }
        Ok(object)
    }

    async fn send_quietly(
        &self,
        verb: Verb,
        resource: &ApiResource,
        body: &Json,
        manager: &str,
    ) -> Result<Written, client::Error> {
        match self.request(verb, resource, body, manager).await {
            Err(error)
                if error.is_refusal(Refusal::wants_protocol)
                    && kinds::is_built_in(&resource.gvk) =>
            {
                let mut body = body.clone();
                add_default_protocols(&mut body);
                self.request(verb, resource, &body, manager).await
            }
            result => result,
        }
    }

    async fn request(
        &self,
        verb: Verb,
        resource: &ApiResource,
        body: &Json,
        manager: &str,
    ) -> Result<Written, client::Error> {
        let (api, budget) = (self.context.api(), self.context.budget());
        let write = Write {
            object: resource.at(self.object()),
            body,
            manager: Some(manager),
            dry_run: self.dry_run,
        };
        let result = match verb {
            Verb::Create => api.create(budget, write).await,
            Verb::Apply { force } => api.apply(budget, write, force).await,
            Verb::Patch => api.patch(budget, write).await,
        };
        result.map_err(|FailedWrite { error, in_doubt }| {
            self.in_doubt.fetch_or(in_doubt, Ordering::Relaxed);
            error
        })
    }

    /// Replaces the object's `managedFields`, unless it has changed since `live`.
    async fn set_owners(
        &self,
        resource: &ApiResource,
        live: &Json,
        entries: Vec<Json>,
    ) -> Result<Json, client::Error> {
        let body = &json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": entries}});
        let write = Write {
            object: resource.at(self.object()),
            body,
            manager: Some(&self.desired.manager),
            dry_run: false,
        };
        Ok(self.context.api().patch(self.context.budget(), write).await?.object)
    }
}
