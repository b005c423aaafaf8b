//! `rollbackOnFailure` in a release. Unlike `atomic` it makes no revision, and touches only workloads.

use k8s::object::Json;
use k8s::workload::has_rollouts;
use provider_core::helm::ownership::MANAGER;
use provider_core::helm::plan::Operation;
use provider_core::helm::record::{Record, Status};
use provider_core::rollout::is_overwritten;
use provider_core::suggest::some_of;

use super::Failure;
use super::deployment::Deployment;
use super::execution::Execution;
use super::members::Member;
use super::records::Records;
use super::render::Rendering;
use crate::object::deleting_stuck_pods;

impl Deployment<'_> {
    /// After an upgrade whose wait has failed: gives each unready workload with the option the manifest
    /// of the deployed revision again, and waits for it. Says what it has put back, if anything.
    pub(super) async fn roll_back_workloads(
        &self,
        records: &Records<'_>,
        failed: &Execution<'_>,
    ) -> Result<Option<String>, Failure> {
        let release = records.release;
        let is_upgraded =
            |it: &&Record| self.operation == Operation::Upgrade && it.status() == Status::Deployed;
        let Some(good) = self.recent.first().filter(is_upgraded) else { return Ok(None) };
        let (mut members, mut unready) = (Vec::new(), Vec::<Json>::new());
        for (member, written) in failed.written() {
            let Member { object, options, .. } = member;
            if !options.rollback_on_failure || !has_rollouts(&object.gvk) {
                continue;
            }
            let old = failed.earlier.base.iter().find(|it| it.object.key() == object.key());
            let Some(old) = old.filter(|it| it.body()["spec"] != member.body()["spec"]) else {
                continue;
            };
            let call = &release.for_object(options.timeout);
            let Some(live) = release.api().get(&call.budget, written.resource.at(object)).await?
            else {
                continue;
            };
            if is_overwritten(&written.after, MANAGER, &live) {
                release.call.warn(format!(
                    "{object} is not rolled back, since that would undo somebody else's change."
                ));
                continue;
            }
            if release
                .cluster
                .waiter
                .check_once(call, &written.resource, &live, options)
                .await
                .is_err()
            {
                members.push(Member { options: options.clone(), ..old.clone() });
                unready.push(live);
            }
        }
        if members.is_empty() {
            return Ok(None);
        }
        if records.history().await?.next_number() != failed.record.number() + 1 {
            return Err(Failure::LockLost(failed.record.number()));
        }
        let names: Vec<_> = members.iter().map(|it| it.object.to_string()).collect();
        let names = some_of(&names, 10);
        release.call.info(format!("Rolling {names} back, since the upgrade has failed."));

        // The failed revision's record says how its objects were written.
        let rendering = Rendering { record: failed.record.clone(), stubs: Vec::new(), members };
        let earlier = failed.undone();
        let mut rollback = Execution::new(release, Operation::Rollback, &rendering, &earlier);
        let work = async {
            rollback
                .write(&Vec::from_iter(0..rendering.members.len()))
                .await?
                .map_or(Ok(()), Err)?;
            rollback.wait(Vec::new()).await
        };
        let done =
            deleting_stuck_pods(release.objects(&release.for_one_step()), &unready, work).await;
        done.map_err(|cause| {
            Failure::Unready(format!("the rollback of {names} did not finish: {cause}"))
        })?;
        Ok(Some(format!(
            "Since rollbackOnFailure is set, {names} got the manifest of revision {} back, and became ready again. \
             The release's other objects stay as the upgrade left them. The next `pulumi up` tries it again.",
            good.number()
        )))
    }
}
