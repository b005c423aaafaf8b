//! What a change to the data of a ConfigMap or Secret sets off.
//!
//! The resources that the engine is sure to come to next restart their workloads [themselves](super::restart),
//! so that one which changes anyway rolls out once. [`Consumers`] sees to all others.

use jiff::Timestamp;
use k8s::kinds;
use k8s::object::ObjectRef;
use k8s::openapi::Schema;
use provider_core::options::Options;
use provider_core::pulumi::value::Value;
use provider_core::resource::state::{NewData, State};
use provider_core::rollout::consumer::{has_other_data, is_config, is_data};
use provider_core::run::ConfigDiff;

use super::consumers::Consumers;
use super::{Desired, Existing, Method, Update};
use crate::cluster::Context;
use crate::resource::{Entry, Error};
use crate::run::Run;

/// Passes on what the state knows. Says whether an update must finish what an earlier one has begun.
pub(super) fn note_diff(
    run: &Run,
    Update { old, desired, .. }: &Update,
    entries: &[Entry],
) -> bool {
    if !is_config(&old.object.gvk) {
        return false;
    }
    let earlier = &old.state.new_data;
    earlier.iter().for_each(|it| run.state().note_new_data(&old.object, it));
    if desired.method != Method::Patch {
        let changes_data = entries.iter().any(|entry| is_data(&entry.path));
        run.state()
            .note_config_diff(&old.object, ConfigDiff { changes_data, earlier: earlier.clone() });
    }
    earlier.as_ref().is_some_and(|it| it.is_unfinished)
}

/// For a create, which changes data only as a replacement or as a Patch. Call it after the write.
pub(super) fn of_create(
    Context { run, call, .. }: Context<'_>,
    desired: &Desired,
) -> Option<NewData> {
    let config = Some(&desired.object).filter(|it| is_config(&it.gvk))?;
    let diff = run.state().config_diff(config);
    let is_new = match (desired.method, diff) {
        (Method::Patch, _) => has_other_data(&Value::Null, &desired.inputs),
        (_, Some(ConfigDiff { changes_data: false, earlier })) => return earlier,
        (_, Some(_)) => true,
        // `pulumi up --replace` calls no Diff.
        (_, None) => run.state().has_dependents(call.urn()) || run.state().has_deleted(config),
    };
    let dependents = run.state().dependent_consumers(call.urn(), config).into_iter();
    let dependents = dependents.filter(|it| it.consumer.can_restart()).map(|it| it.key).collect();
    is_new.then(|| NewData { since: Timestamp::now(), dependents, is_unfinished: true })
}

/// Call it after the write.
pub(super) fn of_update(run: &Run, update: &Update) -> Option<NewData> {
    let Update { old, desired, .. } = update;
    let is_new = is_config(&old.object.gvk)
        && update.changes(Schema::default()).iter().any(|it| it.is_edit() && is_data(&it.path));
    if is_new && takes_the_place_of_a_replacement(run, update) {
        run.state().note_updated_for_added_keys(&old.object);
        return Some(unfinished());
    }
    match old.state.new_data.clone() {
        earlier if !is_new => earlier,
        // The dependents of an earlier replacement are restarted for that, and not again for this.
        Some(earlier) if !desired.options.restart_consumers => {
            Some(NewData { is_unfinished: true, ..earlier })
        }
        _ => Some(unfinished()),
    }
}

/// New data replaces a ConfigMap or a Secret by default. If it updates one all the same, that is to keep its added keys.
fn takes_the_place_of_a_replacement(run: &Run, update: &Update) -> bool {
    let mutable = update.mutable(&run.config);
    let is_mutable = if kinds::is_secret(&update.old.object.gvk) {
        mutable.secrets
    } else {
        mutable.config_maps
    };
    update.desired.method != Method::Patch && !is_mutable
}

/// Data that a refresh finds changed may be a killed update's, which the next Diff would take for done.
pub(super) fn of_refresh(
    old: &State,
    options: &Options,
    old_inputs: &Value,
    inputs: &Value,
) -> Option<NewData> {
    let is_config = old.gvk().is_some_and(|gvk| is_config(&gvk));
    match is_config && options.restart_consumers && has_other_data(old_inputs, inputs) {
        true => Some(unfinished()),
        false => old.new_data.clone(),
    }
}

