//! Create and Update in a preview: says what will change, field by field, and sends the writes as dry runs.

use std::collections::{HashMap, HashSet};

use futures_util::FutureExt;
use futures_util::future::{join_all, try_join_all};
use k8s::kinds;
use k8s::object::ObjectRef;
use provider_core::helm::history::History;
use provider_core::helm::plan::{Operation, Step};
use provider_core::helm::preview::{
    Effect, describe, effects_on_hooks, outside_secrets, with_secrets,
};
use provider_core::helm::record::Record;
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::{EarlierWrites, Forecast};

use super::existence::warn_if_exists;
use super::release_operation::{EngineCall, ReleaseOperation};
use super::unchanged::InputChange;
use crate::cluster::{LiveObject, WriteError};
use crate::helm::release::execution::{Execution, Reason};
use crate::helm::release::render::ReleaseObject;
use crate::helm::release::storage::{Records, check_size};
use crate::helm::release::{Failure, Release};
use crate::resource::Error;

/// What a preview has found out about the real install or upgrade.
enum Prediction {
    MaySucceed,
    WillFail(Failure),
}

/// Says what the install or the upgrade will do. It fails only if the real one is sure to fail.
pub async fn preview(release: &Release<'_>, change: InputChange) -> Result<(), Error> {
    let Some(records) = &Records::of(release) else {
        return super::by_helm::preview(release).await;
    };
    let noun = if release.is_create() { "install" } else { "upgrade" };
    if release.inputs.raw.contains_unknown() {
        release.call.info(format!(
            "The objects that the {noun} will change depend on inputs that are not known yet."
        ));
        return Ok(());
    }
    match preview_changes(records, change, noun).await {
        Ok(Prediction::MaySucceed) => {}
        Ok(Prediction::WillFail(refusal))
        | Err(refusal @ (Failure::Guarded(_) | Failure::TooLarge(_))) => {
            return Err(release.error(noun, refusal));
        }
        Err(Failure::Api(error)) if release.is_create() && release.api().is_unreachable(&error) => {
        }
        // What stands in the way may be gone by the time of the real run.
        Err(cause) => {
            release.call.warn(format!("Cannot tell which objects the {noun} will change: {cause}"));
        }
    }
    Ok(())
}

/// Reads the release's history, and previews whichever operation follows from it.
async fn preview_changes(
    records: &Records<'_>,
    change: InputChange,
    noun: &str,
) -> Result<Prediction, Failure> {
    let release = records.release;
    let mut history = records.history().await?;
    if release.is_create() {
        warn_if_exists(release, &history);
        // The release that a create replaces will have gone, or has another name.
        history = History::default();
    }
    let keeps_revision = release.can_keep_revision(&history, change);
    let call = if release.is_create() { EngineCall::Create } else { EngineCall::Update };
    let operation = ReleaseOperation::open(records, history, call).await?;
    if let Some(refusal) = release.preview_crds(operation.operation).await? {
        return Ok(Prediction::WillFail(refusal));
    }
    if keeps_revision && let Some(deployed) = operation.recent.last() {
        preview_repair(&operation, deployed).await?;
        release.announce_tests(deployed);
        return Ok(Prediction::MaySucceed);
    }
    preview_revision(&operation, noun).await
}

/// Names the objects that an update without a new revision will repair.
async fn preview_repair(
    operation: &ReleaseOperation<'_>,
    deployed: &Record,
) -> Result<(), Failure> {
    let release = operation.release;
    let (rendering, _) = operation.deployed_objects(deployed).await?;
    let effects: Vec<_> = rendering
        .objects
        .iter()
        .filter(|object| release.wants_repair(object))
        .map(|object| (object.as_declared.clone(), Effect::Repair(Vec::new())))
        .collect();
    announce_effects(release, "update", &effects);
    Ok(())
}

