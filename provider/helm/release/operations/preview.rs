//! Create and Update in a preview: says what will change, field by field, and has the server try it.

use std::collections::{HashMap, HashSet};

use futures_util::future::{join_all, try_join_all};
use k8s::kinds;
use k8s::object::ObjectRef;
use provider_core::helm::history::History;
use provider_core::helm::plan::{Operation, Step};
use provider_core::helm::preview::{Effect, describe, outside_secrets, with_secrets};
use provider_core::helm::state;
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::{EarlierWrites, Forecast};
use provider_core::suggest::some_of;

use super::deployment::Deployment;
use super::execution::Execution;
use super::existence::warn_if_exists;
use super::members::Member;
use super::records::Records;
use super::removal::Reason;
use super::{Failure, Release};
use crate::cluster::WriteError;
use crate::resource::{Error, Stored};

/// `release` is `None` without a cluster.
pub(super) async fn preview(
    release: Option<Release<'_>>,
    inputs: &Value,
    old_outputs: &Value,
) -> Result<Stored, Error> {
    let stored = Stored { outputs: state::outputs(inputs, None, old_outputs), ..Stored::default() };
    let Some(records) = release.as_ref().and_then(Records::of) else { return Ok(stored) };
    let Release { call, .. } = records.release;
    let noun = if old_outputs.is_null() { "install" } else { "upgrade" };
    if inputs.contains_unknown() {
        call.info(format!(
            "The objects that the {noun} will change depend on inputs that are not known yet."
        ));
        return Ok(stored);
    }
    match rehearse(&records, noun).await {
        Ok(None) => {}
        Ok(Some(refusal)) | Err(refusal @ Failure::Guarded(_)) => {
            return Err(records.release.error(noun, refusal));
        }
        Err(Failure::Api(error))
            if old_outputs.is_null() && records.release.api().is_unreachable(&error) => {}
        // What stands in the way may be gone by then.
        Err(cause) => {
            call.warn(format!("Cannot tell which objects the {noun} will change: {cause}"))
        }
    }
    Ok(stored)
}

/// Gives the refusal that the update is sure to meet, if there is one.
async fn rehearse(records: &Records<'_>, noun: &str) -> Result<Option<Failure>, Failure> {
    let release = records.release;
    let is_create = release.old_outputs.is_null();
    // The release that a create replaces will have gone, or has another name.
    let history = if is_create {
        warn_if_exists(release, &records.history().await?);
        History::default()
    } else {
        records.history().await?
    };
    let is_current = release.is_current(&history);
    let deployment = Deployment::open(records, history, None).await?;
    let mask = |text: &str| release.call.redactor().mask(text);
    if let Some(record) = deployment.recent.last().filter(|_| is_current) {
        let (rendering, _) = deployment.kept(record).await?;
        let repaired = rendering.members.iter().filter(|it| release.wants_repair(it));
        let effects: Vec<_> =
            repaired.map(|it| (it.written.clone(), Effect::Repair(Vec::new()))).collect();
        release.call.info(describe("update", &effects, mask));
        return Ok(None);
    }
    let crds =
        if deployment.operation == Operation::Install { release.crds().await? } else { Vec::new() };
    let next = deployment.next_revision();
    let others = async { Ok(next.other_renderings_since(deployment.recent.first()).await) };
    let ((rendering, earlier), (old_others, new_others)) =
        tokio::try_join!(deployment.prepare(), others)?;
    let old = with_secrets(earlier.base.iter().map(Member::body), &old_others);
    let new = with_secrets(rendering.members.iter().map(Member::body), &new_others);
    let mut execution = Execution::new(release, deployment.operation, &rendering, &earlier);
    let inspected = execution.inspect().await;
    let effects = changes(&execution, &old, &new).await?;
    let changed: Vec<_> = effects.iter().map(|(index, _)| *index).collect();
    let mut effects: Vec<_> = effects
        .into_iter()
        .map(|(index, effect)| (rendering.members[index].written.clone(), effect))
        .collect();
    effects.extend(removals(&execution).await?);
    let new_crds = crds
        .iter()
        .zip(release.find_all(&crds.iter().collect::<Vec<_>>()).await?)
        .filter(|it| it.1.is_none());
    effects.splice(..0, new_crds.map(|(crd, _)| (crd.written.clone(), Effect::Add)));
    release.call.info(describe(noun, &effects, mask));
    describe_steps(&execution, noun);
    execution.announce_restarts().await;
    next.learn_secrets(&rendering.members, &new_others);
    match inspected {
        Ok(()) => Ok(try_out(&execution, &changed).await),
        Err(cause) => {
            release.call.warn(format!(
                "The {noun} fails, unless what comes before it changes this: {cause}"
            ));
            Ok(None)
        }
    }
}

