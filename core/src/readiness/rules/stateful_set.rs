//! A StatefulSet is ready when the pods that our write changes or adds are.
//!
//! Its status can't tell which pods are the updated ones, nor whether one is held by an annotation,
//! so the pods decide. The counts stand in where pods may not be read.

use super::{active, count_of, unobserved, waiting};
use crate::object::{Json, Object, text};
use crate::readiness::Readiness;
use crate::readiness::diagnosis::{report_pods, report_refused_pods, warn_of_odd_initialized};
use crate::readiness::fields::{count, counted, is_observed, wanted_replicas};
use crate::readiness::inquiry::Inquiry;
use crate::readiness::related::{Answer, Need, Pod, Relation};
use crate::readiness::verdict::Problem;

pub fn ready(set: &Json, inquiry: &mut Inquiry) -> Readiness {
    if !is_observed(set) {
        return unobserved();
    }
    let rollout = Rollout::of(set, inquiry.given.applied.unwrap_or(set));
    let replicas = counted(rollout.wanted, "replica");
    let existing = count(&set["status"]["replicas"]);
    if existing > rollout.wanted {
        return waiting(format!("scaling down from {existing} to {replicas}"));
    }
    let awaited = rollout.wanted - rollout.first_awaited;
    let mut done = rollout.done_by_counts();
    if awaited > 0 {
        match inquiry.ask::<Pod>(Need::Decide, Relation::Pods, set.uid().unwrap_or_default()) {
            Answer::Found(pods) => done = done.min(rollout.done_by_pods(&pods, inquiry)),
            Answer::Pending if done >= awaited => return waiting("reading its pods"),
            Answer::Pending => {}
            Answer::Unavailable(_) => done = done.min(rollout.done_at_least()),
        }
    }
    if done < awaited {
        return waiting(match rollout.first_awaited {
            0 => format!("{done} of {replicas} updated and ready"),
            first => {
                format!("{done} of {} from ordinal {first} up ready", counted(awaited, "replica"))
            }
        });
    }
    if rollout.first_awaited == 0 {
        return Readiness::Ready;
    }
    inquiry.ready_because(match rollout.partition {
        _ if is_on_delete(set) => super::ON_DELETE.into(),
        partition if partition >= rollout.wanted => {
            format!("its partition ({partition}) covers all replicas, so no pod is replaced")
        }
        partition => format!("the pods below its partition ({partition}) keep the old revision"),
    })
}

pub fn containers_ready(set: &Json, inquiry: &mut Inquiry) -> bool {
    let rollout = Rollout::of(set, inquiry.given.applied.unwrap_or(set));
    let uid = set.uid().unwrap_or_default();
    let all = active(inquiry.consult::<Pod>(Need::Decide, Relation::Pods, uid));
    let new: Vec<_> = all.iter().copied().filter(|pod| rollout.awaits(pod)).collect();
    let is_parallel = set["spec"]["podManagementPolicy"] == "Parallel";
    let held = count_of(&new, |pod| !pod.ready);
    let complete = new.len() as i64 >= rollout.wanted - rollout.first_awaited;
    // The controller starts nothing more while one pod is unready, but for filling a parallel set.
    is_observed(set)
        && !new.is_empty()
        && new.iter().all(|pod| pod.containers_ready && !pod.is_held_uninitialized())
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

    /// The most awaited pods that the status allows to be done.
    fn done_by_counts(&self) -> i64 {
        let ready = self.status("readyReplicas");
        let settling = ready - self.available();
        let exist = self.status("replicas") - self.first_awaited;
        let unreplaced = (self.wanted - self.partition - self.status("updatedReplicas")).max(0);
        let awaited = self.wanted - self.first_awaited;
        ready.min(exist).min(awaited - unreplaced.max(settling)).max(0)
    }

    /// The fewest that must be: any unready pod could be an awaited one.
    fn done_at_least(&self) -> i64 {
        (self.available() - self.first_awaited).max(0)
    }

    fn done_by_pods(&self, pods: &[&Pod], inquiry: &mut Inquiry) -> i64 {
        let (new, old): (Vec<_>, Vec<_>) =
            active(pods.iter().copied()).into_iter().partition(|pod| self.awaits(pod));
        for pod in &new {
            warn_of_odd_initialized(inquiry, pod);
        }
        report_pods(inquiry, &new);
        if self.status("replicas") < self.wanted {
            report_refused_pods(inquiry, self.set, pods);
        }
        let in_order = self.set["spec"]["podManagementPolicy"] != "Parallel";
        if let Some(blocker) = old.iter().find(|pod| in_order && !pod.ready) {
            let cause = "it has an old revision and is not ready, and the controller goes no further until it is; delete it if it never will be";
            inquiry.report(Problem { pod: Some(blocker.name.clone()), ..Problem::delay(cause) });
        }
        count_of(&new, |pod| pod.ready && !pod.is_held_uninitialized())
    }

    /// Whether this is one of the awaited pods, in the form that it will keep.
    fn awaits(&self, pod: &Pod) -> bool {
        let ordinal = pod.name.rsplit('-').next().and_then(|it| it.parse::<i32>().ok());
        let start = count(&self.set["spec"]["ordinals"]["start"]);
        let index = ordinal.map_or(-1, |ordinal| i64::from(ordinal) - start);
        let is_updated =
            pod.label("controller-revision-hash") == text(&self.set["status"]["updateRevision"]);
        (self.first_awaited..self.wanted).contains(&index) && (is_updated || index < self.partition)
    }
}
