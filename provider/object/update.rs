//! Update: changes an object in place and waits until it is ready again.

use client::ApiResource;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use k8s::object::Json;
use k8s::openapi::Schema;
use k8s::refusal::Refusal;
use provider_core::options::{put_back, take_off};
use provider_core::pulumi::path::Path;
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::{Comparison, data_at_risk, holds_data};
use provider_core::resource::equality::same;
use provider_core::resource::ownership::was_made_by;
use provider_core::resource::state::State;
use provider_core::safety::Guard;

use super::create::{create_named, finish};
use super::restart::Restart;
use super::rollback::Rollback;
use super::write::ObjectWriter;
use super::{Method, Update, new_data};
use crate::cluster::Context;
use crate::cluster::WriteError;
use crate::cluster::retry_while_blocked;
use crate::resource::{Error, Stored};

pub async fn update(context: Context<'_>, update: &Update) -> Result<Stored, Error> {
    let fail = |cause| Error::cannot("update", &update.old.object, cause);
    context.run.state().take_dry_run(context.call.urn());
    if was_never_created(context, update).await.map_err(fail)? {
        return create_named(context, &update.desired).await;
    }
    let _work = context.run.begin_write(&update.old.object);
    let restart = Restart::due(context, update);
    let before = match &restart {
        Some(restart) => restart.read().await.map_err(fail)?,
        None => None,
    };
    let restart = restart.zip(before);
    if let Some((restart, (resource, live))) = restart.as_ref().filter(|it| it.0.is_alone()) {
        return restart.run_alone(resource, live.clone()).boxed().await;
    }
    let rollback = Rollback::prepare(context, update).boxed().await.map_err(fail)?;

    let writer = ObjectWriter::for_update(context, update, false);
    let (resource, mut live, mut state) = apply(&writer, update).await?;
    let mut restarted = new_data::deliver(context, &update.desired, &mut state.new_data).await;
    if let Some((restart, (_, before))) = &restart {
        restarted = restart.after_write(&resource, before, live.clone()).await.map(|it| live = it);
    }
    let rollback = rollback.map(|rollback| (rollback, live.clone()));
    match (finish(&writer, &update.desired, &resource, live, state).await, rollback) {
        (Ok(stored), _) => stored.unless(restarted).map(|stored| match &restart {
            Some((restart, _)) => restart.recorded(stored),
            None => stored,
        }),
        (Err(Error::Partial { stored, reason }), Some((rollback, written))) => {
            Err(rollback.run(reason, *stored, &written, put_back_inputs).boxed().await)
        }
        (Err(error), _) => Err(error),
    }
}

/// The update that a rollback makes.
fn put_back_inputs<'a>(
    context: Context<'a>,
    update: &'a Update,
) -> BoxFuture<'a, Result<Stored, Error>> {
    Box::pin(async move {
        let writer = ObjectWriter::for_update(context, update, false);
        let (resource, live, state) = apply(&writer, update).await?;
        finish(&writer, &update.desired, &resource, live, state).await
    })
}

/// Writes the object, and gives it with the rest of its state.
async fn apply(
    writer: &ObjectWriter<'_>,
    update: &Update,
) -> Result<(ApiResource, Json, State), Error> {
    let Update { old, desired, ignored, .. } = update;
    let body = desired.body().map_err(|cause| Error::cannot("update", &old.object, cause))?;
    match write(writer, update, body).await {
        Ok((resource, live)) => {
            let (admitted, imported) = match changes_only_options(update) {
                true => (old.state.admitted.clone(), old.state.imported),
                false => (desired.admitted(&live, ignored), None),
            };
            let new_data = new_data::of_update(writer.context.run, update);
            Ok((
                resource,
                live,
                State { admitted, imported, new_data, ..update.state(Value::Null) },
            ))
        }
        // The old state stays, but marked, so that the next `up` applies even if the program is put back.
        Err(cause) if writer.unconfirmed_write().is_some() => {
            let state = State { has_unconfirmed_update: true, ..old.state.clone() };
            let stored = Stored::new(old.id.clone(), state.into_outputs());
            Err(Error::cannot("confirm the update of", &old.object, cause).keeping(stored))
        }
        Err(cause) => Err(failure(writer, update, cause).await),
    }
}

