//! A Deployment is ready when its rollout is complete.

use std::time::Duration;

use super::{active, count_of, have_ready_containers, unobserved, waiting};
use crate::object::{Json, Object, items};
use crate::readiness::Readiness;
use crate::readiness::diagnosis::{cannot_create_pods, pod_problems};
use crate::readiness::fields::{
    condition, count, counted, is_observed, owned, scaled, true_condition, wanted_replicas,
};
use crate::readiness::inquiry::Inquiry;
use crate::readiness::related::{Answer, Need, Pod, Relation, ReplicaSet, template_hash};
use crate::readiness::verdict::{Problem, Trouble};

const DEFAULT_PROGRESS_DEADLINE: i64 = 600;

pub fn ready(deployment: &Json, inquiry: &mut Inquiry) -> Readiness {
    let is_paused = |object: &Json| object["spec"]["paused"] == true;
    if is_paused(inquiry.given.applied.unwrap_or(deployment)) && is_paused(deployment) {
        return inquiry.ready_because("it is paused, so nothing rolls out until it is resumed");
    }
    if !is_observed(deployment) {
        return unobserved();
    }
    let Some(mut reason) = shortfall(deployment) else {
        return Readiness::Ready;
    };
    if is_paused(deployment) {
        reason += ", and someone has paused the rollout";
    }
    report_problems(deployment, inquiry);
    if !has_passed_deadline(deployment, inquiry) {
        return waiting(reason);
    }
    let seconds = count(&deployment["spec"]["progressDeadlineSeconds"]);
    if sets_own_deadline(deployment) {
        return Readiness::Failed(format!(
            "no progress within its progressDeadlineSeconds ({seconds}), with {reason}"
        ));
    }
    // The default is no promise of the program's, and a readiness gate may be closed for days.
    inquiry.warn(format!("the rollout has made no progress for {seconds}s; the wait goes on"));
    waiting(reason)
}

pub fn containers_ready(deployment: &Json, inquiry: &mut Inquiry) -> bool {
    let Answer::Found(Some(set)) = new_replica_set(deployment, inquiry, Need::Decide) else {
        return false;
    };
    let pods = active(inquiry.consult::<Pod>(Need::Decide, Relation::Pods, &set.uid));
    let may_start = may_start(deployment, count_of(&pods, |pod| pod.ready));
    is_observed(deployment) && have_ready_containers(&pods, may_start.max(set.replicas))
}

fn shortfall(deployment: &Json) -> Option<String> {
    let wanted = wanted_replicas(deployment);
    let [all, updated, available] = ["replicas", "updatedReplicas", "availableReplicas"]
        .map(|field| count(&deployment["status"][field]));
    let (old, replicas) = (all - updated, counted(wanted, "replica"));
    // `availableReplicas` counts old pods too, so it speaks for the new ones only once those are gone.
    if old > 0 {
        Some(format!("{updated} of {replicas} updated, {old} old still running"))
    } else if available < wanted || updated < wanted {
        Some(format!("{} of {replicas} available", available.min(updated)))
    } else if all > wanted {
        Some(format!("scaling down from {all} to {replicas}"))
    } else {
        None
    }
}

/// How many new pods the controller will start, while only `ready` of them are ready.
fn may_start(deployment: &Json, ready: i64) -> i64 {
    let wanted = wanted_replicas(deployment);
    let limits = &deployment["spec"]["strategy"]["rollingUpdate"];
    let surge = scaled(&limits["maxSurge"], wanted, true);
    let unavailable = scaled(&limits["maxUnavailable"], wanted, false).max((surge == 0).into());
    let status = &deployment["status"];
    let old = count(&status["replicas"]) - count(&status["updatedReplicas"]);
    let old_kept = old.min(wanted - unavailable - ready).max(0);
    if limits.is_null() { wanted } else { wanted.min(wanted + surge - old_kept) }
}

fn new_replica_set<'a>(
    deployment: &Json,
    inquiry: &mut Inquiry<'a>,
    need: Need,
) -> Answer<Option<&'a ReplicaSet>> {
    let uid = deployment.uid().unwrap_or_default();
    match inquiry.ask::<ReplicaSet>(need, Relation::ReplicaSets, uid) {
        Answer::Found(sets) => {
            let hash = template_hash(deployment);
            let matching = sets.into_iter().filter(|set| set.template_hash == hash);
            Answer::Found(matching.max_by_key(|set| set.replicas))
        }
        Answer::Pending => Answer::Pending,
        Answer::Unavailable(why) => Answer::Unavailable(why),
    }
}

fn report_problems(deployment: &Json, inquiry: &mut Inquiry) {
    let answer = new_replica_set(deployment, inquiry, Need::Diagnose);
    // The controller copies this condition from any of its ReplicaSets, so one that predates our
    // write may be an old revision's.
    let copied = true_condition(deployment, "ReplicaFailure").filter(|failure| {
        let before = inquiry.given.applied.and_then(|it| condition(it, "ReplicaFailure"));
        before != Some(failure) || matches!(answer, Answer::Unavailable(_))
    });
    let set = if let Answer::Found(set) = answer { set } else { None };
    let refusal = match set {
        Some(set) if set.failure.is_some() => set.failure.as_deref(),
        _ => copied.and_then(|failure| failure["message"].as_str()),
    };
    let pods = set.map(|set| active(inquiry.consult(Need::Diagnose, Relation::Pods, &set.uid)));
    let pod_problems = pod_problems(inquiry, &pods.unwrap_or_default());
    for problem in refusal.map(cannot_create_pods).into_iter().chain(pod_problems) {
        inquiry.report(Problem { replica_set: set.map(|set| set.name.clone()), ..problem });
    }
    let progress = condition(deployment, "Progressing");
    if let Some(failure) = progress.filter(|it| it["reason"] == "ReplicaSetCreateError") {
        inquiry.report(Problem::healable(Trouble::CannotCreatePods, owned(&failure["message"])));
    }
}

fn has_passed_deadline(deployment: &Json, inquiry: &mut Inquiry) -> bool {
    let progress = condition(deployment, "Progressing");
    if progress.is_none_or(|it| it["reason"] != "ProgressDeadlineExceeded") {
        return false;
    }
    // The controller leaves this condition in place until there is progress, even across a rollback.
    // One that predates our write says nothing about it, so the write gets a deadline of its own.
    let predates_write =
        inquiry.given.applied.is_some_and(|it| condition(it, "Progressing") == progress);
    let seconds = count(&deployment["spec"]["progressDeadlineSeconds"]).unsigned_abs();
    !predates_write || inquiry.has_waited(Duration::from_secs(seconds))
}

/// A default is not recorded as applied, which tells it from the same number in a program.
fn sets_own_deadline(deployment: &Json) -> bool {
    deployment["spec"]["progressDeadlineSeconds"] != DEFAULT_PROGRESS_DEADLINE
        || items(&deployment["metadata"]["managedFields"]).iter().any(|entry| {
            entry["operation"] == "Apply"
                && entry["fieldsV1"]["f:spec"]["f:progressDeadlineSeconds"].is_object()
        })
}
