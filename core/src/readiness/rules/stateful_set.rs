//! A StatefulSet is ready when the pods that our write changes or adds are.
//!
//! Its status can't tell which pods are the updated ones, nor whether one is held by an annotation,
//! so the pods decide. The counts in the status are used where pods may not be read.

use super::common::{ON_DELETE, active, count_of, generation_not_observed, pods_of, waiting};
use super::kind::{Dependents, KindRules};
use crate::readiness::Readiness;
use crate::readiness::diagnosis::{report_failed_create, report_pods, warn_of_invalid_initialized};
use crate::readiness::evaluation::Evaluation;
use crate::readiness::fields::{count, is_observed, pluralize, wanted_replicas};
use crate::readiness::related::{Answer, Pod, Purpose};
use crate::readiness::verdict::Problem;
use k8s::object::{Json, Object, text};

pub(super) const KINDS: &[KindRules] = &[KindRules {
    containers_ready: Some(containers_ready),
    dependents: Some(Dependents::Pods),
    ..KindRules::new(&["apps"], "StatefulSet", ready)
}];

fn ready(set: &Json, evaluation: &mut Evaluation) -> Readiness {
    if !is_observed(set) {
        return generation_not_observed();
    }
    let rollout = Rollout::of(set, evaluation.context.applied.unwrap_or(set));
    let replicas = pluralize(rollout.wanted, "replica");
    let existing = count(&set["status"]["replicas"]);
    if existing > rollout.wanted {
        return waiting(format!("scaling down from {existing} to {replicas}"));
    }
    let awaited = rollout.wanted - rollout.first_awaited;
    let mut done = rollout.done_at_most();
    if awaited > 0 {
        match evaluation.pods(Purpose::Decide, set, set.uid().unwrap_or_default()) {
            Answer::Found(pods) => done = done.min(rollout.done_by_pods(&pods, evaluation)),
            Answer::Pending if done >= awaited => return waiting("reading its pods"),
            Answer::Pending => {}
            Answer::Unavailable(_) => done = done.min(rollout.done_at_least()),
        }
    }
    if done < awaited {
        return waiting(match rollout.first_awaited {
            0 => format!("{done} of {replicas} updated and ready"),
            first => {
                format!(
                    "{done} of {} ready, counting from ordinal {first}",
                    pluralize(awaited, "replica")
                )
            }
        });
    }
    if rollout.first_awaited == 0 {
        return Readiness::Ready;
    }
    evaluation.ready_because(match rollout.partition {
        _ if is_on_delete(set) => ON_DELETE.into(),
        partition if partition >= rollout.wanted => {
            format!("its partition ({partition}) covers all replicas, so no pod is replaced")
        }
        partition => format!("the pods below its partition ({partition}) keep the old revision"),
    })
}

fn containers_ready(set: &Json, evaluation: &mut Evaluation) -> bool {
    let rollout = Rollout::of(set, evaluation.context.applied.unwrap_or(set));
    let all = active(pods_of(set, evaluation, Purpose::Decide));
    let new: Vec<_> = all.iter().copied().filter(|pod| rollout.awaits(pod)).collect();
    let is_parallel = set["spec"]["podManagementPolicy"] == "Parallel";
    let held = count_of(&new, |pod| !pod.ready);
    let complete = new.len() as i64 >= rollout.wanted - rollout.first_awaited;
    // While one pod is unready the controller starts no other, except to scale up a `Parallel` set.
    is_observed(set)
        && !new.is_empty()
        && new.iter().all(|pod| pod.containers_ready && !pod.is_marked_uninitialized())
        && (complete || held > 0 && (!is_parallel || all.len() as i64 >= rollout.wanted))
}

fn is_on_delete(set: &Json) -> bool {
    set["spec"]["updateStrategy"]["type"] == "OnDelete"
}

/// Pods are counted by index, which is the ordinal less `spec.ordinals.start`.
struct Rollout<'a> {
    set: &'a Json,
    wanted: i64,
    /// Pods below this index are not replaced.
    partition: i64,
    /// Pods below this index existed before our write and don't change, so nothing waits for them.
    first_awaited: i64,
}

impl<'a> Rollout<'a> {
    fn of(set: &'a Json, applied: &Json) -> Self {
        let wanted = wanted_replicas(set);
        let partition = match is_on_delete(set) {
            true => wanted,
            false => count(&set["spec"]["updateStrategy"]["rollingUpdate"]["partition"]),
        };
        let has_old_pods =
            count(&set["status"]["updatedReplicas"]) < count(&set["status"]["replicas"]);
        let existed = count(&applied["status"]["replicas"]);
        let first_awaited = if has_old_pods { partition.min(existed).min(wanted) } else { 0 };
        Self { set, wanted, partition, first_awaited }
    }

    fn status(&self, field: &str) -> i64 {
        count(&self.set["status"][field])
    }

    /// `availableReplicas` came with `minReadySeconds`, so older servers have neither.
    fn available(&self) -> i64 {
        let has_minimum = count(&self.set["spec"]["minReadySeconds"]) > 0;
        self.status(if has_minimum { "availableReplicas" } else { "readyReplicas" })
    }

    /// An upper bound, from the status, on how many awaited pods are updated and ready.
    fn done_at_most(&self) -> i64 {
        let ready = self.status("readyReplicas");
        let not_yet_available = ready - self.available();
        let exist = self.status("replicas") - self.first_awaited;
        let unreplaced = (self.wanted - self.partition - self.status("updatedReplicas")).max(0);
        let awaited = self.wanted - self.first_awaited;
        ready.min(exist).min(awaited - unreplaced.max(not_yet_available)).max(0)
    }

    /// The lower bound, which assumes that every unready pod is an awaited one.
    fn done_at_least(&self) -> i64 {
        (self.available() - self.first_awaited).max(0)
    }

    fn done_by_pods(&self, pods: &[&Pod], evaluation: &mut Evaluation) -> i64 {
        let (new, old): (Vec<_>, Vec<_>) =
            active(pods.iter().copied()).into_iter().partition(|pod| self.awaits(pod));
        for pod in &new {
            warn_of_invalid_initialized(evaluation, pod);
        }
        report_pods(evaluation, &new);
        if self.status("replicas") < self.wanted {
            report_failed_create(evaluation, self.set, pods);
        }
        let in_order = self.set["spec"]["podManagementPolicy"] != "Parallel";
        if let Some(blocker) = old.iter().find(|pod| in_order && !pod.ready) {
            let cause = "it has an old revision and is not ready, which holds up the rollout; if it cannot become ready, delete the pod";
            let summary =
                format!("old Pod {} is not ready; if it is stuck, delete it", blocker.name);
            let problem = Problem::delay(cause).summarized(summary);
            evaluation.report(Problem { pod: Some(blocker.name.clone()), ..problem });
        }
        count_of(&new, |pod| pod.ready && !pod.is_marked_uninitialized())
    }

    /// Whether this is one of the awaited pods, and the rollout will not replace it.
    fn awaits(&self, pod: &Pod) -> bool {
        let ordinal = pod.name.rsplit('-').next().and_then(|it| it.parse::<i32>().ok());
        let start = count(&self.set["spec"]["ordinals"]["start"]);
        let index = ordinal.map_or(-1, |ordinal| i64::from(ordinal) - start);
        let is_updated =
            pod.label("controller-revision-hash") == text(&self.set["status"]["updateRevision"]);
        (self.first_awaited..self.wanted).contains(&index) && (is_updated || index < self.partition)
    }
}
