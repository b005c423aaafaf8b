//! Each verb as an HTTP request.

use std::sync::Arc;

use ::http::Method;
use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use k8s::object::{Gvk, Json, Object, ObjectRef, items, text};
use k8s::openapi::Document;
use k8s::refusal::Refusal;
use k8s::text::Foreign;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroupList;
use k8s_openapi::apimachinery::pkg::version::Info;

use super::reply::parse_json;
use super::request::{object_path, parent_path};
use super::{Client, Request};
use crate::api::*;
use crate::{Budget, Error, FailedWrite, Retries};

const LOG_BYTES: usize = 64 << 10;
const ROWS_PER_PAGE: usize = 1000;

#[async_trait]
impl Api for Client {
    async fn get(&self, budget: &Budget, object: Address<'_>) -> Result<Option<Json>, Error> {
        self.unless_absent(budget, object, &Request::get(object_path(object))).await
    }

    async fn list(
        &self,
        budget: &Budget,
        collection: &Collection,
        options: ListOptions<'_>,
    ) -> Result<Page, Error> {
        let request = Request::select(collection)
            .query("limit", options.limit)
            .query("continue", options.continue_token);
        let request = if options.metadata_only { request.metadata_list() } else { request };
        let mut list = self.send(budget, &request).await?.json()?;
        let gvk = &collection.resource.gvk;
        let items = list.get_mut("items").and_then(Json::as_array_mut).map(std::mem::take);
        let items = items.into_iter().flatten().filter(Json::is_object).map(|mut item| {
            (item["apiVersion"], item["kind"]) =
                (gvk.api_version().into(), gvk.kind.as_str().into());
            item
        });
        Ok(Page {
            items: items.collect(),
            resource_version: list.resource_version().unwrap_or_default().into(),
            continue_token: text(&list["metadata"]["continue"]).map(Into::into),
        })
    }

    async fn names(&self, budget: &Budget, collection: &Collection) -> Result<Vec<String>, Error> {
        // A proxy that filters a table by each row's metadata, as Teleport does, fails without that
        // metadata, and often with a status that looks transient. So only the second way is retried.
        let once = budget.with_retries(Retries::None);
        match self.names_in_table(&once, collection, "None").await {
            Ok(names) => Ok(names),
            Err(_) => self.names_in_table(budget, collection, "Metadata").await,
        }
    }

    async fn watch(&self, collection: &Collection, version: &str) -> Result<Events, Error> {
        let request = Request::select(collection)
            .query("watch", Some(true))
            .query("resourceVersion", Some(version));
        let events = stream::try_unfold(self.stream(&request).await?, |mut lines| async {
            let Some(line) = lines.next().await? else { return Ok(None) };
            let mut event = parse_json(&line)?;
            let kind = match text(&event["type"]) {
                Some("ADDED" | "MODIFIED") => Event::Changed,
                Some("DELETED") => Event::Deleted,
                // An ERROR event, as for a version that is too old, is the last of its watch.
                _ => return Ok(None),
            };
            Ok(Some((kind(event["object"].take()), lines)))
        });
        Ok(events.boxed())
    }

    async fn logs(
        &self,
        budget: &Budget,
        pod: &ObjectRef,
        options: LogOptions<'_>,
    ) -> Result<Foreign, Error> {
        let path = object_path(ApiResource::built_in("v1", "Pod", "pods").at(pod));
        let request = Request::get(format!("{path}/log"))
            .query("container", Some(options.container))
            .query("tailLines", Some(options.lines))
            .query("limitBytes", Some(LOG_BYTES))
            .query("previous", options.previous.then_some(true));
        let mut log = self.send(budget, &request).await?.body;
        // The limit may have cut a secret in two, and half of one can't be masked.
        if log.len() >= LOG_BYTES {
            log.truncate(log.iter().rposition(|byte| *byte == b'\n').unwrap_or(0));
        }
        Ok(String::from_utf8_lossy(&log).into())
    }

    async fn api_versions(&self, budget: &Budget) -> Result<Vec<String>, Error> {
        let list: APIGroupList = self.send(budget, &Request::get("/apis")).await?.parse()?;
        let versions = list.groups.into_iter().flat_map(|group| group.versions);
        Ok(["v1".into()].into_iter().chain(versions.map(|version| version.group_version)).collect())
    }

    async fn resources(
        &self,
        budget: &Budget,
        api_version: &str,
    ) -> Result<Vec<ApiResource>, Error> {
        self.fetch_resources(budget, &Gvk::new(api_version, "")).await
    }

    async fn resolve(&self, budget: &Budget, gvk: &Gvk) -> Result<Option<ApiResource>, Error> {
        self.look_up(budget, gvk).await
    }

    fn cached(&self, gvk: &Gvk) -> Option<ApiResource> {
        self.discovery.find(gvk)
    }

    fn forget(&self, gvk: &Gvk) {
        self.discovery.forget(gvk);
    }

