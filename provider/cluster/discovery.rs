//! What a server serves, fetched one group version at a time when first needed, and again on a miss.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use provider_core::kinds;
use provider_core::object::{Gvk, Json, items, text};
use provider_core::openapi::Document;
use tokio::sync::{Mutex as AsyncMutex, OnceCell};
use tokio::time::Instant;

use super::request::group_version_path;
use super::{ApiError, ApiResource, Cluster, Request};
use crate::operation::Operation;

#[derive(Default)]
pub(super) struct Discovery {
    resources: ByPath<AsyncMutex<Option<Listing>>>,
    documents: ByPath<OnceCell<Option<Arc<Document>>>>,
    version: OnceCell<Json>,
}

struct Listing {
    requested: Instant,
    resources: Vec<ApiResource>,
}

/// A slot for each path, so that concurrent callers share one request.
#[derive(Default)]
struct ByPath<T>(Mutex<HashMap<String, Arc<T>>>);

impl<T: Default> ByPath<T> {
    fn slot(&self, path: &str) -> Arc<T> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(path.into())
            .or_default()
            .clone()
    }
}

impl Cluster {
    /// Looks a kind up. `None` means that the server does not serve it at this moment.
    pub async fn resolve(
        &self,
        operation: &Operation,
        gvk: &Gvk,
    ) -> Result<Option<ApiResource>, ApiError> {
        let asked = Instant::now();
        let slot = self.discovery.resources.slot(&group_version_path(&gvk.group, &gvk.version));
        let mut slot = operation.within(slot.lock()).await?;
        let find = |listing: &Listing| {
            listing.resources.iter().find(|resource| resource.gvk == *gvk).cloned()
        };
        if let Some(listing) =
            slot.as_ref().filter(|listing| find(listing).is_some() || listing.requested > asked)
        {
            return Ok(find(listing));
        }
        let requested = Instant::now();
        let resources = self.resources(operation, &gvk.group, &gvk.version).await?;
        Ok(find(slot.insert(Listing { requested, resources })))
    }

    /// A kind that has been looked up before, without a request.
    pub fn known(&self, gvk: &Gvk) -> Option<ApiResource> {
        let slot = self.discovery.resources.slot(&group_version_path(&gvk.group, &gvk.version));
        let listing = slot.try_lock().ok()?;
        listing.as_ref()?.resources.iter().find(|resource| resource.gvk == *gvk).cloned()
    }

    /// Looks a kind up under any API version, its own first. An object outlives the version that made it.
    pub async fn resolve_any_version(
        &self,
        operation: &Operation,
        gvk: &Gvk,
    ) -> Result<Option<ApiResource>, ApiError> {
        if let Some(resource) = self.resolve(operation, gvk).await? {
            return Ok(Some(resource));
        }
        let groups = if gvk.group == "extensions" {
            kinds::groups_of(&gvk.kind)
        } else {
            vec![gvk.group.as_str()]
        };
        for api_version in self.api_versions(operation).await? {
            let other = Gvk::new(&api_version, &gvk.kind);
            if groups.contains(&other.group.as_str())
                && let Some(resource) = self.resolve(operation, &other).await?
            {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    /// Drops what is known of a kind's group version, after a request showed it to be out of date.
    pub fn forget(&self, gvk: &Gvk) {
        let mut slots = self.discovery.resources.0.lock().unwrap_or_else(PoisonError::into_inner);
        slots.remove(&group_version_path(&gvk.group, &gvk.version));
    }

    /// Every served `<group>/<version>`, and `v1`. Within a group the preferred version is first.
    pub async fn api_versions(&self, operation: &Operation) -> Result<Vec<String>, ApiError> {
        let list = self.send(operation, &Request::get("/apis")).await?.json()?;
        let versions = items(&list["groups"]).iter().flat_map(|group| items(&group["versions"]));
        Ok(["v1"]
            .into_iter()
            .chain(versions.filter_map(|version| text(&version["groupVersion"])))
            .map(Into::into)
            .collect())
    }

    /// The kinds of one group version, fetched now.
    pub async fn resources(
        &self,
        operation: &Operation,
        group: &str,
        version: &str,
    ) -> Result<Vec<ApiResource>, ApiError> {
        let list =
            match self.send(operation, &Request::get(group_version_path(group, version))).await {
                // Every API server has the core group, so a 404 for that comes from something else.
                Err(error) if error.code() == Some(404) && (group, version) != ("", "v1") => {
                    return Ok(Vec::new());
                }
                reply => reply?.json()?,
            };
        let entries = items(&list["resources"]);
        let resource = |entry: &Json| {
            let plural = text(&entry["name"]).filter(|name| !name.contains('/'))?;
            let status = format!("{plural}/status");
            Some(ApiResource {
                gvk: Gvk {
                    group: group.into(),
                    version: version.into(),
                    kind: text(&entry["kind"])?.into(),
                },
                plural: plural.into(),
                namespaced: entry["namespaced"] == true,
                has_status: entries.iter().any(|entry| entry["name"] == status),
            })
        };
        Ok(entries.iter().filter_map(resource).collect())
    }

    /// The server's `/version`: `gitVersion`, `major`, `minor` and so on.
    pub async fn version(&self, operation: &Operation) -> Result<&Json, ApiError> {
        let fetch = || async { self.send(operation, &Request::get("/version")).await?.json() };
        operation.within(self.discovery.version.get_or_try_init(fetch)).await?
    }

    /// The OpenAPI document with a built-in kind's group version, if the server will give it.
    pub async fn openapi(
        &self,
        operation: &Operation,
        gvk: &Gvk,
    ) -> Result<Option<Arc<Document>>, ApiError> {
        let path = format!("/openapi/v3{}", group_version_path(&gvk.group, &gvk.version));
        match self.document(operation, &path).await? {
            // Servers before 1.24 have only the one large v2 document.
            None if self.resolve(operation, gvk).await?.is_some() => {
                self.document(operation, "/openapi/v2").await
            }
            document => Ok(document),
        }
    }

    async fn document(
        &self,
        operation: &Operation,
        path: &str,
    ) -> Result<Option<Arc<Document>>, ApiError> {
        let fetch = || async {
            match self.send(operation, &Request::get(path)).await {
                Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
                reply => Ok(Document::parse(&reply?.body).ok().map(Arc::new)),
            }
        };
        operation.within(self.discovery.documents.slot(path).get_or_try_init(fetch)).await?.cloned()
    }
}