/// Names the consumers of the data that a deleted Patch has taken back. No preview could have announced a restart.
pub(super) async fn after_delete_of_patch(
    context: Context<'_>,
    Existing { object, state, .. }: &Existing,
) {
    if is_config(&object.gvk) && has_other_data(&state.inputs, &Value::Null) {
        let options = &Options::default();
        Consumers { context, config: object, options, is_covered: &|_| false }.announce(&[]).await;
    }
}

fn unfinished() -> NewData {
    NewData { since: Timestamp::now(), dependents: Vec::new(), is_unfinished: true }
}

/// Says what [`deliver`] will do.
pub(super) async fn preview(
    context: Context<'_>,
    desired: &Desired,
    mut new_data: Option<NewData>,
) {
    // Only a restart can fail.
    let _ = see_to_consumers(context, desired, &mut new_data, true).await;
}

/// Restarts the consumers and waits for them, or names them. It leaves in `new_data` what the state must keep.
pub(super) async fn deliver(
    context: Context<'_>,
    desired: &Desired,
    new_data: &mut Option<NewData>,
) -> Result<(), Error> {
    let delivered = see_to_consumers(context, desired, new_data, false).await;
    new_data.take_if(|it| !it.is_unfinished && it.dependents.is_empty());
    delivered
        .map_err(|cause| Error::Failed(format!("{} has its new data, but {cause}", desired.object)))
}

async fn see_to_consumers(
    context: Context<'_>,
    Desired { object: config, options, .. }: &Desired,
    new_data: &mut Option<NewData>,
    is_preview: bool,
) -> Result<(), String> {
    let Some(new_data) = new_data.as_mut().filter(|it| it.is_unfinished) else { return Ok(()) };
    let Context { run, cluster, call } = context;
    let dependents = run.state().dependent_consumers(call.urn(), config).into_iter();
    let dependents: Vec<_> = dependents.map(|it| it.consumer).collect();
    let siblings = run.state().sibling_consumers(config);
    let is_covered = &|workload: &ObjectRef| {
        siblings.contains(workload)
            || dependents.iter().any(|it| it.can_restart() && it.object == *workload)
    };
    let consumers = Consumers { context, config, options, is_covered };
    // The engine asks about no dependents for an update. So the workloads of Pulumi's that it has yet
    // to come to stand in for those that a replacement would have restarted.
    let mut later_workloads = Vec::new();
    if run.state().is_updated_for_added_keys(config) {
        let mut listed = consumers.listed().await;
        listed.retain(|it| it.is_of_pulumi && it.can_restart() && !siblings.contains(&it.object));
        listed.retain(|it| !run.state().is_anothers(&it.object, call.urn()));
        new_data.dependents.extend(listed.iter().map(|consumer| consumer.uid.clone()));
        later_workloads.extend(listed.into_iter().map(|consumer| consumer.object));
    }
    let is_covered =
        &|workload: &ObjectRef| is_covered(workload) || later_workloads.contains(workload);
    let consumers = Consumers { is_covered, ..consumers };
    let (covered, restarted) = match options.restart_consumers && !is_preview {
        true => {
            let restarted = consumers.restart(new_data.since).await;
            let restarted =
                restarted.map_err(|cause| format!("{cause}\nThe next `pulumi up` tries again."))?;
            (restarted.covered, restarted.workloads)
        }
        false => (consumers.announce(&dependents).await, Vec::new()),
    };
    for sibling in &siblings {
        match covered.iter().find(|it| it.object == *sibling) {
            Some(it) if options.restart_consumers && it.can_restart() => {
                new_data.dependents.push(it.uid.clone())
            }
            _ => run.state().note_passed_over(sibling, config),
        }
    }
    new_data.dependents.sort();
    new_data.dependents.dedup();
    run.state().note_new_data(config, new_data);
    cluster.waiter.until_all_ready(call, restarted).await.map_err(|unready| {
        format!(
            "its restart of a workload did not finish: {}\nThe next `pulumi up` waits again. If the \
             workload needs a change of its own first, make that with `pulumi up --target`.",
            unready.message
        )
    })?;
    new_data.is_unfinished = false;
    Ok(())
}