    fn forget_schemas(&self, group: &str) {
        self.discovery.forget_schemas(group);
    }

    async fn version(&self, budget: &Budget) -> Result<String, Error> {
        let fetch = || async {
            self.send(budget, &Request::get("/version"))
                .await?
                .parse()
                .map(|info: Info| info.git_version)
        };
        budget.within(self.discovery.version.get_or_try_init(fetch)).await?.cloned()
    }

    async fn openapi(&self, budget: &Budget, gvk: &Gvk) -> Result<Arc<Document>, Error> {
        Ok(self.document_with(budget, gvk).await?.unwrap_or_default())
    }

    async fn is_local(&self, budget: &Budget, gvk: &Gvk) -> Result<bool, Error> {
        self.has_local_api_service(budget, gvk).await
    }

    fn has_answered(&self) -> bool {
        self.reachability.has_answered()
    }
}

#[async_trait]
impl Mutations for Client {
    async fn create(&self, budget: &Budget, write: Write<'_>) -> Result<Written, FailedWrite> {
        let request =
            Request::write(Method::POST, parent_path(write.object), "application/json", write);
        self.write(budget, request).await
    }

    async fn apply(
        &self,
        budget: &Budget,
        write: Write<'_>,
        force: bool,
    ) -> Result<Written, FailedWrite> {
        let request = Request::write(
            Method::PATCH,
            object_path(write.object),
            "application/apply-patch+yaml",
            write,
        );
        self.write(budget, request.query("force", force.then_some(true))).await
    }

    async fn update(&self, budget: &Budget, write: Write<'_>) -> Result<Written, FailedWrite> {
        let request =
            Request::write(Method::PUT, object_path(write.object), "application/json", write);
        self.write(budget, request).await
    }

    async fn patch(&self, budget: &Budget, write: Write<'_>) -> Result<Written, FailedWrite> {
        let request = Request::write(
            Method::PATCH,
            object_path(write.object),
            "application/merge-patch+json",
            write,
        );
        self.write(budget, request).await
    }

    async fn strategic_patch(
        &self,
        budget: &Budget,
        write: Write<'_>,
    ) -> Result<Written, FailedWrite> {
        let request = Request::write(
            Method::PATCH,
            object_path(write.object),
            "application/strategic-merge-patch+json",
            write,
        );
        self.write(budget, request).await
    }

    async fn delete(
        &self,
        budget: &Budget,
        object: Address<'_>,
        options: &DeleteOptions,
    ) -> Result<Option<Json>, Error> {
        self.unless_absent(budget, object, &Request::delete(object, options)).await
    }
}

impl Client {
    /// The names in a collection's table. `include_object` says how much of its object each row carries.
    async fn names_in_table(
        &self,
        budget: &Budget,
        collection: &Collection,
        include_object: &str,
    ) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        let mut token = None::<String>;
        loop {
            let request = Request::select(collection)
                .table()
                .query("includeObject", Some(include_object))
                .query("limit", Some(ROWS_PER_PAGE))
                .query("continue", token);
            let page = self.send(budget, &request).await?.json()?;
            let columns = items(&page["columnDefinitions"]);
            let column = columns.iter().position(|it| it["format"] == "name").unwrap_or(0);
            let of_rows = items(&page["rows"]).iter().filter_map(|row| text(&row["cells"][column]));
            let of_objects = items(&page["items"]).iter().filter_map(Object::name);
            names.extend(of_rows.chain(of_objects).map(String::from));
            token = text(&page["metadata"]["continue"]).map(Into::into);
            if token.is_none() {
                return Ok(names);
            }
        }
    }

    async fn write(&self, budget: &Budget, request: Request) -> Result<Written, FailedWrite> {
        let reply = self.send(budget, &request).await;
        // A reply that can't be read still says that the write succeeded.
        let in_doubt = request.is_in_doubt() || reply.is_ok() && request.is_write();
        let written =
            reply.and_then(|reply| Ok(Written { object: reply.json()?, warnings: reply.warnings }));
        written.map_err(|error| FailedWrite { error, in_doubt })
    }

    /// The reply to a request for one object, or `None` if a 404 proves that the object does not exist.
    ///
    /// A 404 that names no object may mean that the whole kind is gone, or may come from a proxy.
    async fn unless_absent(
        &self,
        budget: &Budget,
        object: Address<'_>,
        request: &Request,
    ) -> Result<Option<Json>, Error> {
        let error = match self.send(budget, request).await {
            Err(error) if error.is_refusal(Refusal::is_object_missing) => return Ok(None),
            Err(error) if error.code() == Some(404) && budget.retries != Retries::None => error,
            reply => return reply?.json().map(Some),
        };
        self.forget(&object.resource.gvk);
        match self.resolve_any_version(budget, &object.resource.gvk).await? {
            Some(_) => Err(error),
            None => Ok(None),
        }
    }
}
