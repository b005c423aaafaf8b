//! What follows an install or an upgrade that has failed.

use std::collections::HashSet;

use jiff::Timestamp;
use provider_core::helm::plan::Operation;

use super::Failure;
use super::delete::uninstall;
use super::deployment::{Deployment, Outcome};
use super::execution::{Earlier, Execution};
use super::members::Role;
use super::records::Records;
use super::render::Rendering;

impl Deployment<'_> {
    /// `cleanupOnFail` and `atomic`. Says what the latter has done.
    pub(super) async fn clean_up(
        &self,
        records: &Records<'_>,
        failed: &Execution<'_>,
    ) -> Result<Option<String>, Failure> {
        let release = records.release;
        if self.operation == Operation::Upgrade && release.is_on("cleanupOnFail") {
            release.survey(&[failed.created()], &HashSet::new()).await?.prune().await?;
        }
        if !release.is_on("atomic") {
            return Ok(None);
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
                failed.runs_hooks,
            )
            .await?;
            return Ok(Some("uninstalled".into()));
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
        let failed_since =
            failed.earlier.failed.iter().chain(&failed.earlier.base).cloned().collect();
        let earlier = Earlier {
            base: failed.rendering.members.clone(),
            failed: failed_since,
            is_uncertain: true,
            ..*failed.earlier
        };
        let mut rollback = Execution::new(release, Operation::Rollback, &rendering, &earlier);
        match self.deploy(&mut rollback, &history, &format!("Rollback to {}", good.number)).await {
            Ok(()) => Ok(Some(format!("rolled back to revision {}", good.number))),
            Err(
                Outcome::Unrecorded(cause)
                | Outcome::Failed(cause)
                | Outcome::Unconfirmed(cause, _),
            ) => Err(cause),
        }
    }
}