pub(super) async fn write(
    writer: &ObjectWriter<'_>,
    update: &Update,
    body: Json,
) -> Result<(ApiResource, Json), WriteError> {
    let only_options = changes_only_options(update);
    let write = |resource: ApiResource| {
        let body = body.clone();
        async move {
            match only_options {
                true => writer.read_own(&resource, update).await,
                false => writer.update(&resource, body, update).await,
            }
        }
    };
    let written =
        retry_while_blocked(writer.context, writer.object(), writer.is_dry_run(), write).await;
    writer.context.warn_of_write(writer.writer.take_warnings());
    written
}

/// The error of an update, with the way out if only a replacement, which we don't plan unasked, can make the change.
pub(super) async fn failure(
    writer: &ObjectWriter<'_>,
    update: &Update,
    cause: WriteError,
) -> Error {
    let Update { old, desired, .. } = update;
    let is_unreplaced = holds_data(&old.object.gvk) && desired.method != Method::Patch;
    let is_invalid = cause.refusal().is_some_and(Refusal::is_invalid);
    if cause.refusal().is_some_and(|it| it.says("can not be less than")) {
        let advice = "A claim can't shrink. If somebody has expanded it, put its present size in the program.";
        return Error::cannot("update", &old.object, format!("{cause}\n{advice}"));
    }
    // The update has failed already. Without the server's word, its error only goes without advice.
    let needs_replacement = match desired.body() {
        Ok(body) if is_unreplaced && is_invalid => {
            writer.validate_as_new(body, &old.state.live).await.is_ok()
        }
        _ => false,
    };
    if !needs_replacement {
        return Error::cannot("update", &old.object, cause);
    }
    let loss = data_at_risk(&old.object.gvk, &old.state.live).unwrap_or("whatever it holds");
    let advice = format!(
        "The server would take this as a new object, but not as an update. To replace the object, which \
         deletes {loss}, list the field in the resource's `replaceOnChanges` option."
    );
    Error::cannot("update", &old.object, format!("{cause}\n{advice}"))
}

/// Whether the state is of a create that got no reply, and that turns out to have made nothing.
async fn was_never_created(context: Context<'_>, update: &Update) -> Result<bool, client::Error> {
    let Some(unconfirmed) = &update.old.state.unconfirmed else { return Ok(false) };
    let found = context.api().find(context.budget(), &update.desired.object).await?;
    Ok(!found.is_some_and(|(_, live)| was_made_by(&live, unconfirmed)))
}

/// Whether the options differ and nothing else does, so that there is nothing to write.
///
/// If nothing differs at all, the engine is retrying a failed update, which may not have been applied.
fn changes_only_options(update: &Update) -> bool {
    let Update { old, desired, .. } = update;
    let bare = |inputs: &Value| {
        let mut bare = inputs.clone();
        take_off(&mut bare);
        bare
    };
    let options = |inputs: &Value| {
        let mut options = Value::object();
        put_back(&mut options, inputs);
        options
    };
    let old = &old.state;
    // The last write may have kept replicas for their data, which this option now lets go.
    if desired.options.guard_data == Guard::Off
        && old.admitted.contains(&Path::of(&["spec", "replicas"]))
    {
        return false;
    }
    if old.field_manager.as_ref() != Some(&desired.manager)
        || same(&options(&old.inputs), &options(&desired.inputs))
    {
        return false;
    }
    let old = State { inputs: bare(&old.inputs), ..old.clone() };
    let comparison =
        Comparison { old: &old, old_inputs: &old.inputs, ..update.comparison(Schema::default()) };
    comparison.changes(&bare(&desired.inputs)).is_empty()
}
