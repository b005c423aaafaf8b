//! A Job that the cluster has removed for its `ttlSecondsAfterFinished`, and whether it must run again.

use k8s::object::{Json, Object, items};
use serde_json::json;

use crate::options::Options;
use crate::pulumi::value::Value;
use crate::readiness::fields::timestamp;
use crate::readiness::{has_succeeded, is_failed_job};

/// What the last known copy of a Job says about its run, now that the Job has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastRun {
    /// It has completed, or the program does not wait for that.
    Done,
    /// It has failed, or has never started.
    NotDone,
    /// It was still running, so only its events can say how it has ended.
    Unknown,
}

/// Whether the object is a Job that the cluster deletes some time after it has finished.
pub fn has_time_to_live(object: &Json) -> bool {
    let is_job = object.gvk().is_some_and(|gvk| gvk.group_kind() == ("batch", "Job"));
    is_job && !object["spec"]["ttlSecondsAfterFinished"].is_null()
}

/// `job` is the Job as it was last seen, and `options` are those that it was awaited with.
pub fn last_run(job: &Json, options: &Options) -> LastRun {
    if has_succeeded(job) {
        LastRun::Done
    } else if is_failed_job(job) || is_idle(job) {
        LastRun::NotDone
    } else if awaits_completion(options) {
        LastRun::Unknown
    } else {
        LastRun::Done
    }
}

fn is_idle(job: &Json) -> bool {
    job["spec"]["suspend"] == true || job["spec"]["parallelism"] == 0
}

fn awaits_completion(options: &Options) -> bool {
    !options.skip_await && options.wait_for.is_empty()
}

/// Whether one of a Job's events says that it has completed.
pub fn is_completion(event: &Json) -> bool {
    event["reason"] == "Completed"
}

/// Adds the condition that the Job had when it went. It is for a Job whose completion only an event
/// has shown, since events expire after an hour.
pub fn mark_as_complete(job: &mut Json) {
    let mut conditions = items(&job["status"]["conditions"]).to_vec();
    conditions.push(json!({"type": "Complete", "status": "True"}));
    job["status"]["conditions"] = conditions.into();
}

/// Whether the Job has gone with its Namespace. What it has worked on has then gone too, so it must
/// run again. `namespace` is the one that has that name now.
pub fn went_with_namespace(job: &Json, namespace: Option<&Json>) -> bool {
    let Some(namespace) = namespace else { return true };
    let created_at = |object: &Json| timestamp(&object["metadata"]["creationTimestamp"]);
    let is_newer = created_at(namespace).zip(created_at(job)).is_some_and(|(new, old)| new > old);
    is_newer || namespace.is_being_deleted()
}

/// The outputs of a Job that has gone, as an update from the `old` inputs to the `new` ones would
/// have left them. The pod template stays, and so does the time to live, which is why the Job is gone.
pub fn as_if_updated(mut job: Value, old: &Value, new: &Value) -> Value {
    const KEPT: [&str; 2] = ["template", "ttlSecondsAfterFinished"];
    for parent in [&["metadata", "labels"][..], &["metadata", "annotations"], &["spec"]] {
        let fields_of = |inputs: &Value| inputs.at(parent).as_object().cloned().unwrap_or_default();
        for key in fields_of(old).keys().filter(|key| !KEPT.contains(&key.as_str())) {
            job.remove(&[parent, &[key.as_str()]].concat());
        }
        for (key, value) in fields_of(new) {
            if key != "template" && !value.is_null() {
                let value = value.secret_if(new.at(parent).is_secret());
                job.set(&[parent, &[key.as_str()]].concat(), value);
            }
        }
    }
    job
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    fn job(fields: &str) -> Json {
        yaml(&format!("{{apiVersion: batch/v1, kind: Job, {fields}}}")).to_json().unwrap()
    }

    #[test]
    fn a_job_is_done_if_it_has_completed_or_nobody_waits_for_that() {
        let condition =
            |kind| format!("status: {{conditions: [{{type: {kind}, status: 'True'}}]}}");
        for (fields, skip_await, expected) in [
            (condition("Complete"), false, LastRun::Done),
            (condition("Failed"), false, LastRun::NotDone),
            (condition("FailureTarget"), true, LastRun::NotDone),
            ("status: {active: 1}".into(), false, LastRun::Unknown),
            ("status: {active: 1}".into(), true, LastRun::Done),
            ("spec: {suspend: true}".into(), true, LastRun::NotDone),
        ] {
            let options = Options { skip_await, ..Options::default() };
            assert_eq!(last_run(&job(&fields), &options), expected, "{fields}");
        }
        let mut running = job("status: {active: 1}");
        mark_as_complete(&mut running);
        assert_eq!(last_run(&running, &Options::default()), LastRun::Done);
    }

    #[test]
    fn a_job_has_gone_with_a_namespace_that_is_missing_or_newer() {
        let created =
            |day| job(&format!("metadata: {{creationTimestamp: '2026-01-0{day}T00:00:00Z'}}"));
        assert!(went_with_namespace(&created(2), None));
        assert!(went_with_namespace(&created(2), Some(&created(3))));
        assert!(!went_with_namespace(&created(2), Some(&created(2))));
    }

    #[test]
    fn an_update_of_a_job_that_has_gone_keeps_its_template_and_its_time_to_live() {
        let live = "{metadata: {labels: {a: x, job-name: j}}, spec: {template: full, ttlSecondsAfterFinished: 5, backoffLimit: 6}}";
        let old =
            "{metadata: {labels: {a: x}}, spec: {template: short, ttlSecondsAfterFinished: 5}}";
        let new = "{metadata: {labels: {b: z}}, spec: {template: short, backoffLimit: 1}}";
        let expected = "{metadata: {labels: {b: z, job-name: j}}, spec: {template: full, ttlSecondsAfterFinished: 5, backoffLimit: 1}}";
        assert_eq!(as_if_updated(yaml(live), &yaml(old), &yaml(new)), yaml(expected));
    }
}
