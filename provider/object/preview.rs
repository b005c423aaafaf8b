//! Create and Update in a preview. The outputs come from a dry run if one is possible, and else
//! from the inputs.

use std::time::Duration;

use client::Retries;
use futures_util::FutureExt;
use k8s::object::Json;
use k8s::refusal::Refusal;
use provider_core::config::ApplyMode;
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::{EarlierWrites, Forecast};
use provider_core::resource::naming::{GENERATE_NAME, NAME, is_named};
use provider_core::resource::update_kind::{Circumstances, UpdateKind};
use provider_core::run::KeptDryRun;
use provider_core::safety::Guard;

use super::existence::{Existence, warn_if_exists};
use super::write::{self, ObjectWriter};
use super::{already_exists, create, guard, update};
use crate::call::Call;
use crate::cluster::{Context, WriteError};
use crate::features::restart::{Restart, new_data};
use crate::features::volume_growth;
use crate::features::{hand_edits, jobs};
use crate::model::{Desired, Error, Method, NewState, Update};

/// How long the requests may take that only serve a warning.
const WARNING_LIMIT: Duration = Duration::from_secs(10);

/// Sends a create as a dry run, gives its warnings, and fails if the real create is sure to.
pub async fn preview_create(context: Context<'_>, desired: &Desired) -> Result<NewState, Error> {
    context.run.state().note_planned_write(context.call.urn(), &desired.object);
    let mut existence = Existence::Unknown;
    let written = match desired.body() {
        Ok(body) => Some(dry_run_create(context, desired, body, &mut existence).await),
        Err(_) => None,
    };
    let may_exist = match existence {
        Existence::Exists => true,
        Existence::Free => false,
        Existence::Unknown => desired.options.guard_data == Guard::On,
    };
    guard::check_engines_replacement(context, desired, true, may_exist).boxed().await?;

    let warning_context = Context { call: &for_a_warning(context.call), ..context };
    hand_edits::warn_for_replacement(warning_context, desired).await;
    let is_sure_to_fail = warn_if_exists(warning_context, desired, existence).await;
    if existence == Existence::Exists && !is_sure_to_fail {
        context.run.state().note_created_again(&desired.object, &desired.inputs);
        volume_growth::replacement::preview(warning_context, desired).await;
    }

    let mut live = match written {
        Some(Ok(written)) => {
            let mut live =
                super::secrets::after_write(context, desired, &desired.object, written.into());
            live.remove(&["status"]);
            live
        }
        Some(Err(cause)) if will_fail(context, desired, &cause) => {
            return Err(Error::cannot("create", &desired.object, cause));
        }
        Some(Err(_)) | None => desired.as_object(),
    };
    new_data::note_running_consumers(warning_context, desired).await;
    new_data::preview(context, desired, new_data::of_create(context, desired)).await;
    // A name from `generateName` will be another one next time.
    if desired.inputs.at(&GENERATE_NAME).text().is_some() && !is_named(&desired.inputs) {
        live.set(&NAME, Value::Unknown);
    }
    Ok(desired.previewed(live))
}

/// The call with a short time limit and no retries, since a request that only serves a warning must
/// not hold up the preview.
fn for_a_warning(call: &Call) -> Call {
    call.with_budget(call.budget.at_most(WARNING_LIMIT).with_retries(Retries::None))
}

/// Gives the object that the create would make, and notes in `existence` whether one is in its way.
async fn dry_run_create(
    context: Context<'_>,
    desired: &Desired,
    body: Json,
    existence: &mut Existence,
) -> Result<Json, WriteError> {
    let writer = ObjectWriter::new(context, desired, true);
    // No refusal shows an upsert that the object exists, and only a replacement makes it matter.
    let is_upsert = desired.method == Method::Object(ApplyMode::Upsert);
    if is_upsert
        && context.run.state().has_dependents(context.call.urn())
        && context.api().find(context.budget(), &desired.object).await?.is_some()
    {
        *existence = Existence::Exists;
    }
    let written = create::write(&writer, body.clone()).await;
    let is_free =
        matches!(written, Ok(_) | Err(WriteError::Blocked { .. } | WriteError::Unserved(_)));
    if is_free && !is_upsert {
        *existence = Existence::Free;
    }
    let error = match written {
        Ok((_, object)) => return Ok(object),
        Err(error) => error,
    };
    // In a replacement, the object that is in the way will have gone, and with it what only one
    // object can have, such as a node port.
    let exists = matches!(error, WriteError::Exists(_));
    let may_collide =
        error.refusal().is_some_and(Refusal::is_invalid) && desired.method != Method::Patch;
    if !exists && !may_collide {
        return Err(error);
    }
    if exists && !is_upsert {
        *existence = Existence::Exists;
    }
    let Some((_, live)) = context.api().find(context.budget(), &desired.object).await? else {
        return Err(error);
    };
    match writer.validate_as_new(body, &live.into()).await {
        Ok(()) if exists => Err(error),
        Ok(()) => {
            *existence = Existence::Exists;
            Err(already_exists::error(context, None))
        }
        Err(invalid) if exists => Err(invalid),
        Err(_) => Err(error),
    }
}

