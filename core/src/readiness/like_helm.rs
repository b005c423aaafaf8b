//! Where `helm --wait` asks for less than our rules do. Charts count on it: Vault's pods, for one,
//! stay unready until a person unseals them.
//!
//! Unlike Helm, we never pass a rollout of which no pod is ready, unless its strategy is `OnDelete`.

use super::fields::{condition, count, int_or_percent, is_observed, wanted_replicas};
use k8s::object::{Gvk, Json, items};

pub(super) const ENOUGH: &str =
    "enough of its pods are ready for `helm --wait`. To wait for all, set waitFor: ready";

/// Why Helm would wait no longer, if it wouldn't.
pub(super) fn passes(gvk: &Gvk, object: &Json) -> Option<&'static str> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let is_on_delete = spec["updateStrategy"]["type"] == "OnDelete";
    match gvk.group_kind() {
        ("apps", _) if !is_observed(object) => None,
        ("apps", "StatefulSet" | "DaemonSet") if is_on_delete => Some(
            "its update strategy is OnDelete, for which Helm does not wait either. To wait for its pods, set waitFor: ready",
        ),
        ("apps", "Deployment") => {
            let (wanted, limits) = (wanted_replicas(object), &spec["strategy"]["rollingUpdate"]);
            let needs_one =
                limits.is_object() && int_or_percent(&limits["maxSurge"], wanted, true) == 0;
            let unavailable =
                int_or_percent(&limits["maxUnavailable"], wanted, false).max(needs_one.into());
            let old = count(&status["replicas"]) - count(&status["updatedReplicas"]);
            let new_and_ready = (count(&status["readyReplicas"]) - old).max(0);
            (new_and_ready >= pods_needed(wanted, unavailable)).then_some(ENOUGH)
        }
        ("apps", "DaemonSet") => {
            let wanted = count(&status["desiredNumberScheduled"]);
            let unavailable = int_or_percent(
                &spec["updateStrategy"]["rollingUpdate"]["maxUnavailable"],
                wanted,
                true,
            );
            let is_scheduled = count(&status["updatedNumberScheduled"]) == wanted;
            (is_scheduled && count(&status["numberReady"]) >= pods_needed(wanted, unavailable))
                .then_some(ENOUGH)
        }
        ("", "Service") => (!items(&spec["externalIPs"]).is_empty())
            .then_some("it has externalIPs, so Helm does not wait for an address either"),
        ("batch", "Job") if spec["completions"].is_null() => {
            let should_have_pods = spec["suspend"] != true && spec["parallelism"] != 0;
            // Kubernetes before 1.24 does not count a Job's ready pods.
            let running = count(status.get("ready").unwrap_or(&status["active"]));
            let has_run = running + count(&status["succeeded"]) > 0;
            (has_run || !should_have_pods)
                .then_some("it sets no completions, so Helm does not wait for it to finish either. To wait, set waitFor: ready")
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            let is_refused =
                condition(object, "NamesAccepted").is_some_and(|it| it["status"] == "False");
            is_refused
                .then_some("its names conflict with another CRD's, so it can't be established. Helm does not fail for that either")
        }
        _ => None,
    }
}

/// How many new pods must be ready, if `unavailable` of the `wanted` ones need not be. That is at least
/// one, unless the workload is to have no pods.
fn pods_needed(wanted: i64, unavailable: i64) -> i64 {
    if wanted == 0 { 0 } else { (wanted - unavailable).max(1) }
}
