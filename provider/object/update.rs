//! Update: changes an object in place and waits until it is ready again.

use client::ApiResource;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use k8s::object::Json;
use k8s::refusal::Refusal;
use provider_core::pulumi::value::Value;
use provider_core::readiness::is_awaited;
use provider_core::resource::diff::{data_at_risk, holds_data};
use provider_core::resource::ownership::was_made_by;
use provider_core::resource::state::State;
use provider_core::resource::update_kind::{Circumstances, UpdateKind};

use super::create::create_named;
use super::finish::{Written, finish};
use super::write::ObjectWriter;
use crate::cluster::{Context, WriteError, retry_while_blocked};
use crate::features::jobs;
use crate::features::restart::{PreparedRestart, Restart, new_data};
use crate::features::rollback::Rollback;
use crate::features::volume_growth;
use crate::model::{Error, Method, NewState, Update};

/// Finds out which [kind](UpdateKind) of update this is, and runs the steps of that kind.
pub async fn update(context: Context<'_>, update: &Update) -> Result<NewState, Error> {
    // Only a preview has a use for the dry run that the Diff has kept.
    context.run.state().take_dry_run(context.call.urn());
    let done = jobs::update_if_done(context, update).boxed().await;
    if let Some(stored) = done.map_err(|cause| cannot_update(update, cause))? {
        return Ok(stored);
    }
    if update.desired.method != Method::Patch {
        volume_growth::finish_for_resource(context, &update.old).await?;
    }
    let was_never_created = was_never_created(context, update).await?;
    let restart = Restart::due(context, update);
    let kind = update.kind(Circumstances {
        only_state_form_changes: update.only_state_form_changes,
        was_never_created,
        is_restart_due: restart.is_some(),
    });
    let result = match kind {
        UpdateKind::StateFormOnly => wait_again(context, update).boxed().await,
        UpdateKind::FinishCreate => create_named(context, &update.desired).await,
        UpdateKind::RestartOnly => restart_only(context, update, restart).boxed().await,
        UpdateKind::OptionsOnly | UpdateKind::Apply => {
            let _writing = context.run.begin_write(&update.old.object);
            let restart = prepare_restart(update, restart).await?;
            write_and_wait(context, update, kind, restart).await
        }
    };
    if matches!(kind, UpdateKind::StateFormOnly | UpdateKind::RestartOnly | UpdateKind::OptionsOnly)
    {
        return super::secrets::after_update_without_write(context, update, result);
    }
    result
}

/// The steps of an ordinary update.
async fn write_and_wait(
    context: Context<'_>,
    update: &Update,
    kind: UpdateKind,
    restart: Option<PreparedRestart<'_>>,
) -> Result<NewState, Error> {
    let rollback = Rollback::prepare(context, update).boxed().await;
    let rollback = rollback.map_err(|cause| cannot_update(update, cause))?;

    let writer = ObjectWriter::for_update(context, update, false);
    let mut written = write_with_state(&writer, update, kind).await?;

    // A ConfigMap or Secret restarts its consumers, and a workload restarts itself. If that fails,
    // the object is still awaited and stored.
    let mut restarts =
        new_data::deliver(context, &update.desired, &mut written.state.new_data).await;
    if let Some(restart) = &restart {
        match restart.run_after_write(&written.resource, written.live.clone()).await {
            Ok(restarted) => written.live = restarted,
            Err(error) => restarts = Err(error),
        }
    }

    let rollback = rollback.map(|rollback| (rollback, written.live.clone()));
    let restart = restart.map(|restart| (restart, written.live.clone()));
    let stored = match (finish(&writer, &update.desired, written).await, rollback) {
        (Ok(stored), _) => stored.partial_if_failed(restarts)?,
        (Err(Error::Partial { stored, reason }), Some((rollback, before_wait))) => {
            return Err(rollback.run(reason, *stored, &before_wait, put_back_inputs).boxed().await);
        }
        (Err(error), _) => return Err(error),
    };

    match restart {
        Some((restart, written)) => {
            let recorded = restart.record_new_pods(&written).boxed().await;
            restart.record_as_done(stored).partial_if_failed(recorded)
        }
        None => Ok(stored),
    }
}

/// Restarts a workload whose inputs have not changed, and waits for it.
async fn restart_only(
    context: Context<'_>,
    update: &Update,
    restart: Option<Restart<'_>>,
) -> Result<NewState, Error> {
    let _writing = context.run.begin_write(&update.old.object);
    match prepare_restart(update, restart).await? {
        Some(restart) => restart.run_alone().await,
        // The workload is gone. The update goes on as it would with no restart due.
        None => {
            let kind = update.kind(Circumstances::default());
            write_and_wait(context, update, kind, None).boxed().await
        }
    }
}

/// Reads the workload if a restart is due. `None` if there is nothing to restart.
async fn prepare_restart<'a>(
    update: &Update,
    restart: Option<Restart<'a>>,
) -> Result<Option<PreparedRestart<'a>>, Error> {
    let Some(restart) = restart else { return Ok(None) };
    restart.prepare().await.map_err(|cause| cannot_update(update, cause))
}

/// The update that a rollback makes. It restarts nothing, and is not rolled back in turn.
fn put_back_inputs<'a>(
    context: Context<'a>,
    update: &'a Update,
) -> BoxFuture<'a, Result<NewState, Error>> {
    Box::pin(async move {
        let writer = ObjectWriter::for_update(context, update, false);
        let kind = update.kind(Circumstances::default());
        let written = write_with_state(&writer, update, kind).await?;
        finish(&writer, &update.desired, written).await
    })
}

