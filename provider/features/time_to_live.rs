//! Keeps a new Job on the cluster for as long as its create waits, whatever its `ttlSecondsAfterFinished`.
//!
//! If the run is killed, the Job is in no state, and is itself the only evidence that it has run. Its events
//! would not do: they don't say which resource or which pod template the Job had.

use std::time::Duration;

use client::ApiResource;
use k8s::object::{Json, Object, ObjectRef};
use k8s::refusal::Refusal;
use provider_core::rollout::job::has_time_to_live;
use serde_json::json;

use crate::cluster::{Context, Verb, Writer};
use crate::model::Desired;

const FIELD: &str = "ttlSecondsAfterFinished";

/// A week. A policy may require a time to live, and a Job that no run recovers should still go in the end.
const SECONDS_TO_RECOVER: u64 = 7 * 24 * 60 * 60;

/// How long the write of the declared time may take. The wait may have used up the call's own time.
const RESTORE_LIMIT: Duration = Duration::from_secs(15);

fn shorter_time_to_live(body: &Json) -> Option<u64> {
    let seconds = body["spec"][FIELD].as_u64().filter(|_| has_time_to_live(body))?;
    (seconds < SECONDS_TO_RECOVER).then_some(seconds)
}

/// The body of a Job with a time to live that outlasts the recovery from a kill. `None` for any other object,
/// and for an identity that may not patch Jobs, which could not [`restore`] the declared time.
pub async fn extend(context: Context<'_>, object: &ObjectRef, body: &Json) -> Option<Json> {
    shorter_time_to_live(body)?;
    let jobs = ApiResource::built_in("batch/v1", "Job", "jobs");
    match Writer::new(context, object, true).probe(&jobs, &json!({})).await {
        Err(error) if !error.is_refusal(Refusal::is_object_missing) => None,
        _ => {
            let mut extended = body.clone();
            extended["spec"][FIELD] = SECONDS_TO_RECOVER.into();
            Some(extended)
        }
    }
}

/// Gives a Job whose wait is over the time to live that the program declares, and returns the Job as it is then.
pub async fn restore(
    context: Context<'_>,
    desired: &Desired,
    resource: &ApiResource,
    live: Json,
) -> Json {
    if live["spec"][FIELD] != SECONDS_TO_RECOVER {
        return live;
    }
    let Some(seconds) = desired.body().ok().as_ref().and_then(shorter_time_to_live) else {
        return live;
    };
    let call = &context.call.with_budget(context.budget().uncancelled(RESTORE_LIMIT));
    let writer = Writer::new(Context { call, ..context }, &desired.object, false);
    let patch = json!({"metadata": {"uid": live.uid()}, "spec": {FIELD: seconds}});
    match writer.send(Verb::MergePatch, resource, &patch, &desired.manager, None).await {
        Ok(restored) => restored,
        Err(error) if error.is_refusal(Refusal::is_object_missing) => live,
        Err(error) => {
            call.warn(format!(
                "{} stays on the cluster for a week after it has finished, because its {FIELD} could not be \
                 lowered to {seconds}: {error}",
                desired.object
            ));
            live
        }
    }
}
