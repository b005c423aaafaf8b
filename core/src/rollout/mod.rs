//! The rollouts of a Deployment, StatefulSet or DaemonSet: how to start one, and what keeps one from going back.
//! `job` says whether a Job, such as the migration before a rollout, must run again.

pub mod consumer;
pub mod job;

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use k8s::managed_fields::{Owned, entries, manager};
use k8s::object::{Json, Object, items, text};
use serde_json::json;

use crate::helm::ownership::is_helm;
use crate::options::Options;
use crate::readiness::fields::{count, is_observed, timestamp, wanted_replicas};
use crate::readiness::{Readiness, Verdict, judge_outside_change};
use crate::resource::ownership::{
    FIRST_UID, MANAGER_PREFIX, NEW_PODS_AT, RESTARTED_AT, STACK_DIGEST,
};

/// An annotation of the pod template that starts a rollout, and the field manager that writes it.
struct Mark {
    annotation: &'static str,
    manager: &'static str,
}

/// Exactly kubectl's, so that updates and refreshes leave it alone as they do a person's restart.
const KUBECTL: Mark = Mark { annotation: RESTARTED_AT[4], manager: "kubectl-rollout" };

/// For where a program or a chart declares kubectl's annotation, and would take its value back.
const OWN: Mark = Mark { annotation: "pulumi.com/restartedAt", manager: "pulumi-restart" };

/// The field manager and the merge patch that restart a workload.
pub fn restart_patch(live: &Json, now: Timestamp) -> (&'static str, Json) {
    let of_programs = entries(live)
        .iter()
        .filter(|entry| manager(entry).starts_with(MANAGER_PREFIX) || is_helm(manager(entry)));
    let declared = RESTARTED_AT.iter().fold(Owned::by(of_programs), |owned, key| owned.field(key));
    let mark = if declared.is_any() { OWN } else { KUBECTL };
    let annotations = json!({mark.annotation: now.to_string()});
    (mark.manager, json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}))
}

/// When the workload was last restarted. A time after `now` is that of a wrong clock, and proves nothing.
pub fn restarted_at(workload: &Json, now: Timestamp) -> Option<Timestamp> {
    let annotations = &workload["spec"]["template"]["metadata"]["annotations"];
    let times = [KUBECTL, OWN].map(|mark| timestamp(&annotations[mark.annotation]));
    times.into_iter().flatten().filter(|time| *time <= now).max()
}

/// The UID by which a pending restart knows its workload. A StatefulSet whose volumes have grown is a
/// new object around the old pods, so it goes by the UID that it had first.
pub fn lasting_uid(workload: &Json) -> Option<&str> {
    workload.annotation(FIRST_UID).or(workload.uid())
}

/// The field manager and the merge patch that record that a workload has got new pods. The patch
/// starts no rollout.
pub fn new_pods_patch(now: Timestamp) -> (&'static str, Json) {
    (OWN.manager, json!({"metadata": {"annotations": {NEW_PODS_AT: now.to_string()}}}))
}

/// The field manager and the merge patch that record that a workload is in the program of this
/// `provider` and its stack. The patch starts no rollout.
pub fn stack_digest_patch(provider: &str) -> (&'static str, Json) {
    (OWN.manager, json!({"metadata": {"annotations": {STACK_DIGEST: stack_digest(provider)}}}))
}

/// Whether the workload has got the [`stack_digest_patch`] of this `provider`.
pub fn has_stack_digest(workload: &Json, provider: &str) -> bool {
    workload.annotation(STACK_DIGEST) == Some(&stack_digest(provider))
}

fn stack_digest(provider: &str) -> String {
    crate::stored_text::digest(provider, 8)
}

/// The times at which the workload's annotations say that all of its pods began to be replaced.
fn times_of_new_pods(workload: &Json) -> Vec<Timestamp> {
    let of_template = &workload["spec"]["template"]["metadata"]["annotations"];
    let values = [
        &of_template[KUBECTL.annotation],
        &of_template[OWN.annotation],
        &workload["metadata"]["annotations"][NEW_PODS_AT],
    ];
    values.into_iter().filter_map(timestamp).collect()
}

/// A digest of the pod template, which holds only within one process. `None` in the middle of a
/// rollout, when a new template may be the one that the old pods have.
fn pod_template_digest(workload: &Json) -> Option<u64> {
    let pods = Pods::of(workload);
    (is_observed(workload) && pods.updated >= pods.all).then(|| digest_of_template(workload))
}

pub fn has_pod_template_digest(workload: &Json, digest: u64) -> bool {
    digest_of_template(workload) == digest
}

fn digest_of_template(workload: &Json) -> u64 {
    let mut hasher = DefaultHasher::new();
    workload["spec"]["template"].hash(&mut hasher);
    hasher.finish()
}

/// Whether a write gives the workload none but new pods, so that it needs no restart.
///
/// In the middle of a rollout, a new template may be the one that the old pods have.
pub fn replaces_all_pods(before: &Json, after: &Json) -> bool {
    let pods = Pods::of(before);
    before["spec"]["template"] != after["spec"]["template"]
        && is_observed(before)
        && pods.updated >= pods.all
}

/// Whether its status shows all of its pods as updated and ready.
pub fn has_rolled_out(workload: &Json) -> bool {
    let Pods { wanted, all, updated, ready } = Pods::of(workload);
    is_observed(workload) && updated >= all.max(wanted) && ready >= wanted
}

/// Whether somebody has changed what `manager` has `written`, so that a rollback would undo their change too.
pub fn is_overwritten(written: &Json, manager: &str, live: &Json) -> bool {
    let mut verdict = Verdict::from(Readiness::Ready);
    judge_outside_change(&mut verdict, written, manager, live, &Options::default());
    verdict.readiness != Readiness::Ready
}

