//! The verbs of the Kubernetes API, as a trait, so that a test can script the replies.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use k8s::kinds;
use k8s::object::{Gvk, Json, ObjectRef};
use k8s::openapi::Document;
use k8s::text::Foreign;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};

use crate::{Budget, Error, FailedWrite};

/// The verbs that only read. Each verb retries what its budget allows. `None` means that the server said that the object does not exist.
#[async_trait]
pub trait Api: Send + Sync {
    async fn get(&self, budget: &Budget, object: Address<'_>) -> Result<Option<Json>, Error>;

    async fn list(
        &self,
        budget: &Budget,
        collection: &Collection,
        options: ListOptions<'_>,
    ) -> Result<Page, Error>;

    /// The names of all objects in a collection, which are far less to read than their metadata.
    async fn names(&self, budget: &Budget, collection: &Collection) -> Result<Vec<String>, Error>;

    /// The changes after `version`, without retries. The stream ends when the server ends the watch.
    async fn watch(&self, collection: &Collection, version: &str) -> Result<Events, Error>;

    /// The last whole lines of a container's log.
    async fn logs(
        &self,
        budget: &Budget,
        pod: &ObjectRef,
        options: LogOptions<'_>,
    ) -> Result<Foreign, Error>;

    /// Every served `<group>/<version>`, and `v1`. Within a group the preferred version is first.
    async fn api_versions(&self, budget: &Budget) -> Result<Vec<String>, Error>;

    /// The resources and subresources of one API version, fetched now.
    async fn resources(
        &self,
        budget: &Budget,
        api_version: &str,
    ) -> Result<Vec<ApiResource>, Error>;

    /// Looks a kind up, in the cache first. `None` means that the server does not serve it at this moment.
    async fn resolve(&self, budget: &Budget, gvk: &Gvk) -> Result<Option<ApiResource>, Error>;

    /// A kind that has been looked up before, without a request.
    fn cached(&self, gvk: &Gvk) -> Option<ApiResource>;

    /// Drops the cache of a kind's API version, after a request showed it to be out of date.
    fn forget(&self, gvk: &Gvk);

    /// Drops the cached schemas of a group, one of whose CRDs has changed.
    fn forget_schemas(&self, group: &str);

    /// The server's `gitVersion`.
    async fn version(&self, budget: &Budget) -> Result<String, Error>;

    /// A document with the kind's schema. It is empty if the server has none for this identity.
    async fn openapi(&self, budget: &Budget, gvk: &Gvk) -> Result<Arc<Document>, Error>;

    /// Whether the API server is known to store the kind itself, and not to pass it on to an aggregated API.
    async fn is_local(&self, budget: &Budget, gvk: &Gvk) -> Result<bool, Error>;

    /// Whether the server has answered any request of this process.
    fn has_answered(&self) -> bool;

    /// Whether no connection could be made at all. A server that has answered once is only away for now.
    fn is_unreachable(&self, error: &Error) -> bool {
        matches!(error, Error::Unreachable(_)) && !self.has_answered()
    }

    /// Looks a kind up under any API version, its own first. An object outlives the version that made it.
    async fn resolve_any_version(
        &self,
        budget: &Budget,
        gvk: &Gvk,
    ) -> Result<Option<ApiResource>, Error> {
        if let Some(resource) = self.resolve(budget, gvk).await? {
            return Ok(Some(resource));
        }
        let groups = match gvk.group.as_str() {
            "extensions" => kinds::groups_of(&gvk.kind),
            group => vec![group],
        };
        for api_version in self.api_versions(budget).await? {
            let other = Gvk::new(&api_version, &gvk.kind);
            if groups.contains(&other.group.as_str())
                && let Some(resource) = self.resolve(budget, &other).await?
            {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    /// Lists a page at a time, and hands each object to `visit`.
    async fn list_each(
        &self,
        budget: &Budget,
        collection: &Collection,
        metadata_only: bool,
        visit: &mut (dyn FnMut(Json) + Send),
    ) -> Result<(), Error> {
        let mut token = None;
        loop {
            let options = ListOptions {
                limit: Some(PAGE_SIZE),
                continue_token: token.as_deref(),
                metadata_only,
            };
            let page = self.list(budget, collection, options).await?;
            page.items.into_iter().for_each(&mut *visit);
            token = page.continue_token;
            if token.is_none() {
                return Ok(());
            }
        }
    }

    /// Reads an object under whichever version its kind is served.
    async fn find(
        &self,
        budget: &Budget,
        object: &ObjectRef,
    ) -> Result<Option<(ApiResource, Json)>, Error> {
        let Some(resource) = self.resolve_any_version(budget, &object.gvk).await? else {
            return Ok(None);
        };
        Ok(self.get(budget, resource.at(object)).await?.map(|live| (resource, live)))
    }
}

/// The verbs that change the cluster. They are a trait of their own, so that most code can be given only [`Api`].
#[async_trait]
pub trait Mutations: Send + Sync {
    async fn create(&self, budget: &Budget, write: Write<'_>) -> Result<Written, FailedWrite>;

    /// Server-side apply. With `force`, it takes over the fields that conflict.
    async fn apply(
        &self,
        budget: &Budget,
        write: Write<'_>,
        force: bool,
    ) -> Result<Written, FailedWrite>;

    /// Replaces the whole object.
    async fn update(&self, budget: &Budget, write: Write<'_>) -> Result<Written, FailedWrite>;

    /// A JSON merge patch.
    async fn patch(&self, budget: &Budget, write: Write<'_>) -> Result<Written, FailedWrite>;

    /// A strategic merge patch, which the server takes only for built-in kinds.
    async fn strategic_patch(
        &self,
        budget: &Budget,
        write: Write<'_>,
    ) -> Result<Written, FailedWrite>;

    /// Gives the server's reply, which is the object or a `Status`.
    async fn delete(
        &self,
        budget: &Budget,
        object: Address<'_>,
        options: &DeleteOptions,
    ) -> Result<Option<Json>, Error>;
}

/// As many as kubectl asks for at once.
const PAGE_SIZE: usize = 500;

/// A kind that a server serves.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ApiResource {
    pub gvk: Gvk,
    /// For a subresource, as in `deployments/scale`.
    pub plural: String,
    pub namespaced: bool,
    pub has_status: bool,
}

impl ApiResource {
    /// A kind that every server has, which saves the discovery. It is not meant for a wait.
    pub fn built_in(api_version: &str, kind: &str, plural: &str) -> Self {
        let gvk = Gvk::new(api_version, kind);
        let namespaced = kinds::scope(&gvk) == Some(kinds::Scope::Namespaced);
        Self { gvk, plural: plural.into(), namespaced, has_status: false }
    }

    pub fn scope(&self) -> kinds::Scope {
        if self.namespaced { kinds::Scope::Namespaced } else { kinds::Scope::Cluster }
    }

    pub fn at<'a>(&'a self, object: &'a ObjectRef) -> Address<'a> {
        Address { resource: self, namespace: object.namespace.as_deref(), name: &object.name }
    }

    /// The kind's objects in one namespace, or in all.
    pub fn collection(&self, namespace: Option<&str>) -> Collection {
        let namespace = namespace.filter(|_| self.namespaced).map(Into::into);
        Collection { resource: self.clone(), namespace, label_selector: None, field_selector: None }
    }
}

/// Where one object is. One of a namespaced kind that names no namespace is in `default`.
#[derive(Clone, Copy, Debug)]
pub struct Address<'a> {
    pub resource: &'a ApiResource,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Collection {
    pub resource: ApiResource,
    pub namespace: Option<String>,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
}

impl Collection {
    /// Only the object of this name.
    pub fn named(&self, name: &str) -> Self {
        self.with_field("metadata.name", name)
    }

    /// Only the objects whose field has this value.
    pub fn with_field(&self, path: &str, value: &str) -> Self {
        let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let others = self.field_selector.iter().map(|others| format!("{others},"));
        Self {
            field_selector: Some(others.chain([format!("{path}={value}")]).collect()),
            ..self.clone()
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ListOptions<'a> {
    pub limit: Option<usize>,
    /// From the page before.
    pub continue_token: Option<&'a str>,
    /// Asks for only the objects' metadata, where the server can do that.
    pub metadata_only: bool,
}

#[derive(Debug, Default)]
pub struct Page {
    /// Each has its `apiVersion` and `kind`, which the server leaves out for a built-in kind.
    pub items: Vec<Json>,
    pub resource_version: String,
    pub continue_token: Option<String>,
}

pub type Events = BoxStream<'static, Result<Event, Error>>;

#[derive(Clone, Debug)]
pub enum Event {
    /// Added or modified.
    Changed(Json),
    Deleted(Json),
}

#[derive(Clone, Copy, Debug)]
pub struct Write<'a> {
    pub object: Address<'a>,
    pub body: &'a Json,
    /// Without one, the server derives the field manager from the user agent.
    pub manager: Option<&'a str>,
    pub dry_run: bool,
}

#[derive(Debug)]
pub struct Written {
    pub object: Json,
    /// The texts of the server's `Warning` headers.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct LogOptions<'a> {
    pub container: &'a str,
    /// The log of the container's last run, and not of the current one.
    pub previous: bool,
    pub lines: usize,
}
