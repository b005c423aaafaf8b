//! A Job runs once. One that has done its work and has gone for its time to live stays in the state,
//! and one that has failed for good fails the preview.

use client::{ApiResource, ListOptions};
use k8s::object::{Gvk, Json, Object, ObjectRef};
use k8s::views::Job;
use provider_core::component::known_json;
use provider_core::options::Options;
use provider_core::readiness::is_failed_job;
use provider_core::resource::ownership::unfinished_create;
use provider_core::resource::state::State;
use provider_core::rollout::job::{
    LastRun, as_if_updated, has_time_to_live, is_completion, last_run, mark_as_complete,
    went_with_namespace,
};

use crate::cluster::Context;
use crate::model::{Desired, Error, Existing, Method, NewState, Update};

/// For a stored object that the cluster no longer has: the state to keep, if it is a Job that has
/// done its work and has gone for its time to live.
pub async fn state_if_done(
    context: Context<'_>,
    old: &Existing,
) -> Result<Option<State>, client::Error> {
    let Some(mut job) = stored_job_with_time_to_live(old) else { return Ok(None) };
    let mut state = old.state.clone();
    match last_run(&job, &old.options(context.run)) {
        LastRun::Done => {}
        LastRun::Unknown if has_completion_event(context, &old.object, job.uid()).await? => {
            mark_as_complete(&mut job);
            state.live.set(&["status"], job["status"].clone().into());
        }
        LastRun::Unknown | LastRun::NotDone => return Ok(None),
    }
    if has_lost_its_namespace(context, &old.object, &job).await? {
        return Ok(None);
    }
    // The mark of an interrupted create has gone with the object, so no update has to remove it.
    if unfinished_create(&job).is_some() {
        state.live.remove(&["metadata", "managedFields"]);
    }
    Ok(Some(state))
}

pub fn is_job(object: &ObjectRef) -> bool {
    object.gvk.group_kind() == ("batch", "Job")
}

fn stored_job_with_time_to_live(old: &Existing) -> Option<Json> {
    let was_created = old.state.unconfirmed.is_none();
    (is_job(&old.object) && was_created)
        .then(|| known_json(&old.state.live))
        .filter(has_time_to_live)
}

/// Whether an event shows that the Job with this UID has completed. The answer is no for an identity
/// that may not list events.
pub async fn has_completion_event(
    context: Context<'_>,
    object: &ObjectRef,
    uid: Option<&str>,
) -> Result<bool, client::Error> {
    let Some(uid) = uid else { return Ok(false) };
    let events = ApiResource::built_in("v1", "Event", "events")
        .collection(object.namespace.as_deref())
        .with_field("involvedObject.uid", uid);
    match context.api().list(context.budget(), &events, ListOptions::default()).await {
        Ok(page) => Ok(page.items.iter().any(is_completion)),
        Err(error) if error.is_forbidden_or_unserved() => Ok(false),
        Err(error) => Err(error),
    }
}

/// The answer is no for an identity that may not read its Namespace.
async fn has_lost_its_namespace(
    context: Context<'_>,
    object: &ObjectRef,
    job: &Json,
) -> Result<bool, client::Error> {
    let name = object.namespace.clone().unwrap_or_else(|| "default".into());
    let namespace = ObjectRef { gvk: Gvk::new("v1", "Namespace"), namespace: None, name };
    match context.api().find(context.budget(), &namespace).await {
        Ok(found) => Ok(went_with_namespace(job, found.as_ref().map(|(_, live)| live))),
        Err(error) if error.is_forbidden_or_unserved() => Ok(false),
        Err(error) => Err(error),
    }
}

