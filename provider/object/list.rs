//! List: the IDs of a kind's objects, one page a call, for import.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use client::{Api, ApiResource, Collection, ListOptions};
use k8s::object::{Gvk, Object, ObjectRef};
use provider_core::pulumi::inputs::Inputs;
use provider_core::pulumi::token;
use provider_core::pulumi::value::Value;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::call::Call;
use crate::cluster::Target;
use crate::resource::Error;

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

pub async fn list(target: Target<'_>, call: &Call, query: Query) -> Result<Page, Error> {
    let invalid = |message: &str| Error::Invalid(message.into());
    let gvk = token::gvk(&query.token)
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
    let api = &*target.cluster().map_err(|cause| Error::cannot("list", &gvk, cause))?.api;
    let resource = resolve(api, call, &gvk).await?;
    if namespace.is_some() && !resource.namespaced {
        return Err(Error::Invalid(format!(
            "a {} has no namespace, so the query must not name one",
            resource.gvk.kind
        )));
    }

    let collection = Collection {
        label_selector: labels.map(Into::into),
        field_selector: fields.map(Into::into),
        ..resource.collection(namespace)
    };
    let collection = name.map(|name| collection.named(name)).unwrap_or(collection);
    let limit = [query.page_size, position.remaining].into_iter().filter(|size| *size > 0).min();
    let options = ListOptions {
        limit: limit.map(|limit| limit as usize),
        continue_token: Some(position.server.as_str()).filter(|token| !token.is_empty()),
        metadata_only: true,
    };
    let page =
        api.list(&call.budget, &collection, options).await.map_err(|error| match error.code() {
            Some(400) => Error::Invalid(error.to_string()),
            _ => Error::cannot("list", &gvk, error),
        })?;

    let found = page.items.iter().take(if position.remaining > 0 {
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
    let next = page.continue_token.as_deref().filter(|_| position.remaining == 0 || remaining > 0);
    let encode = |server: &str| {
        URL_SAFE_NO_PAD.encode(json!(Position { server: server.into(), remaining }).to_string())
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
    let mut read = Inputs::new(query);
    let values =
        FILTERS.map(|key| read.text(key).or_else(|| read.text(&format!("metadata.{key}"))));
    read.findings
        .into_result()
        .map_err(|failures| Error::Invalid(format!("the query's {failures}")))?;
    Ok(values)
}

/// The token of a patch lists the kind that it patches.
async fn resolve(api: &dyn Api, call: &Call, gvk: &Gvk) -> Result<ApiResource, Error> {
    for kind in [Some(gvk.kind.as_str()), gvk.kind.strip_suffix("Patch")].into_iter().flatten() {
        let found = api.resolve(&call.budget, &Gvk { kind: kind.into(), ..gvk.clone() }).await;
        if let Some(resource) = found.map_err(|error| Error::cannot("list", gvk, error))? {
            return Ok(resource);
        }
    }
    Err(Error::cannot("list", gvk, "the cluster does not serve that kind"))
}
