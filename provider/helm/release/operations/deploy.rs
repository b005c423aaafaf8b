//! Create and Update: find out what the release's history allows, and begin a deployment.

use provider_core::helm::history::History;
use provider_core::helm::plan::Operation;
use provider_core::helm::state;
use provider_core::options;
use provider_core::pulumi::path::Path;
use provider_core::pulumi::value::Value;
use provider_core::run::{Holding, StepKind};

use super::deployment::Deployment;
use super::existence::check_name_is_free;
use super::records::Records;
use super::{Context, Failure, Release, by_helm, left, note_as_held, preview};
use crate::call::Call;
use crate::resource::{Edit, Error, Stored};

pub async fn create(
    context: &Context<'_>,
    call: &Call,
    inputs: &Value,
    step: StepKind,
) -> Result<Stored, Error> {
    let [namespace, name] =
        ["namespace", "name"].map(|key| inputs.get(key).text().unwrap_or_default());
    let release = Release::open(
        context,
        call,
        "install",
        &format!("{namespace}/{name}"),
        inputs,
        &Value::Null,
    );
    if step != StepKind::Preview {
        let wanted = super::identity(context, &format!("{namespace}/{name}"));
        context.run.state().note_holder(wanted.key(), call.urn(), Holding::Wanted);
    }
    if step != StepKind::Real {
        let release = release.ok().filter(|_| step == StepKind::Preview);
        return preview::preview(release, inputs, &Value::Null).await;
    }
    let release = &release?.into_owner(None);
    finish(release, install(release).await, None)
}

async fn install(release: &Release<'_>) -> Result<Stored, Error> {
    let _work = release.context.run.begin_write(&release.identity);
    let Some(records) = &Records::of(release) else { return by_helm::deploy(release).await };
    let begin = async {
        Deployment::begin(records, reclaim(records).await?, Some(Operation::Install)).await
    };
    begin.await.map_err(|cause| release.error("install", cause))?.run().await
}

/// Passes on what an install or an upgrade has done, to the later calls of the run and to the state.
fn finish(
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

pub async fn update(
    context: &Context<'_>,
    call: &Call,
    edit: Edit,
    step: StepKind,
) -> Result<Stored, Error> {
    let Edit { old, mut inputs, ignored } = edit;
    if ignored.contains(&Path::of(&["version"])) && old.outputs.get("version").text().is_some() {
        inputs.set(&["version"], old.outputs.get("version").clone());
    }
    let changes = state::changes(&old.outputs, &old.inputs, &inputs, &ignored);
    let is_same_chart = changes.iter().all(|change| change.path.top_key() == Some(options::INPUT));
    let release = Release::open(context, call, "upgrade", &old.id, &inputs, &old.outputs)
        .map(|it| Release { is_same_chart, ..it });
    if step != StepKind::Real {
        let release = release.ok().filter(|_| step == StepKind::Preview);
        return preview::preview(release, &inputs, &old.outputs).await;
    }
    let release = &release?;
    finish(release, upgrade(release).await, Some(&old))
}

async fn upgrade(release: &Release<'_>) -> Result<Stored, Error> {
    let _work = release.context.run.begin_write(&release.identity);
    let Some(records) = &Records::of(release) else { return by_helm::deploy(release).await };
    let fail = |cause: Failure| release.error("upgrade", cause);
    let history = async { records.settled(records.history().await?).await }.await.map_err(fail)?;
    let (is_current, owner) =
        (release.is_current(&history), &release.clone().into_owner(history.author()));
    let records = &records.for_release(owner);
    let deployment = Deployment::begin(records, history, None).await.map_err(fail)?;
    if is_current { deployment.keep_revision().await } else { deployment.run().await }
}

/// The history that a create may go on from: none, that of its own install which never came up, or what `replace` allows.
async fn reclaim(records: &Records<'_>) -> Result<History, Failure> {
    let mut history = records.history().await?;
    if history.latest().is_some_and(|it| it.has_urn_of(&records.release.author)) {
        history = records.settled(history).await?;
    }
    check_name_is_free(records.release, &history).map(|()| history)
}
