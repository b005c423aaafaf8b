//! Create and Update in a preview: says what will change, field by field, and has the server try it.

use std::collections::{HashMap, HashSet};

use futures_util::future::join_all;
use k8s::kinds;
use k8s::object::{Json, ObjectRef};
use provider_core::helm::history::History;
use provider_core::helm::plan::{Operation, Step, identity};
use provider_core::helm::preview::{Effect, Secrecy, describe, has_lost_secrets, other_secrets};
use provider_core::helm::state;
use provider_core::pulumi::value::Value;

use super::deploy::Deployment;
use super::execution::Execution;
use super::members::Member;
use super::records::Records;
use super::{Failure, Release};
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
        Ok(Some(refusal)) => return Err(records.release.error(noun, refusal)),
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
        records.history().await.map(|_| History::default())?
    } else {
        records.history().await?
    };
    let is_current = release.is_current(&history);
    let deployment = Deployment::open(records, history, None).await?;
    let crds =
        if deployment.operation == Operation::Install { release.crds().await? } else { Vec::new() };
    let (rendering, earlier) = deployment.prepare().await?;
    let mask = |text: &str| release.call.mask(text);
    if is_current {
        let repaired = rendering.members.iter().filter(|it| release.wants_repair(it));
        let effects: Vec<_> = repaired.map(|it| (it.written.clone(), Effect::Repair)).collect();
        release.call.info(describe("update", &effects, mask));
        return Ok(None);
    }
    let mut execution = Execution::new(release, deployment.operation, &rendering, &earlier);
    let inspected = execution.inspect().await;
    let effects = changes(&deployment, &execution).await?;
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

/// What happens to each object of the new manifest that is not left as it is.
async fn changes(
    deployment: &Deployment<'_>,
    execution: &Execution<'_>,
) -> Result<Vec<(usize, Effect)>, Failure> {
    let Execution { release, rendering, earlier, .. } = execution;
    let by_identity = |members: &[Member]| -> HashMap<String, Json> {
        members.iter().map(|it| (format!("{:?}", identity(&it.object)), it.body())).collect()
    };
    let old = by_identity(&earlier.base);
    // They have the values that an upgrade reuses too.
    let outputs = state::outputs(
        release.inputs,
        Some(&rendering.record.revision(Vec::new())),
        release.old_outputs,
    );
    let (values, old_values) = (outputs.get("values"), release.old_outputs.get("values"));
    let secrecy = Secrecy {
        has_secrets: values.contains_secret() || old_values.contains_secret(),
        has_lost_secrets: has_lost_secrets(old_values, values),
    };
    let other = match other_secrets(values).to_json() {
        Ok(other) if values.contains_secret() && !old.is_empty() => {
            // A chart may refuse the other values. Then all that changes counts as secret.
            let other =
                release.render(&other, rendering.record.number(), deployment.previous()).await;
            other.map(|it| by_identity(&it.members)).unwrap_or_default()
        }
        _ => by_identity(&rendering.members),
    };
    let effect = |(index, member): (usize, &Member)| {
        let key = format!("{:?}", identity(&member.object));
        let effect = match old.get(&key) {
            _ if execution.found.get(index).is_some_and(Option::is_none) => Effect::Add,
            None => Effect::Add,
            Some(old) if *old != member.json => {
                secrecy.mark(old, &member.json, other.get(&key).unwrap_or(&Json::Null))
            }
            Some(_)
                if release.extras.drift.contains_key(&member.object.to_string())
                    && (member.options.repair_drift || kinds::is_built_in(&member.object.gvk)) =>
            {
                Effect::Repair
            }
            Some(_) => return None,
        };
        Some((index, effect))
    };
    Ok(rendering.members.iter().enumerate().filter_map(effect).collect())
}

async fn removals(execution: &Execution<'_>) -> Result<Vec<(ObjectRef, Effect)>, Failure> {
    let dropped = execution.steps().into_iter().flat_map(|step| match step {
        Step::Delete(groups) => groups.concat(),
        _ => Vec::new(),
    });
    let mut dropped: Vec<_> = dropped.map(|index| &execution.earlier.base[index]).collect();
    dropped.sort_by_key(|it| &it.written);
    let removal = execution.release.survey(std::slice::from_ref(&dropped), &HashSet::new()).await?;
    let deleted: HashSet<_> = removal.deleted().map(|it| &it.object).collect();
    let effect =
        |it: &Member| if deleted.contains(&it.object) { Effect::Remove } else { Effect::Leave };
    Ok(dropped.iter().map(|it| (it.written.clone(), effect(it))).collect())
}

/// Sends these objects as dry runs. A refusal only warns if a hook, or an earlier write, may yet change it.
async fn try_out(execution: &Execution<'_>, indexes: &[usize]) -> Option<Failure> {
    let Execution { release, rendering, .. } = execution;
    let (previews, urn) = (&release.context.run.previews, release.call.urn());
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
        previews.note_write(urn, &member.object);
    }
    let results = join_all(
        indexes.iter().map(|index| execution.send(*index, false, true)).collect::<Vec<_>>(),
    )
    .await;
    let mut sure = None;
    for (index, cause) in
        indexes.into_iter().zip(results).filter_map(|(index, it)| Some((index, it.err()?)))
    {
        let object = &rendering.members[index].object;
        let Some(refusal) = cause.refusal() else { continue };
        if refusal.is_unauthorized_verb() || refusal.is_dry_run_unsupported() || refusal.code == 404
        {
            continue;
        }
        let may_change = has_hooks
            || cause.is_inconclusive()
            || refusal.is_denial()
            || previews.has_earlier_write(urn, object);
        let failure = Failure::of("write", object, cause);
        match may_change || sure.is_some() {
            true => release.call.warn(format!(
                "The update fails, unless what it does before that changes this answer: {failure}"
            )),
            false => sure = Some(failure),
        }
    }
    sure
}
