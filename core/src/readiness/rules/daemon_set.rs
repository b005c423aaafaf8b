//! A DaemonSet is ready when every node that it selects runs an available pod of the new revision.

use std::collections::HashMap;

use super::{ON_DELETE, active, count_of, have_ready_containers, unobserved, waiting};
use crate::object::{Json, Object};
use crate::readiness::Readiness;
use crate::readiness::diagnosis::{pod_problems, report_refused_pods};
use crate::readiness::fields::{count, counted, is_observed, scaled};
use crate::readiness::inquiry::Inquiry;
use crate::readiness::related::{Need, Pod, Relation};
use crate::readiness::verdict::Problem;

pub fn ready(set: &Json, inquiry: &mut Inquiry) -> Readiness {
    if !is_observed(set) {
        return unobserved();
    }
    let Nodes { wanted, scheduled, updated, available } = Nodes::of(set);
    if wanted == 0 {
        return inquiry.ready_because("no node matches it, so it has no pods");
    }
    if updated >= wanted && available >= wanted {
        return Readiness::Ready;
    }
    if updated < scheduled && set["spec"]["updateStrategy"]["type"] == "OnDelete" {
        return inquiry.ready_because(ON_DELETE);
    }
    let all = pods(set, inquiry, Need::Diagnose);
    let new = new_pods(set, &all);
    let nodes: HashMap<_, _> = new.iter().map(|pod| (&pod.name, &pod.node)).collect();
    for problem in pod_problems(inquiry, &new) {
        let node = problem.pod.as_ref().and_then(|pod| nodes.get(pod)?.as_ref().cloned());
        inquiry.report(Problem { node, ..problem });
    }
    if (new.len() as i64) < wanted {
        report_refused_pods(inquiry, set, &all);
    }
    let nodes = counted(wanted, "node");
    waiting(match updated < scheduled {
        true => format!("updated on {updated} of {nodes}"),
        false => format!("available on {available} of {nodes}"),
    })
}

pub fn containers_ready(set: &Json, inquiry: &mut Inquiry) -> bool {
    let Nodes { wanted, scheduled, .. } = Nodes::of(set);
    let all = pods(set, inquiry, Need::Decide);
    let new = new_pods(set, &all);
    let limits = &set["spec"]["updateStrategy"]["rollingUpdate"];
    let [surge, unavailable] =
        ["maxSurge", "maxUnavailable"].map(|it| scaled(&limits[it], wanted, true));
    let at_a_time = surge.max(unavailable).max(1);
    let may_start = wanted.min(count_of(&new, |pod| pod.ready) + at_a_time);
    is_observed(set)
        && scheduled >= wanted
        && all.len() as i64 >= wanted
        && have_ready_containers(&new, may_start.max(new.len() as i64))
}

struct Nodes {
    wanted: i64,
    scheduled: i64,
    updated: i64,
    available: i64,
}

impl Nodes {
    fn of(set: &Json) -> Self {
        let status = &set["status"];
        Self {
            wanted: count(&status["desiredNumberScheduled"]),
            scheduled: count(&status["currentNumberScheduled"]),
            updated: count(&status["updatedNumberScheduled"]),
            available: count(&status["numberAvailable"]),
        }
    }
}

fn pods<'a>(set: &Json, inquiry: &mut Inquiry<'a>, need: Need) -> Vec<&'a Pod> {
    active(inquiry.consult(need, Relation::Pods, set.uid().unwrap_or_default()))
}

/// The pods of the current template generation, and those that a rollback to their revision has kept.
fn new_pods<'a>(set: &Json, pods: &[&'a Pod]) -> Vec<&'a Pod> {
    let generation = match set.annotation("deprecated.daemonset.template.generation") {
        Some(generation) => generation.into(),
        None => set["spec"]["templateGeneration"].to_string(),
    };
    let revision = |pod: &'a Pod| pod.label("controller-revision-hash");
    let newest = pods.iter().find(|pod| pod.label("pod-template-generation") == Some(&generation));
    let is_new = |pod: &&'a Pod| newest.is_some_and(|newest| revision(newest) == revision(pod));
    pods.iter().copied().filter(is_new).collect()
}
