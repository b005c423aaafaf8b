//! Where Helm keeps its records, and whether a release still has an object that names it.

use client::{Address, ApiResource, Collection, ListOptions};
use k8s::object::{Object, ObjectRef};
use provider_core::config::Config;
use provider_core::helm::history::History;
use provider_core::helm::objects;
use provider_core::helm::ownership::ReleaseId;
use provider_core::helm::record::{Record, Status};

use super::Context;

/// The kind of object that Helm's driver keeps its records in. `None` for `sql`, which only Helm can reach.
pub fn record_kind(config: &Config) -> Option<ApiResource> {
    match config.helm.driver.as_deref().unwrap_or_default() {
        "" | "secret" | "secrets" => Some(ApiResource::built_in("v1", "Secret", "secrets")),
        "configmap" | "configmaps" => Some(ApiResource::built_in("v1", "ConfigMap", "configmaps")),
        _ => None,
    }
}

impl Context<'_> {
    /// The revisions of a release, whose records are objects of this kind.
    pub async fn release_history(
        self,
        resource: &ApiResource,
        id: ReleaseId<'_>,
    ) -> Result<History, client::Error> {
        let label_selector = Some(format!("owner=helm,name={}", id.name));
        let collection = Collection { label_selector, ..resource.collection(Some(id.namespace)) };
        let options = ListOptions { metadata_only: true, ..ListOptions::default() };
        Ok(History::of(&self.api().list(self.budget(), &collection, options).await?.items))
    }
}

/// When the release was installed, by its latest record. `None` if it has no record that we can read.
pub async fn first_deployed(
    context: Context<'_>,
    id: ReleaseId<'_>,
) -> Result<Option<jiff::Timestamp>, client::Error> {
    let Some(resource) = &record_kind(&context.run.config) else { return Ok(None) };
    let history = context.release_history(resource, id).await?;
    let Some(name) = history.latest().and_then(|entry| entry.object.name()) else {
        return Ok(None);
    };
    let address = Address { resource, namespace: Some(id.namespace), name };
    let stored = context.api().get(context.budget(), address).await?;
    Ok(stored.and_then(|stored| Record::from_stored(&stored)?.first_deployed()))
}

/// Whether the deployed revision of the release, or a later one, has the object. Where the records
/// are out of reach, the annotations that name the release have the last word.
pub async fn is_in_release(
    context: Context<'_>,
    id: ReleaseId<'_>,
    object: &ObjectRef,
) -> Result<bool, client::Error> {
    let Some(resource) = &record_kind(&context.run.config) else { return Ok(true) };
    let look = async {
        let history = context.release_history(resource, id).await?;
        for entry in history.since_deployed() {
            if matches!(entry.status, Status::Uninstalling | Status::Uninstalled) {
                continue;
            }
            let name = entry.object.name().unwrap_or_default();
            let address = Address { resource, namespace: Some(id.namespace), name };
            let Some(stored) = context.api().get(context.budget(), address).await? else {
                continue;
            };
            let record = Record::from_stored(&stored);
            if record.is_none_or(|it| objects::may_have(it.manifest(), id.namespace, &object.key()))
            {
                return Ok(true);
            }
        }
        Ok::<_, client::Error>(false)
    };
    match look.await {
        Err(error) if error.code() == Some(403) => Ok(true),
        found => found,
    }
}