/// Whether the object was ready when it was last seen, so that an update for the form of its state
/// has nothing to do.
///
/// If it was not ready, the engine may also be retrying a failed update, which no call is told of.
pub async fn was_ready(context: Context<'_>, update: &Update) -> Result<bool, Error> {
    let Update { old, desired, .. } = update;
    let seen = old.state.live.to_json().unwrap_or_default();
    if !is_awaited(&old.object.gvk, &seen, &desired.options) {
        return Ok(true);
    }
    let resource = context.resolve(&old.object.gvk).await;
    let resource = resource.map_err(|cause| cannot_update(update, cause))?;
    let waiter = &context.cluster.waiter;
    Ok(waiter.check_once(context.call, &resource, &seen, &desired.options).await.is_ok())
}

/// An update for the form of the state, of an object that [was not ready](was_ready). It reads the
/// object and waits for it, and writes nothing.
async fn wait_again(context: Context<'_>, update: &Update) -> Result<NewState, Error> {
    let Update { old, desired, .. } = update;
    let fail = |cause: WriteError| cannot_update(update, cause);
    let writer = ObjectWriter::new(context, desired, false);
    let resource = context.resolve(&old.object.gvk).await.map_err(fail)?;
    let live = writer.read_and_check_owner(&resource, update).await.map_err(fail)?;
    finish(&writer, desired, Written { resource, live, state: old.state.clone() }).await
}

/// Whether the state is of a create that got no reply, and that turns out to have made nothing.
async fn was_never_created(context: Context<'_>, update: &Update) -> Result<bool, Error> {
    let Some(unconfirmed) = &update.old.state.unconfirmed else { return Ok(false) };
    match context.api().find(context.budget(), &update.desired.object).await {
        Ok(Some((_, live))) => Ok(!was_made_by(&live, unconfirmed)),
        Ok(None) => Ok(true),
        Err(cause) => Err(cannot_update(update, cause)),
    }
}

/// Writes the object, and works out the state that goes with the server's reply.
async fn write_with_state(
    writer: &ObjectWriter<'_>,
    update: &Update,
    kind: UpdateKind,
) -> Result<Written, Error> {
    let Update { old, desired, ignored, .. } = update;
    let body = desired.body().map_err(|cause| cannot_update(update, cause))?;
    let (resource, live) = match write(writer, update, kind, body).await {
        Ok(written) => written,
        // The old state stays, but marked, so that the next `up` applies even if the program is put back.
        Err(cause) if writer.unconfirmed_write().is_some() => {
            let state = State { has_unconfirmed_update: true, ..old.state.clone() };
            let stored = NewState::new(old.id.clone(), state);
            return Err(Error::cannot("confirm the update of", &old.object, cause).keeping(stored));
        }
        Err(cause) => return Err(explain_failure(writer, update, cause).await),
    };
    let mut state = update.state(Value::Null);
    if kind == UpdateKind::OptionsOnly {
        // Nothing was written, so what the state says of the last write still holds.
        state.admitted = old.state.admitted.clone();
        state.imported = old.state.imported;
        state.added = old.state.added.clone();
        state.tracks_additions = old.state.tracks_additions;
    } else {
        state.admitted = desired.admitted(&live, ignored);
    }
    state.new_data = new_data::of_update(writer.context.run, update);
    Ok(Written { resource, live, state })
}

/// Sends the update or its dry run, and tries again while something that it needs is missing. If
/// only options have changed, it reads the object instead.
pub(super) async fn write(
    writer: &ObjectWriter<'_>,
    update: &Update,
    kind: UpdateKind,
    body: Json,
) -> Result<(ApiResource, Json), WriteError> {
    let write = |resource: ApiResource| {
        let body = body.clone();
        async move {
            if kind == UpdateKind::OptionsOnly {
                writer.read_and_check_owner(&resource, update).await
            } else {
                writer.update(&resource, body, update).await
            }
        }
    };
    let written =
        retry_while_blocked(writer.context, writer.object(), writer.is_dry_run(), write).await;
    writer.context.warn_of_write(writer.writer.take_warnings());
    written
}

/// The error of a failed write, with the way out if we know one.
pub(super) async fn explain_failure(
    writer: &ObjectWriter<'_>,
    update: &Update,
    cause: WriteError,
) -> Error {
    if cause.refusal().is_some_and(|refusal| refusal.says("can not be less than")) {
        let advice = "A PersistentVolumeClaim can't shrink. If somebody has expanded it, put its present size in the program.";
        return cannot_update(update, format!("{cause}\n{advice}"));
    }
    let is_invalid = cause.refusal().is_some_and(Refusal::is_invalid);
    if !is_invalid || !would_replacement_work(writer, update).await {
        return cannot_update(update, cause);
    }
    let old = &update.old;
    let loss = data_at_risk(&old.object.gvk, &old.state.live).unwrap_or("whatever it holds");
    let advice = format!(
        "The server would accept this as a new object, but not as an update. To replace the object, which \
         deletes {loss}, list the field in the resource's `replaceOnChanges` option."
    );
    cannot_update(update, format!("{cause}\n{advice}"))
}

/// Whether the object holds data, so that our Diff plans no replacement unasked, although the server
/// would take the inputs as a new object.
async fn would_replacement_work(writer: &ObjectWriter<'_>, update: &Update) -> bool {
    let Update { old, desired, .. } = update;
    if !holds_data(&old.object.gvk) || desired.method == Method::Patch {
        return false;
    }
    let Ok(body) = desired.body() else { return false };
    // The update has failed already. If this dry run fails too, its error only goes without advice.
    writer.validate_as_new(body, &old.state.live).await.is_ok()
}

fn cannot_update(update: &Update, cause: impl std::fmt::Display) -> Error {
    Error::cannot("update", &update.old.object, cause)
}
