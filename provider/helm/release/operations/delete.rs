//! Delete: uninstalls the release, unless it has become another resource's.

use std::collections::HashSet;

use k8s::object::Json;
use provider_core::helm::history::History;
use provider_core::helm::plan::{Operation, Step, hooks_to_run};
use provider_core::helm::record::{Record, Status};
use provider_core::helm::state;
use provider_core::pulumi::urn::Urn;

use super::execution::{Earlier, Execution};
use super::lock::Lock;
use super::records::Records;
use super::removal::Reason;
use super::render::Rendering;
use super::{Context, Failure, Release, by_helm};
use crate::call::Call;
use crate::cluster::WriteError;
use crate::resource::{Error, Stored};

pub async fn delete(context: &Context<'_>, call: &Call, stored: Stored) -> Result<(), Error> {
    let inputs = state::inputs_of(&stored.outputs);
    let release = Release::open(context, call, "uninstall", &stored.id, &inputs, &stored.outputs)?;
    let release = &release.with_present_guard();
    // The replacement of an install that failed takes over its name.
    let installed = context.run.state().installed_revision(&release.identity);
    let is_anothers = context.run.state().is_anothers(&release.identity, call.urn());
    let result = match Records::of(release) {
        _ if installed > Some(release.stored_revision()) => {
            Ok(Some("this run has just installed it"))
        }
        _ if is_anothers => Ok(Some("another resource of the program has it")),
        Some(records) => uninstall_own(&records).await,
        None => {
            check_is_not_wanted(release).map_err(|cause| release.error("uninstall", cause))?;
            by_helm::uninstall(release).await.map(|()| None)
        }
    };
    match result {
        Ok(Some(why)) => call.warn(format!("{} stays on the cluster: {why}.", release.identity)),
        Ok(None) => context.run.state().forget_holder(&release.identity.key(), call.urn()),
        Err(Failure::Api(error)) if release.is_dropped_for(&error) => {}
        Err(cause) => return Err(release.error("uninstall", cause)),
    }
    Ok(())
}

/// A Release that is renamed without an alias fails to install. With `--continue-on-error`, the engine deletes the old one all the same.
fn check_is_not_wanted(release: &Release<'_>) -> Result<(), Failure> {
    let wanting =
        release.context.run.state().wanted_by_another(&release.identity, release.call.urn());
    match wanting {
        Some(urn) => Err(WriteError::wanted_by(Urn::parse(&urn).name).into()),
        None => Ok(()),
    }
}

/// Says why, if the release stays.
async fn uninstall_own(records: &Records<'_>) -> Result<Option<&'static str>, Failure> {
    let release = records.release;
    let mut history = records.history().await?;
    // An uninstall that Helm has begun is only finished.
    let is_begun = history
        .latest()
        .is_some_and(|it| it.status == Status::Uninstalling && it.heartbeat().is_none());
    if !is_begun && !history.is_anothers(&release.author) {
        history = records.settled(history).await?;
    }
    let Some(latest) = history.latest() else { return Ok(None) };
    if history.is_anothers(&release.author) {
        return Ok(Some("another resource or stack has installed or imported it"));
    }
    let record = records.load(latest).await?;
    let has_own_labels = history.author().is_some_and(|it| it.owner.is_some());
    if !has_own_labels && release.is_other_install(&record) {
        return Ok(Some(
            "the release of this resource is gone, and somebody has installed one of that name",
        ));
    }
    check_is_not_wanted(release)?;
    let left = release.find_left().await?;
    uninstall(records, &history, record, &release.extras.options, Reason::Uninstall, true).await?;
    release.name_left(&left);
    Ok(None)
}

/// `latest` is the record of the last revision in `history`.
pub(super) async fn uninstall(
    records: &Records<'_>,
    history: &History,
    latest: Record,
    stubs: &[Json],
    reason: Reason,
    runs_hooks: bool,
) -> Result<(), Failure> {
    let release = records.release;
    let Some((entry, older)) = history.entries().split_last() else { return Ok(()) };
    let purge = async || {
        // The last record stays until the end, for the next run to go on from.
        records.delete(&older.iter().collect::<Vec<_>>()).await?;
        records.delete(&[entry]).await
    };
    if entry.status == Status::Uninstalled {
        return Ok(purge().await?);
    }

    // A revision that failed has not deleted what the one before it had.
    let recent = history.since_deployed();
    let mut recent = records.load_all(&recent[..recent.len() - 1]).await?;
    recent.push(latest.clone());
    let release = &Release {
        extras: state::Extras { options: stubs.into(), ..release.extras.clone() },
        ..release.clone()
    };
    let mut earlier = Earlier::of(release, &recent).await?;
    earlier.base.append(&mut earlier.failed);
    let rendering = Rendering { record: latest.clone(), stubs: stubs.into(), members: Vec::new() };
    let mut execution = Execution::new(release, Operation::Uninstall, &rendering, &earlier);
    let groups = execution.dropped();
    let plan_deletions = async || release.plan_deletions(&groups, &HashSet::new(), reason).await;
    let removal = plan_deletions().await?;
    let mut removal = Some(removal);
    // The hooks of a chart clean up after objects that are to go.
    execution.runs_hooks = runs_hooks && removal.as_ref().is_some_and(|it| !it.is_handover());
    let has_hooks =
        Operation::Uninstall.events().iter().any(|it| !hooks_to_run(&latest, it).is_empty());
    if runs_hooks && has_hooks && !execution.runs_hooks {
        release.call.warn(
            "The chart's delete hooks are not run, since some of its objects have been taken over.",
        );
    }
    let steps = execution.steps();

    hooks_to_run(&latest, "pre-delete")
        .into_iter()
        .for_each(|hook| execution.record.clear_last_run(hook));
    execution.record.set_status(Status::Uninstalling, Some("Deletion in progress"));
    let lock = Lock::new(records, entry.number);
    let (mut has_deleted, mut last_failure) = (latest.status() == Status::Uninstalling, None);
    let work = async {
        lock.take(entry, &execution.record).await?;
        for step in steps {
            match step {
                Step::RunHooks { event: event @ "pre-delete", hooks } => {
                    execution.run_hooks(event, &hooks).await?;
                    lock.save(&execution.record).await?;
                    removal = None;
                }
                // As in Helm, the release is gone all the same. Else no `destroy` could ever pass.
                Step::RunHooks { event, hooks } => {
                    last_failure = execution.run_hooks(event, &hooks).await.err()
                }
                _ => {
                    has_deleted = true;
                    match removal.take() {
                        Some(removal) => removal.uninstall().await?,
                        None => plan_deletions().await?.uninstall().await?,
                    }
                }
            }
        }
        match last_failure.take() {
            Some(cause) if release.is_cancelled() => Err(cause),
            last_failure => Ok(last_failure),
        }
    };
    let result = lock.hold(work).await;
    let cause = match result {
        Ok(last_failure) => match purge().await {
            Ok(()) => return last_failure.map_or(Ok(()), Err),
            Err(error) => error.into(),
        },
        Err(cause) => cause,
    };
    // After a hook that has failed, the release is what it was.
    let is_begun = has_deleted || release.is_cancelled() && matches!(cause, Failure::Hook { .. });
    let record =
        if is_begun || latest.status().is_unfinished() { &execution.record } else { &latest };
    if let Err(second @ Failure::Api(_)) = lock.close(record).await {
        release.call.warn(format!(
            "Revision {} still says that a run is at work on it: {second}",
            entry.number
        ));
    }
    Err(cause)
}
