//! A StatefulSet's controller replaces no pod while one is unready, even one of a revision that has
//! been rolled back. Kubernetes leaves it to whoever rolls back to delete that pod.

use std::convert::Infallible;
use std::time::Duration;

use client::{ApiResource, Backoff, Collection, ListOptions};
use k8s::object::{Json, Object, ObjectRef};
use provider_core::helm::objects::pod_selector;
use provider_core::rollout::is_stuck;

use crate::cluster::{Context, Deleted, Deletion, Seen, WriteError};

/// Runs the `rollback` of workloads, given as they have failed, and meanwhile deletes each pod that holds it up.
pub async fn deleting_stuck_pods<T>(
    context: Context<'_>,
    workloads: &[Json],
    rollback: impl Future<Output = T>,
) -> T {
    tokio::select! {
        biased;
        result = rollback => result,
        never = keep_deleting(context, workloads) => match never {},
    }
}

async fn keep_deleting(context: Context<'_>, workloads: &[Json]) -> Infallible {
    let mut backoff = Backoff::up_to(Duration::from_secs(5));
    loop {
        tokio::time::sleep(backoff.delay()).await;
        for failed in workloads.iter().filter(|it| it["kind"] == "StatefulSet") {
            let Some(set) = failed.object_ref() else { continue };
            match delete_once(context, &set, failed).await {
                Ok(()) | Err(WriteError::Api(client::Error::Stopped { .. })) => {}
                Err(cause) => context.call.warn(format!(
                    "Cannot delete the pods of {set} that hold up its rollback: {cause}"
                )),
            }
        }
    }
}

async fn delete_once(
    context: Context<'_>,
    object: &ObjectRef,
    failed: &Json,
) -> Result<(), WriteError> {
    let (api, budget) = (context.api(), context.budget());
    let found = api.find(budget, object).await?;
    // Until the rollback is written, the other revision is the good one.
    let Some((_, set)) = found.filter(|(_, it)| it.generation() > failed.generation()) else {
        return Ok(());
    };
    let pods = ApiResource::built_in("v1", "Pod", "pods");
    let collection =
        Collection { label_selector: pod_selector(&set), ..pods.collection(set.namespace()) };
    let listed = api.list(budget, &collection, ListOptions::default()).await?.items;
    for pod in listed.iter().filter(|pod| is_stuck(&set, pod)) {
        let Some(name) = pod.object_ref() else { continue };
        // A pod that has changed may have become ready, and is judged again.
        if let Deleted::Accepted(_) =
            Deletion::new(context, &pods, &name).run(Seen::Exactly(pod)).await?
        {
            context
                .call
                .info(format!("Deleted {name}, which was stuck on the revision that failed."));
        }
    }
    Ok(())
}
