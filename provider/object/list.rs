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
use crate::model::Error;

const FILTERS: [&str; 4] = ["namespace", "name", "labelSelector", "fieldSelector"];

/// The engine's request for one page.
pub struct Query {
    /// The type of the resources to list.
    pub token: String,
    pub filters: Value,
    /// The most results over all pages. Zero, here and in `page_size`, is no limit.
    pub limit: i64,
    pub page_size: i64,
    /// The token of the page before. Empty for the first page.
    pub continuation: String,
}

pub struct Page {
    pub objects: Vec<ObjectRef>,
    pub continuation: Option<String>,
}

/// The query's [`FILTERS`].
struct Filters<'a> {
    namespace: Option<&'a str>,
    name: Option<&'a str>,
    label_selector: Option<&'a str>,
    field_selector: Option<&'a str>,
}

/// Where a list goes on. A continuation token is this as JSON, in base64.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Position {
    /// The API server's own continue token.
    #[serde(rename = "k8sContinue")]
    server: String,
    /// How many more results the query's limit allows. Zero is no limit.
    remaining: i64,
}

impl Position {
    /// `None` if the query's continuation token is not one of ours.
    fn of(query: &Query) -> Option<Self> {
        if query.continuation.is_empty() {
            return Some(Self { remaining: query.limit, ..Self::default() });
        }
        let json = URL_SAFE_NO_PAD.decode(&query.continuation).ok()?;
        serde_json::from_slice(&json).ok()
    }

    /// The continuation token after a page with `count` results. `None` once the server has no more,
    /// or the limit is reached.
    fn next_token(&self, server_token: Option<&str>, count: usize) -> Option<String> {
        let remaining = (self.remaining - count as i64).max(0);
        if self.remaining > 0 && remaining == 0 {
            return None;
        }
        let next = Self { server: server_token?.into(), remaining };
        Some(URL_SAFE_NO_PAD.encode(json!(next).to_string()))
    }
}

/// Gives one page of the objects that a query asks for.
pub async fn list(target: Target<'_>, call: &Call, query: Query) -> Result<Page, Error> {
    let invalid = |message: &str| Error::Invalid(message.into());
    let gvk = token::gvk(&query.token)
        .ok_or_else(|| invalid("the token must look like kubernetes:apps/v1:Deployment"))?;
    let position = Position::of(&query)
        .ok_or_else(|| invalid("the continuation token is not one that this provider gave"))?;
    if query.limit < 0 || query.page_size < 0 || position.remaining < 0 {
        return Err(invalid("the limit and the page size must not be negative"));
    }
    let Filters { namespace, name, label_selector, field_selector } = read_filters(&query.filters)?;
    let api = &*target.cluster().map_err(|cause| Error::cannot("list", &gvk, cause))?.api;
    let resource = resolve(api, call, &gvk).await?;
    if namespace.is_some() && !resource.namespaced {
        return Err(Error::Invalid(format!(
            "a {} has no namespace, so the query must not name one",
            resource.gvk.kind
        )));
    }

    let collection = Collection {
        label_selector: label_selector.map(Into::into),
        field_selector: field_selector.map(Into::into),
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

    let most = if position.remaining > 0 { position.remaining as usize } else { usize::MAX };
    let objects: Vec<_> = page
        .items
        .iter()
        .take(most)
        .map(|item| ObjectRef {
            gvk: resource.gvk.clone(),
            namespace: item.namespace().map(Into::into),
            name: item.name().unwrap_or_default().into(),
        })
        .collect();
    let continuation = position.next_token(page.continue_token.as_deref(), objects.len());
    Ok(Page { objects, continuation })
}

/// Reads each filter from the top of the query, or else from its `metadata`.
fn read_filters(query: &Value) -> Result<Filters<'_>, Error> {
    let mut keys = query.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    if let Some(key) = keys.find(|key| !FILTERS.contains(key) && *key != "metadata") {
        return Err(Error::Invalid(format!(
            "a query cannot filter on {key:?}; it takes {}",
            FILTERS.join(", ")
        )));
    }
    let mut input_reader = Inputs::new(query);
    let mut filter = |key: &str| {
        input_reader.text(key).or_else(|| input_reader.text(&format!("metadata.{key}")))
    };
    let filters = Filters {
        namespace: filter("namespace"),
        name: filter("name"),
        label_selector: filter("labelSelector"),
        field_selector: filter("fieldSelector"),
    };
    input_reader
        .findings
        .into_result()
        .map_err(|failures| Error::Invalid(format!("the query's {failures}")))?;
    Ok(filters)
}

/// Looks up the kind to list. The token of a Patch lists the kind that it patches.
async fn resolve(api: &dyn Api, call: &Call, gvk: &Gvk) -> Result<ApiResource, Error> {
    for kind in [Some(gvk.kind.as_str()), gvk.kind.strip_suffix("Patch")].into_iter().flatten() {
        let found = api.resolve(&call.budget, &Gvk { kind: kind.into(), ..gvk.clone() }).await;
        if let Some(resource) = found.map_err(|error| Error::cannot("list", gvk, error))? {
            return Ok(resource);
        }
    }
    Err(Error::cannot("list", gvk, "the cluster does not serve that kind"))
}
