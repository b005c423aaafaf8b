//! Update: changes an object in place and waits until it is ready again.

use client::ApiResource;
use k8s::object::Json;
use provider_core::options::{put_back, take_off};
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::changes;
use provider_core::resource::equality::same;
use provider_core::resource::ownership::was_made_by;
use provider_core::resource::state::State;

use super::blocker::retry_while_blocked;
use super::create::{create, finish};
use super::write::{WriteError, Writer};
use super::{Context, Update};
use crate::resource::{Error, Stored};

pub async fn update(context: Context<'_>, update: &Update) -> Result<Stored, Error> {
    let Update { old, desired, .. } = update;
    let body = desired.body().map_err(|cause| Error::cannot("update", &old.object, cause))?;
    let was_never_created = was_never_created(context, update).await;
    if was_never_created.map_err(|cause| Error::cannot("update", &old.object, cause))? {
        return create(context, desired).await;
    }
    let _work = context.run.ledger.begin(&old.object);
    let writer = Writer::new(context, desired, false);
    match write(&writer, update, body).await {
        Ok((resource, live)) => {
            finish(context, desired, &resource, live, update.state(Value::Null)).await
        }
        // The old state stays, but marked, so that the next `up` applies even if the program is put back.
        Err(cause) if writer.doubt().is_some() => {
            let stored = Stored::new(old.id.clone(), old.state.clone().into_outputs());
            Err(Error::cannot("confirm the update of", &old.object, cause).keeping(stored))
        }
        Err(cause) => Err(Error::cannot("update", &old.object, cause)),
    }
}

/// The outputs come from a dry run if one is possible, and else from the inputs.
pub async fn preview_update(context: Context<'_>, update: &Update) -> Result<Stored, Error> {
    let Update { old, desired, .. } = update;
    let Ok(body) = desired.body() else { return Ok(update.stored(desired.as_object())) };
    match write(&Writer::new(context, desired, true), update, body).await {
        Ok((_, live)) => {
            Ok(update.stored(context.run.ledger.with_secrets(&old.object, live.into())))
        }
        Err(cause) if cause.is_inconclusive() => Ok(update.stored(desired.as_object())),
        Err(cause) => Err(Error::cannot("update", &old.object, cause)),
    }
}

async fn write(
    writer: &Writer<'_>,
    update: &Update,
    body: Json,
) -> Result<(ApiResource, Json), WriteError> {
    let only_options = changes_only_options(update);
    let write = |resource: ApiResource| {
        let body = body.clone();
        async move {
            match only_options {
                true => writer.read(&resource).await?.ok_or(WriteError::Missing),
                false => writer.update(&resource, body, update).await,
            }
        }
    };
    retry_while_blocked(writer.context, writer.object(), writer.dry_run, write).await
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
fn changes_only_options(Update { old, desired, ignored }: &Update) -> bool {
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
    if old.field_manager.as_ref() != Some(&desired.manager)
        || same(&options(&old.inputs), &options(&desired.inputs))
    {
        return false;
    }
    let old = State { inputs: bare(&old.inputs), ..old.clone() };
    changes(&desired.object, &old, &old.inputs, &bare(&desired.inputs), ignored).is_empty()
}