struct Pods {
    wanted: i64,
    all: i64,
    updated: i64,
    ready: i64,
}

impl Pods {
    fn of(workload: &Json) -> Self {
        let status = |field| count(&workload["status"][field]);
        match workload["kind"] == "DaemonSet" {
            true => Self {
                wanted: status("desiredNumberScheduled"),
                all: status("currentNumberScheduled"),
                updated: status("updatedNumberScheduled"),
                ready: status("numberReady"),
            },
            false => Self {
                wanted: wanted_replicas(workload),
                all: status("replicas"),
                updated: status("updatedReplicas"),
                ready: status("readyReplicas"),
            },
        }
    }
}

/// Whether the rolling update of a StatefulSet is to replace this pod, but waits for it to be ready first.
///
/// That is so after a rollback, when the pod has the revision that never came up.
pub fn is_stuck(set: &Json, pod: &Json) -> bool {
    let strategy = &set["spec"]["updateStrategy"];
    let first =
        count(&set["spec"]["ordinals"]["start"]) + count(&strategy["rollingUpdate"]["partition"]);
    let ordinal = pod.name().and_then(|name| name.rsplit('-').next()?.parse::<i64>().ok());
    let revisions =
        pod.label("controller-revision-hash").zip(text(&set["status"]["updateRevision"]));
    let is_ready = |it: &Json| it["type"] == "Ready" && it["status"] == "True";
    is_observed(set)
        && strategy["type"] != "OnDelete"
        && items(&pod["metadata"]["ownerReferences"])
            .iter()
            .any(|it| it["uid"] == set["metadata"]["uid"])
        && ordinal.is_some_and(|ordinal| ordinal >= first)
        && revisions.is_some_and(|(own, wanted)| own != wanted)
        && !pod.is_being_deleted()
        && !items(&pod["status"]["conditions"]).iter().any(is_ready)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::ownership::tests::owned;
    use crate::testing::yaml;

    fn json(text: &str) -> Json {
        yaml(text).to_json().unwrap()
    }

    #[test]
    fn a_restart_leaves_an_annotation_that_a_program_declares_alone() {
        let now = "2026-01-01T00:00:00.5Z".parse().unwrap();
        let fields =
            RESTARTED_AT.iter().rev().fold(json!({}), |it, key| json!({format!("f:{key}"): it}));
        for (owner, expected) in
            [("kubectl-rollout", KUBECTL), ("pulumi-kubernetes-0a", OWN), ("helm", OWN)]
        {
            let (manager, patch) = restart_patch(&owned(&[(owner, "Update", fields.clone())]), now);
            assert_eq!(manager, expected.manager);
            let annotations = &patch["spec"]["template"]["metadata"]["annotations"];
            assert_eq!(*annotations, json!({expected.annotation: "2026-01-01T00:00:00.5Z"}));
            assert_eq!(restarted_at(&patch, now), Some(now));
            assert_eq!(restarted_at(&patch, Timestamp::UNIX_EPOCH), None);
        }
    }

    #[test]
    fn a_new_template_replaces_all_pods_unless_a_rollout_is_under_way() {
        for (kind, status, replaces, is_rolled_out) in [
            ("Deployment", "replicas: 1, updatedReplicas: 1, readyReplicas: 1", true, true),
            ("Deployment", "replicas: 1, updatedReplicas: 1", true, false),
            ("Deployment", "replicas: 2, updatedReplicas: 1, readyReplicas: 1", false, false),
            (
                "DaemonSet",
                "desiredNumberScheduled: 1, currentNumberScheduled: 1, numberReady: 1",
                false,
                false,
            ),
            (
                "DaemonSet",
                "desiredNumberScheduled: 1, updatedNumberScheduled: 1, numberReady: 1",
                true,
                true,
            ),
        ] {
            let before = json(&format!(
                "{{kind: {kind}, spec: {{template: old}}, status: {{observedGeneration: 1, {status}}}}}"
            ));
            assert_eq!(
                replaces_all_pods(&before, &json("spec: {template: new}")),
                replaces,
                "{status}"
            );
            assert!(!replaces_all_pods(&before, &before));
            assert_eq!(has_rolled_out(&before), is_rolled_out, "{status}");
        }
    }

    #[test]
    fn only_an_unready_pod_that_the_rollout_would_replace_is_stuck() {
        let set = json(
            "{metadata: {uid: set, generation: 2}, spec: {updateStrategy: {rollingUpdate: {partition: 1}}},
              status: {observedGeneration: 2, updateRevision: good}}",
        );
        let pod = json(
            "{metadata: {name: db-1, labels: {controller-revision-hash: bad}, ownerReferences: [{uid: set}]},
              status: {conditions: [{type: Ready, status: 'False'}]}}",
        );
        assert!(is_stuck(&set, &pod));
        for (pointer, value) in [
            ("/set/metadata/generation", json!(3)),
            ("/set/spec/updateStrategy", json!({"type": "OnDelete"})),
            ("/set/status/updateRevision", json!("bad")),
            ("/set/status/updateRevision", Json::Null),
            ("/pod/metadata/name", json!("db-0")),
            ("/pod/metadata/ownerReferences/0/uid", json!("other")),
            ("/pod/status/conditions/0/status", json!("True")),
        ] {
            let mut both = json!({"set": set, "pod": pod});
            *both.pointer_mut(pointer).unwrap() = value;
            assert!(!is_stuck(&both["set"], &both["pod"]), "{pointer}");
        }
    }
}
