//! What naming and rendering need to know from the cluster.
//!
//! A wrong answer changes a child's name or drops it from a chart, and so deletes it. A request that
//! fails is therefore an error, and never taken for "not served".

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use provider_core::component::Scopes;
use provider_core::kinds::{Scope, is_extension_group};
use provider_core::object::{Gvk, Json, items, text};

use super::{Context, Error};
use crate::cluster::{ApiError, Cluster, Reply, Request};
use crate::operation::Operation;
use crate::tools::helm::Chart;

/// How long an extension API that a chart never asks about is tried, before it is left out.
const EXTENSION_PATIENCE: Duration = Duration::from_secs(1);

/// Looks up the scope of each of these kinds that `scopes` lacks.
pub(super) async fn add_scopes(
    context: &Context<'_>,
    operation: &Operation,
    scopes: &mut Scopes,
    kinds: Vec<Gvk>,
) -> Result<(), ApiError> {
    let look_up = async |gvk: Gvk| {
        let scope = match (context.ledger.scope(&gvk), context.cluster) {
            (None, Some(cluster)) => {
                cluster.resolve(operation, &gvk).await?.map(|resource| match resource.namespaced {
                    true => Scope::Namespaced,
                    false => Scope::Cluster,
                })
            }
            (known, _) => known,
        };
        Ok::<_, ApiError>(scope.map(|scope| (gvk, scope)))
    };
    let lookups: Vec<_> = scopes.missing(kinds).into_iter().map(look_up).collect();
    for (gvk, scope) in try_join_all(lookups).await?.into_iter().flatten() {
        scopes.insert(&gvk, scope);
    }
    Ok(())
}

pub(super) async fn kube_version(
    cluster: &Cluster,
    operation: &Operation,
) -> Result<Option<String>, ApiError> {
    Ok(text(&cluster.version(operation).await?["gitVersion"]).map(String::from))
}

/// What a cluster serves. It is fetched for each chart, which must see the CRDs of the charts before it.
#[derive(Default)]
pub(super) struct Served {
    /// Each `<group>/<version>` and `<group>/<version>/<Kind>`.
    api_versions: Vec<String>,
    /// The group versions whose kinds could not be listed at the first try.
    unlisted: Vec<String>,
}

impl Served {
    pub async fn fetch(cluster: &Cluster, operation: &Operation) -> Result<Self, ApiError> {
        let mut served =
            Self { api_versions: cluster.api_versions(operation).await?, unlisted: Vec::new() };
        let list = async |api_version: String| {
            let reply = cluster.attempt(&request(&api_version)).await;
            (kinds(&api_version, reply), api_version)
        };
        for (kinds, api_version) in
            join_all(served.api_versions.clone().into_iter().map(list)).await
        {
            match kinds {
                Ok(kinds) => served.api_versions.extend(kinds),
                Err(_) => served.unlisted.push(api_version),
            }
        }
        Ok(served)
    }

    /// Tries again what could not be listed. An extension that the chart never asks about may stay out.
    pub async fn for_chart(
        mut self,
        cluster: &Cluster,
        operation: &Operation,
        chart: &Chart,
        values: &Json,
    ) -> Result<Vec<String>, Error> {
        let list = async |api_version: &String| {
            let (request, group) = (request(api_version), Gvk::new(api_version, "").group);
            if !is_extension_group(&group) || chart.may_ask_about(api_version, values).await? {
                let listed = kinds(api_version, cluster.send(operation, &request).await);
                return listed
                    .map_err(|cause| Error::Unlisted { api_version: api_version.clone(), cause });
            }
            let impatient = cluster.without_waiting_for_aggregated_apis();
            let reply = impatient.send(&operation.for_at_most(EXTENSION_PATIENCE), &request).await;
            Ok(kinds(api_version, reply).unwrap_or_else(|cause| {
                operation.warn(format!("The chart can't see the kinds of {api_version}: {cause}."));
                Vec::new()
            }))
        };
        let lists: Vec<_> = self.unlisted.iter().map(list).collect();
        self.api_versions.extend(try_join_all(lists).await?.into_iter().flatten());
        self.api_versions.sort();
        self.api_versions.dedup();
        Ok(self.api_versions)
    }
}

fn request(api_version: &str) -> Request {
    Request::get(format!("/{}/{api_version}", if api_version == "v1" { "api" } else { "apis" }))
}

fn kinds(api_version: &str, reply: Result<Reply, ApiError>) -> Result<Vec<String>, ApiError> {
    let list = match reply {
        Err(error)
            if error.code() == Some(404)
                && is_extension_group(&Gvk::new(api_version, "").group) =>
        {
            return Ok(Vec::new());
        }
        reply => reply?.json()?,
    };
    let kinds = items(&list["resources"]).iter().filter_map(|resource| text(&resource["kind"]));
    Ok(kinds.map(|kind| format!("{api_version}/{kind}")).collect())
}
