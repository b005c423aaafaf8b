//! The requests that waiting makes. Tests of its timers put a server in memory behind them.

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use provider_core::object::{Gvk, Json, ObjectRef};
use provider_core::readiness::LogSource;
use provider_core::readiness::deletion::Contents;

use super::feed::Feeds;
use crate::cluster::{ApiError, ApiResource, Cluster, Request, parse_json};
use crate::operation::Operation;

const LOG_LINES: usize = 10;
const LOG_BYTES: usize = 64 << 10;
/// How many objects of one kind are looked at to explain a slow deletion.
const CONTENTS_SAMPLE: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Collection {
    pub resource: ApiResource,
    pub namespace: Option<String>,
    pub field_selector: Option<String>,
}

impl Collection {
    pub fn new(resource: &ApiResource, namespace: Option<&str>) -> Self {
        let namespace = namespace.filter(|_| resource.namespaced).map(Into::into);
        Self { resource: resource.clone(), namespace, field_selector: None }
    }

    /// The objects of one page. Those of a built-in kind arrive without their kind.
    pub fn take_items(&self, page: &mut Json) -> impl Iterator<Item = Json> {
        let items = page.get_mut("items").and_then(Json::as_array_mut).map(std::mem::take);
        items.into_iter().flatten().filter(Json::is_object).map(|mut item| {
            item["apiVersion"] = self.resource.gvk.api_version().into();
            item["kind"] = self.resource.gvk.kind.as_str().into();
            item
        })
    }

    fn request(&self) -> Request {
        let request = Request::get(self.resource.collection_path(self.namespace.as_deref()));
        self.field_selector.iter().fold(request, |it, fields| it.query("fieldSelector", fields))
    }
}

pub type Reply<'a, T> = BoxFuture<'a, Result<T, ApiError>>;
pub type Events = BoxStream<'static, Result<Json, ApiError>>;

pub trait Api: Send + Sync {
    fn feeds(&self) -> &Feeds;

    /// Reads the current object, with retries.
    fn get<'a>(
        &'a self,
        operation: &'a Operation,
        resource: &'a ApiResource,
        object: &'a ObjectRef,
    ) -> Reply<'a, Option<Json>>;

    /// One page. `token` is empty for the first.
    fn list<'a>(
        &'a self,
        collection: &'a Collection,
        limit: usize,
        token: &'a str,
    ) -> Reply<'a, Json>;

    /// The watch events after `version`.
    fn watch<'a>(&'a self, collection: &'a Collection, version: &'a str) -> Reply<'a, Events>;

    /// The last whole lines of a container's log.
    fn log<'a>(&'a self, namespace: Option<&'a str>, source: &'a LogSource) -> Reply<'a, String>;

    /// The metadata of some of the objects in a collection that is known only by its group and plural.
    fn sample<'a>(
        &'a self,
        operation: &'a Operation,
        contents: &'a Contents,
    ) -> Reply<'a, Vec<Json>>;
}

impl Api for Cluster {
    fn feeds(&self) -> &Feeds {
        &self.feeds
    }

    fn get<'a>(
        &'a self,
        operation: &'a Operation,
        resource: &'a ApiResource,
        object: &'a ObjectRef,
    ) -> Reply<'a, Option<Json>> {
        Cluster::get(self, operation, resource, object).boxed()
    }

    fn list<'a>(
        &'a self,
        collection: &'a Collection,
        limit: usize,
        token: &'a str,
    ) -> Reply<'a, Json> {
        let request = collection.request().query("limit", limit).query_if(
            !token.is_empty(),
            "continue",
            token,
        );
        async move { self.attempt(&request).await?.json() }.boxed()
    }

    fn watch<'a>(&'a self, collection: &'a Collection, version: &'a str) -> Reply<'a, Events> {
        let request = collection.request().query("watch", true).query("resourceVersion", version);
        async move {
            let events = stream::try_unfold(self.stream(&request).await?, |mut lines| async {
                let event = lines.next().await?.map(|line| parse_json(&line)).transpose()?;
                Ok(event.map(|event| (event, lines)))
            });
            Ok(events.boxed())
        }
        .boxed()
    }

    fn log<'a>(&'a self, namespace: Option<&'a str>, source: &'a LogSource) -> Reply<'a, String> {
        let gvk = Gvk::new("v1", "Pod");
        let pod = ObjectRef {
            gvk: gvk.clone(),
            namespace: namespace.map(Into::into),
            name: source.pod.clone(),
        };
        let pods = ApiResource { gvk, plural: "pods".into(), namespaced: true, has_status: true };
        let request = Request::get(format!("{}/log", pods.object_path(&pod)))
            .query("container", &source.container)
            .query("tailLines", LOG_LINES)
            .query("limitBytes", LOG_BYTES)
            .query_if(source.run.previous, "previous", true);
        async move {
            let mut log = self.attempt(&request).await?.body;
            // The limit may have cut a secret in two, and half of one can't be masked.
            if log.len() >= LOG_BYTES {
                log.truncate(log.iter().rposition(|byte| *byte == b'\n').unwrap_or(0));
            }
            Ok(String::from_utf8_lossy(&log).into_owned())
        }
        .boxed()
    }

    fn sample<'a>(
        &'a self,
        operation: &'a Operation,
        contents: &'a Contents,
    ) -> Reply<'a, Vec<Json>> {
        async move {
            let versions = self.api_versions(operation).await?;
            let versions = versions.iter().map(|version| Gvk::new(version, ""));
            for Gvk { group, version, .. } in versions.filter(|it| it.group == contents.group) {
                let resources = self.resources(operation, &group, &version).await?;
                if let Some(resource) = resources.iter().find(|it| it.plural == contents.plural) {
                    let collection = Collection::new(resource, contents.namespace.as_deref());
                    let request =
                        collection.request().query("limit", CONTENTS_SAMPLE).metadata_list();
                    let mut page = self.attempt(&request).await?.json()?;
                    return Ok(collection.take_items(&mut page).collect());
                }
            }
            Ok(Vec::new())
        }
        .boxed()
    }
}
