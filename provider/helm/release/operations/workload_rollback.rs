//! `rollbackOnFailure` in a release. Unlike `atomic` it makes no revision, and touches only workloads.

use futures_util::FutureExt;
use k8s::object::Json;
use k8s::workload::has_rollouts;
use provider_core::helm::objects::have_same_spec;
use provider_core::helm::ownership::MANAGER;
use provider_core::helm::plan::Operation;
use provider_core::helm::record::Status;
use provider_core::rollout::is_overwritten;
use provider_core::suggest::some_of;

use super::release_operation::ReleaseOperation;
use crate::features::rollback::deleting_stuck_pods;
use crate::helm::release::execution::Execution;
use crate::helm::release::render::{ReleaseObject, Rendering};
use crate::helm::release::storage::{CurrentRevision, Records};
use crate::helm::release::{Failure, Release};

impl ReleaseOperation<'_> {
    /// After an upgrade whose wait has failed, gives each unready workload with `rollbackOnFailure`
    /// the manifest of the deployed revision again, and waits for it. If there was any such workload,
    /// returns a sentence that says so.
    pub async fn roll_back_workloads(
        &self,
        records: &Records<'_>,
        failed: &Execution<'_>,
    ) -> Result<Option<String>, Failure> {
        let release = records.release;
        let Some(base) = self.recent.first() else { return Ok(None) };
        if self.operation != Operation::Upgrade || base.status() != Status::Deployed {
            return Ok(None);
        }
        let (objects, live_workloads): (Vec<_>, Vec<_>) =
            workloads_to_roll_back(release, failed).await?.into_iter().unzip();
        if objects.is_empty() {
            return Ok(None);
        }
        // Nothing is rolled back if somebody has made another revision since.
        let history = records.history_ending_with(&failed.record).await?;
        let Some(latest) = history.latest() else { return Ok(None) };
        let revision = CurrentRevision::existing(records, latest);
        let names: Vec<_> = objects.iter().map(|object| object.reference.to_string()).collect();
        let names = some_of(&names, 10);
        release.call.info(format!("Rolling {names} back, since the upgrade has failed."));

        // The failed revision's record says how its objects were written.
        let rendering =
            Rendering { record: failed.record.clone(), option_stubs: Vec::new(), objects };
        let previous = failed.previous.after_failed_attempt(&failed.rendering.objects);
        let mut rollback = Execution::for_workload_rollback(release, &rendering, &previous);
        let call = &release.call_for_step();
        let work = rollback.run(&revision).boxed();
        let result =
            deleting_stuck_pods(release.cluster_context(call), &live_workloads, work).await;
        result.map_err(|cause| {
            Failure::Unready(format!("the rollback of {names} did not finish: {cause}"))
        })?;
        Ok(Some(format!(
            "Since rollbackOnFailure is set, {names} got the manifest of revision {} back, and became ready again. \
             The release's other objects stay as the upgrade left them. The next `pulumi up` tries the upgrade again.",
            base.number()
        )))
    }
}

/// The workloads with `rollbackOnFailure` whose spec the `failed` upgrade has changed, and that are
/// not ready. Each comes with its old manifest and its new options, and as it is on the cluster now.
async fn workloads_to_roll_back(
    release: &Release<'_>,
    failed: &Execution<'_>,
) -> Result<Vec<(ReleaseObject, Json)>, Failure> {
    let mut workloads = Vec::new();
    for (new, written) in failed.written() {
        let ReleaseObject { reference, options, .. } = new;
        if !options.rollback_on_failure || !has_rollouts(&reference.gvk) {
            continue;
        }
        let old = failed.previous.base.iter().find(|old| old.reference.key() == reference.key());
        let Some(old) = old.filter(|old| !have_same_spec(&old.body(), &new.body())) else {
            continue;
        };
        let call = &release.call_for_object(options.timeout);
        let Some(live) = release.api().get(&call.budget, written.resource.at(reference)).await?
        else {
            continue;
        };
        if is_overwritten(&written.after, MANAGER, &live) {
            release.call.warn(format!(
                "{reference} is not rolled back, since that would undo somebody else's change."
            ));
            continue;
        }
        let readiness =
            release.cluster.waiter.check_once(call, &written.resource, &live, options).await;
        if readiness.is_err() {
            workloads.push((ReleaseObject { options: options.clone(), ..old.clone() }, live));
        }
    }
    Ok(workloads)
}