/// What happens to each object of the new manifest that is not left as it is. `old` and `new` are the
/// objects of the two manifests, with their secrets marked.
async fn changes(
    execution: &Execution<'_>,
    old: &[Value],
    new: &[Value],
) -> Result<Vec<(usize, Effect)>, Failure> {
    let Execution { rendering, earlier, .. } = execution;
    let old = earlier.base.iter().zip(old);
    let old: HashMap<_, _> = old.map(|it| (it.0.object.key(), it)).collect();
    let effect = async |index: usize, member: &Member| {
        let effect = match (old.get(&member.object.key()), execution.found.get(index)) {
            (None, _) | (_, Some(None)) => Some(Effect::Add),
            (Some((earlier, old)), _) if earlier.body() != member.json => {
                Some(Effect::Change(Value::clone(old), new[index].clone()))
            }
            // A failed revision, or a person, may have changed it.
            (Some(_), Some(Some(live))) => {
                let paths = execution
                    .paths_to_write(index, live)
                    .await
                    .map_err(|it| Failure::of("read", &member.object, it))?;
                (!paths.is_empty()).then(|| Effect::Repair(outside_secrets(paths, &new[index])))
            }
            (Some(_), None) => None,
        };
        Ok::<_, Failure>(effect.map(|effect| (index, effect)))
    };
    let effects = rendering.members.iter().enumerate().map(|(index, member)| effect(index, member));
    Ok(try_join_all(effects.collect::<Vec<_>>()).await?.into_iter().flatten().collect())
}

fn describe_steps(execution: &Execution<'_>, noun: &str) {
    let hooks = execution.record.hooks();
    for step in execution.steps() {
        let what = match step {
            Step::RunHooks { event, hooks: run } => {
                let names: Vec<_> = run.iter().map(|it| hooks[*it].name().to_owned()).collect();
                format!("run the {event} hooks {}", some_of(&names, 10))
            }
            Step::RecreatePods => "delete the pods of its workloads (recreatePods)".into(),
            _ => continue,
        };
        execution.release.call.info(format!("The {noun} will also {what}."));
    }
}

async fn removals(execution: &Execution<'_>) -> Result<Vec<(ObjectRef, Effect)>, Failure> {
    let mut dropped = execution.dropped().concat();
    dropped.sort_by_key(|it| &it.written);
    let (release, groups) = (execution.release, std::slice::from_ref(&dropped));
    let removal = release.plan_deletions(groups, &HashSet::new(), Reason::WillBeDropped).await?;
    removal.warn_of_data_that_stays();
    removal.deleted().for_each(|it| release.context.run.state().note_dropped(&it.object));
    let deleted: HashSet<_> = removal.deleted().map(|it| it.object.key()).collect();
    let effect = |it: &Member| {
        if deleted.contains(&it.object.key()) { Effect::Remove } else { Effect::Leave }
    };
    Ok(dropped.iter().map(|it| (it.written.clone(), effect(it))).collect())
}

/// Sends these objects as dry runs. A refusal only warns if a hook, or an earlier write, may yet change it.
async fn try_out(execution: &Execution<'_>, indexes: &[usize]) -> Option<Failure> {
    let Execution { release, rendering, .. } = execution;
    let (run, urn) = (release.context.run, release.call.urn());
    let has_hooks = matches!(execution.steps().first(), Some(Step::RunHooks { .. }));
    let is_replacement = |index: usize| {
        release.old_outputs.is_null() && execution.found.get(index).is_none_or(Option::is_some)
    };
    let indexes: Vec<_> = indexes
        .iter()
        .copied()
        .filter(|it| rendering.members[*it].is_served && !is_replacement(*it))
        .collect();
    // A dry run changes no CRD, so its kinds are tried against the old schema.
    for member in
        indexes.iter().map(|it| &rendering.members[*it]).filter(|it| kinds::is_crd(&it.object.gvk))
    {
        run.state().note_planned_write(urn, &member.object);
    }
    let results =
        join_all(indexes.iter().map(|index| execution.send(*index, true)).collect::<Vec<_>>())
            .await;
    let mut sure = None;
    for (index, cause) in
        indexes.into_iter().zip(results).filter_map(|(index, it)| Some((index, it.err()?)))
    {
        let object = &rendering.members[index].object;
        let is_related = has_hooks || run.state().has_earlier_write(urn, object);
        let earlier = if is_related { EarlierWrites::Related } else { EarlierWrites::SameRelease };
        let is_refused = cause.refusal().is_some() || matches!(cause, WriteError::WouldLose(_));
        let forecast = if is_refused { cause.forecast(earlier) } else { Forecast::Unknown };
        let failure = Failure::of("write", object, cause);
        match forecast {
            Forecast::Unknown => {}
            Forecast::WillFail if sure.is_none() => sure = Some(failure),
            Forecast::WillFail | Forecast::MayFail => release.call.warn(format!(
                "The update fails, unless what it does before that changes this answer: {failure}"
            )),
        }
    }
    sure
}
