//! ReplicaSets and ReplicationControllers, which keep a count and never replace a running pod.

use super::{active, have_ready_containers, unobserved, waiting};
use crate::object::{Json, Object};
use crate::readiness::Readiness;
use crate::readiness::diagnosis::{cannot_create_pods, report_pods};
use crate::readiness::fields::{
    count, counted, is_observed, owned, true_condition, wanted_replicas,
};
use crate::readiness::inquiry::Inquiry;
use crate::readiness::related::{Need, Pod, Relation};

pub fn ready(set: &Json, inquiry: &mut Inquiry) -> Readiness {
    if !is_observed(set) {
        return unobserved();
    }
    let wanted = wanted_replicas(set);
    let replicas = counted(wanted, "replica");
    let [all, available] = ["replicas", "availableReplicas"].map(|it| count(&set["status"][it]));
    if all > wanted {
        return waiting(format!("scaling down from {all} to {replicas}"));
    }
    if available >= wanted {
        return Readiness::Ready;
    }
    if let Some(failure) = true_condition(set, "ReplicaFailure") {
        inquiry.report(cannot_create_pods(&owned(&failure["message"])));
    }
    let pods = pods(set, inquiry, Need::Diagnose);
    report_pods(inquiry, &pods);
    waiting(format!("{available} of {replicas} available"))
}

pub fn containers_ready(set: &Json, inquiry: &mut Inquiry) -> bool {
    is_observed(set)
        && have_ready_containers(&pods(set, inquiry, Need::Decide), wanted_replicas(set))
}

fn pods<'a>(set: &Json, inquiry: &mut Inquiry<'a>, need: Need) -> Vec<&'a Pod> {
    active(inquiry.consult(need, Relation::Pods, set.uid().unwrap_or_default()))
}
