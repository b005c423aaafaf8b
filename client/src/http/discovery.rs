//! What a server serves, fetched one API version at a time when first needed, and again on a miss.

use std::collections::HashMap;
use std::sync::Arc;

use k8s::kinds;
use k8s::object::Gvk;
use k8s::openapi::Document;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Mutex as AsyncMutex, OnceCell};
use tokio::time::Instant;

use super::request::{api_version_path, object_path};
use super::{Client, Reply, Request};
use crate::{Address, ApiResource, Budget, Error};

#[derive(Default)]
pub(super) struct Cache {
    listings: Slots<AsyncMutex<Option<Listing>>>,
    documents: Slots<OnceCell<Option<Arc<Document>>>>,
    /// For each API version, whether the API server stores its kinds itself.
    pub is_local: Slots<OnceCell<bool>>,
    pub version: OnceCell<String>,
}

struct Listing {
    requested: Instant,
    resources: Vec<ApiResource>,
}

impl Listing {
    fn find(&self, gvk: &Gvk) -> Option<ApiResource> {
        self.resources.iter().find(|it| it.gvk == *gvk && !it.plural.contains('/')).cloned()
    }
}

/// A slot for each key, so that concurrent callers share one request.
#[derive(Default)]
pub(super) struct Slots<T>(Mutex<HashMap<String, Arc<T>>>);

impl<T: Default> Slots<T> {
    fn all(&self) -> MutexGuard<'_, HashMap<String, Arc<T>>> {
        self.0.lock()
    }

    pub fn get(&self, key: String) -> Arc<T> {
        self.all().entry(key).or_default().clone()
    }
}

impl Cache {
    pub fn find(&self, gvk: &Gvk) -> Option<ApiResource> {
        self.listings.get(gvk.api_version()).try_lock().ok()?.as_ref()?.find(gvk)
    }

    pub fn forget(&self, gvk: &Gvk) {
        self.listings.all().remove(&gvk.api_version());
    }

    pub fn forget_schemas(&self, group: &str) {
        self.documents.all().retain(|path, _| !path.ends_with(&format!(".{group}")));
    }
}

impl Client {
    pub(super) async fn look_up(
        &self,
        budget: &Budget,
        gvk: &Gvk,
    ) -> Result<Option<ApiResource>, Error> {
        let asked = Instant::now();
        let slot = self.discovery.listings.get(gvk.api_version());
        let mut slot = budget.within(slot.lock()).await?;
        if let Some(listing) =
            slot.as_ref().filter(|it| it.requested > asked || it.find(gvk).is_some())
        {
            return Ok(listing.find(gvk));
        }
        let requested = Instant::now();
        let resources = self.fetch_resources(budget, gvk).await?;
        Ok(slot.insert(Listing { requested, resources }).find(gvk))
    }

    /// The resources of a kind's API version.
    pub(super) async fn fetch_resources(
        &self,
        budget: &Budget,
        gvk: &Gvk,
    ) -> Result<Vec<ApiResource>, Error> {
        let list: APIResourceList =
            match self.send(budget, &Request::get(api_version_path(gvk))).await {
                // Every API server has the core group, so a 404 for that comes from something else.
                Err(error) if error.code() == Some(404) && gvk.api_version() != "v1" => {
                    return Ok(Vec::new());
                }
                reply => reply?.parse()?,
            };
        let resource = |entry: &APIResource| {
            let status = format!("{}/status", entry.name);
            ApiResource {
                gvk: Gvk { kind: entry.kind.clone(), ..gvk.clone() },
                plural: entry.name.clone(),
                namespaced: entry.namespaced,
                has_status: list.resources.iter().any(|other| other.name == status),
            }
        };
        Ok(list.resources.iter().map(resource).collect())
    }

    pub(super) async fn document_with(
        &self,
        budget: &Budget,
        gvk: &Gvk,
    ) -> Result<Option<Arc<Document>>, Error> {
        let v3 = format!("/openapi/v3{}", api_version_path(gvk));
        let openapi = |reply: Reply| Document::parse(&reply.body).map_err(Error::unexpected_json);
        if kinds::is_built_in(gvk) {
            return match self.document(budget, &v3, openapi).await? {
                // Servers before 1.24 have only the one large v2 document.
                None if self.look_up(budget, gvk).await?.is_some() => {
                    self.document(budget, "/openapi/v2", openapi).await
                }
                document => Ok(document),
            };
        }
        // OpenAPI follows a CRD with a delay, but it needs no permission, and has aggregated APIs too.
        let Some(resource) = self.look_up(budget, gvk).await? else { return Ok(None) };
        let name = format!("{}.{}", resource.plural, gvk.group);
        let crds = ApiResource::built_in(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "customresourcedefinitions",
        );
        let path = object_path(Address { resource: &crds, namespace: None, name: &name });
        match self.document(budget, &path, |reply| Ok(Document::of_crd(&reply.json()?))).await? {
            None => self.document(budget, &v3, openapi).await,
            document => Ok(document),
        }
    }

    async fn document(
        &self,
        budget: &Budget,
        path: &str,
        parse: impl FnOnce(Reply) -> Result<Document, Error>,
    ) -> Result<Option<Arc<Document>>, Error> {
        let fetch = || async {
            match self.send(budget, &Request::get(path)).await {
                Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
                reply => Ok(Some(Arc::new(parse(reply?)?))),
            }
        };
        budget
            .within(self.discovery.documents.get(path.into()).get_or_try_init(fetch))
            .await?
            .cloned()
    }
}
