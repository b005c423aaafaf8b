//! A DaemonSet is ready when every node that it selects runs an available pod of the new revision.

use std::collections::HashMap;

use super::common::{
    ON_DELETE, active, count_of, generation_not_observed, have_ready_containers, pods_of, waiting,
};
use super::kind::{Dependents, KindRules};
use crate::readiness::Readiness;
use crate::readiness::diagnosis::{pod_problems, report_failed_create};
use crate::readiness::evaluation::Evaluation;
use crate::readiness::fields::{count, int_or_percent, is_observed, pluralize};
use crate::readiness::related::{Pod, Purpose};
use crate::readiness::verdict::Problem;
use k8s::object::{Json, Object};

pub(super) const KINDS: &[KindRules] = &[KindRules {
    containers_ready: Some(containers_ready),
    dependents: Some(Dependents::Pods),
    ..KindRules::new(&["apps", "extensions"], "DaemonSet", ready)
}];

fn ready(set: &Json, evaluation: &mut Evaluation) -> Readiness {
    if !is_observed(set) {
        return generation_not_observed();
    }
    let Nodes { wanted, scheduled, updated, available } = Nodes::of(set);
    if wanted == 0 {
        return evaluation.ready_because("no node matches it, so it has no pods");
    }
    if updated >= wanted && available >= wanted {
        return Readiness::Ready;
    }
    if updated < scheduled && set["spec"]["updateStrategy"]["type"] == "OnDelete" {
        return evaluation.ready_because(ON_DELETE);
    }
    let all = active(pods_of(set, evaluation, Purpose::Diagnose));
    let new = new_pods(set, &all);
    let nodes: HashMap<_, _> = new.iter().map(|pod| (&pod.name, &pod.node)).collect();
    for problem in pod_problems(evaluation, &new) {
        let node = problem.pod.as_ref().and_then(|pod| nodes.get(pod)?.as_ref().cloned());
        evaluation.report(Problem { node, ..problem });
    }
    if (new.len() as i64) < wanted {
        report_failed_create(evaluation, set, &all);
    }
    let nodes = pluralize(wanted, "node");
    waiting(match updated < scheduled {
        true => format!("updated on {updated} of {nodes}"),
        false => format!("available on {available} of {nodes}"),
    })
}

fn containers_ready(set: &Json, evaluation: &mut Evaluation) -> bool {
    let Nodes { wanted, scheduled, .. } = Nodes::of(set);
    let all = active(pods_of(set, evaluation, Purpose::Decide));
    let new = new_pods(set, &all);
    let limits = &set["spec"]["updateStrategy"]["rollingUpdate"];
    let [surge, unavailable] =
        ["maxSurge", "maxUnavailable"].map(|it| int_or_percent(&limits[it], wanted, true));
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
