//! A StatefulSet's controller replaces no pod while one is unready, even one of a revision that has
//! been rolled back. Kubernetes leaves it to whoever rolls back to delete that pod.

use std::convert::Infallible;
use std::time::Duration;

use client::{ApiResource, Backoff, Collection, ListOptions};
use k8s::object::{Json, Object, ObjectRef};
use k8s::views::Workload;
use provider_core::helm::objects::pod_selector;
use provider_core::rollout::is_stuck;

use crate::cluster::{Context, Deleted, Deletion, Seen, WriteError};

/// Runs `rollback`, and meanwhile deletes each pod that holds it up. `workloads` are the objects as
/// the failed update wrote them.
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

/// Looks for stuck pods again and again, until it is dropped.
async fn keep_deleting(context: Context<'_>, workloads: &[Json]) -> Infallible {
    let mut backoff = Backoff::up_to(Duration::from_secs(5));
    loop {
        tokio::time::sleep(backoff.delay()).await;
        for failed in workloads.iter().filter(|workload| Workload(workload).is_stateful_set()) {
            let Some(set) = failed.object_ref() else { continue };
            match delete_stuck_pods(context, &set, failed).await {
                Ok(()) | Err(WriteError::Api(client::Error::Stopped { .. })) => {}
                Err(cause) => context.call.warn(format!(
                    "Cannot delete the pods of {set} that hold up its rollback: {cause}"
                )),
            }
        }
    }
}

/// Deletes the pods of one StatefulSet that are now stuck on the revision that has `failed`.
async fn delete_stuck_pods(
    context: Context<'_>,
    object: &ObjectRef,
    failed: &Json,
) -> Result<(), WriteError> {
    let Some((_, set)) = context.api().find(context.budget(), object).await? else { return Ok(()) };
    // Until the rollback is written, the other revision is the good one.
    if set.generation() <= failed.generation() {
        return Ok(());
    }
    let pods = ApiResource::built_in("v1", "Pod", "pods");
    let collection =
        Collection { label_selector: pod_selector(&set), ..pods.collection(set.namespace()) };
    let listed =
        context.api().list(context.budget(), &collection, ListOptions::default()).await?.items;
    for pod in listed.iter().filter(|pod| is_stuck(&set, pod)) {
        let Some(name) = pod.object_ref() else { continue };
        // A pod that has changed may have become ready, and is judged again.
        let deleted = Deletion::new(context, &pods, &name).run(Seen::Exactly(pod)).await?;
        if matches!(deleted, Deleted::Accepted(_)) {
            context
                .call
                .info(format!("Deleted {name}, which was stuck on the revision that failed."));
        }
    }
    Ok(())
}