/// The result of an update that has nothing to write, because its Job has done its work and has
/// gone. `None` for any other update. A new pod template never gets here, since it replaces the Job.
pub async fn update_if_done(
    context: Context<'_>,
    update: &Update,
) -> Result<Option<NewState>, client::Error> {
    let Update { old, desired, ignored, .. } = update;
    if stored_job_with_time_to_live(old).is_none() {
        return Ok(None);
    }
    let found = context.api().find(context.budget(), &old.object).await?;
    if found.is_some_and(|(_, live)| !live.is_being_deleted()) {
        return Ok(None);
    }
    let Some(kept) = state_if_done(context, old).await? else { return Ok(None) };
    context.call.info(format!(
        "{} has completed, and Kubernetes has removed it after its ttlSecondsAfterFinished. It runs again \
         only if its pod template changes.",
        old.object
    ));
    let live = as_if_updated(kept.live, &old.state.inputs, &desired.inputs);
    let admitted = desired.admitted(&known_json(&live), ignored);
    Ok(Some(NewState::new(old.id.clone(), State { admitted, ..update.state(live) })))
}

/// Call it after a successful wait. If that saw only the event of a Job's completion, this puts the
/// completion into the object that the state gets.
pub fn record_completion(live: &mut Json, options: &Options) {
    if has_time_to_live(live) && last_run(live, options) == LastRun::Unknown {
        mark_as_complete(live);
    }
}

/// Fails the preview of an update whose Job has failed for good, as the update's wait will. If the
/// Job can't be read, the preview goes on.
pub async fn check_not_failed(context: Context<'_>, update: &Update) -> Result<(), Error> {
    let Update { old, desired, .. } = update;
    if !is_job(&old.object) || desired.options.skip_await {
        return Ok(());
    }
    let Ok(found) = context.api().find(context.budget(), &old.object).await else { return Ok(()) };
    let (resource, job, advice) = match found {
        Some((resource, live)) => {
            let advice = advice_on_failed_job(desired, &live);
            (resource, live, advice)
        }
        None => (
            ApiResource::built_in("batch/v1", "Job", "jobs"),
            known_json(&old.state.live),
            "\nThe Job has since been removed. `pulumi up --refresh` runs it again.",
        ),
    };
    match cause_of_failure(context, &resource, &job, &desired.options).await {
        Some(cause) => Err(Error::Failed(cause + advice)),
        None => Ok(()),
    }
}

/// Why a wait with these options is sure to fail, if the object is a Job that has failed for good.
pub async fn cause_of_failure(
    context: Context<'_>,
    resource: &ApiResource,
    live: &Json,
    options: &Options,
) -> Option<String> {
    if !is_failed_job(live) {
        return None;
    }
    let checked = context.cluster.waiter.check_once(context.call, resource, live, options).await;
    checked.err().map(|unready| unready.message)
}

/// Advice for a failed Job, whose wait the next `up` would only repeat. It is empty for any other object,
/// for a Patch, and with `replaceUnready`.
pub fn advice_on_failed_job(desired: &Desired, live: &Json) -> &'static str {
    if is_failed_job(live) && !desired.options.replace_unready && desired.method != Method::Patch {
        "\nA Job that has failed does not run again. To have `pulumi up` replace it, change its pod \
         template, or set the annotation pulumi.com/replaceUnready: \"true\"."
    } else {
        ""
    }
}

/// Whether this is a Job with `replaceUnready` that has not completed. The answer is no if the
/// cluster is unreachable, since a preview may be made without it.
pub async fn is_unready_job(context: Context<'_>, update: &Update) -> Result<bool, client::Error> {
    let Update { old, desired, .. } = update;
    if !desired.options.replace_unready || !is_job(&old.object) || desired.method == Method::Patch {
        return Ok(false);
    }
    match context.api().find(context.budget(), &desired.object).await {
        Ok(Some((_, job))) => Ok(!Job(&job).is_complete()),
        // A Job that has failed goes for its time to live too.
        Ok(None) if stored_job_with_time_to_live(old).is_some() => {
            Ok(state_if_done(context, old).await?.is_none())
        }
        Ok(None) => Ok(false),
        Err(error) if context.api().is_unreachable(&error) => Ok(false),
        Err(error) => Err(error),
    }
}