/// Sends an update as a dry run, gives its warnings, and fails if the real update is sure to.
pub async fn preview_update(context: Context<'_>, update: &Update) -> Result<NewState, Error> {
    let Update { old, desired, .. } = update;
    context.run.state().note_planned_write(context.call.urn(), &desired.object);
    let kept_by_diff = context.run.state().take_dry_run(context.call.urn());
    // If the cluster can't be asked about a Job, its dry run says so below.
    if let Ok(Some(stored)) = jobs::update_if_done(context, update).boxed().await {
        return Ok(stored);
    }
    jobs::check_not_failed(context, update).boxed().await?;
    new_data::preview(context, desired, new_data::of_update(context.run, update)).await;
    let restart = Restart::due(context, update);
    if let Some(restart) = &restart {
        restart.announce();
    }
    let kind = update
        .kind(Circumstances { is_restart_due: restart.is_some(), ..Circumstances::default() });
    if kind == UpdateKind::RestartOnly {
        return Ok(NewState::new(old.id.clone(), old.state.clone()));
    }

    let Ok(body) = desired.body() else {
        report_ahead(context, update, None).await?;
        return Ok(update.stored(desired.as_object()));
    };
    let writer = ObjectWriter::for_update(context, update, true);
    let written = match kept_by_diff {
        Some(KeptDryRun { body: sent, reply, warnings }) if sent == body => {
            context.warn_of_write(warnings);
            Ok(reply)
        }
        _ => update::write(&writer, update, kind, body).await.map(|(_, live)| live),
    };
    // Something earlier in the run may yet make the object of a Patch.
    let must_exist = desired.method != Method::Patch && old.state.unconfirmed.is_none();
    match written {
        Ok(live) => {
            write::check_not_deleted(context, desired, &live)?;
            report_ahead(context, update, Some(&live)).await?;
            let mut live = super::secrets::after_write(context, desired, &old.object, live.into());
            if kind == UpdateKind::OptionsOnly {
                live = super::secrets::after_read(context, desired.method, old, live);
            }
            Ok(update.stored(live))
        }
        Err(cause @ WriteError::Missing) if must_exist => {
            Err(Error::cannot("update", &old.object, cause))
        }
        Err(cause) if will_fail(context, desired, &cause) => {
            Err(update::explain_failure(&writer, update, cause).await)
        }
        Err(_) => {
            report_ahead(context, update, None).await?;
            Ok(update.stored(desired.as_object()))
        }
    }
}

/// Gives the warnings that the real update will give. It fails only if that is sure to be refused
/// for the data that it would lose.
async fn report_ahead(
    context: Context<'_>,
    update: &Update,
    dry_run: Option<&Json>,
) -> Result<(), Error> {
    let warning_context = Context { call: &for_a_warning(context.call), ..context };
    let object = &update.old.object;
    let writer = ObjectWriter::for_update(warning_context, update, true);
    match writer.report_ahead(update, dry_run).await {
        Err(cause @ WriteError::WouldLose(_)) => {
            return Err(Error::cannot("update", object, cause));
        }
        Err(cause) if cause.is_conclusive() => {
            context.call.warn(format!(
                "Cannot tell whether the update undoes an edit to {object}: {cause}"
            ));
        }
        Ok(()) | Err(_) => {}
    }
    Ok(())
}

/// Whether the real write will fail as its dry run has. If it only may, this warns.
fn will_fail(context: Context<'_>, desired: &Desired, cause: &WriteError) -> bool {
    let Context { run, call, .. } = context;
    let has_earlier_write = run.state().has_earlier_write(call.urn(), &desired.object);
    let earlier = if has_earlier_write { EarlierWrites::Related } else { EarlierWrites::Unrelated };
    let forecast = cause.forecast(earlier);
    if forecast == Forecast::MayFail {
        call.warn(format!(
            "The server refused a dry run of {}. The update will fail there, unless one of its earlier steps \
             removes the cause: {cause}",
            desired.object
        ));
    }
    forecast == Forecast::WillFail
}