/// Renders the next revision, says how it differs from the last one, and has the server try its writes.
async fn preview_revision(
    operation: &ReleaseOperation<'_>,
    noun: &str,
) -> Result<Prediction, Failure> {
    let release = operation.release;
    let crds = if operation.operation == Operation::Install {
        release.crds_to_install().await?
    } else {
        Vec::new()
    };
    let next = operation.next_revision();
    let base = operation.recent.first();
    let find_secrets = async {
        Ok(tokio::join!(next.find_old_secrets(base).boxed(), next.render_with_stand_ins().boxed()))
    };
    let ((mut rendering, previous), (old_secrets, with_stand_ins)) =
        tokio::try_join!(operation.new_and_old_objects(), find_secrets)?;
    check_size(&rendering.record)?;
    next.find_random_data(&mut rendering, &previous.base).boxed().await;
    let old = match base {
        Some(base) => release.objects_and_hooks(&previous.base, base).await?,
        None => Vec::new(),
    };
    let old = with_secrets(old_secrets.mark(old));
    let mut new = release.objects_and_hooks(&rendering.objects, &rendering.record).await?;
    with_stand_ins.hide_all_that_may_be_secret(&mut new);
    let new = with_secrets(new);
    let mut execution =
        Execution::for_revision(release, operation.operation, &rendering, &previous);
    let checked = execution.check_objects().await;

    let mut changed_indexes = Vec::new();
    let mut effects = Vec::new();
    for (index, effect) in effects_of_writes(&execution, &old, &new).await? {
        changed_indexes.push(index);
        effects.push((rendering.objects[index].as_declared.clone(), effect));
    }
    effects.extend(effects_of_deletes(&execution).await?);
    for workload in execution.workloads_to_restart() {
        effects.push((workload.as_declared.clone(), Effect::Restart));
    }
    if operation.operation == Operation::Upgrade {
        // The hooks follow the objects in both lists.
        effects
            .extend(effects_on_hooks(&old[previous.base.len()..], &new[rendering.objects.len()..]));
    }
    // The CRDs are listed first, as they are installed first.
    let mut all_effects = effects_of_crds(release, &crds).await?;
    all_effects.extend(effects);
    announce_effects(release, noun, &all_effects);
    announce_other_steps(&execution, noun);
    execution.announce_restarts().await;

    next.learn_secrets(&rendering, &with_stand_ins).await?;
    if let Err(cause) = checked {
        release.call.warn(format!(
            "The {noun} will fail unless an earlier step of the update fixes this: {cause}"
        ));
        return Ok(Prediction::MaySucceed);
    }
    if let Some(failure) = execution.failure_of_job().await {
        return Ok(Prediction::WillFail(failure));
    }
    Ok(dry_run_objects(&execution, changed_indexes).await)
}

/// The index of each rendered object that will be added, changed or repaired, with that effect. `old` and
/// `new` are the objects of the two manifests, with their secrets marked.
async fn effects_of_writes(
    execution: &Execution<'_>,
    old: &[Value],
    new: &[Value],
) -> Result<Vec<(usize, Effect)>, Failure> {
    let mut old_by_key = HashMap::new();
    for (object, with_secrets) in execution.previous.base.iter().zip(old) {
        old_by_key.insert(object.reference.key(), (object, with_secrets));
    }
    let objects = &execution.rendering.objects;
    let effect_on = async |index: usize| -> Result<Option<Effect>, Failure> {
        let object = &objects[index];
        let live = execution.live_object(index);
        // An install only names its objects.
        let is_upgrade = execution.operation == Operation::Upgrade;
        let add = || Effect::Add(if is_upgrade { new[index].clone() } else { Value::Null });
        if execution.is_finished_job(index).await? {
            return Ok(None);
        }
        let Some(&(old, old_with_secrets)) = old_by_key.get(&object.reference.key()) else {
            return Ok(Some(add()));
        };
        if matches!(live, LiveObject::Absent) {
            return Ok(Some(add()));
        }
        if old.body() != object.manifest {
            return Ok(Some(Effect::Change(old_with_secrets.clone(), new[index].clone())));
        }
        // The manifest is the same, but a failed revision or a person may have changed the object.
        let LiveObject::Exists(live) = live else { return Ok(None) };
        let paths = execution.paths_to_write(index, live).await;
        let paths = paths.map_err(|cause| Failure::cannot("read", &object.reference, cause))?;
        Ok((!paths.is_empty()).then(|| Effect::Repair(outside_secrets(paths, &new[index]))))
    };
    let comparisons: Vec<_> = (0..objects.len()).map(&effect_on).collect();
    let effects = try_join_all(comparisons).await?;
    Ok(effects
        .into_iter()
        .enumerate()
        .filter_map(|(index, effect)| Some((index, effect?)))
        .collect())
}

