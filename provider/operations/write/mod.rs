//! The requests that make up a create or an update, real or as a dry run.

mod error;
mod existing;
mod new;

use std::sync::atomic::{AtomicBool, Ordering};

use provider_core::kinds;
use provider_core::normalize::add_default_protocols;
use provider_core::object::{Json, Object, ObjectRef};
use provider_core::refusal::Refusal;
use provider_core::state::Attempt;
use serde_json::json;

pub use error::WriteError;

use super::desired::{Desired, unique_manager};
use crate::cluster::{ApiError, ApiResource, Cluster, Reply, Request};
use crate::operation::Operation;
use crate::plugin::Plugin;

/// Writes one resource's object.
pub struct Writer<'a> {
    plugin: &'a Plugin,
    cluster: &'a Cluster,
    operation: &'a Operation,
    desired: &'a Desired,
    manager: &'a str,
    dry_run: bool,
    /// What tells the object of a create from a stranger's.
    attempt: Attempt,
    in_doubt: AtomicBool,
}

impl<'a> Writer<'a> {
    pub fn new(
        plugin: &'a Plugin,
        cluster: &'a Cluster,
        operation: &'a Operation,
        desired: &'a Desired,
        manager: &'a str,
        dry_run: bool,
    ) -> Self {
        // Client-side apply has one name for all resources, which would prove nothing.
        let is_shared = manager == provider_core::ownership::MANAGER_PREFIX;
        let attempt = Attempt {
            manager: if is_shared { unique_manager() } else { manager.into() },
            since: jiff::Timestamp::now(),
        };
        Self {
            plugin,
            cluster,
            operation,
            desired,
            manager,
            dry_run,
            attempt,
            in_doubt: false.into(),
        }
    }

    /// The attempt, if a write may have been stored although it did not succeed.
    pub fn doubt(&self) -> Option<&Attempt> {
        self.in_doubt.load(Ordering::Relaxed).then_some(&self.attempt)
    }

    fn object(&self) -> &ObjectRef {
        &self.desired.object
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

    async fn send(&self, request: Request) -> Result<Json, ApiError> {
        let reply = self.exchange(request.dry_run(self.dry_run)).await?;
        let is_hidden = |warning: &&String| {
            self.plugin.config.suppress_deprecation_warnings && warning.contains("deprecated")
        };
        for warning in reply.warnings.iter().filter(|warning| !is_hidden(warning)) {
            self.operation.warn(format!("The API server warns: {warning}"));
        }
        reply.json()
    }

    async fn exchange(&self, mut request: Request) -> Result<Reply, ApiError> {
        let mut result = self.cluster.send(self.operation, &request).await;
        if result.as_ref().is_err_and(|error| error.is_refusal(Refusal::wants_protocol))
            && kinds::is_built_in(&self.object().gvk)
        {
            request = request.edited(add_default_protocols);
            result = self.cluster.send(self.operation, &request).await;
        }
        self.in_doubt.fetch_or(request.is_in_doubt(), Ordering::Relaxed);
        result
    }

    async fn read(&self, resource: &ApiResource) -> Result<Option<Json>, ApiError> {
        self.cluster.get(self.operation, resource, self.object()).await
    }

    /// Replaces the object's `managedFields`, unless it has changed since `live`.
    async fn set_owners(
        &self,
        resource: &ApiResource,
        live: &Json,
        entries: Vec<Json>,
    ) -> Result<Json, ApiError> {
        let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": entries}});
        let request = Request::merge_patch(resource.object_path(self.object()), &patch)
            .query("fieldManager", self.manager);
        self.cluster.send(self.operation, &request).await?.json()
    }
}
