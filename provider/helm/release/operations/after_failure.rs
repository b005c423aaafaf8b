//! What follows an install or an upgrade that has failed.

use std::collections::HashSet;

use jiff::Timestamp;
use provider_core::helm::plan::Operation;

use super::Failure;
use super::delete::uninstall;
use super::deployment::{Deployment, Outcome};
use super::execution::Execution;
use super::members::Role;
use super::records::Records;
use super::removal::Reason;
use super::render::Rendering;

impl Deployment<'_> {
    /// `cleanupOnFail`, and `atomic` or else `rollbackOnFailure`. Says what one of the last two has done.
    pub(super) async fn clean_up(
        &self,
        records: &Records<'_>,
        failed: &Execution<'_>,
        cause: &Failure,
    ) -> Result<Option<String>, Failure> {
        let release = records.release;
        if self.operation == Operation::Upgrade && release.is_on("cleanupOnFail") {
            release
                .plan_deletions(&[failed.created()], &HashSet::new(), Reason::Dropped)
                .await?
                .prune()
                .await?;
        }
        if !release.is_on("atomic") {
            return match cause {
                Failure::Unready(_) => self.roll_back_workloads(records, failed).await,
                _ => Ok(None),
            };
        }
        let history = records.history().await?;
        if history.next_number() != failed.record.number() + 1 {
            return Err(Failure::LockLost(failed.record.number()));
        }
        if self.operation == Operation::Install {
            uninstall(
                records,
                &history,
                failed.record.clone(),
                &failed.rendering.stubs,
                Reason::FailedInstall,
                failed.runs_hooks,
            )
            .await?;
            return Ok(Some("The release was uninstalled, since atomic is set.".into()));
        }
        let good = history
            .last_good()
            .ok_or_else(|| Failure::Refused("no earlier revision ever came up".into()))?;
        release.call.status(format!("Rolling back to revision {}", good.number));
        let (record, stubs) = (
            records.load(good).await?.restored(&failed.record, Timestamp::now()),
            release.extras.options.clone(),
        );
        let rendering = Rendering {
            members: release.members(record.manifest(), &stubs, Role::Object).await?,
            record,
            stubs,
        };
        let earlier = failed.undone();
        let mut rollback = Execution::new(release, Operation::Rollback, &rendering, &earlier);
        match self.deploy(&mut rollback, &history, &format!("Rollback to {}", good.number)).await {
            Ok(()) => Ok(Some(format!(
                "The release was rolled back to revision {}, since atomic is set.",
                good.number
            ))),
            Err(
                Outcome::Unrecorded(cause)
                | Outcome::Failed(cause)
                | Outcome::Unconfirmed(cause, _),
            ) => Err(cause),
        }
    }
}
