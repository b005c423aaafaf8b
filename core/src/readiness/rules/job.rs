//! A Job is ready when it is complete.

use super::{active, have_ready_containers, waiting};
use crate::object::{Json, Object};
use crate::readiness::Readiness;
use crate::readiness::diagnosis::{report_pods, report_refused_pods};
use crate::readiness::fields::{count, count_or, counted, is_true, says, true_condition};
use crate::readiness::inquiry::Inquiry;
use crate::readiness::related::{Answer, Event, Need, Pod, Relation};

const FAILURE_EVENTS: [&str; 5] = [
    "BackoffLimitExceeded",
    "DeadlineExceeded",
    "PodFailurePolicy",
    "FailedIndexes",
    "MaxFailedIndexesExceeded",
];

pub fn ready(job: &Json, inquiry: &mut Inquiry) -> Readiness {
    if is_true(job, "Complete") {
        return Readiness::Ready;
    }
    // `FailureTarget` settles the outcome. `Failed` follows only when the last pod has stopped.
    if let Some(failure) = ["Failed", "FailureTarget"].iter().find_map(|it| true_condition(job, it))
    {
        let mut pods = pods(job, inquiry, Need::Diagnose);
        let failed = failed_pods(&pods);
        pods.retain(|pod| pod.phase != "Succeeded");
        report_pods(inquiry, &if failed.is_empty() { pods } else { failed });
        return Readiness::Failed(says(failure));
    }
    if is_true(job, "SuccessCriteriaMet") {
        return waiting("it has succeeded, and its last pods are stopping");
    }
    if let Some(why) = idle_because(job) {
        // Kueue suspends the Jobs of its queues at admission, and resumes each when there is room.
        let is_queued = job.label("kueue.x-k8s.io/queue-name").is_some();
        let is_meant = !is_queued && idle_because(inquiry.given.applied.unwrap_or(job)).is_some();
        return match is_meant {
            true => inquiry.ready_because(format!("{why}, so it runs no pods")),
            false => waiting(why),
        };
    }
    let all = pods(job, inquiry, Need::Diagnose);
    let running = active(all.iter().copied());
    // A failed pod is history while another is having its try, and once a later one has succeeded.
    let last_success = all.iter().filter(|pod| pod.phase == "Succeeded").map(|it| it.created).max();
    let mut failed = failed_pods(&all);
    failed.retain(|pod| Some(pod.created) > last_success);
    report_pods(inquiry, &if running.is_empty() { failed } else { running });
    if count(&job["status"]["active"]) < to_run(job) {
        report_refused_pods(inquiry, job, &all);
    }
    waiting(progress(job))
}

pub fn containers_ready(job: &Json, inquiry: &mut Inquiry) -> bool {
    have_ready_containers(&active(pods(job, inquiry, Need::Decide)), to_run(job))
}

pub fn has_finished(job: &Json) -> bool {
    is_true(job, "Complete") || is_true(job, "Failed")
}

/// How a Job ended that was removed before we saw its end, if its events tell.
pub fn judge_by_events(job: &Json, inquiry: &mut Inquiry) -> Option<Readiness> {
    let uid = job.uid().unwrap_or_default();
    match inquiry.ask::<Event>(Need::Decide, Relation::JobEvents, uid) {
        Answer::Pending => Some(waiting("it is gone; reading its events")),
        Answer::Unavailable(_) => None,
        Answer::Found(events) => events.iter().find_map(|event| match event.reason.as_str() {
            "Completed" => Some(Readiness::Ready),
            reason => FAILURE_EVENTS
                .contains(&reason)
                .then(|| Readiness::Failed(format!("{} ({reason})", event.message))),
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
fn to_run(job: &Json) -> i64 {
    let parallelism = count_or(&job["spec"]["parallelism"], 1);
    let completions = count_or(&job["spec"]["completions"], parallelism);
    parallelism.min(completions - count(&job["status"]["succeeded"]))
}

fn progress(job: &Json) -> String {
    let [succeeded, running, failed] =
        ["succeeded", "active", "failed"].map(|field| count(&job["status"][field]));
    let completions = counted(count_or(&job["spec"]["completions"], 1), "completion");
    let failures = if failed > 0 { format!(", {failed} failed") } else { String::new() };
    format!("{succeeded} of {completions}, {} active{failures}", counted(running, "pod"))
}

fn pods<'a>(job: &Json, inquiry: &mut Inquiry<'a>, need: Need) -> Vec<&'a Pod> {
    inquiry.consult(need, Relation::Pods, job.uid().unwrap_or_default())
}

/// The failed pods, newest first, so that the log that is shown is the last try's.
fn failed_pods<'a>(pods: &[&'a Pod]) -> Vec<&'a Pod> {
    let mut failed: Vec<_> = pods.iter().copied().filter(|pod| pod.phase == "Failed").collect();
    failed.sort_by_key(|pod| std::cmp::Reverse(pod.created));
    failed
}
