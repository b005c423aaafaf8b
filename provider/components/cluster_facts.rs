//! What naming and rendering need to know from the cluster.
//!
//! A wrong answer changes a child's name or drops it from a chart, and so deletes it. A request that
//! fails is therefore an error, and never taken for "not served".

use std::time::Duration;

use futures_util::future::try_join_all;
use provider_core::component::Scopes;
use provider_core::kinds::Scope;
use provider_core::object::{Gvk, items, text};

use super::Context;
use crate::cluster::{ApiError, Cluster, Request};
use crate::operation::Operation;

/// How long an extension API may answer 503 before it is left out, as Helm leaves it out at once.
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

/// Each served `<group>/<version>` and `<group>/<version>/<Kind>`. They are fetched anew for each
/// chart, which must see the CRDs of the charts before it.
pub(super) async fn api_versions(
    cluster: &Cluster,
    operation: &Operation,
) -> Result<Vec<String>, ApiError> {
    let mut all = cluster.api_versions(operation).await?;
    let requests: Vec<_> =
        all.iter().map(|version| kinds_in(cluster, operation, version)).collect();
    let kinds = try_join_all(requests).await?;
    all.extend(kinds.into_iter().flatten());
    all.sort();
    all.dedup();
    Ok(all)
}

async fn kinds_in(
    cluster: &Cluster,
    operation: &Operation,
    api_version: &str,
) -> Result<Vec<String>, ApiError> {
    let request = Request::get(format!(
        "/{}/{api_version}",
        if api_version == "v1" { "api" } else { "apis" }
    ));
    let is_down = |error: &ApiError| error.code() == Some(503) && api_version.contains('.');
    let mut reply = cluster.attempt(&request).await;
    if reply.as_ref().is_err_and(is_down) {
        tokio::time::sleep(EXTENSION_PATIENCE).await;
        reply = cluster.attempt(&request).await;
    }
    let reply = match reply {
        Ok(reply) => reply,
        Err(error) if error.code() == Some(404) => return Ok(Vec::new()),
        Err(error) if is_down(&error) => {
            let cause = cluster.explain(operation, &request, error).await;
            operation.warn(format!("The chart can't see the kinds of {api_version}: {cause}."));
            return Ok(Vec::new());
        }
        Err(_) => cluster.send(operation, &request).await?,
    };
    let list = reply.json()?;
    let kinds = items(&list["resources"]).iter().filter_map(|resource| text(&resource["kind"]));
    Ok(kinds.map(|kind| format!("{api_version}/{kind}")).collect())
}
