//! What a change to the data of a ConfigMap or Secret sets off.
//!
//! The resources that the engine is sure to come to next restart their workloads
//! [themselves](super::workload), so that one which changes anyway rolls out once. [`Consumers`]
//! restarts or names all others, except those whose restart is [postponed](super::postponed).

use jiff::Timestamp;
use k8s::kinds;
use k8s::object::{Object, ObjectRef};
use k8s::openapi::Schema;
use parking_lot::Mutex;
use provider_core::options::Options;
use provider_core::pulumi::value::Value;
use provider_core::resource::naming::is_named;
use provider_core::resource::state::{NewData, State};
use provider_core::rollout::consumer::{Consumer, has_other_data, is_config, is_data};
use provider_core::run::ConfigDiff;

use super::consumers::{Consumers, Restarted};
use super::postponed::{self, may_have_later_step};
use super::stack_digest;
use crate::cluster::Context;
use crate::model::{Desired, Error, Existing, Method, Update};
use crate::resource::Entry;
use crate::run::Run;

/// For the Diff of a ConfigMap or Secret: tells the run which restarts its state still asks for, and
/// whether its data changes now. Says whether an update must finish the restarts of an earlier one.
pub async fn note_diff(context: Context<'_>, update: &Update, entries: &[Entry]) -> bool {
    let Context { run, call, .. } = context;
    let Update { old, desired, .. } = update;
    if !is_config(&old.object.gvk) {
        return false;
    }
    let earlier = &old.state.new_data;
    let mut must_finish = false;
    if let Some(earlier) = earlier {
        run.state().note_new_data(&old.object, earlier);
        must_finish =
            earlier.is_unfinished || postponed::is_any_left(context, &old.object, earlier).await;
    }
    let changes_data = entries.iter().any(|entry| is_data(&entry.path));
    if desired.method != Method::Patch {
        let diff = ConfigDiff { changes_data, earlier: earlier.clone() };
        run.state().note_config_diff(&old.object, diff);
    }
    if changes_data || must_finish {
        run.state().note_config_changing(call.urn(), &old.object);
    } else {
        run.state().note_config_settled(call.urn());
    }
    must_finish
}

/// Before the create of a ConfigMap or Secret: finds out whether pods are running that have got their
/// data from an earlier object of that name. That is so if a run has stopped between the delete and the
/// create of a replacement, and a refresh has dropped the resource. The create then finishes that
/// replacement.
pub async fn note_running_consumers(context: Context<'_>, desired: &Desired) {
    let Context { run, call, .. } = context;
    let Desired { object: config, options, .. } = desired;
    if !is_config(&config.gvk) || desired.method == Method::Patch || !is_named(&desired.inputs) {
        return;
    }
    let is_known_replacement = {
        let state = run.state();
        state.config_diff(config).is_some() || state.has_dependents(call.urn())
    };
    if is_known_replacement {
        return;
    }
    let consumers = Consumers { context, config, options, is_covered: &|_| false };
    let is_running =
        |consumer: &Consumer| consumer.has_ready_pods && !run.state().is_new(&consumer.object);
    if !consumers.listed_quietly().await.iter().any(is_running) {
        return;
    }
    // An upsert may take over the very object that those pods have read.
    let is_new_object = match context.api().find(context.budget(), config).await {
        Ok(Some((_, live))) => {
            live.is_being_deleted() || run.state().is_orphan_of(call.urn(), &live)
        }
        Ok(None) => true,
        Err(_) => !desired.method.writes_to_any_object(),
    };
    if is_new_object {
        run.state().note_unknown_dependents(config);
    }
}

/// The change of data that a create makes, which it does only as a replacement, as a Patch, or for
/// [running consumers](note_running_consumers). Call it after the write.
pub fn of_create(context: Context<'_>, desired: &Desired) -> Option<NewData> {
    let Context { run, call, .. } = context;
    let config = &desired.object;
    if !is_config(&config.gvk) {
        return None;
    }
    let diff = run.state().config_diff(config);
    let changes_data = if desired.method == Method::Patch {
        has_other_data(&Value::Null, &desired.inputs)
    } else if let Some(diff) = diff {
        if !diff.changes_data {
            return diff.earlier;
        }
        true
    } else {
        // `pulumi up --replace` calls no Diff.
        let state = run.state();
        state.has_dependents(call.urn())
            || state.has_deleted(config)
            || state.has_unknown_dependents(config)
    };
    if !changes_data {
        return None;
    }
    let mut dependents = run.state().dependent_consumers(call.urn(), config);
    dependents.retain(|dependent| dependent.consumer.can_restart());
    let dependents = dependents.into_iter().map(|dependent| dependent.key).collect();
    Some(NewData { dependents, ..changed_just_now() })
}

