//! Persistent volumes and their claims.

use super::common::waiting;
use super::kind::KindRules;
use crate::readiness::Readiness;
use crate::readiness::causes;
use crate::readiness::diagnosis::report_latest_warning;
use crate::readiness::evaluation::Evaluation;
use crate::readiness::fields::condition_message;
use crate::readiness::related::{Answer, Event, Purpose, Relation, StorageClass};
use crate::readiness::verdict::{Problem, ProblemCategory};
use k8s::object::{Json, Object, text};

pub(super) const KINDS: &[KindRules] = &[
    KindRules::new(&[""], "PersistentVolumeClaim", claim),
    KindRules::new(&[""], "PersistentVolume", volume),
];

const CLAIM_EVENTS: Relation =
    Relation::Events { field_selector: "involvedObject.kind=PersistentVolumeClaim" };
const WAITS_FOR_CONSUMER: &str = "its storage class binds it only once a pod uses it";

fn claim(claim: &Json, evaluation: &mut Evaluation) -> Readiness {
    match text(&claim["status"]["phase"]) {
        Some("Bound") => return Readiness::Ready,
        Some("Lost") => return Readiness::Failed("the volume that it was bound to is gone".into()),
        _ => {}
    }
    let class = claim
        .annotation("volume.beta.kubernetes.io/storage-class")
        .or(text(&claim["spec"]["storageClassName"]))
        // A claim that names its volume binds at once, whatever its class.
        .filter(|_| text(&claim["spec"]["volumeName"]).is_none());
    let mut purpose = Purpose::Detail;
    if let Some(class) = class {
        match evaluation.query::<StorageClass>(Purpose::Decide, Relation::StorageClasses, class) {
            Answer::Found(found) if found.iter().any(|class| class.waits_for_first_consumer) => {
                return evaluation.ready_because(WAITS_FOR_CONSUMER);
            }
            // Few roles may read storage classes, but the claim's events show the binding mode too.
            Answer::Unavailable(_) => purpose = Purpose::Decide,
            Answer::Found(_) | Answer::Pending => {}
        }
    }
    let events: Vec<&Event> =
        evaluation.query(purpose, CLAIM_EVENTS, claim.uid().unwrap_or_default()).or_empty();
    let waits_for_consumer =
        |it: &&Event| ["WaitForFirstConsumer", "WaitForPodScheduled"].contains(&&*it.reason);
    if events.iter().any(waits_for_consumer) {
        return evaluation.ready_because(WAITS_FOR_CONSUMER);
    }
    let is_failure = |event: &Event| event.reason == "ProvisioningFailed";
    // A provisioner's failure alternates with `ExternalProvisioning` events, so it is preferred to the latest.
    if let Some(event) = events.iter().max_by_key(|it| (is_failure(it), it.last_seen)) {
        let message = evaluation.show(&event.message);
        let summary = causes::of_provisioning(&message);
        let problem = if is_failure(event) {
            Problem::healable(ProblemCategory::Other, message)
        } else {
            Problem::delay(message)
        };
        evaluation.report(problem.summarized(summary));
    }
    waiting("not bound to a volume yet")
}

fn volume(volume: &Json, evaluation: &mut Evaluation) -> Readiness {
    let status = &volume["status"];
    match text(&status["phase"]) {
        Some("Available" | "Bound") => Readiness::Ready,
        // Taking the claim off a volume is how it is made available again, and the status lags that.
        Some("Failed") if volume["spec"]["claimRef"].is_object() => Readiness::Failed(format!(
            "reclaiming it failed: {}",
            evaluation.show(&condition_message(status))
        )),
        Some("Released") => {
            waiting("its PVC is gone, and spec.claimRef still reserves it for that PVC")
        }
        _ => {
            report_latest_warning(evaluation, volume);
            waiting("not available yet")
        }
    }
}
