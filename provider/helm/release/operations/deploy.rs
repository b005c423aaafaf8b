//! Create and Update: find out what the release's history allows, and begin an install or an upgrade.

use futures_util::FutureExt;
use provider_core::helm::inputs::ReleaseInputs;
use provider_core::helm::state;
use provider_core::pulumi::value::Value;
use provider_core::run::{Holding, StepKind};

use super::existence::{check_name_is_free, is_own_unrecorded_release};
use super::release_operation::{EngineCall, ReleaseOperation};
use super::unchanged::InputChange;
use super::{by_helm, note_as_held, postponed_restarts, preview};
use crate::call::Call;
use crate::helm::release::execution::left;
use crate::helm::release::storage::{Lock, Records};
use crate::helm::release::{Context, Failure, Release};
use crate::resource::{Edit, Error, Stored};

/// Installs the release, or in a preview says what that will do.
pub async fn create(
    context: &Context<'_>,
    call: &Call,
    inputs: &Value,
    step: StepKind,
) -> Result<Stored, Error> {
    let inputs = ReleaseInputs::parse(inputs);
    let id =
        format!("{}/{}", inputs.namespace.unwrap_or_default(), inputs.name.unwrap_or_default());
    let release = Release::open(context, call, "install", &id, inputs, &Value::Null);
    if step != StepKind::Preview {
        let wanted = context.release_identity(&id);
        context.run.state().note_holder(wanted.key(), call.urn(), Holding::Wanted);
    }
    if step == StepKind::Real {
        let release = &release?.with_owner_id(None);
        let result = pass_on(release, install(release).await, None);
        return postponed_restarts::deliver(release, call, result).boxed().await;
    }
    // A step that the engine skips, and a preview without a cluster, only give the outputs.
    if step == StepKind::Preview
        && let Ok(release) = &release
    {
        preview::preview(release, InputChange::NeedsRevision).await?;
        postponed_restarts::preview(release).boxed().await;
    }
    Ok(previewed_state(inputs.raw, &Value::Null))
}

/// Upgrades the release, or in a preview says what that will do.
pub async fn update(
    context: &Context<'_>,
    call: &Call,
    edit: Edit,
    step: StepKind,
) -> Result<Stored, Error> {
    let Edit { old, mut inputs, ignored } = edit;
    state::keep_installed_version(&mut inputs, &old.outputs, &ignored);
    let change = InputChange::of(&state::changes(&old.outputs, &old.inputs, &inputs, &ignored));
    let inputs = ReleaseInputs::parse(&inputs);
    let release = Release::open(context, call, "upgrade", &old.id, inputs, &old.outputs);
    if step == StepKind::Real {
        let release = &release?;
        let result = pass_on(release, upgrade(release, change).await, Some(&old));
        return postponed_restarts::deliver(release, call, result).boxed().await;
    }
    // A step that the engine skips, and a preview without a cluster, only give the outputs.
    if step == StepKind::Preview
        && let Ok(release) = &release
    {
        preview::preview(release, change).await?;
        postponed_restarts::preview(release).boxed().await;
    }
    Ok(previewed_state(inputs.raw, &old.outputs))
}

async fn install(release: &Release<'_>) -> Result<Stored, Error> {
    let _write_in_progress = release.context.run.begin_write(&release.identity);
    let Some(records) = &Records::of(release) else { return by_helm::deploy(release).await };
    Lock::of(records).keep_during(install_or_adopt(records).boxed()).await
}

async fn install_or_adopt(records: &Records<'_>) -> Result<Stored, Error> {
    let release = records.release;
    let fail = |cause: Failure| release.error("install", cause);
    let mut history = records.history().await.map_err(|error| fail(error.into()))?;
    if history.latest().is_some_and(|latest| latest.has_urn_of(&release.author)) {
        history = records.wait_for_other_runs(history).await.map_err(fail)?;
    }
    if !is_own_unrecorded_release(release, &history) {
        check_name_is_free(release, &history).map_err(fail)?;
        let install =
            ReleaseOperation::begin(records, history, EngineCall::Create).await.map_err(fail)?;
        return install.run().await;
    }
    release.call.warn(format!(
        "This resource has installed {} before, but the state does not have it, as after a killed run. \
         The update adopts it, and upgrades it if the program has changed.",
        release.identity
    ));
    let adopter = &Release { author: release.author.clone().adopting(), ..release.clone() };
    let records = &records.for_release(adopter);
    let upgrade =
        ReleaseOperation::begin(records, history, EngineCall::Update).await.map_err(fail)?;
    release.context.run.state().note_adopted_own_release(&release.identity);
    if upgrade.is_deployed_already().await.map_err(fail)? {
        upgrade.keep_revision(InputChange::Nothing).await
    } else {
        upgrade.run().await
    }
}

async fn upgrade(release: &Release<'_>, change: InputChange) -> Result<Stored, Error> {
    let _write_in_progress = release.context.run.begin_write(&release.identity);
    let Some(records) = &Records::of(release) else { return by_helm::deploy(release).await };
    Lock::of(records).keep_during(upgrade_or_keep(records, change).boxed()).await
}

/// Makes a new revision, unless the deployed one is still what the inputs ask for.
async fn upgrade_or_keep(records: &Records<'_>, change: InputChange) -> Result<Stored, Error> {
    let release = records.release;
    let fail = |cause: Failure| release.error("upgrade", cause);
    let history = records.history().await.map_err(|error| fail(error.into()))?;
    let history = records.wait_for_other_runs(history).await.map_err(fail)?;
    let keeps_revision = release.can_keep_revision(&history, change);
    let owner = &release.clone().with_owner_id(history.author());
    let records = &records.for_release(owner);
    let upgrade =
        ReleaseOperation::begin(records, history, EngineCall::Update).await.map_err(fail)?;
    if keeps_revision { upgrade.keep_revision(change).await } else { upgrade.run().await }
}

/// Passes on what an install or an upgrade has done, to the later calls of the run and to the state.
/// `old` is the state before it.
fn pass_on(
    release: &Release<'_>,
    result: Result<Stored, Error>,
    old: Option<&Stored>,
) -> Result<Stored, Error> {
    let Release { context, call, identity, inputs, .. } = release;
    if let Ok(stored) = &result {
        note_as_held(context.run, call, identity, inputs, &stored.outputs);
    }
    left::remember(context, call, result, old)
}

/// The state of a step that makes no revision, in which what depends on the revision is unknown.
fn previewed_state(inputs: &Value, old_outputs: &Value) -> Stored {
    Stored { outputs: state::outputs(inputs, None, old_outputs), ..Stored::default() }
}