/// The change of data that an update makes, or else the earlier one in the state. Call it after the
/// write.
pub fn of_update(run: &Run, update: &Update) -> Option<NewData> {
    let Update { old, desired, .. } = update;
    let earlier = old.state.new_data.clone();
    if !is_config(&old.object.gvk) {
        return earlier;
    }
    let changes = update.changes(Schema::default());
    if !changes.iter().any(|change| change.is_edit() && is_data(&change.path)) {
        return earlier;
    }
    if takes_the_place_of_a_replacement(run, update) {
        run.state().note_unknown_dependents(&old.object);
        return Some(changed_just_now());
    }
    match earlier {
        // The dependents of an earlier replacement are restarted for that, and not again for this.
        Some(earlier) if !desired.options.restart_consumers => {
            Some(NewData { is_unfinished: true, ..earlier })
        }
        _ => Some(changed_just_now()),
    }
}

/// New data replaces a ConfigMap or a Secret by default. If it updates one all the same, that is to
/// keep its added keys.
fn takes_the_place_of_a_replacement(run: &Run, update: &Update) -> bool {
    let mutable = update.mutable(&run.config);
    let is_mutable = if kinds::is_secret(&update.old.object.gvk) {
        mutable.secrets
    } else {
        mutable.config_maps
    };
    update.desired.method != Method::Patch && !is_mutable
}

/// The change of data that a refresh finds, or else the earlier one in the state. A killed update
/// may have made that change, and the next Diff would take its restarts for done.
pub fn of_refresh(
    old: &State,
    options: &Options,
    old_inputs: &Value,
    inputs: &Value,
) -> Option<NewData> {
    let is_config = old.gvk().is_some_and(|gvk| is_config(&gvk));
    if is_config && options.restart_consumers && has_other_data(old_inputs, inputs) {
        Some(changed_just_now())
    } else {
        old.new_data.clone()
    }
}

/// Names the consumers of the data that a deleted Patch has taken back. No preview could have
/// announced a restart.
pub async fn after_delete_of_patch(context: Context<'_>, old: &Existing) {
    let config = &old.object;
    if is_config(&config.gvk) && has_other_data(&old.state.inputs, &Value::Null) {
        let options = &Options::default();
        Consumers { context, config, options, is_covered: &|_| false }.announce(&[]).await;
    }
}

/// A change for which no consumer has been restarted or named yet.
fn changed_just_now() -> NewData {
    NewData {
        since: Timestamp::now(),
        dependents: Vec::new(),
        postponed: Vec::new(),
        is_unfinished: true,
    }
}

/// Says what [`deliver`] will do.
pub async fn preview(context: Context<'_>, desired: &Desired, mut new_data: Option<NewData>) {
    let Desired { object: config, options, .. } = desired;
    // Only a restart can fail.
    let _ =
        restart_or_warn(context, config, options, new_data.as_mut(), Consequence::Preview).await;
}

/// Restarts the consumers and waits for them, or names them. It leaves in `new_data` what the state
/// must keep.
pub async fn deliver(
    context: Context<'_>,
    desired: &Desired,
    new_data: &mut Option<NewData>,
) -> Result<(), Error> {
    let Desired { object: config, options, .. } = desired;
    let consequence =
        if options.restart_consumers { Consequence::Restart } else { Consequence::Warn };
    let delivered = restart_or_warn(context, config, options, new_data.as_mut(), consequence).await;
    new_data.take_if(|change| {
        !change.is_unfinished && change.dependents.is_empty() && change.postponed.is_empty()
    });
    delivered.map_err(|cause| Error::Failed(format!("{config} has its new data, but {cause}")))
}

/// What happens now to the consumers that don't restart in an update of their own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Consequence {
    Restart,
    /// A message names them as keeping the old data.
    Warn,
    /// A message says which of the two the update will do.
    Preview,
}

