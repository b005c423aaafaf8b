//! A Job is ready when it is complete.

use super::common::{active, have_ready_containers, pods_of, waiting};
use super::kind::{Dependents, KindRules};
use crate::readiness::Readiness;
use crate::readiness::diagnosis::{report_failed_create, report_pods};
use crate::readiness::evaluation::Evaluation;
use crate::readiness::fields::{
    condition_message, count, count_or, is_true, pluralize, true_condition,
};
use crate::readiness::related::{Answer, Event, Pod, Purpose, Relation};
use k8s::object::{Json, Object};

pub(super) const KINDS: &[KindRules] = &[KindRules {
    containers_ready: Some(containers_ready),
    has_finished,
    after_deletion: judge_by_events,
    dependents: Some(Dependents::Pods),
    ..KindRules::new(&["batch"], "Job", ready)
}];

const EVENTS: Relation = Relation::Events { field_selector: "involvedObject.kind=Job" };
const FAILURE_EVENTS: [&str; 5] = [
    "BackoffLimitExceeded",
    "DeadlineExceeded",
    "PodFailurePolicy",
    "FailedIndexes",
    "MaxFailedIndexesExceeded",
];

fn ready(job: &Json, evaluation: &mut Evaluation) -> Readiness {
    if is_true(job, "Complete") {
        return Readiness::Ready;
    }
    if let Some(failure) = failure(job) {
        let mut pods = pods_of(job, evaluation, Purpose::Diagnose);
        let failed = failed_pods(&pods);
        pods.retain(|pod| pod.phase != "Succeeded");
        report_pods(evaluation, &if failed.is_empty() { pods } else { failed });
        return Readiness::Failed(evaluation.show(&condition_message(failure)));
    }
    if is_true(job, "SuccessCriteriaMet") {
        return waiting("it has succeeded, and its last pods are stopping");
    }
    if let Some(why) = idle_because(job) {
        // Kueue suspends the Jobs of its queues at admission, and resumes each when there is room.
        let is_queued = job.label("kueue.x-k8s.io/queue-name").is_some();
        // What follows a Helm hook counts on it to have run.
        let must_run = is_queued || job.annotation("helm.sh/hook").is_some();
        let is_intended =
            !must_run && idle_because(evaluation.context.applied.unwrap_or(job)).is_some();
        return match is_intended {
            true => evaluation.ready_because(format!("{why}, so it runs no pods")),
            false => waiting(why),
        };
    }
    let all = pods_of(job, evaluation, Purpose::Diagnose);
    let running = active(all.iter().copied());
    // A failed pod is not reported while a retry is running, or once a later pod has succeeded.
    let last_success = all.iter().filter(|pod| pod.phase == "Succeeded").map(|it| it.created).max();
    let mut failed = failed_pods(&all);
    failed.retain(|pod| Some(pod.created) > last_success);
    report_pods(evaluation, &if running.is_empty() { failed } else { running });
    if count(&job["status"]["active"]) < wanted_active(job) {
        report_failed_create(evaluation, job, &all);
    }
    waiting(progress(job))
}

/// `FailureTarget` settles the outcome. `Failed` follows only when the last pod has stopped.
fn failure(job: &Json) -> Option<&Json> {
    ["Failed", "FailureTarget"].iter().find_map(|it| true_condition(job, it))
}

pub fn is_failed_job(object: &Json) -> bool {
    object.gvk().is_some_and(|gvk| gvk.group_kind() == ("batch", "Job"))
        && failure(object).is_some()
}

fn containers_ready(job: &Json, evaluation: &mut Evaluation) -> bool {
    have_ready_containers(&active(pods_of(job, evaluation, Purpose::Decide)), wanted_active(job))
}

fn has_finished(job: &Json) -> bool {
    is_true(job, "Complete") || is_true(job, "Failed")
}

/// `ttlSecondsAfterFinished` can delete a Job before we see its final status, but its events may show it.
fn judge_by_events(job: &Json, evaluation: &mut Evaluation) -> Option<Readiness> {
    let uid = job.uid().unwrap_or_default();
    match evaluation.query::<Event>(Purpose::Decide, EVENTS, uid) {
        Answer::Pending => Some(waiting("it is gone; reading its events")),
        Answer::Unavailable(_) => None,
        Answer::Found(events) => events.iter().find_map(|event| match event.reason.as_str() {
            "Completed" => Some(Readiness::Ready),
            reason => FAILURE_EVENTS.contains(&reason).then(|| {
                Readiness::Failed(format!("{} ({reason})", evaluation.show(&event.message)))
            }),
        }),
    }
}

fn idle_because(job: &Json) -> Option<&'static str> {
    match &job["spec"] {
        spec if spec["suspend"] == true => Some("it is suspended"),
        spec if spec["parallelism"] == 0 => Some("its parallelism is 0"),
        _ => None,
    }
}

/// How many pods it should be running now.
fn wanted_active(job: &Json) -> i64 {
    let parallelism = count_or(&job["spec"]["parallelism"], 1);
    let completions = count_or(&job["spec"]["completions"], parallelism);
    parallelism.min(completions - count(&job["status"]["succeeded"]))
}

fn progress(job: &Json) -> String {
    let [succeeded, running, failed] =
        ["succeeded", "active", "failed"].map(|field| count(&job["status"][field]));
    let completions = pluralize(count_or(&job["spec"]["completions"], 1), "completion");
    let failures = if failed > 0 { format!(", {failed} failed") } else { String::new() };
    format!("{succeeded} of {completions}, {} active{failures}", pluralize(running, "pod"))
}

/// The failed pods, newest first, so that the log that is shown is the last try's.
fn failed_pods<'a>(pods: &[&'a Pod]) -> Vec<&'a Pod> {
    let mut failed: Vec<_> = pods.iter().copied().filter(|pod| pod.phase == "Failed").collect();
    failed.sort_by_key(|pod| std::cmp::Reverse(pod.created));
    failed
}
