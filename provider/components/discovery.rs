//! Asks the cluster which kinds it serves and which are namespaced, to name children and to render charts.
//!
//! A wrong answer changes a child's name or drops it from a chart, and so deletes it. A request that
//! fails is therefore an error, and never taken for "not served".

use std::time::Duration;

use client::{Budget, Retries};
use futures_util::future::{join_all, try_join_all};
use k8s::kinds::is_extension_group;
use k8s::object::{Gvk, Json};
use provider_core::component::Scopes;

use super::{Context, Error};
use crate::call::Call;
use crate::cluster::Cluster;
use crate::helm::program::Chart;

/// How long an extension API that a chart never asks about is tried, before it is left out.
const EXTENSION_LIMIT: Duration = Duration::from_secs(1);

/// Looks up the scope of each of these kinds that `scopes` lacks.
pub(super) async fn add_scopes(
    context: &Context<'_>,
    call: &Call,
    scopes: &mut Scopes,
    kinds: Vec<Gvk>,
) -> Result<(), client::Error> {
    let look_up = async |gvk: Gvk| {
        let mut scope = context.run.state().scope(&gvk);
        if scope.is_none()
            && let Some(cluster) = context.cluster()
        {
            let resource = cluster.api.resolve(&call.budget, &gvk).await?;
            scope = resource.map(|resource| resource.scope());
        }
        Ok::<_, client::Error>(scope.map(|scope| (gvk, scope)))
    };
    let lookups: Vec<_> = scopes.missing(kinds).into_iter().map(look_up).collect();
    for (gvk, scope) in try_join_all(lookups).await?.into_iter().flatten() {
        scopes.insert(&gvk, scope);
    }
    Ok(())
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
    /// Lists the cluster's group versions, and tries once to list the kinds of each.
    pub async fn fetch(cluster: &Cluster, call: &Call) -> Result<Self, client::Error> {
        let api_versions = cluster.api.api_versions(&call.budget).await?;
        let budget = call.budget.with_retries(Retries::None);
        let lists: Vec<_> = api_versions
            .iter()
            .map(|api_version| list_kinds(cluster, &budget, api_version))
            .collect();
        let results = join_all(lists).await;
        let mut served = Self { api_versions: api_versions.clone(), unlisted: Vec::new() };
        for (api_version, kinds) in api_versions.into_iter().zip(results) {
            match kinds {
                Ok(kinds) => served.api_versions.extend(kinds),
                Err(_) => served.unlisted.push(api_version),
            }
        }
        Ok(served)
    }

    /// Returns the sorted list for the chart's `.Capabilities.APIVersions`.
    ///
    /// It first tries again the group versions whose kinds could not be listed. Another failure is an error,
    /// except for an extension API that the chart never asks about, which is left out with a warning.
    pub async fn for_chart(
        mut self,
        cluster: &Cluster,
        call: &Call,
        chart: &Chart,
        values: &Json,
    ) -> Result<Vec<String>, Error> {
        let list = async |api_version: &String| {
            let group = Gvk::new(api_version, "").group;
            if !is_extension_group(&group) || chart.may_ask_about(api_version, values).await? {
                let listed = list_kinds(cluster, &call.budget, api_version).await;
                return listed
                    .map_err(|cause| Error::Unlisted { api_version: api_version.clone(), cause });
            }
            let budget =
                call.budget.at_most(EXTENSION_LIMIT).with_retries(Retries::ExceptApiServices);
            Ok(list_kinds(cluster, &budget, api_version).await.unwrap_or_else(|cause| {
                call.warn(format!("The cluster does not list the kinds of {api_version}, so the chart is rendered without them: {cause}."));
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

/// `<group>/<version>/<Kind>` for each resource and subresource, as Helm lists them.
async fn list_kinds(
    cluster: &Cluster,
    budget: &Budget,
    api_version: &str,
) -> Result<Vec<String>, client::Error> {
    let resources = cluster.api.resources(budget, api_version).await?;
    Ok(resources.iter().map(|resource| format!("{api_version}/{}", resource.gvk.kind)).collect())
}
