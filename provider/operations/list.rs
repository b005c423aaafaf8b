//! List: the IDs of a kind's objects, one page a call, for import.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use provider_core::object::{Gvk, Object, ObjectRef, items, text};
use provider_core::value::Value;
use serde::{Deserialize, Serialize};

use super::Error;
use crate::cluster::{ApiResource, Cluster, Request};
use crate::operation::Operation;
use crate::plugin::Plugin;

const FILTERS: [&str; 4] = ["namespace", "name", "labelSelector", "fieldSelector"];

pub struct Query {
    pub token: String,
    pub filters: Value,
    /// The most results over all pages. Zero, here and in `page_size`, is no limit.
    pub limit: i64,
    pub page_size: i64,
    pub continuation: String,
}

pub struct Page {
    pub objects: Vec<ObjectRef>,
    pub continuation: Option<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Position {
    #[serde(rename = "k8sContinue")]
    server: String,
    remaining: i64,
}

pub async fn list(plugin: &Plugin, operation: &Operation, query: Query) -> Result<Page, Error> {
    let invalid = |message: &str| Error::Invalid(message.into());
    let gvk = Gvk::from_token(&query.token)
        .ok_or_else(|| invalid("the token must look like kubernetes:apps/v1:Deployment"))?;
    let position = match query.continuation.as_str() {
        "" => Some(Position { remaining: query.limit, ..Position::default() }),
        token => {
            URL_SAFE_NO_PAD.decode(token).ok().and_then(|json| serde_json::from_slice(&json).ok())
        }
    };
    let position = position
        .ok_or_else(|| invalid("the continuation token is not one that this provider gave"))?;
    if [query.limit, query.page_size, position.remaining].iter().any(|size| *size < 0) {
        return Err(invalid("the limit and the page size must not be negative"));
    }
    let [namespace, name, labels, fields] = filters(&query.filters)?;
    let cluster = plugin.cluster()?;
    let resource = resolve(cluster, operation, &gvk).await?;
    if namespace.is_some() && !resource.namespaced {
        return Err(Error::Invalid(format!(
            "a {} has no namespace, so the query must not name one",
            resource.gvk.kind
        )));
    }

    let name = name.map(|name| {
        format!(
            "metadata.name={}",
            name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=")
        )
    });
    let fields: Vec<&str> = fields.into_iter().chain(name.as_deref()).collect();
    let size = [query.page_size, position.remaining].into_iter().filter(|size| *size > 0).min();
    let request = Request::get(resource.collection_path(namespace))
        .metadata_list()
        .query_if(labels.is_some(), "labelSelector", labels.unwrap_or_default())
        .query_if(!fields.is_empty(), "fieldSelector", fields.join(","))
        .query_if(size.is_some(), "limit", size.unwrap_or_default())
        .query_if(!position.server.is_empty(), "continue", &position.server);
    let page = cluster.send(operation, &request).await.and_then(|reply| reply.json()).map_err(
        |error| match error.code() {
            Some(400) => Error::Invalid(error.to_string()),
            _ => Error::cannot("list", &gvk, error),
        },
    )?;

    let found = items(&page["items"]).iter().take(if position.remaining > 0 {
        position.remaining as usize
    } else {
        usize::MAX
    });
    let objects: Vec<_> = found
        .map(|item| ObjectRef {
            gvk: resource.gvk.clone(),
            namespace: item.namespace().map(Into::into),
            name: item.name().unwrap_or_default().into(),
        })
        .collect();
    let remaining = (position.remaining - objects.len() as i64).max(0);
    let next =
        text(&page["metadata"]["continue"]).filter(|_| position.remaining == 0 || remaining > 0);
    let encode = |server: &str| {
        URL_SAFE_NO_PAD.encode(
            serde_json::to_vec(&Position { server: server.into(), remaining }).unwrap_or_default(),
        )
    };
    Ok(Page { objects, continuation: next.map(encode) })
}

fn filters(query: &Value) -> Result<[Option<&str>; 4], Error> {
    let keys = query.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    if let Some(key) = keys.into_iter().find(|key| !FILTERS.contains(key) && *key != "metadata") {
        return Err(Error::Invalid(format!(
            "a query cannot filter on {key:?}; it takes {}",
            FILTERS.join(", ")
        )));
    }
    let values = FILTERS.map(|key| {
        if query.get(key).is_null() { query.at(&["metadata", key]) } else { query.get(key) }
    });
    match FILTERS.iter().zip(values).find(|(_, value)| !value.is_null() && value.as_str().is_none())
    {
        Some((key, _)) => Err(Error::Invalid(format!("the query's {key} must be a string"))),
        None => Ok(values.map(Value::text)),
    }
}

/// The token of a patch lists the kind that it patches.
async fn resolve(
    cluster: &Cluster,
    operation: &Operation,
    gvk: &Gvk,
) -> Result<ApiResource, Error> {
    for kind in [Some(gvk.kind.as_str()), gvk.kind.strip_suffix("Patch")].into_iter().flatten() {
        let found = cluster.resolve(operation, &Gvk { kind: kind.into(), ..gvk.clone() }).await;
        if let Some(resource) = found.map_err(|error| Error::cannot("list", gvk, error))? {
            return Ok(resource);
        }
    }
    Err(Error::cannot("list", gvk, "the cluster does not serve that kind"))
}