/// Deals with every consumer of an unfinished change, and then marks the change as finished.
///
/// A workload that the engine comes to later is left to its own Diff and Update. Those are the
/// dependents of this resource, its siblings in a component, and those whose restart is postponed.
pub(super) async fn restart_or_warn(
    context: Context<'_>,
    config: &ObjectRef,
    options: &Options,
    new_data: Option<&mut NewData>,
    consequence: Consequence,
) -> Result<(), String> {
    let Context { run, cluster, call } = context;
    if consequence == Consequence::Restart && is_config(&config.gvk) {
        stack_digest::note_written(context, config);
    }
    let has_work = |change: &&mut NewData| change.is_unfinished || !change.postponed.is_empty();
    let Some(new_data) = new_data.filter(has_work) else {
        run.state().note_config_settled(call.urn());
        return Ok(());
    };
    let dependents = run.state().dependent_consumers(call.urn(), config);
    let dependents: Vec<_> = dependents.into_iter().map(|dependent| dependent.consumer).collect();
    let siblings = run.state().sibling_consumers(config);
    let presumed = presumed_dependents(context, config, options, &siblings).await;
    new_data.dependents.extend(presumed.iter().map(|consumer| consumer.uid.clone()));

    let is_covered = &|workload: &ObjectRef| {
        let restarts_itself =
            |consumer: &Consumer| consumer.can_restart() && consumer.object == *workload;
        siblings.contains(workload) || dependents.iter().chain(&presumed).any(restarts_itself)
    };
    // Of a change that an earlier run has finished, only the restarts that it has postponed are left.
    let is_left = |consumer: &Consumer| {
        let was_postponed = new_data.postponed.contains(&consumer.uid)
            && !consumer.has_data_of(new_data.since, Timestamp::now());
        new_data.is_unfinished || was_postponed
    };
    let is_postponed = |consumer: &Consumer| {
        options.restart_consumers && is_left(consumer) && may_have_later_step(run, consumer)
    };
    // The engine goes on meanwhile, so each workload is asked about once.
    let postponed = Mutex::new(Vec::new());
    let is_excepted = &|consumer: &Consumer| {
        if is_postponed(consumer) {
            postponed.lock().push(consumer.clone());
            return true;
        }
        !is_left(consumer)
    };
    let consumers = Consumers { context, config, options, is_covered };
    let restarted = if consequence == Consequence::Restart {
        consumers.restart_except(new_data.since, is_excepted).await
    } else {
        let covered = consumers.announce_except(&dependents, is_excepted).await;
        Ok(Restarted { workloads: Vec::new(), covered })
    };
    let Restarted { workloads, covered } =
        restarted.map_err(|cause| format!("{cause}\nThe next `pulumi up` tries again."))?;
    let postponed = postponed.into_inner();
    new_data.postponed = postponed.iter().map(|consumer| consumer.uid.clone()).collect();
    postponed::announce(context, config, &postponed);
    if consequence != Consequence::Preview {
        postponed::keep_for_end_of_run(
            context,
            config,
            options,
            new_data.since,
            [postponed, presumed].concat(),
        );
    }

    for sibling in &siblings {
        match covered.iter().find(|consumer| consumer.object == *sibling) {
            Some(consumer) if options.restart_consumers && consumer.can_restart() => {
                new_data.dependents.push(consumer.uid.clone());
            }
            _ => run.state().note_passed_over(sibling, config),
        }
    }
    new_data.dependents.sort();
    new_data.dependents.dedup();
    run.state().note_new_data(config, new_data);
    run.state().note_restarts_missing(config, &new_data.postponed);
    run.state().note_config_settled(call.urn());

    cluster.waiter.until_all_ready(call, workloads).await.map_err(|unready| {
        format!(
            "after the restart, {}\nThe next `pulumi up` waits again. If the workload needs a change of \
             its own first, make that change with `pulumi up --target`.",
            unready.message
        )
    })?;
    new_data.is_unfinished = false;
    Ok(())
}

/// For an update that [takes the place of a replacement](takes_the_place_of_a_replacement), or a create
/// that [finishes one](note_running_consumers): the workloads that the replacement would have restarted.
///
/// The engine asks about no dependents for either. So these are the consumers that Pulumi has
/// made, and that the engine has yet to come to.
async fn presumed_dependents(
    context: Context<'_>,
    config: &ObjectRef,
    options: &Options,
    siblings: &[ObjectRef],
) -> Vec<Consumer> {
    let Context { run, call, .. } = context;
    if !run.state().has_unknown_dependents(config) || options.restart_consumers {
        return Vec::new();
    }
    let mut listed = Consumers { context, config, options, is_covered: &|_| false }.listed().await;
    listed.retain(|consumer| {
        consumer.is_of_pulumi
            && consumer.can_restart()
            && !siblings.contains(&consumer.object)
            && !run.state().is_anothers(&consumer.object, call.urn())
    });
    listed
}
