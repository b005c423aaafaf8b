//! Delete: uninstalls the release, unless it has become another resource's.

use futures_util::FutureExt;
use k8s::object::Json;
use provider_core::helm::history::{History, Liveness};
use provider_core::helm::hooks::{HookEvent, HookMode, hooks_to_run};
use provider_core::helm::inputs::ReleaseInputs;
use provider_core::helm::record::{Record, Status};
use provider_core::helm::state;
use provider_core::pulumi::urn::Urn;

use super::by_helm;
use super::existence::DELETE_FIRST;
use crate::call::Call;
use crate::cluster::WriteError;
use crate::helm::release::execution::{Execution, PreviousObjects, Reason};
use crate::helm::release::render::Rendering;
use crate::helm::release::storage::{CurrentRevision, Lock, Records};
use crate::helm::release::{Context, Failure, Release};
use crate::resource::{Error, Stored};

/// What a Delete has done with the release.
enum Outcome {
    Gone,
    /// The release stays on the cluster, for this reason.
    Stays(&'static str),
}

pub async fn delete(context: &Context<'_>, call: &Call, stored: Stored) -> Result<(), Error> {
    let inputs = state::inputs_of(&stored.outputs);
    let inputs = ReleaseInputs::parse(&inputs);
    let release = Release::open(context, call, "uninstall", &stored.id, inputs, &stored.outputs)?;
    let release = &release.with_present_guard();
    // The replacement of an install that failed takes over its name.
    let installed = context.run.state().installed_revision(&release.identity);
    if context.run.state().has_adopted_own_release(&release.identity) {
        return Err(release.error(
            "replace",
            format!("the name has not changed, so it is still the same release. {DELETE_FIRST}"),
        ));
    }
    let is_anothers = context.run.state().is_anothers(&release.identity, call.urn());
    let result = if installed > Some(release.stored_revision()) {
        Ok(Outcome::Stays("this run has just installed it again under the same name"))
    } else if is_anothers {
        Ok(Outcome::Stays("another resource of the program now manages it"))
    } else if let Some(records) = Records::of(release) {
        Lock::of(&records).keep_during(uninstall_if_ours(&records).boxed()).await
    } else {
        check_is_not_wanted(release).map_err(|cause| release.error("uninstall", cause))?;
        by_helm::uninstall(release).await.map(|()| Outcome::Gone)
    };
    match result {
        Ok(Outcome::Stays(why)) => {
            call.warn(format!("{} stays on the cluster: {why}.", release.identity))
        }
        Ok(Outcome::Gone) => context.run.state().forget_holder(&release.identity.key(), call.urn()),
        Err(Failure::Api(error)) if release.drop_if_unreachable(&error) => {}
        Err(cause) => return Err(release.error("uninstall", cause)),
    }
    Ok(())
}

/// Fails if another resource of this run has tried to install a release of this name. A Release that
/// is renamed without an alias fails to install, and with `--continue-on-error` the engine deletes the
/// old one all the same.
fn check_is_not_wanted(release: &Release<'_>) -> Result<(), Failure> {
    let wanting =
        release.context.run.state().wanted_by_another(&release.identity, release.call.urn());
    match wanting {
        Some(urn) => Err(WriteError::wanted_by(Urn::parse(&urn).name).into()),
        None => Ok(()),
    }
}

/// Uninstalls the release, unless its records show that it is no longer this resource's.
async fn uninstall_if_ours(records: &Records<'_>) -> Result<Outcome, Failure> {
    let release = records.release;
    let mut history = records.history().await?;
    if !history.belongs_to_another(&release.author) {
        // We don't wait for an uninstall that Helm or the Go plugin has begun, but finish it.
        let is_uninstalling = history.latest().is_some_and(|latest| {
            latest.status == Status::Uninstalling
                && latest.liveness(&release.author) != Liveness::ByHeartbeat
        });
        history = if is_uninstalling {
            records.lock(history).await?
        } else {
            records.wait_for_other_runs(history).await?
        };
    }
    let Some(latest) = history.latest() else { return Ok(Outcome::Gone) };
    if history.belongs_to_another(&release.author) {
        return Ok(Outcome::Stays("another resource or stack has installed or imported it"));
    }
    let record = records.load(latest).await?;
    let has_own_labels = history.author().is_some_and(|author| author.owner.is_some());
    if !has_own_labels && release.was_reinstalled(&record) {
        return Ok(Outcome::Stays(
            "somebody has uninstalled the original release and installed another one of that name",
        ));
    }
    check_is_not_wanted(release)?;
    let left = release.find_left().await?;
    let option_stubs = &release.extras.options;
    let result =
        uninstall(records, &history, record, option_stubs, Reason::Uninstall, HookMode::Run).await;
    // After a `post-delete` hook that has failed, the records are gone, and no later run would name these.
    if matches!(result, Ok(()) | Err(Failure::Hook { event: HookEvent::PostDelete, .. })) {
        release.warn_of_left(&left);
    }
    result.map(|()| Outcome::Gone)
}

/// Runs the delete hooks, and deletes the release's objects and then its records. `latest` is the
/// record of the last revision in `history`, and `option_stubs` have the options of its objects.
pub async fn uninstall(
    records: &Records<'_>,
    history: &History,
    latest: Record,
    option_stubs: &[Json],
    reason: Reason,
    hooks: HookMode,
) -> Result<(), Failure> {
    let Some(entry) = history.latest() else { return Ok(()) };
    if entry.status == Status::Uninstalled {
        return delete_records(records, history).await;
    }
    let mut release = records.release.clone();
    release.extras.options = option_stubs.into();
    let release = &release;
    let previous = objects_to_uninstall(release, records, history, &latest).await?;
    // The uninstall after a failed install knows the secrets of that install already.
    if matches!(reason, Reason::Uninstall) {
        release.learn_stored_secrets(&previous.base, &latest).await?;
    }
    let rendering = Rendering {
        record: latest.clone(),
        option_stubs: option_stubs.into(),
        objects: Vec::new(),
    };
    let revision = CurrentRevision::existing(records, entry);
    let mut execution =
        Execution::for_uninstall(release, &rendering, &previous, reason, hooks).await?;

    for hook in hooks_to_run(&latest, HookEvent::PreDelete) {
        execution.record.clear_last_run(hook);
    }
    execution.record.set_status(Status::Uninstalling, Some("Deletion in progress"));
    let result = match revision.save(&execution.record).await {
        Ok(()) => execution.run(&revision).boxed().await,
        Err(cause) => Err(cause),
    };

    // As in Helm, the release is gone even if a `post-delete` hook fails. Else no `destroy` could ever pass.
    let is_gone = match &result {
        Ok(()) => true,
        Err(Failure::Hook { event: HookEvent::PostDelete, .. }) => !release.is_cancelled(),
        Err(_) => false,
    };
    let cause = match result {
        Err(cause @ Failure::Overtaken(_)) => return Err(cause),
        Err(cause) if !is_gone => cause,
        result => match delete_records(records, history).await {
            Ok(()) => return result,
            Err(cause) => cause,
        },
    };

    // After a `pre-delete` hook that has failed by itself, the release is what it was, and gets its old record back.
    let was_hook_cancelled = release.is_cancelled() && matches!(cause, Failure::Hook { .. });
    let stays_uninstalling =
        execution.has_begun_deleting() || was_hook_cancelled || latest.status().is_unfinished();
    let record = if stays_uninstalling { &execution.record } else { &latest };
    if let Err(second @ Failure::Api(_)) = revision.close(record).await {
        release.call.warn(format!(
            "Revision {} of {} may still be marked as uninstalling, because its record could not be saved: {second}",
            entry.number, release.identity
        ));
    }
    Err(cause)
}

/// The objects of the `latest` revision, and of those back to the last deployed one. A revision that
/// has failed has not deleted what the one before it had.
async fn objects_to_uninstall(
    release: &Release<'_>,
    records: &Records<'_>,
    history: &History,
    latest: &Record,
) -> Result<PreviousObjects, Failure> {
    let entries = history.since_deployed();
    let mut recent = records.load_all(&entries[..entries.len() - 1]).await?;
    recent.push(latest.clone());
    let mut previous = PreviousObjects::of(release, &recent).await?;
    previous.base.append(&mut previous.failed);
    Ok(previous)
}

/// Deletes all records of the release. The latest goes last, for the next run to go on from if this one ends early.
async fn delete_records(records: &Records<'_>, history: &History) -> Result<(), Failure> {
    let Some((latest, older)) = history.entries().split_last() else { return Ok(()) };
    records.delete(&older.iter().collect::<Vec<_>>()).await?;
    records.delete(&[latest]).await?;
    Ok(())
}
