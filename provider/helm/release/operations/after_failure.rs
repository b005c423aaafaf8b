//! What follows an install or an upgrade that has failed: `cleanupOnFail`, `atomic`, and the error.
//!
//! Neither runs after somebody else's `helm rollback` or `helm uninstall`, since that would undo their work.

use std::collections::HashSet;

use futures_util::FutureExt;
use jiff::Timestamp;
use provider_core::helm::history::History;
use provider_core::helm::hooks::HookEvent;
use provider_core::helm::plan::Operation;
use provider_core::helm::record::Record;

use super::delete::uninstall;
use super::release_operation::{ReleaseOperation, RevisionFailure};
use crate::helm::release::Failure;
use crate::helm::release::execution::{Execution, Reason};
use crate::helm::release::render::{Rendering, Role};
use crate::helm::release::storage::Records;
use crate::resource::Error;

impl ReleaseOperation<'_> {
    /// Cleans up after the `failed` execution as the inputs ask, and returns the error for the engine.
    /// The error carries the failed revision's state, unless there is none or it has been undone.
    pub async fn handle_failure(&self, failed: &Execution<'_>, failure: RevisionFailure) -> Error {
        let error = |message: String| self.release.error(self.operation.verb(), message);
        let cause = match failure {
            RevisionFailure::Recorded(cause) => cause,
            RevisionFailure::Unrecorded(cause) => return error(cause.to_string()),
            RevisionFailure::Overtaken(cause) => {
                return error(cause.to_string()).keeping(self.finish(failed));
            }
            RevisionFailure::Unconfirmed { cause, record_failure } => {
                let message = format!(
                    "{cause}\nHelm's record of the revision may not have been saved: {record_failure}\n\
                     Run `pulumi up` again, which reads the record and goes on from there."
                );
                return error(message).keeping(self.finish(failed));
            }
        };
        let state = self.finish(failed);
        let release = &self.release.with_new_timeout();
        if release.is_cancelled() {
            let message = format!(
                "{cause}\nSince the update was cancelled, its revision is recorded as failed."
            );
            return error(message).keeping(state);
        }
        let records = &self.records.for_release(release);
        match self.clean_up(records, failed, &cause).boxed().await {
            Ok(Some(undone)) => error(format!("{cause}\n{undone}")),
            Ok(None) => error(cause.to_string()).keeping(state),
            Err(second) => {
                error(format!("{cause}\nUndoing the failed revision has failed too: {second}"))
                    .keeping(state)
            }
        }
    }

    /// Applies `cleanupOnFail`, and then `atomic` or else `rollbackOnFailure`. If one of the last two
    /// has undone anything, returns a sentence that says what.
    async fn clean_up(
        &self,
        records: &Records<'_>,
        failed: &Execution<'_>,
        cause: &Failure,
    ) -> Result<Option<String>, Failure> {
        let release = records.release;
        if self.operation == Operation::Upgrade && release.inputs.cleanup_on_fail {
            let created = [failed.created_objects()];
            let removal =
                release.plan_deletions(&created, &HashSet::new(), Reason::Dropped).await?;
            removal.prune().await?;
        }
        if !release.inputs.atomic {
            return match cause {
                Failure::Unready(_) => self.roll_back_workloads(records, failed).await,
                _ => Ok(None),
            };
        }
        let history = records.history_ending_with(&failed.record).await?;
        if self.operation == Operation::Install {
            let record = failed.record.clone();
            let option_stubs = &failed.rendering.option_stubs;
            let hooks = release.inputs.hook_mode(Operation::Install);
            let uninstalled = "The release was uninstalled, since atomic is set.";
            let reason = Reason::FailedInstall;
            return match uninstall(records, &history, record, option_stubs, reason, hooks).await {
                Ok(()) => Ok(Some(uninstalled.into())),
                // The release has gone all the same, so no state must be kept for it.
                Err(second @ Failure::Hook { event: HookEvent::PostDelete, .. })
                    if !release.is_cancelled() =>
                {
                    Ok(Some(format!("{uninstalled} After that, {second}")))
                }
                Err(second) => Err(second),
            };
        }
        let number = self.roll_back_release(records, &history, failed).await?;
        Ok(Some(format!("The release was rolled back to revision {number}, since atomic is set.")))
    }

    /// Deploys the last revision that came up once more, as a new revision after the `failed` one.
    /// Returns the number of the revision that it went back to.
    async fn roll_back_release(
        &self,
        records: &Records<'_>,
        history: &History,
        failed: &Execution<'_>,
    ) -> Result<u64, Failure> {
        let release = records.release;
        let good = last_good_record(records, history).await?;
        release.call.status(format!("Rolling back to revision {}", good.number()));
        let record = good.rollback_after(&failed.record, Timestamp::now());
        let option_stubs = release.extras.options.clone();
        let objects = release.objects_in(record.manifest(), &option_stubs, Role::Object).await?;
        release.learn_stored_secrets(&objects, &record).await?;
        let rendering = Rendering { record, option_stubs, objects };
        let previous = failed.previous.after_failed_attempt(&failed.rendering.objects);
        let mut rollback =
            Execution::for_revision(release, Operation::Rollback, &rendering, &previous);
        let description = format!("Rollback to {}", good.number());
        let deployed = self.deploy_revision(&mut rollback, history, &description).await;
        deployed.map_err(RevisionFailure::into_cause)?;
        Ok(good.number())
    }
}

/// The record of the last revision that came up.
async fn last_good_record(records: &Records<'_>, history: &History) -> Result<Record, Failure> {
    for entry in history.rollback_candidates() {
        let record = records.load(entry).await?;
        if !record.has_failed() {
            return Ok(record);
        }
    }
    Err(Failure::Refused("there is no successful revision for atomic to roll back to".into()))
}