/// For each object that the chart no longer has, whether it will be deleted or left. It also warns of
/// the data that stays, and tells the run what goes.
async fn effects_of_deletes(
    execution: &Execution<'_>,
) -> Result<Vec<(ObjectRef, Effect)>, Failure> {
    let release = execution.release;
    let mut dropped = execution.dropped_objects();
    dropped.sort_by_key(|object| &object.as_declared);
    let groups = std::slice::from_ref(&dropped);
    let removal = release.plan_deletions(groups, &HashSet::new(), Reason::WillBeDropped).await?;
    removal.warn_of_data_that_stays();
    let mut deleted = HashSet::new();
    for object in removal.deleted() {
        release.context.run.state().note_dropped(&object.reference);
        deleted.insert(object.reference.key());
    }
    let mut effects = Vec::new();
    for object in &dropped {
        let is_deleted = deleted.contains(&object.reference.key());
        let effect = if is_deleted { Effect::Remove } else { Effect::Leave };
        effects.push((object.as_declared.clone(), effect));
    }
    Ok(effects)
}

/// An `Add` for each of the chart's `crds` that does not exist yet.
async fn effects_of_crds(
    release: &Release<'_>,
    crds: &[ReleaseObject],
) -> Result<Vec<(ObjectRef, Effect)>, Failure> {
    let found = release.find_all(&crds.iter().collect::<Vec<_>>()).await?;
    let missing = crds.iter().zip(found).filter(|(_, found)| found.is_none());
    Ok(missing.map(|(crd, _)| (crd.as_declared.clone(), Effect::Add(Value::Null))).collect())
}

fn announce_effects(release: &Release<'_>, noun: &str, effects: &[(ObjectRef, Effect)]) {
    let mask = |text: &str| release.call.redactor().mask(text);
    release.call.info(describe(noun, effects, mask));
}

/// Says which hooks will run, and whether pods will be deleted.
fn announce_other_steps(execution: &Execution<'_>, noun: &str) {
    let hooks = execution.record.hooks();
    for step in execution.steps() {
        let what = match step {
            Step::RunHooks { event, hooks: indexes } => {
                let names: Vec<_> =
                    indexes.iter().map(|&index| hooks[index].kind_and_name()).collect();
                format!("run the {event} hooks {}", names.join(", "))
            }
            Step::RecreatePods => "delete the pods of its workloads (recreatePods)".into(),
            _ => continue,
        };
        execution.release.call.info(format!("The {noun} will also {what}."));
    }
}

/// Sends the rendered objects with these indexes as dry runs. A refusal only logs a warning if a hook, or
/// an earlier write, may still change the server's answer.
async fn dry_run_objects(execution: &Execution<'_>, mut indexes: Vec<usize>) -> Prediction {
    let release = execution.release;
    let objects = &execution.rendering.objects;
    let run = release.context.run;
    let urn = release.call.urn();
    indexes.retain(|&index| {
        // An object that exists before a create may be that of a release which the create replaces.
        let may_be_replaced =
            release.is_create() && !matches!(execution.live_object(index), LiveObject::Absent);
        objects[index].is_served && !may_be_replaced
    });
    // A dry run changes no CRD and no StorageClass, so the other objects are tried against the old ones.
    for &index in &indexes {
        let gvk = &objects[index].reference.gvk;
        if kinds::is_crd(gvk) || gvk.kind == "StorageClass" {
            run.state().note_planned_write(urn, &objects[index].reference);
        }
    }
    let dry_runs: Vec<_> = indexes.iter().map(|&index| execution.dry_run(index)).collect();
    let results = join_all(dry_runs).await;

    let runs_hooks_first = matches!(execution.steps().first(), Some(Step::RunHooks { .. }));
    let mut prediction = Prediction::MaySucceed;
    for (index, result) in indexes.into_iter().zip(results) {
        let Err(cause) = result else { continue };
        let object = &objects[index].reference;
        let is_related = runs_hooks_first || run.state().has_earlier_write(urn, object);
        let earlier = if is_related { EarlierWrites::Related } else { EarlierWrites::SameRelease };
        let is_refused = cause.refusal().is_some()
            || matches!(cause, WriteError::WouldLose(_) | WriteError::CannotGrow(_));
        let forecast = if is_refused { cause.forecast(earlier) } else { Forecast::Unknown };
        let failure = Failure::cannot("write", object, cause);
        match forecast {
            Forecast::Unknown => {}
            Forecast::WillFail if matches!(prediction, Prediction::MaySucceed) => {
                prediction = Prediction::WillFail(failure);
            }
            Forecast::WillFail | Forecast::MayFail => release.call.warn(format!(
                "A dry run has failed: {failure}\nThe update will fail too, unless a hook or an earlier write fixes that."
            )),
        }
    }
    prediction
}
